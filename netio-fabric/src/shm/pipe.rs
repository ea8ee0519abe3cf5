//! One end of a connection: an endpoint with a single peer, and the board that they share.

use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::fi_addr_t;
use netio_core::backend::{Body, Channel, Completion, MAX_HEAD, Origin, Refusal};
use netio_core::{Error, ErrorKind, Result};
use rustix::net::{self, SendFlags};

use super::board::{Board, End};
use super::closed;
use super::files::Id;
use super::grave::{Grave, Mortal};
use crate::card::Card;
use crate::ofi::{AddressVector, Endpoint, Info};
use crate::traffic::{Destination, Inlet, Supplies, Traffic};
use crate::wait::Sleep;

/// The peer copies all that is posted in one go. Keeping that short lets both ends work at once.
const MOST_PENDING: usize = 4;
/// Believe no more of the peer than this at a time.
const MOST_EXPECTED: u64 = 128;

pub(super) struct Pipe {
    // The order matters. The board is closed before the memory of sends is let go, and the
    // endpoint goes last.
    board: Board,
    traffic: Traffic,
    vector: Rc<AddressVector>,
    endpoint: Mortal,
    peer: Option<fi_addr_t>,
    pub id: Id,
    end: End,
    /// The peer's steps and frames that have been seen to.
    steps: u64,
    frames: u64,
    /// The provider may have work, whatever the peer does.
    restless: bool,
    /// A send found the gate held.
    kept_out: bool,
    asleep: bool,
    /// A frame has arrived, so each end has mapped the other.
    met: bool,
}

impl Pipe {
    pub fn open(id: Id, board: Board, end: End, info: &Info, supplies: &Supplies) -> Result<Pipe> {
        let grave = Grave::of(id);
        // A peer in this process that closes from now on leaves its endpoint in the grave.
        if board.is_closed() {
            return Err(closed());
        }
        let mut info = info.clone();
        info.set_source(&id.address(end));
        let traffic = Traffic::on_demand(Card::open(&info)?, supplies)?;
        let domain = &traffic.card.domain;
        let vector = AddressVector::open(domain)?;
        let endpoint =
            Endpoint::connectionless(domain, &info, &traffic.queue, &vector).map_err(|error| {
                match error.code {
                    libc::ENOSPC => Error::new(ErrorKind::OutOfResources, error)
                        .with_remedy("make room in /dev/shm"),
                    _ => error.into(),
                }
            })?;
        Ok(Pipe {
            board,
            traffic,
            vector,
            // SAFETY: the domain is this pipe's alone, and the fields above are dropped first.
            endpoint: unsafe { Mortal::new(endpoint, grave) },
            peer: None,
            id,
            end,
            steps: 0,
            frames: 0,
            restless: false,
            kept_out: false,
            asleep: false,
            met: false,
        })
    }

    /// Call once the peer's endpoint exists.
    pub fn join(&mut self) -> Result<()> {
        let peer = *self.peer.insert(self.vector.insert(&self.id.address(self.end.other()))?);
        // On 2.6, an endpoint that has had no connection request from a peer in its own process
        // crashes on that peer's first long frame. A first send makes the request, and is refused.
        // The dialer is not in the provider yet.
        if matches!(self.end, End::Listener) && self.endpoint.has_company() {
            // SAFETY: the peer has just been inserted.
            let sent = unsafe { self.endpoint.inject(&[], peer, None) };
            sent.into_iter().for_each(|()| self.board.count_frame());
        }
        Ok(())
    }

