//! What a table of destinations tells its application.

use std::time::Duration;

use crate::address::Address;
use crate::endpoint::backlog::{Bounded, Class};
use crate::error::Error;
use crate::peer::Peer;
use crate::peer::counters::Totals;
use crate::peer::event::Skipped;

/// Something that happened to a destination. `address` is the one that it was opened with.
#[derive(Debug)]
#[non_exhaustive]
pub enum DestinationEvent {
    /// A link has come up, and takes messages.
    #[non_exhaustive]
    Opened {
        /// The destination.
        address: Address,
        /// The new link.
        peer: Peer,
    },
    /// No link came up: the peer said no, or did not answer within the connect timeout. A
    /// destination that follows its peer goes on trying, and reports only a change of cause.
    #[non_exhaustive]
    Refused {
        /// The destination.
        address: Address,
        /// Why.
        error: Error,
    },
    /// A link has ended, or the destination was closed while it had none.
    #[non_exhaustive]
    Closed {
        /// The destination.
        address: Address,
        /// That link's counts.
        totals: Totals,
        /// Why the link was lost, unless it ended with everything delivered.
        error: Option<Error>,
        /// True if the destination follows its peer, and so will start another link.
        reopening: bool,
    },
    /// A destination that follows its peer has reached it again. `Opened` comes next.
    #[non_exhaustive]
    Gap {
        /// The destination.
        address: Address,
        /// The old link's last so many messages, which may not have arrived.
        unconfirmed: u64,
        /// The time between the end of that link and the start of the new one.
        duration: Duration,
    },
    /// A destination that was full has room.
    #[non_exhaustive]
    Writable {
        /// The destination.
        address: Address,
    },
    /// The free buffers have fallen to the [threshold](crate::Threshold)'s low mark.
    #[non_exhaustive]
    RoomLow {
        /// The destination.
        address: Address,
    },
    /// After `RoomLow`, the free buffers have risen to the high mark, on the same link or the next.
    #[non_exhaustive]
    RoomRestored {
        /// The destination.
        address: Address,
    },
    /// As [`Event::Returned`](crate::Event::Returned).
    #[non_exhaustive]
    Returned {
        /// The destination.
        address: Address,
        /// The key that the message was sent with.
        key: u64,
        /// False if the link ended before the peer confirmed it.
        delivered: bool,
    },
    /// As [`Event::Skipped`](crate::Event::Skipped).
    Skipped(Skipped),
}

impl Bounded for DestinationEvent {
    fn class(&self) -> Class {
        use DestinationEvent::*;
        match self {
            Returned { delivered, .. } => Class::Key { delivered: *delivered },
            Opened { .. } | Refused { .. } | Closed { .. } | Gap { .. } => Class::Link,
            Writable { .. } | RoomLow { .. } | RoomRestored { .. } | Skipped(_) => Class::Notice,
        }
    }

    fn skipped(counts: Skipped) -> DestinationEvent {
        DestinationEvent::Skipped(counts)
    }
}
