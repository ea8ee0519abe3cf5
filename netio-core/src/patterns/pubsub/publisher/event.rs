//! What a publisher tells its application.

use std::time::Duration;

use crate::error::Error;
use crate::patterns::pubsub::{Mode, Tags};
use crate::peer::Peer;
use crate::peer::counters::Totals;

/// Something that happened at a [`Publisher`](super::Publisher).
#[derive(Debug)]
#[non_exhaustive]
pub enum PublisherEvent {
    /// A subscriber has added tags. This is each subscriber's first event.
    #[non_exhaustive]
    Subscribed {
        /// Its link, with its name and its counters.
        subscriber: Peer,
        /// Whether it may lose messages.
        mode: Mode,
        /// The tags that it asked for this time.
        tags: Tags,
    },
    /// A subscriber has given up tags.
    #[non_exhaustive]
    Unsubscribed {
        /// Its link.
        subscriber: Peer,
        /// Whether it may lose messages.
        mode: Mode,
        /// The tags that it gave up this time.
        tags: Tags,
    },
    /// A subscriber's link has ended, and all its subscriptions with it.
    #[non_exhaustive]
    Left {
        /// Its link, whose counters have the messages that were dropped.
        subscriber: Peer,
        /// Whether it may lose messages.
        mode: Mode,
        /// What became of the messages that were not dropped.
        totals: Totals,
        /// Why it was lost, unless it ended with everything delivered.
        error: Option<Error>,
        /// The time for which it [held up](super::SubscriberStatus::held_up) the publisher.
        held_up: Duration,
    },
    /// A publish that was refused as full, or for want of a required subscriber, is worth
    /// another try.
    Writable,
    /// A lossless subscriber's room has fallen to the
    /// [threshold](super::Publisher::set_room_threshold), and no other's was low.
    #[non_exhaustive]
    RoomLow {
        /// Its link.
        subscriber: Peer,
    },
    /// Every subscriber whose room was low has recovered or left.
    RoomRestored,
    /// A zero-copy publish is over for every subscriber, and its memory may change.
    #[non_exhaustive]
    Returned {
        /// The key that it was published with.
        key: u64,
        /// False if a lossless subscriber left without confirming it.
        delivered: bool,
    },
}