    pub fn is_joined(&self) -> bool {
        self.peer.is_some()
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    #[inline]
    fn ring(&self, socket: BorrowedFd<'_>) {
        if self.board.step() {
            // If this fails, the socket is closed, or full of earlier calls.
            let _ = net::send(socket, &[0], SendFlags::NOSIGNAL);
        }
    }

    #[inline]
    pub fn send(
        &mut self,
        (channel, socket): (Channel, BorrowedFd<'_>),
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        // The provider's queue is bounded, so a control frame needs no completion.
        let body = body.filter(|body| body.pieces().len() > 0);
        let has_room = body.is_none() || self.traffic.pending() < MOST_PENDING;
        let peer = self.peer.filter(|_| has_room).ok_or(Refusal::Busy)?;
        let Some(gate) = self.board.enter() else {
            self.kept_out = true;
            return Err(Refusal::Busy);
        };
        let to = Destination { channel, endpoint: &self.endpoint, peer, data: None };
        // SAFETY: this is the queue's only endpoint, and it has the peer. It is never driven once
        // `traffic` is gone, and the closed board makes the peer drop what it reads from then on.
        let outcome = unsafe { self.traffic.send(to, head, body) };
        if outcome.is_ok() {
            self.board.count_frame();
        }
        drop(gate);
        self.restless |= outcome.is_err() || body.is_some();
        self.ring(socket);
        outcome
    }

    #[inline]
    pub fn poll(
        &mut self,
        (origin, socket): (Origin, BorrowedFd<'_>),
        now: Instant,
        completions: &mut Vec<Completion>,
    ) -> bool {
        if std::mem::take(&mut self.asleep) {
            self.board.set_asleep(false);
        }
        if self.kept_out && self.board.is_free() {
            self.kept_out = false;
            completions.extend(origin.connection.map(Completion::Ready));
        }
        let steps = self.board.steps();
        let asked = std::mem::replace(&mut self.steps, steps) != steps;
        self.restless |=
            asked && (!self.met || self.board.frames() != self.frames || self.is_unfinished());
        self.restless && self.visit((origin, socket), now, completions)
    }

    #[inline]
    fn is_unfinished(&self) -> bool {
        self.traffic.expected() + self.traffic.pending() > 0
    }

    fn visit(
        &mut self,
        (origin, socket): (Origin, BorrowedFd<'_>),
        now: Instant,
        completions: &mut Vec<Completion>,
    ) -> bool {
        let Some(gate) = self.board.enter() else { return false };
        let room = MOST_EXPECTED - self.traffic.expected() as u64;
        let more = self.board.frames().wrapping_sub(self.frames).min(room);
        self.frames = self.frames.wrapping_add(more);
        let (inlet, first) = (Inlet::Endpoint(&self.endpoint), completions.len());
        // SAFETY: as in `send`.
        let (posted, worked) = unsafe {
            let posted = self.traffic.expect(inlet, more as usize);
            (posted, self.traffic.poll(inlet, now, completions, |_| Some(origin)))
        };
        drop(gate);

        let longest = completions[first..].iter().filter_map(length).max();
        if longest.is_some() && !std::mem::replace(&mut self.met, true) {
            self.id.remove_files();
        }
        // Longer frames are read straight from the sender's memory, which is its own again as soon
        // as it has closed.
        let copied = self.traffic.card.info().send().inject_size;
        if longest > Some(copied) && self.board.is_closed() {
            completions
                .extract_if(first.., |completion| length(completion) > Some(copied))
                .for_each(drop);
        }
        let unfinished = self.is_unfinished();
        self.restless = !posted || worked && (unfinished || more == room);
        if unfinished || longest > Some(MAX_HEAD) {
            self.ring(socket);
        }
        worked
    }

    /// Takes the last frames of a peer that has gone.
    pub fn finish(&mut self, way: (Origin, BorrowedFd<'_>), completions: &mut Vec<Completion>) {
        self.board.close();
        for _ in 0..MOST_EXPECTED {
            let waiting = self.board.frames() != self.frames || self.traffic.expected() > 0;
            if !(waiting && self.visit(way, Instant::now(), completions)) {
                break;
            }
        }
    }

    /// Bounds the harm of a step that was missed.
    pub fn tick(&mut self) {
        self.restless |= self.is_unfinished();
    }

    pub fn sleep(&mut self) -> Sleep {
        self.asleep = true;
        self.board.set_asleep(true);
        let waits = self.restless || self.kept_out;
        if self.board.steps() != self.steps || waits && self.board.is_free() {
            Sleep::Forbidden
        } else if waits {
            Sleep::Blind
        } else {
            Sleep::Safe
        }
    }
}

fn length(completion: &Completion) -> Option<usize> {
    match completion {
        Completion::Received(_, buffer) => Some(buffer.len()),
        _ => None,
    }
}
