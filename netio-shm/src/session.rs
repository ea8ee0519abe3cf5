//! A connection whose ends have greeted each other: its rings, and the frames in them.
//!
//! Each ring starts small, so that thousands of light links cost little. A writer that finds its ring
//! full offers a larger one, once, and moves there when the reader has mapped it. If either end lacks
//! the memory, the small ring stays.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::{iter, mem};

use netio_core::backend::{
    Body, Channel, Completion, FrameBuffers, Offer, Origin, Pool, Port, Refusal,
};
use netio_core::support::log_limiter::LogLimiter;
use netio_core::{Error, ErrorKind, Result};

use crate::area::Area;
use crate::borrowing::Borrowing;
use crate::duplex::{Duplex, Half, status};
use crate::frames;
use crate::incoming::{Incoming, Step};
use crate::lending::Lending;
use crate::outgoing::Outgoing;
use crate::ring::{self, Corrupt, Record};
use crate::socket::{Packet, Socket, kind};
use crate::sys::Mapping;

const FIRST_RING: usize = 16 << 10;
/// So many of a reactor's busy connections get the large ring, and the others the medium one.
const LARGE_RINGS: usize = 32;
const LARGE_RING: usize = 1 << 20;
const MEDIUM_RING: usize = 128 << 10;
/// The most loans that are published together.
const LOAN_BATCH: u32 = 16;
/// The most frames that a connection delivers before the next has its turn.
const TURN_FRAMES: usize = 32;

/// What the sessions of one backend share.
pub struct Resources {
    pub buffers: FrameBuffers,
    /// Each session with a large ring holds a clone.
    large_rings: Rc<()>,
    /// The reactor takes pieces in place, and loans. It does not if a user's backend wraps this one.
    pub in_place: bool,
    /// Counts the ticks of the coarse clock.
    pub ticks: u64,
    pub warnings: RefCell<LogLimiter>,
}

impl Resources {
    pub fn new(pool: &Pool) -> Resources {
        let (large_rings, warnings) = Default::default();
        Resources {
            buffers: FrameBuffers::new(pool),
            large_rings,
            in_place: false,
            ticks: 0,
            warnings,
        }
    }
}

/// This end's half of a new connection, and the file to greet the peer with.
pub fn create_half() -> Result<(Half<Mapping>, OwnedFd)> {
    let (whole, file) = Mapping::create(status::SIZE + FIRST_RING)?;
    Ok((split(&whole), file))
}

pub fn open_half(file: BorrowedFd<'_>) -> Result<Half<Mapping>> {
    let whole = Mapping::open(file)?;
    if !is_ring_size(whole.size().saturating_sub(status::SIZE)) {
        return Err(Error::new(ErrorKind::Protocol, "the peer's ring has an impossible size"));
    }
    Ok(split(&whole))
}

fn split(whole: &Mapping) -> Half<Mapping> {
    Half { status: whole.part(0..status::SIZE), ring: whole.part(status::SIZE..whole.size()) }
}

fn is_ring_size(size: usize) -> bool {
    size.is_power_of_two() && ring::SIZES.contains(&size)
}

/// How far the move to a larger ring has come, for the ring that this end writes.
enum Growth {
    NotNeeded,
    Offered(Mapping),
    Accepted(Mapping),
    Over,
}

/// How a turn ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// The peer's ring is empty.
    Drained,
    More,
    /// The next frame waits for a buffer from the pool.
    NoBuffer,
}

pub struct Session {
    pub duplex: Duplex<Mapping>,
    pub incoming: Incoming,
    outgoing: Outgoing,
    growth: Growth,
    large_ring: Option<Rc<()>>,
    /// The ring that the peer has offered, until it moves there.
    next_ring: Option<Mapping>,
    lending: Option<Box<Lending>>,
    /// The loans in a row that have been held back for the next.
    batched: u32,
    borrowing: Option<Borrowing>,
    /// The answer to the peer's offer of a region, until the socket has taken it.
    owed_answer: Option<bool>,
    /// The tick at which regions that have been dropped were last looked for.
    swept: u64,
    /// The bytes that have been read and written in turns.
    pub moved: u64,
}

