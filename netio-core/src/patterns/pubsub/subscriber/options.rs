//! What a subscriber chooses when it is opened.

use crate::endpoint::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::pubsub::Mode;
use crate::reactor::Handle;

/// The choices for [`Handle::subscriber_with`].
///
/// ```
/// # use netio_core::pubsub::{Mode, SubscriberOptions};
/// let mut options = SubscriberOptions::new(Mode::Lossless);
/// options.settings.name = Some("disk 3".into());
/// options.replace = true;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubscriberOptions {
    /// What happens when it falls behind.
    pub mode: Mode,
    /// Makes it a successor. When it first reaches a publisher, that ends its other links of the
    /// same name and mode at once, rather than after the peer timeout. It needs a name.
    pub replace: bool,
    /// What differs from the reactor's settings, such as its name.
    pub settings: Settings,
}

impl SubscriberOptions {
    /// A subscriber in `mode` that replaces nobody, with the reactor's settings.
    pub fn new(mode: Mode) -> SubscriberOptions {
        SubscriberOptions { mode, replace: false, settings: Settings::default() }
    }

    pub(super) fn check(&self, handle: &Handle) -> Result<()> {
        self.settings.check(handle.config())?;
        if self.replace && self.settings.name.as_ref().unwrap_or(&handle.config().name).is_empty() {
            let cause = "a subscriber without a name cannot replace another";
            return Err(Error::new(ErrorKind::InvalidConfig, cause).with_remedy("set `name`"));
        }
        Ok(())
    }
}
