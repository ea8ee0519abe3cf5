//! The reactor's side of a member: makes the links, admits them, and turns their events into the
//! group's.
//!
//! Of each pair, only the higher rank reaches out, and it tries for as long as it is in the group.
//! So a pair has one link whatever the timing, and there is no race to settle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::members::{Link, Members};
use super::wire::Note;
use super::{GroupEvent, MOST_BUFFERS};
use crate::endpoint::Feed;
use crate::endpoint::pattern::printable;
use crate::error::{Error, ErrorKind};
use crate::patterns::wait::lock;
use crate::peer::counters::Totals;
use crate::peer::event::{Event, Handler};
use crate::peer::page::Page;
use crate::peer::{Peer, PeerId};
use crate::wire::index::Label;

/// The pauses before reaching out again: after a link has ended, and after a refusal.
const PAUSE: Duration = Duration::from_millis(100);
const LONG_PAUSE: Duration = Duration::from_secs(1);

pub(super) enum Sink {
    Inbox(Feed<GroupEvent>),
    Callback(Box<dyn FnMut(GroupEvent) + Send>),
}

/// The handler of all of a member's links. Only the reactor's thread takes its lock.
#[derive(Clone)]
pub(super) struct GroupHandler(Arc<Mutex<Links>>);

struct Links {
    members: Arc<Members>,
    sink: Sink,
    /// The links that stand for a rank. The events of any other are dropped.
    known: BTreeMap<PeerId, RankedLink>,
    /// By rank: a restarted member's link, which waits for the end of its old one.
    successors: BTreeMap<u32, RankedLink>,
    /// The last refusal that was reported, for each rank and for those who reach out to us.
    reported: BTreeMap<Option<u32>, String>,
}

struct RankedLink {
    peer: Peer,
    rank: u32,
    address_digest: u64,
    joined: bool,
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Refused, cause)
}

impl GroupHandler {
    pub fn new(members: Arc<Members>, sink: Sink) -> GroupHandler {
        let (known, successors, reported) = Default::default();
        GroupHandler(Arc::new(Mutex::new(Links { members, sink, known, successors, reported })))
    }

    pub fn dial_after(&self, members: &Members, rank: u32, pause: Duration) {
        let (mut state, handler) = (members.lock(), self.clone());
        if !state.closed {
            let retry = members.handle.after(pause, move || handler.dial(rank));
            state.slots[rank as usize].retry = Some(retry);
        }
    }

    fn dial(&self, rank: u32) {
        let links = &mut *lock(&self.0);
        let members = links.members.clone();
        let (address, handler) = (&members.membership.addresses[rank as usize], self.clone());
        let options = members.options(rank);
        match members.handle.connect_with(address, &options, handler) {
            Ok(sender) => {
                let peer = sender.peer().clone();
                links
                    .known
                    .insert(peer.id(), RankedLink { peer, rank, address_digest: 0, joined: false });
                let mut state = members.lock();
                state.slots[rank as usize].dialing = Some(sender).filter(|_| !state.closed);
            }
            // The reactor is shutting down.
            Err(error) if error.kind() == ErrorKind::Closed => {}
            Err(error) => {
                members.lock().slots[rank as usize].why_absent = Some(error.clone());
                links.report(Some(rank), error);
                links.commit();
                self.dial_after(&members, rank, LONG_PAUSE);
            }
        }
    }
}

impl Links {
    fn emit(&mut self, event: GroupEvent) {
        match &mut self.sink {
            Sink::Inbox(feed) => feed.push(event),
            Sink::Callback(callback) => {
                if let GroupEvent::Page { page, .. } = &event {
                    page.mark_delivered();
                }
                callback(event);
            }
        }
    }

    /// True if it is we who reach out to the member of `rank`.
    fn dials(&self, rank: u32) -> bool {
        rank < self.members.membership.rank
    }

    fn commit(&mut self) {
        if let Sink::Inbox(feed) = &mut self.sink {
            feed.commit();
        }
    }

    fn report(&mut self, rank: Option<u32>, error: Error) {
        if self.reported.insert(rank, error.cause().into()).as_deref() != Some(error.cause()) {
            log::warn!("{error}");
            self.emit(GroupEvent::Refused { rank, error });
        }
    }

    fn connected(&mut self, peer: Peer) {
        let dialed = self.known.get(&peer.id()).map(|known| known.rank);
        let ours = self.members.introduction(dialed.unwrap_or(self.members.membership.rank));
        let verdict = ours.check_peer(peer.introduction(), dialed.is_some()).and_then(|theirs| {
            let (peer, rank, address_digest) =
                (peer.clone(), theirs.rank.get(), theirs.address_digest.get());
            // A dialer waits to be admitted.
            dialed.map_or_else(
                || self.admit(RankedLink { peer, rank, address_digest, joined: false }),
                |_| Ok(()),
            )
        });
        match (verdict, dialed) {
            (Ok(()), _) => {}
            (Err(why), Some(_)) => peer.abort(refusal(why)),
            // An abort's reason is resent only briefly, while a note is resent until it arrives.
            (Err(why), None) => {
                let _ = Note::Refuse(why.as_bytes()).send(&peer);
                let Members { membership, handle, .. } = &*self.members;
                peer.start_close(
                    membership.settings.peer_timeout.unwrap_or(handle.config().peer_timeout),
                );
                self.report(None, refusal(why).during("admit", peer.address()));
            }
        }
    }

