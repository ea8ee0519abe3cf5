//! Turns what happens on one link with a publisher into a subscriber's events.

use std::sync::Arc;
use std::time::Duration;

use super::SubscriberEvent;
use super::source::{MOST_EVENTS, Source};
use crate::endpoint::Feed;
use crate::error::{Error, ErrorKind};
use crate::patterns::pubsub::wire;
use crate::patterns::wait::Nanos;
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::wire::index::Label;

pub(super) struct Session {
    source: Arc<Source>,
    feed: Feed<SubscriberEvent>,
    connected: bool,
    /// When something last came, from the first confirmation on.
    heard: Option<Nanos>,
    dropped: u64,
}

impl Session {
    pub fn new(source: Arc<Source>, feed: Feed<SubscriberEvent>) -> Session {
        Session { source, feed, connected: false, heard: None, dropped: 0 }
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
        (state.confirmed, state.failure) = (request, None);
        drop(state);
        // Whoever is told by `wait_confirmed` finds the event there too.
        self.feed.commit();
        self.source.news.notify_all();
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

impl Handler for Session {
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

    fn handle_note(&mut self, peer: &Peer, label: Label, _: &[u8]) {
        let publisher = peer.clone();
        self.heard = self.heard.map(|_| self.now());
        match label.status {
            wire::CONFIRMED => self.handle_confirmed(publisher, label.tag),
            wire::DROPPED if label.tag > self.dropped => {
                let messages = label.tag - std::mem::replace(&mut self.dropped, label.tag);
                self.feed.push(SubscriberEvent::Dropped { publisher, messages });
            }
            wire::END_OF_RUN => {
                self.feed.push(SubscriberEvent::EndOfRun { publisher, run: label.tag });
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
