//! What a member is told.

use super::Buffer;
use crate::error::Error;
use crate::peer::counters::Totals;
use crate::peer::page::Page;
use crate::peer::{Peer, PeerId};

/// Something that this member saw.
///
/// Another member's events start with `Joined` and end with `Left`, and it may then join again.
/// Its pages and its changes of buffers keep the order in which it made them.
#[derive(Debug)]
#[non_exhaustive]
pub enum GroupEvent {
    /// A member's link is ready. Its buffers follow as `Registered`.
    #[non_exhaustive]
    Joined {
        /// Which member.
        rank: u32,
        /// The link to it.
        peer: Peer,
    },
    /// Messages arrived.
    #[non_exhaustive]
    Page {
        /// Who sent them.
        rank: u32,
        /// The messages.
        page: Page,
    },
    /// A link that was full has room.
    #[non_exhaustive]
    Writable {
        /// The member that it leads to.
        rank: u32,
    },
    /// A member has a buffer to share.
    Registered(Buffer),
    /// A member has withdrawn a buffer.
    Unregistered(Buffer),
    /// As [`Event::Returned`](crate::Event::Returned), for a sender made from a member's `Peer`.
    /// It can come after `Left`.
    #[non_exhaustive]
    Returned {
        /// Whom it was sent to.
        peer: PeerId,
        /// The key that it was sent with.
        key: u64,
        /// False if the link ended before the member confirmed it.
        delivered: bool,
    },
    /// A member's link has ended, and its buffers are gone with it.
    #[non_exhaustive]
    Left {
        /// Which member.
        rank: u32,
        /// The counts of that link.
        totals: Totals,
        /// Why it was lost, unless it ended cleanly.
        error: Option<Error>,
    },
    /// A link was refused, by either end, or could not be started. Attempts go on, and the same
    /// cause is not reported twice in a row.
    #[non_exhaustive]
    Refused {
        /// The member that we reached out to. `None` if someone reached out to us.
        rank: Option<u32>,
        /// Why.
        error: Error,
    },
}
