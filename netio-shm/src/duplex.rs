//! A ring in each direction, and the rules for sleeping beside them.
//!
//! Every shared word has one writer. An end that goes to sleep publishes a new number for its nap,
//! and then looks for work once more. An end that makes work publishes it, and then looks for a nap
//! that it has not rung for. With a fence between each pair of steps, one of the two sees the other.

use std::mem;

use crate::area::{Area, CACHE_LINE, Ordering, fence};
use crate::ring::{Corrupt, Reader, Record, Writer};

/// The places of the words in an end's status area.
pub mod status {
    use super::CACHE_LINE;

    /// How far it has read the other end's ring.
    pub const CONSUMED: usize = 0;
    /// 0 while it is awake. Otherwise twice the number of its nap, plus 1 if it waits for room.
    pub const NAP: usize = CACHE_LINE;
    /// 1 once it has hung up on purpose.
    pub const LEFT: usize = NAP + 8;
    /// Once it reads no more of the ring: one more than the number of loans that it took from there.
    pub const LOANS_TAKEN: usize = NAP + 16;
    /// The ring of returned loans, which takes the rest.
    pub const RETURNS: usize = if cfg!(loom) { 2 * CACHE_LINE } else { 4096 };
    pub const SIZE: usize = RETURNS + if cfg!(loom) { 16 } else { 4096 };
}

const WAITS_FOR_ROOM: u64 = 1;

/// What one end writes.
pub struct Half<A> {
    pub status: A,
    pub ring: A,
}

/// Rings once for each of the peer's naps.
#[derive(Default)]
pub struct Bell {
    rung_for: u64,
}

impl Bell {
    /// Call after publishing work. True if the peer must be woken.
    #[inline]
    pub fn is_due(&mut self, their_status: &impl Area, work_is_room: bool) -> bool {
        fence(Ordering::SeqCst);
        let nap = their_status.load(status::NAP);
        let is_wanted = nap != 0 && (!work_is_room || nap & WAITS_FOR_ROOM != 0);
        is_wanted && mem::replace(&mut self.rung_for, nap) != nap
    }
}

pub struct Duplex<A> {
    ours: A,
    theirs: A,
    pub writer: Writer<A>,
    pub reader: Reader<A>,
    naps: u64,
    bell: Bell,
    must_ring: bool,
    /// Records are published only by `publish`, so that the reader takes several at once.
    pub batches: bool,
}

impl<A: Area> Duplex<A> {
    pub fn new(ours: Half<A>, theirs: Half<A>) -> Duplex<A> {
        Duplex {
            ours: ours.status,
            theirs: theirs.status,
            writer: Writer::new(ours.ring),
            reader: Reader::new(theirs.ring),
            naps: 0,
            bell: Bell::default(),
            must_ring: false,
            batches: false,
        }
    }

    /// Our status area and the peer's.
    pub fn statuses(&self) -> (A, A)
    where
        A: Clone,
    {
        (self.ours.clone(), self.theirs.clone())
    }

    #[inline]
    pub fn has_room(&mut self, len: usize) -> bool {
        self.writer.has_room(len, || self.theirs.load(status::CONSUMED))
    }

    /// False if there is no room.
    #[inline]
    pub fn write<'a>(&mut self, record: Record, pieces: impl Iterator<Item = &'a [u8]>) -> bool {
        self.write_by(record.len, |writer| writer.write(record, pieces))
    }

    /// As `write`, for a record that is all of `bytes`.
    #[inline]
    pub fn write_slice(&mut self, record: Record, bytes: &[u8]) -> bool {
        self.write_by(record.len, |writer| writer.write_slice(record, bytes))
    }

    #[inline(always)]
    fn write_by(&mut self, len: usize, write: impl FnOnce(&mut Writer<A>)) -> bool {
        if !self.has_room(len) {
            self.publish();
            return false;
        }
        write(&mut self.writer);
        if !self.batches {
            self.publish();
        }
        self.writer.prepare_next(len);
        true
    }

    #[inline]
    pub fn publish(&mut self) {
        if self.writer.publish() {
            self.must_ring |= self.bell.is_due(&self.theirs, false);
        }
    }

    #[inline]
    pub fn peek(&self) -> Result<Option<Record>, Corrupt> {
        self.reader.peek()
    }

    /// As [`Reader::advance`].
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.reader.advance(len);
        if let Some(position) = self.reader.poll_report() {
            self.ours.store(status::CONSUMED, position);
            self.must_ring |= self.bell.is_due(&self.theirs, true);
        }
    }

    /// True if the owner must wake the peer now.
    #[inline]
    pub fn poll_bell(&mut self) -> bool {
        mem::take(&mut self.must_ring)
    }

    /// Asks to be woken for the next record, and for room if it is `blocked`. False if there is
    /// work already, here or by `has_other_work`.
    pub fn try_sleep(&mut self, blocked: bool, has_other_work: impl FnOnce() -> bool) -> bool {
        self.naps += 1;
        self.ours.store(status::NAP, self.naps << 1 | u64::from(blocked));
        fence(Ordering::SeqCst);
        let is_idle = self.peek() == Ok(None)
            && !has_other_work()
            && !(blocked && self.has_room(self.writer.longest_record()));
        if !is_idle {
            self.wake();
        }
        is_idle
    }

    pub fn wake(&self) {
        self.ours.store(status::NAP, 0);
    }

    /// Tells the peer that the socket's closing is not this process's death.
    pub fn leave(&self) {
        self.ours.store(status::LEFT, 1);
    }

    pub fn has_peer_left(&self) -> bool {
        self.theirs.load(status::LEFT) != 0
    }
}
