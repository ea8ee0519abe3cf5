//! Starts a client's link, and another whenever it ends if the client follows its server.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use super::outcomes::{self, Outcomes};
use super::pipeline::Pipeline;
use crate::address::Address;
use crate::endpoint::pattern::{Follower, LinkOptions};
use crate::endpoint::{Sender, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::lock;
use crate::peer::Peer;
use crate::peer::counters::Totals;
use crate::peer::event::{Event, Handler};
use crate::reactor::Handle;

/// How to open a client with [`Handle::rpc_client_with`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientOptions {
    /// The most calls in flight, from 1 to 65,536.
    pub depth: usize,
    /// What differs from the reactor's settings.
    pub settings: Settings,
    /// Starts a new link whenever one ends or fails to come up, until the client is closed. Calls
    /// in flight fail with their link, and are not made again. New calls wait for the next link.
    pub follow: bool,
}

impl ClientOptions {
    /// The reactor's settings, and one link only.
    pub fn new(depth: usize) -> ClientOptions {
        ClientOptions { depth, settings: Settings::default(), follow: false }
    }
}

/// Something that happened to a client's link.
#[derive(Debug)]
#[non_exhaustive]
pub enum ClientEvent {
    /// A link has come up.
    Opened(Peer),
    /// No link came up. A client that follows its server reports only a change of cause.
    Refused(Error),
    /// A link has ended. Its calls have their outcomes.
    #[non_exhaustive]
    Closed {
        /// That link's counts.
        totals: Totals,
        /// Why the link was lost, unless it ended with everything delivered.
        error: Option<Error>,
    },
    /// A client that follows its server has reached it again. `Opened` comes next.
    #[non_exhaustive]
    Gap {
        /// The old link's last so many calls, which may not have arrived.
        unconfirmed: u64,
        /// The time between the end of that link and the start of the new one.
        duration: Duration,
    },
}

pub(super) type OnEvent = Box<dyn FnMut(ClientEvent) + Send>;

/// Lives for as long as the client has a link, or waits to start one.
pub(super) struct Dialer {
    handle: Handle,
    address: Address,
    options: LinkOptions,
    follows: bool,
    /// Set before the first call starts. Until then there is nothing to match and nobody to wake.
    pub pipeline: OnceLock<Weak<Pipeline>>,
    /// Only the reactor's thread takes the lock.
    events: Mutex<(Follower, OnEvent)>,
}

struct ClientHandler {
    dialer: Arc<Dialer>,
    outcomes: Outcomes,
}

impl Dialer {
    pub fn new(
        handle: &Handle,
        address: Address,
        options: &ClientOptions,
        on_event: OnEvent,
    ) -> Arc<Dialer> {
        Arc::new(Dialer {
            handle: handle.clone(),
            address,
            options: super::options(&options.settings),
            follows: options.follow,
            pipeline: OnceLock::new(),
            events: Mutex::new((Follower::default(), on_event)),
        })
    }

    fn pipeline(&self) -> Option<Arc<Pipeline>> {
        self.pipeline.get()?.upgrade()
    }

    pub fn dial(self: &Arc<Dialer>) -> Result<Sender> {
        let handler = ClientHandler { dialer: self.clone(), outcomes: Outcomes::default() };
        self.handle.connect_with(&self.address, &self.options, handler)
    }

    fn dial_after(self: &Arc<Dialer>, pause: Duration) {
        let this = self.clone();
        self.handle.after(pause, move || this.dial_again()).detach();
    }

    fn dial_again(self: &Arc<Dialer>) {
        // The first link may end before the thread that opened it has made the pipeline.
        if self.pipeline.get().is_none() && Arc::strong_count(self) > 1 {
            return self.dial_after(Duration::from_millis(1));
        }
        let Some(pipeline) = self.pipeline().filter(|it| it.lock().follows) else { return };
        match self.dial() {
            Ok(sender) => pipeline.replace_sender(sender),
            Err(error) if error.kind() == ErrorKind::Closed => {}
            Err(error) => self.ended(Totals::default(), Some(error)),
        }
    }

    fn connected(&self, peer: Peer) {
        let (follower, on_event) = &mut *lock(&self.events);
        if let Some(gap) = follower.connected() {
            on_event(ClientEvent::Gap { unconfirmed: gap.unconfirmed, duration: gap.duration });
        }
        on_event(ClientEvent::Opened(peer));
    }

    fn ended(self: &Arc<Dialer>, totals: Totals, error: Option<Error>) {
        let (follower, on_event) = &mut *lock(&self.events);
        let ending = follower.ended(totals, error.as_ref());
        match error {
            Some(error) if !ending.was_open && ending.is_news => {
                on_event(ClientEvent::Refused(error))
            }
            Some(_) if !ending.was_open => {}
            error => on_event(ClientEvent::Closed { totals, error }),
        }
        if self.follows {
            self.dial_after(ending.pause);
        }
    }
}

/// Fails the calls in flight even if the reactor panics, and so gives no last event.
impl Drop for Dialer {
    fn drop(&mut self) {
        if let Some(pipeline) = self.pipeline() {
            pipeline.lock().follows = false;
            outcomes::end(&pipeline);
        }
    }
}

impl Handler for ClientHandler {
    fn handle(&mut self, event: Event) {
        let pipeline = self.dialer.pipeline();
        match (&event, &pipeline) {
            (Event::Closed(..) | Event::Lost(..), Some(pipeline)) => outcomes::end(pipeline),
            (Event::Returned { key, .. }, Some(pipeline)) => {
                let mut state = pipeline.lock();
                state.table.spans_returned(*key);
                pipeline.announce(state);
            }
            (Event::Page(_), _) | (_, None) => {}
            (_, Some(pipeline)) => pipeline.announce(pipeline.lock()),
        }
        match (event, pipeline) {
            (Event::Page(page), Some(pipeline)) => self.outcomes.take_page(&pipeline, page),
            (Event::Connected(peer), _) => self.dialer.connected(peer),
            (Event::Closed(_, totals), _) => self.dialer.ended(totals, None),
            (Event::Lost(_, totals, error), _) => self.dialer.ended(totals, Some(error)),
            _ => {}
        }
    }
}
