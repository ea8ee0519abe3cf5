//! One received message in memory of its own.

use super::Memory;
use super::budget::Room;
use super::slots::Slot;

/// A message that is filled from its start, in the place where it will stay.
pub(crate) struct Large {
    home: Home,
    len: usize,
    size: usize,
}

enum Home {
    Budget(Room),
    Slot(Slot),
}

impl Large {
    /// An empty message of `size` bytes, which fit `room`.
    pub fn in_budget(room: Room, size: usize) -> Large {
        Large { home: Home::Budget(room), len: 0, size }
    }

    /// An empty message of `size` bytes, which fit `slot`.
    pub fn in_slot(slot: Slot, size: usize) -> Large {
        Large { home: Home::Slot(slot), len: 0, size }
    }

    /// The length of the whole message.
    pub fn size(&self) -> usize {
        self.size
    }

    /// How many of its bytes have come.
    pub fn filled(&self) -> usize {
        self.len
    }

    /// The number of the slot that it lies in.
    pub fn slot(&self) -> Option<usize> {
        if let Home::Slot(slot) = &self.home { Some(slot.number()) } else { None }
    }

    /// The bytes that have come.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.home {
            Home::Budget(room) => &room.block().as_slice()[..self.len],
            Home::Slot(slot) => &slot.bytes()[..self.len],
        }
    }

    /// Where the rest belongs. It may hold old data.
    pub fn rest(&mut self) -> &mut [u8] {
        match &mut self.home {
            Home::Budget(room) => &mut room.space()[self.len..self.size],
            Home::Slot(slot) => &mut slot.space()[self.len..self.size],
        }
    }

    /// The block that the rest belongs in, and its offset there.
    pub fn place_of_rest(&self) -> (Memory, usize) {
        let offset = self.bytes().as_ptr().addr() - self.memory().as_ptr().addr();
        (self.memory().clone(), offset + self.len)
    }

    /// Counts the first `len` bytes of the rest as having come.
    pub fn advance(&mut self, len: usize) {
        assert!(len <= self.size - self.len);
        self.len += len;
    }

    /// Copies in the next bytes.
    pub fn append(&mut self, bytes: &[u8]) {
        self.rest()[..bytes.len()].copy_from_slice(bytes);
        self.advance(bytes.len());
    }

    pub(super) fn memory(&self) -> &Memory {
        match &self.home {
            Home::Budget(room) => room.block().memory(),
            Home::Slot(slot) => slot.memory(),
        }
    }

    pub(super) fn leave_budget(&mut self) {
        if let Home::Budget(room) = &mut self.home {
            room.leave_budget();
        }
    }
}
