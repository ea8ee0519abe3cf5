//! Who is subscribed to what. The reactor keeps this, so that subscriptions are confirmed even
//! while the publishing thread is busy elsewhere.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;

use super::PublisherEvent;
use super::loans::{Loans, is_ticket};
use super::outlet::{Drops, Outlet};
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
pub(super) struct Roster {
    /// Set before a change is confirmed, so a publish that follows the confirmation sees it.
    pub changed: AtomicBool,
    state: Mutex<State>,
    news: Condvar,
    pub loans: Mutex<Loans>,
}

#[derive(Default)]
pub(super) struct State {
    pub members: BTreeMap<PeerId, Member>,
    /// Subscribers whose last event has not been handled.
    pub present: usize,
    /// A publish was told "full", and is owed an event.
    pub refused: bool,
    /// The listener and all its links are gone.
    pub ended: bool,
}

pub(super) struct Member {
    pub peer: Peer,
    pub mode: Mode,
    pub tags: Arc<Tags>,
    drops: Arc<Drops>,
    /// Waits here for the publishing thread.
    sender: Option<Sender>,
    /// A request in force whose confirmation found the link full.
    unconfirmed: Option<u64>,
}

impl Member {
    fn new(peer: &Peer) -> Result<Member, String> {
        Ok(Member {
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

impl Roster {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Blocks until `done`, and says whether that came before `deadline`.
    pub fn wait(&self, deadline: Instant, done: impl Fn(&State) -> bool) -> bool {
        let mut state = self.lock();
        while !done(&state) {
            match wait_until(&self.news, state, deadline) {
                Ok(woken) => state = woken,
                Err(_) => return false,
            }
        }
        true
    }

    /// Brings the publishing thread's view up to date.
    pub fn update(&self, state: &mut State, outlets: &mut Vec<Outlet>) {
        // Once nothing can change, the flag stays, and leads each publish to find that out.
        self.changed.store(state.ended, Ordering::Relaxed);
        outlets.retain_mut(|outlet| {
            let member = state.members.get(&outlet.sender.peer().id());
            member.map(|member| outlet.tags = member.tags.clone()).is_some()
        });
        outlets.extend(state.members.values_mut().filter_map(|member| {
            let (tags, drops) = (member.tags.clone(), member.drops.clone());
            Some(Outlet::new(member.sender.take()?, member.mode, tags, drops))
        }));
    }
}

/// The application's handler. Only the reactor's thread takes the lock.
pub(super) type Callback = Arc<Mutex<Box<dyn FnMut(PublisherEvent) + Send>>>;

/// Returns the keys that no link will.
pub(super) fn return_settled(roster: Arc<Roster>, callback: Callback) -> impl FnMut() + Send {
    let mut keys = Vec::new();
    move || {
        mem::swap(&mut keys, &mut lock(&roster.loans).settled);
        for (key, delivered) in keys.drain(..) {
            lock(&callback)(PublisherEvent::Returned { key, delivered });
        }
    }
}

/// Handles the events of a publisher's links.
pub(super) struct Registrar {
    roster: Arc<Roster>,
    callback: Callback,
    /// `None` for a subscriber that has been refused.
    parsers: HashMap<PeerId, Option<Parser>>,
}

impl Registrar {
    pub fn new(roster: Arc<Roster>, callback: Callback) -> Registrar {
        Registrar { roster, callback, parsers: HashMap::new() }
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

    fn grant(&self, peer: &Peer, request: Request) -> Result<(), String> {
        let mut guard = self.roster.lock();
        let state = &mut *guard;
        let mut newcomer = None;
        let member = match state.members.get_mut(&peer.id()) {
            Some(member) => member,
            None => newcomer.insert(Member::new(peer)?),
        };
        request.apply(Arc::make_mut(&mut member.tags))?;
        self.roster.changed.store(true, Ordering::SeqCst);
        // Under the lock, so that it goes ahead of the first message that it asks for.
        member.unconfirmed = Some(request.number);
        member.confirm();
        let (subscriber, mode, tags) = (peer.clone(), member.mode, request.tags);
        state.present += usize::from(newcomer.is_some());
        state.members.extend(newcomer.map(|member| (peer.id(), member)));
        drop(guard);
        self.roster.news.notify_all();
        if request.adds {
            self.emit(PublisherEvent::Subscribed { subscriber, mode, tags });
        } else {
            self.emit(PublisherEvent::Unsubscribed { subscriber, mode, tags });
            self.relieve(mode);
        }
        Ok(())
    }

    /// A subscriber is no longer in the way, if it was.
    fn relieve(&self, mode: Mode) {
        if mode == Mode::Lossless && mem::take(&mut self.roster.lock().refused) {
            self.roster.news.notify_all();
            self.emit(PublisherEvent::Writable);
        }
    }

    fn handle_writable(&self, peer: &Peer) {
        let mut state = self.roster.lock();
        let Some(member) = state.members.get_mut(&peer.id()) else { return };
        member.confirm();
        member.drops.handle_writable(peer);
        let mode = member.mode;
        drop(state);
        self.relieve(mode);
    }

    fn handle_end(&mut self, subscriber: Peer, totals: Totals, error: Option<Error>) {
        self.parsers.remove(&subscriber.id());
        let Some(Member { mode, .. }) = self.roster.lock().members.remove(&subscriber.id()) else {
            return;
        };
        self.roster.changed.store(true, Ordering::SeqCst);
        self.emit(PublisherEvent::Left { subscriber, mode, totals, error });
        self.relieve(mode);
        self.roster.lock().present -= 1;
        self.roster.news.notify_all();
    }
}

impl Handler for Registrar {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Returned { key, delivered, .. } => {
                let over = match is_ticket(key) {
                    true => lock(&self.roster.loans).repay(key, 1, delivered),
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
        let granted = parsed.and_then(|request| request.map_or(Ok(()), |it| self.grant(peer, it)));
        if let Err(reason) = granted {
            self.refuse(peer, &reason);
        }
    }
}

impl Drop for Registrar {
    fn drop(&mut self) {
        let mut state = self.roster.lock();
        let members = mem::take(&mut state.members);
        (state.ended, state.refused, state.present) = (true, false, 0);
        self.roster.changed.store(true, Ordering::SeqCst);
        drop(state);
        drop(members);
        self.roster.news.notify_all();
    }
}
