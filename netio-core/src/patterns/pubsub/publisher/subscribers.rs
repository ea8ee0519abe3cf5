//! Who is subscribed to what. The reactor keeps this, so that subscriptions are confirmed even
//! while the publishing thread is busy elsewhere.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;

use super::PublisherEvent;
use super::link::{Drops, SubscriberLink};
use super::shared_keys::{SharedKeys, is_alias};
use crate::endpoint::Sender;
use crate::error::{Error, ErrorKind};
use crate::patterns::pubsub::wire::{self, Parser, Request};
use crate::patterns::pubsub::{Mode, Tags};
use crate::patterns::wait::{lock, wait_until};
use crate::peer::counters::Totals;
use crate::peer::event::{Event, Handler};
use crate::peer::{Peer, PeerId};
use crate::wire::index::Label;

#[derive(Default)]
pub(super) struct Subscribers {
    /// Set before a change is confirmed, so a publish that follows the confirmation sees it.
    pub changed: AtomicBool,
    state: Mutex<SubscriberTable>,
    updated: Condvar,
    pub shared_keys: Mutex<SharedKeys>,
}

#[derive(Default)]
pub(super) struct SubscriberTable {
    pub subscriptions: BTreeMap<PeerId, Subscription>,
    /// Subscribers whose last event has not been handled.
    pub present: usize,
    /// A publish was told "full", and is owed an event.
    pub refused: bool,
    /// The listener and all its links are gone.
    pub ended: bool,
}

pub(super) struct Subscription {
    pub peer: Peer,
    pub mode: Mode,
    pub tags: Arc<Tags>,
    drops: Arc<Drops>,
    /// Kept here until the publishing thread takes it.
    sender: Option<Sender>,
    /// A request in force whose confirmation found the link full.
    unconfirmed: Option<u64>,
}

impl Subscription {
    fn new(peer: &Peer) -> Result<Subscription, String> {
        Ok(Subscription {
            peer: peer.clone(),
            mode: Mode::from_introduction(peer.introduction())?,
            tags: Arc::default(),
            drops: Arc::default(),
            sender: Some(peer.sender().map_err(|error| error.cause().to_owned())?),
            unconfirmed: None,
        })
    }

    fn confirm(&mut self) {
        self.unconfirmed
            .take_if(|number| self.peer.send_note((*number, wire::CONFIRMED), &[]).is_ok());
    }
}

impl Subscribers {
    pub fn lock(&self) -> MutexGuard<'_, SubscriberTable> {
        lock(&self.state)
    }

    /// Blocks until `done`, and says whether that came before `deadline`.
    pub fn wait(&self, deadline: Instant, done: impl Fn(&SubscriberTable) -> bool) -> bool {
        let mut state = self.lock();
        while !done(&state) {
            match wait_until(&self.updated, state, deadline) {
                Ok(woken) => state = woken,
                Err(_) => return false,
            }
        }
        true
    }

    /// Brings the publishing thread's view up to date.
    pub fn update(&self, state: &mut SubscriberTable, links: &mut Vec<SubscriberLink>) {
        // After the end the flag stays set, so that every publish finds the publisher closed.
        self.changed.store(state.ended, Ordering::Relaxed);
        links.retain_mut(|link| {
            let subscription = state.subscriptions.get(&link.sender.peer().id());
            subscription.map(|subscription| link.tags = subscription.tags.clone()).is_some()
        });
        links.extend(state.subscriptions.values_mut().filter_map(|subscription| {
            let (tags, drops) = (subscription.tags.clone(), subscription.drops.clone());
            Some(SubscriberLink::new(subscription.sender.take()?, subscription.mode, tags, drops))
        }));
    }
}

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
            log::warn!("refused the subscriber at {}: {reason}", peer.address());
            peer.abort(Error::new(ErrorKind::Refused, reason));
        }
    }

    fn apply_request(&self, peer: &Peer, request: Request) -> Result<(), String> {
        let mut guard = self.subscribers.lock();
        let state = &mut *guard;
        let mut newcomer = None;
        let subscription = match state.subscriptions.get_mut(&peer.id()) {
            Some(subscription) => subscription,
            None => newcomer.insert(Subscription::new(peer)?),
        };
        request.apply(Arc::make_mut(&mut subscription.tags))?;
        self.subscribers.changed.store(true, Ordering::SeqCst);
        // Under the lock, so that it goes ahead of the first message that it asks for.
        subscription.unconfirmed = Some(request.number);
        subscription.confirm();
        let (subscriber, mode, tags) = (peer.clone(), subscription.mode, request.tags);
        state.present += usize::from(newcomer.is_some());
        state.subscriptions.extend(newcomer.map(|subscription| (peer.id(), subscription)));
        drop(guard);
        self.subscribers.updated.notify_all();
        if request.adds {
            self.emit(PublisherEvent::Subscribed { subscriber, mode, tags });
        } else {
            self.emit(PublisherEvent::Unsubscribed { subscriber, mode, tags });
            self.announce_room(mode);
        }
        Ok(())
    }

    /// Sends the writable event that a refused publish is owed, if this subscriber could have
    /// caused the refusal.
    fn announce_room(&self, mode: Mode) {
        if mode == Mode::Lossless && mem::take(&mut self.subscribers.lock().refused) {
            self.subscribers.updated.notify_all();
            self.emit(PublisherEvent::Writable);
        }
    }

    fn handle_writable(&self, peer: &Peer) {
        let mut state = self.subscribers.lock();
        let Some(subscription) = state.subscriptions.get_mut(&peer.id()) else { return };
        subscription.confirm();
        subscription.drops.handle_writable(peer);
        let mode = subscription.mode;
        drop(state);
        self.announce_room(mode);
    }

    fn handle_end(&mut self, subscriber: Peer, totals: Totals, error: Option<Error>) {
        self.parsers.remove(&subscriber.id());
        let Some(Subscription { mode, .. }) =
            self.subscribers.lock().subscriptions.remove(&subscriber.id())
        else {
            return;
        };
        self.subscribers.changed.store(true, Ordering::SeqCst);
        self.emit(PublisherEvent::Left { subscriber, mode, totals, error });
        self.announce_room(mode);
        self.subscribers.lock().present -= 1;
        self.subscribers.updated.notify_all();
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

impl Drop for PublisherHandler {
    fn drop(&mut self) {
        let mut state = self.subscribers.lock();
        let subscriptions = mem::take(&mut state.subscriptions);
        (state.ended, state.refused, state.present) = (true, false, 0);
        self.subscribers.changed.store(true, Ordering::SeqCst);
        drop(state);
        drop(subscriptions);
        self.subscribers.updated.notify_all();
    }
}