    fn admit(&mut self, new: RankedLink) -> Result<(), String> {
        match self.known.values().find(|known| known.rank == new.rank) {
            None => {
                let _ = Note::Ready.send(&new.peer);
                self.known.insert(new.peer.id(), new);
            }
            // The dialer has the old link's address, so that member has restarted or redialed.
            Some(old) if old.address_digest == new.address_digest => {
                let stale = || Error::new(ErrorKind::PeerLost, "the member has started a new link");
                old.peer.abort(stale());
                self.successors.insert(new.rank, new).inspect(|other| other.peer.abort(stale()));
            }
            Some(_) => return Err(format!("rank {} is taken by another address", new.rank)),
        }
        Ok(())
    }

    fn join(&mut self, rank: u32, peer: &Peer) -> Result<(), Error> {
        self.members.update(|state| {
            let slot = &mut state.slots[rank as usize];
            let sender = slot.dialing.take().map_or_else(|| peer.sender(), Ok)?;
            if self.dials(rank) {
                let _ = Note::Ready.send(peer);
            }
            slot.why_absent = None;
            slot.link.insert(Link::new(sender, &state.own)).send_notes();
            Ok::<(), Error>(())
        })?;
        self.known.entry(peer.id()).and_modify(|known| known.joined = true);
        self.reported.remove(&Some(rank));
        self.emit(GroupEvent::Joined { rank, peer: peer.clone() });
        Ok(())
    }

    fn note(&mut self, peer: &Peer, label: Label, payload: &[u8]) -> Result<(), Error> {
        let Some(&RankedLink { rank, joined, .. }) = self.known.get(&peer.id()) else {
            return Ok(());
        };
        let broken = |cause: &str| Err(Error::new(ErrorKind::Protocol, cause));
        let Some(note) = Note::parse(label, payload)? else { return Ok(()) };
        match note {
            Note::Ready if !joined => return self.join(rank, peer),
            Note::Refuse(why) => return Err(refusal(printable(why))),
            _ => {}
        }
        let mut state = self.members.lock();
        let Some(link) = state.link(rank) else {
            return broken("it sent a note before it had joined");
        };
        let event = match note {
            Note::Register(id, handle)
                if link.buffers.len() < MOST_BUFFERS && !link.buffers.contains_key(&id) =>
            {
                link.buffers.insert(id, handle);
                GroupEvent::Registered(link.buffer(rank, id, handle))
            }
            Note::Unregister(id) => match link.buffers.remove(&id) {
                Some(handle) => {
                    peer.give_up_access(&handle);
                    GroupEvent::Unregistered(link.buffer(rank, id, handle))
                }
                None => return broken("it withdrew a buffer that it never registered"),
            },
            Note::Register(..) => return broken("it registered an id twice, or too many buffers"),
            _ => return broken("it joined twice on one link"),
        };
        drop(state);
        self.emit(event);
        Ok(())
    }

    fn page(&mut self, page: Page) {
        match self.known.get(&page.peer().id()) {
            Some(&RankedLink { rank, joined: true, .. }) => {
                self.emit(GroupEvent::Page { rank, page })
            }
            _ => page.peer().abort(refusal("it sent messages before it had joined")),
        }
    }

    fn writable(&mut self, peer: &Peer) {
        let Some(&RankedLink { rank, .. }) = self.known.get(&peer.id()) else { return };
        let has_room = self.members.update(|state| state.link(rank).is_some_and(Link::send_notes));
        if has_room {
            self.emit(GroupEvent::Writable { rank });
        }
    }

    fn ended(&mut self, handler: &GroupHandler, peer: &Peer, totals: Totals, error: Option<Error>) {
        self.successors.retain(|_, successor| successor.peer != *peer);
        let Some(RankedLink { rank, joined, .. }) = self.known.remove(&peer.id()) else { return };
        self.members.update(|state| {
            let slot = &mut state.slots[rank as usize];
            (slot.link, slot.dialing, slot.why_absent) = (None, None, error.clone());
            slot.earlier = slot.earlier.plus(&peer.counters());
        });
        let silence = [ErrorKind::TimedOut, ErrorKind::PeerLost, ErrorKind::Closed];
        let refused = !joined && error.as_ref().is_some_and(|it| !silence.contains(&it.kind()));
        if self.dials(rank) {
            handler.dial_after(&self.members, rank, if refused { LONG_PAUSE } else { PAUSE });
        }
        match error {
            _ if joined => self.emit(GroupEvent::Left { rank, totals, error }),
            Some(error) if refused => self.report(self.dials(rank).then_some(rank), error),
            _ => {}
        }
        if let Some(successor) = self.successors.remove(&rank) {
            self.admit(successor).expect("the rank is free");
        }
    }
}

impl Handler for GroupHandler {
    fn handle(&mut self, event: Event) {
        let links = &mut *lock(&self.0);
        match event {
            Event::Connected(peer) => links.connected(peer),
            Event::Page(page) => links.page(page),
            Event::Writable(peer) => links.writable(&peer),
            Event::Returned { peer, key, delivered, .. } => {
                links.emit(GroupEvent::Returned { peer, key, delivered });
            }
            Event::Closed(peer, totals) => links.ended(self, &peer, totals, None),
            Event::Lost(peer, totals, error) => links.ended(self, &peer, totals, Some(error)),
            _ => {}
        }
    }

    fn after_batch(&mut self) {
        lock(&self.0).commit();
    }

    fn marks_delivered(&self) -> bool {
        true
    }

    fn handle_note(&mut self, peer: &Peer, label: Label, payload: &[u8]) {
        if let Err(error) = lock(&self.0).note(peer, label, payload) {
            peer.abort(error);
        }
    }
}

/// Wakes blocked threads when the reactor has dropped the last handler, and so ended the group.
impl Drop for Links {
    fn drop(&mut self) {
        self.members.update(|state| state.closed = true);
    }
}
