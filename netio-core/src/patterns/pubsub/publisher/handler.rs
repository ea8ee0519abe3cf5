//! Turns what happens on a publisher's links into changes of its table, and into its events.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Mutex};

use super::event::PublisherEvent;
use super::shared_keys::is_alias;
use super::status::describe;
use super::subscription::Subscription;
use super::table::{SubscriberTable, Subscribers};
use crate::error::{Error, ErrorKind};
use crate::patterns::pubsub::Mode;
use crate::patterns::pubsub::wire::{self, Introduction, Parser, Request};
use crate::patterns::wait::lock;
use crate::peer::counters::Totals;
use crate::peer::event::{Event, Handler};
use crate::peer::{Peer, PeerId};
use crate::wire::index::Label;

/// The application's handler. Only the reactor's thread takes the lock.
pub(super) type Callback = Arc<Mutex<Box<dyn FnMut(PublisherEvent) + Send>>>;

/// A callback that gives the application the keys that no link will return.
pub(super) fn return_settled(
    subscribers: Arc<Subscribers>,
    callback: Callback,
) -> impl FnMut() + Send {
    let mut keys = Vec::new();
    move || {
        mem::swap(&mut keys, &mut lock(&subscribers.shared_keys).settled);
        for (key, delivered) in keys.drain(..) {
            lock(&callback)(PublisherEvent::Returned { key, delivered });
        }
    }
}

/// Handles the events of a publisher's links.
pub(super) struct PublisherHandler {
    subscribers: Arc<Subscribers>,
    callback: Callback,
    /// `None` for a subscriber that has been refused.
    parsers: HashMap<PeerId, Option<Parser>>,
}

impl PublisherHandler {
    pub fn new(subscribers: Arc<Subscribers>, callback: Callback) -> PublisherHandler {
        PublisherHandler { subscribers, callback, parsers: HashMap::new() }
    }

    fn emit(&self, event: PublisherEvent) {
        lock(&self.callback)(event);
    }

    fn refuse(&mut self, peer: &Peer, reason: &str) {
        if self.parsers.insert(peer.id(), None).is_none_or(|parser| parser.is_some()) {
            log::warn!("refused the {}: {reason}", describe(peer));
            peer.abort(Error::new(ErrorKind::Refused, reason));
        }
    }

    /// Enters a subscriber at its first request, and ends the links that it replaces.
    fn admit(&self, table: &mut SubscriberTable, peer: &Peer) -> Result<(), String> {
        let Introduction { mode, replaces } = Introduction::read(peer.introduction())?;
        let added = table.add(Subscription::new(peer, mode), &self.subscribers.handle);
        added.map_err(|error| error.cause().to_owned())?;
        if replaces && !peer.name().is_empty() {
            // The mode must match, or a monitor that shares a name could end a data handler.
            let is_older = |it: &&Subscription| {
                it.peer != *peer && it.mode == mode && it.peer.name() == peer.name()
            };
            for older in table.subscriptions.values().filter(is_older) {
                let cause = format!("it was replaced by the {}", describe(peer));
                older.peer.abort(Error::new(ErrorKind::Refused, cause));
            }
        }
        Ok(())
    }

    fn apply_request(&self, peer: &Peer, request: Request) -> Result<(), String> {
        let mut guard = self.subscribers.lock();
        let (table, now) = (&mut *guard, self.subscribers.handle.now_nanos());
        let is_new = !table.subscriptions.contains_key(&peer.id());
        if is_new {
            self.admit(table, peer)?;
        }
        table.mark_changed();
        let subscription = table.subscriptions.get_mut(&peer.id()).expect("it has been admitted");
        request.apply(Arc::make_mut(&mut subscription.tags))?;
        // Under the lock, so that these notes go ahead of the first message that it asks for.
        if !request.adds {
            subscription.held_up.stop(now);
            let _ = subscription.catch_up();
        }
        subscription.unconfirmed = Some(request.number);
        subscription.confirm();
        if let Some((run, info)) = table.run.as_ref().filter(|_| is_new) {
            let _ = peer.send_note((*run, wire::BEGIN_OF_RUN), &wire::marker(true, info));
        }
        let (subscriber, mode, tags) = (peer.clone(), subscription.mode, request.tags);
        match (mode, request.adds) {
            (Mode::Lossless, true) => table.set_missing(table.missing.difference(&tags), now),
            (Mode::Lossless, false) => table.find_missing(now),
            _ => {}
        }
        let may_end_refusal = !request.adds || !table.required.is_empty();
        drop(guard);
        self.subscribers.updated.notify();
        self.emit(match request.adds {
            true => PublisherEvent::Subscribed { subscriber, mode, tags },
            false => PublisherEvent::Unsubscribed { subscriber, mode, tags },
        });
        if may_end_refusal {
            self.announce_room(mode);
        }
        Ok(())
    }

