//! One open address: its current link, and the sum of those that have ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::options::{DestinationOptions, SendMode};
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::notifier::Notifier;
use crate::peer::Peer;
use crate::peer::counters::Totals;
use crate::peer::shared::Shared;
use crate::sync::{Mutex, lock};

pub(super) struct Entry {
    pub address: Address,
    pub mode: SendMode,
    pub reactor: Arc<Shared>,
    pub close_timeout: Duration,
    /// Notified whenever a refused send or a close is worth another try.
    pub changed: Notifier,
    /// Grows when a link ends or the entry is closed, which makes every sender stale.
    generation: AtomicU64,
    state: Mutex<Links>,
}

struct Links {
    current: Option<Peer>,
    /// Another link will follow the current one.
    follows: bool,
    ended: Totals,
    /// Set once there will be no more links.
    outcome: Option<Result<Totals>>,
}

impl Entry {
    pub fn new(reactor: &Arc<Shared>, address: &Address, options: &DestinationOptions) -> Entry {
        let links = Links {
            current: None,
            follows: options.follow,
            ended: Totals::default(),
            outcome: None,
        };
        Entry {
            address: address.clone(),
            mode: options.mode,
            reactor: reactor.clone(),
            close_timeout: options.settings.close_timeout.unwrap_or(reactor.config.close_timeout),
            changed: Notifier::default(),
            generation: AtomicU64::new(0),
            state: Mutex::new(links),
        }
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn peer(&self) -> Option<Peer> {
        (!self.reactor.is_inherited()).then(|| lock(&self.state).current.clone())?
    }

    pub fn outcome(&self) -> Option<Result<Totals>> {
        lock(&self.state).outcome.clone()
    }

    /// The link that takes messages now, with its generation, or why none does.
    pub fn open_link(&self) -> Result<(Peer, u64), SendError> {
        if self.reactor.is_inherited() {
            return Err(SendError::Closed);
        }
        let links = lock(&self.state);
        match links.current.as_ref().map(|peer| (peer, peer.0.outbox.lock().check_open())) {
            Some((peer, Ok(()))) => Ok((peer.clone(), self.generation())),
            _ if links.follows => Err(SendError::NotConnected),
            Some((_, Err(refusal))) => Err(refusal),
            None => Err(SendError::Closed),
        }
    }

    /// Takes a link that is about to start. This fails if the entry has been closed meanwhile.
    pub fn begin_link(&self, peer: &Peer) -> Result<()> {
        let mut links = lock(&self.state);
        if links.outcome.is_some() {
            return Err(SendError::Closed.into());
        }
        links.current = Some(peer.clone());
        Ok(())
    }

    /// The current link has ended. True if another is to follow.
    pub fn end_link(&self, totals: Totals, error: Option<Error>) -> bool {
        let mut links = lock(&self.state);
        links.current = None;
        links.ended.accepted += totals.accepted;
        links.ended.delivered += totals.delivered;
        links.ended.unconfirmed += totals.unconfirmed;
        self.generation.fetch_add(1, Ordering::Release);
        let follows = links.follows;
        if !follows {
            self.conclude(&mut links, error);
        }
        drop(links);
        self.changed.notify();
        follows
    }

    fn conclude(&self, links: &mut Links, error: Option<Error>) {
        let Totals { accepted, unconfirmed, .. } = links.ended;
        let error = error.or_else(|| {
            let cause =
                format_args!("earlier links left {unconfirmed} of {accepted} messages unconfirmed");
            (unconfirmed > 0)
                .then(|| Error::new(ErrorKind::PeerLost, cause).during("close", &self.address))
        });
        links.outcome.get_or_insert(error.map_or(Ok(links.ended), Err));
    }

    /// Starts no more links, and closes the current one within `timeout`.
    pub fn start_close(&self, timeout: Duration) {
        let mut links = lock(&self.state);
        links.follows = false;
        let current = links.current.clone();
        if current.is_none() {
            self.conclude(&mut links, None);
        }
        drop(links);
        current.inspect(|peer| peer.start_close(timeout));
        self.generation.fetch_add(1, Ordering::Release);
        self.changed.notify();
    }

    /// The reactor has gone, perhaps without a last event.
    pub fn abandon(&self) {
        lock(&self.state).follows = false;
        if self.outcome().is_none() {
            let totals = self.peer().and_then(|peer| peer.totals()).unwrap_or_default();
            self.end_link(totals, Some(Shared::stopped()));
        }
    }

    /// The error for a refusal that outlasted a blocking or awaited send.
    pub fn explain(&self, refusal: SendError) -> Error {
        let error = match (self.peer(), refusal) {
            _ if self.reactor.is_inherited() => crate::process::inherited(),
            (Some(peer), _) => peer.explain(refusal),
            (None, SendError::Closed) => {
                self.outcome().and_then(Result::err).unwrap_or(refusal.into())
            }
            (None, _) => refusal.into(),
        };
        error.during("send to", &self.address)
    }
}
