//! A connection whose ends have greeted each other: its rings, and the frames in them.
//!
//! Each ring starts small, so that thousands of light links cost little. A writer that finds its ring
//! full offers a larger one, once, and moves there when the reader has mapped it. If either end lacks
//! the memory, the small ring stays.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::{iter, mem};

use netio_core::backend::{Body, Channel, Completion, Origin, Pool, Refusal};
use netio_core::{Error, ErrorKind, Result};

use crate::area::Area;
use crate::duplex::{Duplex, Half, status};
use crate::frames::{self, Incoming, Outgoing, Step};
use crate::ring::{self, Corrupt, Record};
use crate::socket::{Packet, Socket, kind};
use crate::sys::Mapping;

const FIRST_RING: usize = 16 << 10;
/// So many of a reactor's busy connections get the large ring, and the others the medium one.
const LARGE_RINGS: usize = 32;
const LARGE_RING: usize = 1 << 20;
const MEDIUM_RING: usize = 128 << 10;
/// The most frames that a connection delivers before the next has its turn.
const TURN_FRAMES: usize = 32;

/// What the sessions of one backend share.
pub struct Resources {
    pub pool: Pool,
    /// Each session with a large ring holds a clone.
    pub large_rings: Rc<()>,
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
        self.outgoing.start(&mut self.duplex, head, body);
        self.ring_bell(socket);
        Ok(())
    }

    #[inline]
    fn ring_bell(&mut self, socket: &Socket) {
        if self.duplex.poll_bell() {
            socket.wake_peer();
        }
    }

    pub fn try_sleep(&mut self) -> bool {
        self.duplex.try_sleep(self.outgoing.is_pending())
    }

    pub fn handle_packet(&mut self, socket: &Socket, packet: Packet) {
        match packet.kind {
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
        (socket, channel, origin): (&Socket, Channel, Origin),
        resources: &Resources,
        bytes: u64,
        completions: &mut Vec<Completion>,
    ) -> Result<Turn, Corrupt> {
        if self.outgoing.is_pending() {
            if !matches!(self.growth, Growth::Over) {
                self.grow(socket, resources);
            }
            self.moved += u64::from(self.outgoing.resume(&mut self.duplex));
            if !self.outgoing.is_pending() {
                completions.push(Completion::Ready(channel));
            }
        }
        let (start, reported) = (self.duplex.reader.position(), completions.len());
        let turn = loop {
            match self.incoming.step(&mut self.duplex, &resources.pool)? {
                Step::Empty => break Turn::Drained,
                Step::NoBuffer => break Turn::NoBuffer,
                Step::Frame(frame) => completions.push(Completion::Received(origin, frame)),
                Step::Part => {}
                Step::Other(record) => self.handle_record(record)?,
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

    fn handle_record(&mut self, record: Record) -> Result<(), Corrupt> {
        if (record.kind, record.len) != (frames::kind::MOVE, 0) {
            return Err(Corrupt("a record is of no known kind"));
        }
        let ring =
            self.next_ring.take().ok_or(Corrupt("it moved to a ring that it never offered"))?;
        self.duplex.take(&mut []);
        self.duplex.reader.move_to(ring);
        Ok(())
    }
}
