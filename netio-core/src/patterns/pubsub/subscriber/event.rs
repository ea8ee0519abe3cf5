//! What a subscriber tells its application.

use std::time::Duration;

use crate::address::Address;
use crate::error::Error;
use crate::patterns::pubsub::Tags;
use crate::peer::Peer;
use crate::peer::page::{Message, Page};

/// Something that came from a publisher, or happened to the link with it. One publisher's events
/// are in order. Each link's [`Peer::address`] is the address that was subscribed to.
#[derive(Debug)]
#[non_exhaustive]
pub enum SubscriberEvent {
    /// Messages arrived.
    Page(Page),
    /// Every publish that starts from now on heeds the changes asked of this publisher so far.
    #[non_exhaustive]
    Confirmed {
        /// The link with it.
        publisher: Peer,
        /// The latest request that is in force, as `subscribe` or `unsubscribe` returned it.
        request: u64,
    },
    /// The publisher dropped messages at this point, since this lossy subscriber had no room.
    #[non_exhaustive]
    Dropped {
        /// The link with it.
        publisher: Peer,
        /// How many, since the last such event.
        messages: u64,
    },
    /// A run has begun. This comes ahead of its messages.
    #[non_exhaustive]
    BeginOfRun {
        /// The link with the publisher whose run it is.
        publisher: Peer,
        /// The number that the publisher gave it.
        run: u64,
        /// The publisher's own bytes, which may be anything.
        info: Vec<u8>,
        /// True if this link came up in mid-run, so that the run's first messages may be missing.
        late: bool,
    },
    /// All of a run's messages have come, or have been reported as dropped.
    #[non_exhaustive]
    EndOfRun {
        /// The link with the publisher whose run it was.
        publisher: Peer,
        /// The number that the publisher gave it.
        run: u64,
        /// The publisher's reason, in printable ASCII, if it aborted the run.
        aborted: Option<String>,
    },
    /// The link has ended. Unless we ended it, the subscriber tries to come back.
    #[non_exhaustive]
    Left {
        /// The link that was.
        publisher: Peer,
        /// Why it was lost, unless it ended with everything delivered.
        error: Option<Error>,
    },
    /// The publisher did not answer within the [connect timeout](crate::Config::connect_timeout),
    /// or refused the link. The subscriber goes on trying.
    #[non_exhaustive]
    Unreachable {
        /// Where it should be.
        address: Address,
        /// What went wrong.
        error: Error,
    },
    /// The subscriber is back on a new link, with all its tags. It has missed whatever was
    /// published between the last message on the old link and this point.
    #[non_exhaustive]
    Gap {
        /// The new link.
        publisher: Peer,
        /// The time since anything last came on the old link.
        duration: Duration,
    },
    /// A directory lists a publisher that has tags we want, and the subscriber is reaching it. The
    /// publishers of one listing are all reported before any of them is reached.
    #[non_exhaustive]
    Found {
        /// Where it listens.
        address: Address,
        /// What it calls itself, in printable ASCII. It may be empty.
        name: String,
        /// The tags that it is asked for.
        tags: Tags,
    },
    /// A publisher that was found has left its directory, and there is no link with it. The
    /// subscriber has stopped trying to reach it.
    #[non_exhaustive]
    Withdrawn {
        /// Where it was.
        address: Address,
    },
}

/// What [`Subscriber::recv_message`](super::Subscriber::recv_message) gives.
#[derive(Debug)]
pub enum Received<'a> {
    /// One message, and its publisher.
    Message(&'a Peer, Message<'a>),
    /// Any event but a page.
    Event(SubscriberEvent),
}
