//! What a subscriber wants from one publisher. This outlives the links with it.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::options::SubscriberOptions;
use crate::address::Address;
use crate::endpoint::Sender;
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::pubsub::Tags;
use crate::patterns::pubsub::wire::Request;
use crate::patterns::wait::{Nanos, lock, wait_until};
use crate::peer::Peer;
use crate::reactor::{Handle, Watch};
use crate::wire::index::Label;

/// The most notes that may wait for a publisher that does not take them.
const MOST_UNSENT: usize = 1 << 18;

pub(super) struct Source {
    pub handle: Handle,
    pub address: Address,
    pub options: Arc<SubscriberOptions>,
    state: Mutex<SourceState>,
    pub updated: Condvar,
}

#[derive(Default)]
pub(super) struct SourceState {
    wanted: Tags,
    /// The numbers of the latest request, and of the latest that the present link has confirmed.
    requested: u64,
    pub confirmed: u64,
    /// Some link with the publisher has confirmed a request.
    pub was_confirmed: bool,
    /// The application named this address itself, so no directory takes it away.
    pub named: bool,
    /// Keeps the link open, and sends nothing.
    pub sender: Option<Sender>,
    /// The link, once it is up.
    pub peer: Option<Peer>,
    pub unsent: VecDeque<(Label, Vec<u8>)>,
    /// When something last came on a link that has ended, until the gap is reported.
    pub silent_since: Option<Nanos>,
    /// Why the last link failed, until another is confirmed.
    pub failure: Option<Error>,
    pub retry: Option<Watch>,
    pub closed: bool,
}

impl SourceState {
    /// Sends what waits, as far as the link takes it.
    pub fn send_requests(&mut self) {
        while let (Some(peer), Some((label, payload))) = (&self.peer, self.unsent.front())
            && peer.send_note(*label, payload).is_ok()
        {
            self.unsent.pop_front();
        }
    }

    /// A new link starts with one request for all that is wanted.
    pub fn handle_connected(&mut self, peer: Peer) {
        let request = Request { number: self.requested, adds: true, tags: self.wanted.clone() };
        (self.peer, self.unsent) = (Some(peer), request.notes().collect());
        self.send_requests();
    }
}

impl Source {
    pub fn new(handle: Handle, address: Address, options: Arc<SubscriberOptions>) -> Arc<Source> {
        Arc::new(Source {
            handle,
            address,
            options,
            state: Mutex::default(),
            updated: Condvar::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, SourceState> {
        lock(&self.state)
    }

    /// Numbers the request under the lock, so that the numbers leave in order.
    pub fn request(&self, adds: bool, tags: Tags, number: impl FnOnce() -> u64) -> Result<u64> {
        let mut state = self.lock();
        if state.unsent.len() >= MOST_UNSENT {
            let error = Error::new(ErrorKind::OutOfResources, "too many requests are waiting");
            return Err(error.with_remedy("wait for a confirmation, or ask for many tags at once"));
        }
        let request = Request { number: number(), adds, tags };
        request.apply(&mut state.wanted).map_err(|why| {
            Error::new(ErrorKind::TooLarge, why)
                .with_remedy("use wider ranges, or more subscribers")
        })?;
        state.requested = request.number;
        if state.peer.is_some() {
            state.unsent.extend(request.notes());
            state.send_requests();
        }
        Ok(request.number)
    }

    pub fn wait_confirmed(&self, deadline: Instant) -> Result<()> {
        let mut state = self.lock();
        let request = state.requested;
        while state.confirmed < request && !state.closed {
            if let Some(error) = state.failure.clone().filter(|it| it.kind() == ErrorKind::Refused)
            {
                return Err(error);
            }
            state = wait_until(&self.updated, state, deadline).map_err(|state| {
                let error = match (&state.peer, &state.failure) {
                    (Some(_), _) => Error::new(ErrorKind::TimedOut, "no confirmation came in time")
                        .with_remedy("take and drop the pages that are ahead of it"),
                    (_, Some(failure)) => Error::new(ErrorKind::TimedOut, failure.cause()),
                    _ => Error::new(ErrorKind::TimedOut, "the publisher has not answered yet"),
                };
                error.during("subscribe at", &self.address)
            })?;
        }
        Ok(())
    }

    pub fn start_close(&self, timeout: Duration) {
        let mut state = self.lock();
        (state.closed, state.retry) = (true, None);
        if let Some(sender) = state.sender.take() {
            sender.peer().start_close(timeout);
        }
        self.updated.notify_all();
    }
}
