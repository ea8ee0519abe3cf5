//! The memory in which a block keeps its copied bytes, and from which links send them.

use std::ops::{Deref, Range};

use crate::endpoint::pattern::prefetch;
use crate::error::SendError;
use crate::memory::{Region, Span};

/// How far ahead memory is asked for. A block has left the cache since its last use, and releasing
/// the intake's lock waits for every write.
const AHEAD: usize = 1024;
const CACHE_LINE: usize = 64;

/// Dereferences to the bytes that are filled.
#[derive(Default)]
pub struct Copies {
    /// Mapped for the first bytes, and kept for reuse.
    region: Option<Region>,
    filled: usize,
}

impl Copies {
    #[inline]
    fn capacity(&self) -> usize {
        self.region.as_ref().map_or(0, Region::len)
    }

    /// True while a link may read it. It takes no more bytes meanwhile.
    pub fn is_lent(&self) -> bool {
        self.region.as_ref().is_some_and(Region::is_lent)
    }

    #[inline]
    pub fn has_room_for(&self, len: usize) -> bool {
        self.filled + len <= self.capacity()
    }

    /// Lending stops it from filling, so one that is mostly empty is better copied from.
    pub fn is_worth_lending(&self) -> bool {
        self.filled >= self.capacity() / 4
    }

    /// Empties it, and gives it room for `capacity` bytes.
    pub fn replace(&mut self, capacity: usize) -> Result<(), SendError> {
        let region = Region::new(capacity).map_err(|_| SendError::OutOfMemory)?;
        *self = Copies { region: Some(region), filled: 0 };
        Ok(())
    }

    /// It must have room, and not be lent.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        let Some(region) = self.region.as_mut().filter(|_| !bytes.is_empty()) else { return };
        let rest = &mut region.as_mut_slice().expect("it is not lent")[self.filled..];
        if bytes.len() <= 4 * AHEAD {
            let next = rest.as_ptr().wrapping_add(AHEAD.max(bytes.len()));
            (0..bytes.len()).step_by(CACHE_LINE).for_each(|at| prefetch(next.wrapping_add(at)));
        }
        rest[..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
    }

    pub fn clear(&mut self) {
        self.filled = 0;
    }

    pub fn span(&self, range: Range<usize>) -> Option<Span<'_>> {
        self.region.as_ref()?.span(range).ok()
    }
}

impl Deref for Copies {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.region.as_ref().map_or(&[], |region| &region.as_slice()[..self.filled])
    }
}
