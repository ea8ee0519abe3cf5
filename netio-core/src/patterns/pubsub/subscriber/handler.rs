//! Dials a publisher, and turns what happens on each link with it into a subscriber's events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::event::SubscriberEvent;
use super::options::SubscriberOptions;
use super::source::Source;
use crate::endpoint::Feed;
use crate::endpoint::pattern::{LinkOptions, Service, printable};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::pubsub::Mode;
use crate::patterns::pubsub::wire::{self, Introduction};
use crate::patterns::wait::Nanos;
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::wire::index::Label;

/// The most events that may wait for the application. Credits only bound the pages among them.
const MOST_EVENTS: usize = 1 << 18;

/// The pauses before dialing again: after a link has ended, and after a refusal.
const PAUSE: Duration = Duration::from_millis(50);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);

impl Source {
    /// Starts a link. The lock is not held meanwhile, since the reactor may need it.
    pub fn dial(self: &Arc<Source>, feed: Feed<SubscriberEvent>) -> Result<()> {
        let SubscriberOptions { mode, replace, ref settings } = *self.options;
        // Only a first link replaces, or two live subscribers of one name would take turns for ever.
        let replaces = replace && !self.lock().was_confirmed;
        let mut options = LinkOptions::new(Service::PUBSUB);
        options.introduction = Introduction { mode, replaces }.write();
        options.settings = settings.clone();
        options.isolated = mode != Mode::Lossless;
        let handler = LinkHandler::new(self.clone(), feed);
        let sender = self.handle.connect_with(&self.address, &options, handler)?;
        let mut state = self.lock();
        // A link that has ended already may have a successor by now.
        if !state.closed && sender.peer().totals().is_none() {
            state.sender = Some(sender);
        }
        Ok(())
    }

    /// A link has ended or could not start. True if another is to follow.
    fn handle_end(self: &Arc<Source>, error: Option<Error>, feed: &Feed<SubscriberEvent>) -> bool {
        let pause = match error.as_ref().map(Error::kind) {
            None | Some(ErrorKind::PeerLost | ErrorKind::TimedOut) => PAUSE,
            Some(_) => PAUSE_AFTER_REFUSAL,
        };
        let mut state = self.lock();
        (state.sender, state.peer, state.confirmed, state.failure) = (None, None, 0, error);
        state.unsent = VecDeque::new();
        if !state.closed {
            let (source, feed) = (self.clone(), feed.clone());
            state.retry = Some(self.handle.after(pause, move || source.redial(feed)));
        }
        self.updated.notify_all();
        !state.closed
    }

    fn redial(self: &Arc<Source>, mut feed: Feed<SubscriberEvent>) {
        if feed.backlog() >= MOST_EVENTS / 2 {
            let failure = self.lock().failure.clone();
            self.handle_end(failure, &feed);
        } else if let Err(error) = self.dial(feed.clone())
            && self.handle_end(Some(error.clone()), &feed)
            // A reactor that is shutting down says nothing about the publisher.
            && error.kind() != ErrorKind::Closed
        {
            feed.push(SubscriberEvent::Unreachable { address: self.address.clone(), error });
        }
    }
}

/// Handles the events of one link with a publisher.
struct LinkHandler {
    source: Arc<Source>,
    feed: Feed<SubscriberEvent>,
    connected: bool,
    /// When something last came, from the first confirmation on.
    heard: Option<Nanos>,
    dropped: u64,
}

impl LinkHandler {
    fn new(source: Arc<Source>, feed: Feed<SubscriberEvent>) -> LinkHandler {
        LinkHandler { source, feed, connected: false, heard: None, dropped: 0 }
    }

    fn now(&self) -> Nanos {
        self.source.handle.now_nanos()
    }

    fn handle_confirmed(&mut self, publisher: Peer, request: u64) {
        let now = *self.heard.insert(self.now());
        let mut state = self.source.lock();
        if let Some(since) = state.silent_since.take() {
            let duration = Duration::from_nanos(now.saturating_sub(since));
            self.feed.push(SubscriberEvent::Gap { publisher: publisher.clone(), duration });
        }
        self.feed.push(SubscriberEvent::Confirmed { publisher, request });
        (state.confirmed, state.was_confirmed, state.failure) = (request, true, None);
        drop(state);
        // Whoever is told by `wait_confirmed` finds the event there too.
        self.feed.commit();
        self.source.updated.notify_all();
    }

    fn handle_end(&mut self, publisher: Peer, error: Option<Error>) {
        if self.heard.is_some() {
            self.source.lock().silent_since = self.heard;
        }
        let goes_on = self.source.handle_end(error.clone(), &self.feed);
        if self.connected {
            self.feed.push(SubscriberEvent::Left { publisher, error });
        } else if let Some(error) = error.filter(|_| goes_on) {
            let address = self.source.address.clone();
            self.feed.push(SubscriberEvent::Unreachable { address, error });
        }
    }
}

impl Handler for LinkHandler {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Page(page) => {
                self.heard = Some(self.now());
                self.feed.push(SubscriberEvent::Page(page));
            }
            Event::Connected(peer) => {
                self.connected = true;
                self.source.lock().handle_connected(peer);
            }
            Event::Writable(_) => self.source.lock().send_requests(),
            Event::Closed(peer, _) => self.handle_end(peer, None),
            Event::Lost(peer, _, error) => self.handle_end(peer, Some(error)),
            _ => {}
        }
    }

    fn handle_note(&mut self, peer: &Peer, label: Label, payload: &[u8]) {
        let publisher = peer.clone();
        self.heard = self.heard.map(|_| self.now());
        match label.status {
            wire::CONFIRMED => self.handle_confirmed(publisher, label.tag),
            wire::DROPPED if label.tag > self.dropped => {
                let messages = label.tag - std::mem::replace(&mut self.dropped, label.tag);
                self.feed.push(SubscriberEvent::Dropped { publisher, messages });
            }
            wire::BEGIN_OF_RUN => {
                let (late, info) = wire::read_marker(payload);
                let (run, info) = (label.tag, info.to_vec());
                self.feed.push(SubscriberEvent::BeginOfRun { publisher, run, info, late });
            }
            wire::END_OF_RUN => {
                let (aborted, reason) = wire::read_marker(payload);
                let aborted = aborted.then(|| printable(reason));
                self.feed.push(SubscriberEvent::EndOfRun { publisher, run: label.tag, aborted });
            }
            _ => {}
        }
        if self.feed.backlog() >= MOST_EVENTS {
            let cause = format_args!("the subscriber has left {MOST_EVENTS} events untaken");
            peer.abort(Error::new(ErrorKind::OutOfResources, cause));
        }
    }

    fn after_batch(&mut self) {
        self.feed.commit();
    }

    fn marks_delivered(&self) -> bool {
        true
    }
}