impl Session {
    /// `limit` is the longest frame to accept.
    pub fn new(ours: Half<Mapping>, theirs: Half<Mapping>, limit: usize) -> Session {
        Session {
            duplex: Duplex::new(ours, theirs),
            incoming: Incoming::new(limit),
            outgoing: Outgoing::new(),
            growth: Growth::NotNeeded,
            large_ring: None,
            next_ring: None,
            lending: None,
            batched: 0,
            borrowing: None,
            owed_answer: None,
            swept: 0,
            moved: 0,
        }
    }

    #[inline]
    pub fn send(
        &mut self,
        socket: &Socket,
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        if self.outgoing.is_pending() {
            return Err(Refusal::Busy);
        }
        body.into_iter().for_each(Body::note_copy);
        self.outgoing.start(&mut self.duplex, head, body);
        self.ring_bell(socket);
        Ok(())
    }

    /// Whether the body, which is one span of a shared region, can be lent now.
    #[inline]
    pub fn offer(&mut self, socket: &Socket, body: &Body) -> Offer {
        if self.lending.is_none() {
            self.lending = Lending::new(self.duplex.statuses().1).ok().map(Box::new);
        }
        match (&mut self.lending, body.pieces().next()) {
            (Some(lending), Some(piece)) if !lending.loans.is_full() => {
                lending.offer(socket, piece.memory)
            }
            _ => Offer::Declined,
        }
    }

    /// The offer may have been accepted on an earlier connection of the link.
    #[inline]
    pub fn lend(
        &mut self,
        socket: &Socket,
        head: &[u8],
        body: &Body,
        more: bool,
    ) -> Result<(), Refusal> {
        if self.outgoing.is_pending() || self.lending.as_ref().is_some_and(|it| it.loans.is_full())
        {
            return Err(Refusal::Busy);
        }
        match (self.offer(socket, body), &mut self.lending, body.pieces().next()) {
            (Offer::Accepted, Some(lending), Some(piece)) => {
                let place = lending.lend(body, (piece.bytes, piece.memory));
                self.batched = if more { (self.batched + 1) % LOAN_BATCH } else { 0 };
                self.duplex.batches = self.batched > 0;
                self.outgoing.start_loan(&mut self.duplex, &place, head);
                self.duplex.batches = false;
                self.ring_bell(socket);
                Ok(())
            }
            (Offer::Pending, ..) => Err(Refusal::Busy),
            _ => Err(Refusal::Fatal(Error::new(
                ErrorKind::OutOfResources,
                "after a reconnection, the peer could not map a shared region again",
            ))),
        }
    }

    #[inline]
    fn ring_bell(&mut self, socket: &Socket) {
        if self.duplex.poll_bell() {
            socket.wake_peer();
        }
    }

    pub fn try_sleep(&mut self) -> bool {
        // The next turn publishes them.
        if self.batched > 0 {
            return false;
        }
        let has_returns = || self.lending.as_ref().is_some_and(|it| it.loans.has_returns());
        self.duplex.try_sleep(self.outgoing.is_pending(), has_returns)
    }

    /// True if a refused send is worth another try.
    pub fn handle_packet(
        &mut self,
        socket: &Arc<Socket>,
        packet: Packet,
        resources: &Resources,
    ) -> bool {
        match packet.kind {
            kind::REGION => {
                let borrowing = self
                    .borrowing
                    .get_or_insert_with(|| Borrowing::new(self.duplex.statuses(), socket));
                let mapped =
                    resources.in_place.then(|| borrowing.map(packet.value as usize, packet.files));
                if let Some(Err(error)) = &mapped {
                    let warning =
                        format_args!("messages from a peer's shared region are copied: {error}");
                    resources.warnings.borrow_mut().warn(warning);
                }
                self.owed_answer = Some(matches!(mapped, Some(Ok(()))));
            }
            kind::REGION_ANSWER => {
                self.lending.iter_mut().for_each(|it| it.handle_answer(packet.value == 1))
            }
            kind::FORGET => {
                self.borrowing.iter_mut().for_each(|it| it.forget(packet.value as usize))
            }
            kind::RING => {
                let ring = packet.files.first().and_then(|file| Mapping::open(file.as_fd()).ok());
                self.next_ring = ring.filter(|ring| is_ring_size(ring.size()));
                let _ = socket.send(kind::RING_ANSWER, self.next_ring.is_some().into(), &[]);
            }
            kind::RING_ANSWER => match mem::replace(&mut self.growth, Growth::Over) {
                Growth::Offered(ring) if packet.value == 1 => self.growth = Growth::Accepted(ring),
                _ => self.large_ring = None,
            },
            _ => {}
        }
        packet.kind == kind::REGION_ANSWER
    }

