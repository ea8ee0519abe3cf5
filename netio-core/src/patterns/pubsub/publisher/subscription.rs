//! One subscriber, as its publisher's table keeps it.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::drops::Drops;
use super::latest::LatestQueue;
use super::link::SubscriberLink;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::pubsub::{Mode, Tags, wire};
use crate::patterns::wait::Nanos;
use crate::peer::Peer;
use crate::reactor::Handle;

pub(super) struct Subscription {
    pub peer: Peer,
    pub mode: Mode,
    pub tags: Arc<Tags>,
    pub drops: Arc<Drops>,
    /// Runs from a publish that it had no room for until it has room again.
    pub held_up: Stopwatch,
    /// A request in force whose confirmation found the link full.
    pub unconfirmed: Option<u64>,
    /// In the mode `Latest`: each handle's queue, and the messages that they have sent together.
    latest: Vec<Weak<LatestQueue>>,
    latest_sent: Arc<AtomicU64>,
}

impl Subscription {
    pub fn new(peer: &Peer, mode: Mode) -> Subscription {
        let (tags, drops, held_up, unconfirmed, latest, latest_sent) = Default::default();
        let peer = peer.clone();
        Subscription { peer, mode, tags, drops, held_up, unconfirmed, latest, latest_sent }
    }

    /// A link with this subscriber for one more handle.
    pub fn open_link(&mut self, handle: &Handle) -> Result<SubscriberLink> {
        let mut link = SubscriberLink::new(self.peer.sender()?, self.mode, self.drops.clone());
        if self.mode == Mode::Latest {
            let (drops, sent) = (self.drops.clone(), self.latest_sent.clone());
            let queue = LatestQueue::new(handle, self.peer.sender()?, drops, sent);
            self.latest.retain(|queue| queue.strong_count() > 0);
            self.latest.push(Arc::downgrade(&queue));
            link.latest = Some(queue);
        }
        Ok(link)
    }

    pub fn confirm(&mut self) {
        self.unconfirmed
            .take_if(|number| self.peer.send_note((*number, wire::CONFIRMED), &[]).is_ok());
    }

    /// Sends or reports as dropped all that has been published to it, so that a note can follow.
    pub fn catch_up(&self) -> Result<(), SendError> {
        self.latest.iter().filter_map(Weak::upgrade).for_each(|queue| queue.drain(false));
        self.drops.report(&self.peer)
    }

    /// Catches up for the last time. A link that cannot take the report must not end cleanly.
    pub fn close(&self) {
        self.latest.iter().filter_map(Weak::upgrade).for_each(|queue| queue.drain(true));
        if self.drops.close(&self.peer) == Err(SendError::Full) {
            self.cut_off();
        }
    }

    pub fn cut_off(&self) {
        let cause = "the lossy subscriber is too far behind to be told what it has missed";
        self.peer.abort(Error::new(ErrorKind::OutOfResources, cause));
    }
}

/// Adds up the times for which something lasts.
#[derive(Default)]
pub(super) struct Stopwatch {
    earlier: Nanos,
    since: Option<Nanos>,
}

impl Stopwatch {
    pub fn start(&mut self, now: impl FnOnce() -> Nanos) {
        self.since.get_or_insert_with(now);
    }

    pub fn stop(&mut self, now: Nanos) {
        self.earlier += self.since.take().map_or(0, |since| now.saturating_sub(since));
    }

    /// The time since it was started, if it is running.
    pub fn running(&self, now: Nanos) -> Option<Duration> {
        self.since.map(|since| Duration::from_nanos(now.saturating_sub(since)))
    }

    pub fn total(&self, now: Nanos) -> Duration {
        Duration::from_nanos(self.earlier) + self.running(now).unwrap_or_default()
    }
}
