//! What a publisher waits for, and for whom.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::table::Subscribers;
use crate::address::Address;
use crate::error::Error;
use crate::patterns::pubsub::{Mode, Tags};
use crate::peer::Peer;

/// A publisher's state at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PublisherStatus {
    /// Where it listens.
    pub address: Address,
    /// The run that has [begun](super::Publisher::begin_run) and not ended.
    pub run: Option<u64>,
    /// The [required](super::Publisher::require) tags that have no lossless subscriber.
    pub missing_tags: Tags,
    /// The time so far for which there were such tags.
    pub waited_for_tags: Duration,
    /// Its subscribers, oldest first.
    pub subscribers: Vec<SubscriberStatus>,
}

/// One subscriber of a publisher. It displays as `lossless subscriber "NAME" at ADDRESS`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubscriberStatus {
    /// Its link, with its name and its counters.
    pub peer: Peer,
    /// Whether it may lose messages.
    pub mode: Mode,
    /// The time so far for which it has held up the publisher: from each publish that it had no
    /// room for until it had room again. Always zero unless it is lossless.
    pub held_up: Duration,
    /// If it is holding up the publisher now, for how long it has been.
    pub holding_up: Option<Duration>,
}

impl fmt::Display for SubscriberStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.mode, describe(&self.peer))
    }
}

/// A subscriber in words, with its name if it has one.
pub(super) fn describe(peer: &Peer) -> String {
    match peer.name() {
        "" => format!("subscriber at {}", peer.address()),
        name => format!("subscriber \"{name}\" at {}", peer.address()),
    }
}

/// Reads a publisher's status on any thread, even while a publish is blocked. Clones are cheap,
/// and do not keep the publisher open.
///
/// ```no_run
/// # fn report(observer: netio_core::pubsub::Observer) {
/// for subscriber in observer.status().subscribers {
///     if let Some(time) = subscriber.holding_up {
///         println!("waiting for the {subscriber} since {time:?}");
///     }
/// }
/// # }
/// ```
#[derive(Clone)]
pub struct Observer {
    pub(super) subscribers: Arc<Subscribers>,
    pub(super) address: Address,
}

impl Observer {
    /// The publisher's state now.
    pub fn status(&self) -> PublisherStatus {
        let (table, now) = (self.subscribers.lock(), self.subscribers.handle.now_nanos());
        let subscribers = table.subscriptions.values().map(|subscription| SubscriberStatus {
            peer: subscription.peer.clone(),
            mode: subscription.mode,
            held_up: subscription.held_up.total(now),
            holding_up: subscription.held_up.running(now),
        });
        PublisherStatus {
            address: self.address.clone(),
            run: table.run.as_ref().map(|(run, _)| *run),
            missing_tags: table.missing.clone(),
            waited_for_tags: table.waited_for_tags.total(now),
            subscribers: subscribers.collect(),
        }
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Observer({})", self.address)
    }
}

impl PublisherStatus {
    /// The error of the first lossless subscriber whose link has been lost by now.
    pub(super) fn first_loss(&self) -> Option<Error> {
        let mut lossless = self.subscribers.iter().filter(|it| it.mode == Mode::Lossless);
        let (subscriber, error) = lossless.find_map(|it| Some((it, it.peer.error()?)))?;
        let cause = format_args!("the {subscriber} was lost: {}", error.cause());
        let named = Error::new(error.kind(), cause).during("publish to", subscriber.peer.address());
        Some(error.remedy().into_iter().fold(named, Error::with_remedy))
    }

    /// Says who has no room, starting with the one that has been in the way for longest.
    pub(super) fn describe_holdup(&self) -> String {
        let holders = self.subscribers.iter().filter(|it| it.holding_up.is_some());
        let Some(longest) = holders.clone().max_by_key(|it| it.holding_up) else {
            return "a lossless subscriber stayed full".into();
        };
        let others = match holders.count() - 1 {
            0 => String::new(),
            more => format!(" ({more} more had no room either)"),
        };
        let time = longest.held_up;
        format!("the {longest} stayed full, and has held up the publisher for {time:.1?}{others}")
    }
}