    /// Sends the writable event that a refused publish is owed, if this subscriber could have
    /// caused the refusal.
    fn announce_room(&self, mode: Mode) {
        if mode == Mode::Lossless && self.subscribers.end_refusals() {
            self.emit(PublisherEvent::Writable);
        }
    }

    fn handle_writable(&self, peer: &Peer) {
        let mut table = self.subscribers.lock();
        let Some(subscription) = table.subscriptions.get_mut(&peer.id()) else { return };
        subscription.held_up.stop(self.subscribers.handle.now_nanos());
        subscription.confirm();
        subscription.drops.handle_writable(peer);
        let mode = subscription.mode;
        drop(table);
        self.announce_room(mode);
    }

    fn handle_room(&self, peer: &Peer, is_low: bool) {
        let event = self.subscribers.lock().note_room(peer, is_low);
        event.into_iter().for_each(|event| self.emit(event));
    }

    fn handle_end(&mut self, subscriber: Peer, totals: Totals, error: Option<Error>) {
        self.parsers.remove(&subscriber.id());
        let (mut table, now) = (self.subscribers.lock(), self.subscribers.handle.now_nanos());
        let Some(subscription) = table.remove(subscriber.id()) else { return };
        let (mode, held_up) = (subscription.mode, subscription.held_up.total(now));
        if mode == Mode::Lossless {
            table.find_missing(now);
        }
        let restored = table.note_room(&subscriber, false);
        drop(table);
        // This counts what still waited for it as dropped.
        subscription.close();
        self.emit(PublisherEvent::Left { subscriber, mode, totals, error, held_up });
        restored.into_iter().for_each(|event| self.emit(event));
        self.announce_room(mode);
        self.subscribers.lock().present -= 1;
        self.subscribers.updated.notify();
    }
}

impl Handler for PublisherHandler {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Returned { key, delivered, .. } => {
                let over = match is_alias(key) {
                    true => lock(&self.subscribers.shared_keys).take_back(key, 1, delivered),
                    false => Some((key, delivered)),
                };
                if let Some((key, delivered)) = over {
                    self.emit(PublisherEvent::Returned { key, delivered });
                }
            }
            Event::Writable(peer) => self.handle_writable(&peer),
            Event::RoomLow(peer) => self.handle_room(&peer, true),
            Event::RoomRestored(peer) => self.handle_room(&peer, false),
            Event::Page(page) => self.refuse(page.peer(), "a subscriber may not send messages"),
            Event::Closed(peer, totals) => self.handle_end(peer, totals, None),
            Event::Lost(peer, totals, error) => self.handle_end(peer, totals, Some(error)),
            _ => {}
        }
    }

    fn handle_note(&mut self, peer: &Peer, label: Label, payload: &[u8]) {
        let parser = self.parsers.entry(peer.id()).or_insert_with(|| Some(Parser::default()));
        let Some(parser) = parser else { return };
        let parsed = parser.take(label, payload);
        let granted =
            parsed.and_then(|request| request.map_or(Ok(()), |it| self.apply_request(peer, it)));
        if let Err(reason) = granted {
            self.refuse(peer, &reason);
        }
    }
}

/// The listener and all its links are gone.
impl Drop for PublisherHandler {
    fn drop(&mut self) {
        let mut table = self.subscribers.lock();
        let subscriptions = mem::take(&mut table.subscriptions);
        table.present = 0;
        drop(table);
        drop(subscriptions);
        self.subscribers.close();
    }
}
