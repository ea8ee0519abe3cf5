//! The numbers of the loans that a borrower has given back, in a ring in its status area.
//!
//! It cannot overflow, since a lender has no more loans out than the ring has words. Any thread of the
//! borrower writes it, so a loan returns without that reactor, and after the connection has ended.

use crate::area::Area;
use crate::duplex::{Bell, status};

pub const MOST_LOANS: usize = (status::SIZE - status::RETURNS) / 8;

#[inline]
fn place(count: u64) -> usize {
    status::RETURNS + count as usize % MOST_LOANS * 8
}

pub struct ReturnWriter<A> {
    ours: A,
    theirs: A,
    count: u64,
    bell: Bell,
}

impl<A: Area> ReturnWriter<A> {
    pub fn new((ours, theirs): (A, A)) -> ReturnWriter<A> {
        ReturnWriter { ours, theirs, count: 0, bell: Bell::default() }
    }

    /// True if the lender must be woken.
    #[inline]
    pub fn push(&mut self, number: u16) -> bool {
        self.ours.store(place(self.count), (self.count + 1) << 16 | u64::from(number));
        self.count += 1;
        self.bell.is_due(&self.theirs, false)
    }

    /// Says that no loan after the first `taken` will ever be read.
    pub fn close(&self, taken: u64) {
        self.ours.store(status::LOANS_TAKEN, taken + 1);
    }
}

pub struct ReturnReader<A> {
    theirs: A,
    count: u64,
}

impl<A: Area> ReturnReader<A> {
    pub fn new(theirs: A) -> ReturnReader<A> {
        ReturnReader { theirs, count: 0 }
    }

    /// The next number, which the peer may have made up.
    #[inline]
    pub fn peek(&self) -> Option<u16> {
        let word = self.theirs.load(place(self.count));
        (word >> 16 == (self.count + 1) << 16 >> 16).then_some(word as u16)
    }

    /// How many loans the peer took in all, once it takes no more.
    pub fn taken(&self) -> Option<u64> {
        self.theirs.load(status::LOANS_TAKEN).checked_sub(1)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u16> {
        self.peek().inspect(|_| self.count += 1)
    }
}
