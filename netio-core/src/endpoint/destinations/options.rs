//! What a destination is opened with.

use crate::endpoint::Settings;
use crate::peer::room::Threshold;

/// The ways in which a destination takes messages. Any other is refused as
/// [`WrongMode`](crate::SendError::WrongMode).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SendMode {
    /// Copied into pages.
    Buffered,
    /// From spans of regions.
    ZeroCopy,
    /// Either way, in one order.
    #[default]
    Both,
}

/// How to [open](crate::Destinations::open) a destination.
///
/// ```
/// # use netio_core::{DestinationOptions, Threshold};
/// let mut options = DestinationOptions::default();
/// options.settings.window = Some(32);
/// options.threshold = Some(Threshold::new(4, 16)?);
/// options.follow = true;
/// # Ok::<(), netio_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DestinationOptions {
    /// Buffered, zero-copy or, by default, both.
    pub mode: SendMode,
    /// What differs from the reactor's settings.
    pub settings: Settings,
    /// Starts a new link whenever one ends or fails to come up, until the destination is closed.
    /// Nothing is sent again: what the old link left unconfirmed is reported in a
    /// [`Gap`](crate::DestinationEvent::Gap).
    pub follow: bool,
    /// When to give [`RoomLow`](crate::DestinationEvent::RoomLow) and
    /// [`RoomRestored`](crate::DestinationEvent::RoomRestored).
    pub threshold: Option<Threshold>,
}