    #[cold]
    fn grow(&mut self, socket: &Socket, resources: &Resources) {
        self.growth = match mem::replace(&mut self.growth, Growth::Over) {
            Growth::NotNeeded => {
                let is_large = Rc::strong_count(&resources.large_rings) <= LARGE_RINGS;
                let offered = Mapping::create(if is_large { LARGE_RING } else { MEDIUM_RING })
                    .and_then(|(ring, file)| {
                        socket.send(kind::RING, 0, &[file.as_fd()])?;
                        self.large_ring = is_large.then(|| resources.large_rings.clone());
                        Ok(ring)
                    });
                offered
                    .inspect_err(|error| log::debug!("a busy link keeps its small ring: {error}"))
                    .map_or(Growth::Over, Growth::Offered)
            }
            Growth::Accepted(ring) if self.duplex.has_room(0) => {
                let record = Record { kind: frames::kind::MOVE, value: 0, len: 0 };
                self.duplex.write(record, iter::empty());
                self.duplex.writer.move_to(ring);
                Growth::Over
            }
            unchanged => unchanged,
        };
    }

    /// Carries on writing, then reads about `bytes`.
    #[inline]
    pub fn take_turn(
        &mut self,
        (socket, channel, port): (&Socket, Channel, Option<Port>),
        resources: &Resources,
        bytes: u64,
        completions: &mut Vec<Completion>,
    ) -> Result<Turn, Corrupt> {
        if mem::take(&mut self.batched) > 0 {
            self.duplex.publish();
        }
        if self.outgoing.is_pending() {
            if !matches!(self.growth, Growth::Over) {
                self.grow(socket, resources);
            }
            self.moved += u64::from(self.outgoing.resume(&mut self.duplex));
            if !self.outgoing.is_pending() {
                completions.push(Completion::Ready(channel));
            }
        }
        self.owed_answer.take_if(|it| socket.send(kind::REGION_ANSWER, (*it).into(), &[]).is_ok());
        if let Some(lending) = &mut self.lending {
            if lending.loans.collect() {
                self.moved += 1;
                completions.push(Completion::Ready(channel));
            }
            if mem::replace(&mut self.swept, resources.ticks) != resources.ticks {
                lending.forget_retired(socket);
            }
        }
        let (start, reported) = (self.duplex.reader.position(), completions.len());
        let turn = loop {
            // Unlike `push`, this builds the completion in its place, which spares a slow copy.
            let deliver = |frame| {
                let origin = Origin::new(port, Some(channel));
                completions.extend(iter::once_with(|| Completion::Received(origin, frame)))
            };
            match self.incoming.step(&mut self.duplex, &resources.buffers, deliver)? {
                Step::Empty => break Turn::Drained,
                Step::NoBuffer => break Turn::NoBuffer,
                Step::Read => {}
                Step::Placed(head, landing) => {
                    completions.push(Completion::Placed(channel, head, landing))
                }
                Step::Announced(piece) => completions.push(Completion::Announced(channel, piece)),
                Step::Unplaced => break Turn::More,
                Step::Loan(head, place) => {
                    let borrowing =
                        self.borrowing.as_mut().ok_or(Corrupt("it offered no region"))?;
                    completions.push(Completion::Borrowed(
                        channel,
                        head,
                        borrowing.borrow(&place)?,
                    ));
                }
                Step::Move => {
                    let ring =
                        self.next_ring.take().ok_or(Corrupt("it offered no ring to move to"))?;
                    self.duplex.reader.move_to(ring);
                }
            }
            if self.duplex.reader.position() - start >= bytes
                || completions.len() - reported >= TURN_FRAMES
            {
                break Turn::More;
            }
        };
        let read = self.duplex.reader.position() - start;
        if read > 0 && completions.len() == reported {
            completions.push(Completion::Progress(channel, read as usize));
        }
        self.moved += read;
        self.ring_bell(socket);
        Ok(turn)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.lending.take().into_iter().for_each(|lending| lending.loans.settle());
    }
}
