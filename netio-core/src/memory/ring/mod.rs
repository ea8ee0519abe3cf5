//! A region used as a circular buffer.
//!
//! Each advance closes a lease, which stands for all bytes from the previous advance on. Leases are
//! retired strictly in order, so no byte is released while an earlier or its own lease is shared.

#[cfg(test)]
mod model;

use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::{fmt, mem, slice};

use super::{Lease, Region, Span};
use crate::error::{Error, ErrorKind, Result};

/// A [`Region`] that is written, sent and released in a circle.
///
/// Its three positions count bytes from the start, never wrap and only move forward:
/// [`released`](Ring::released) ≤ [`taken`](Ring::taken) ≤ [`filled`](Ring::filled). A position
/// modulo the [capacity](Ring::capacity) is an offset in the region.
///
/// ```
/// # use netio_core::{Region, Ring};
/// let mut ring = Ring::new(Region::new(4096)?)?;
/// ring.space()?.0[..5].copy_from_slice(b"hello"); // or a card writes them
/// ring.fill(5)?;
/// let spans = ring.peek(5)?; // for any number of zero-copy sends
/// assert_eq!(&*spans[0], b"hello");
/// ring.advance(5)?;
/// assert_eq!(ring.released(), 5); // since nobody was sent them
/// # Ok::<(), netio_core::Error>(())
/// ```
pub struct Ring {
    /// The region's own lease is the open one, which `peek` hands out.
    region: Region,
    released: u64,
    taken: u64,
    filled: u64,
    /// Closed leases, oldest first, each with the position that its end releases.
    lent: VecDeque<(Arc<Lease>, u64)>,
    spare: Vec<Arc<Lease>>,
}

/// Consecutive bytes of a [`Ring`]. It dereferences to one [`Span`], or to two across the wrap.
#[derive(Clone, Copy, Debug)]
pub struct Spans<'a>([Span<'a>; 2]);

impl Ring {
    /// An empty ring, with all positions at 0. Fails if the region is empty or lent.
    pub fn new(mut region: Region) -> Result<Ring> {
        region.require_unlent()?;
        if region.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "a ring needs at least one byte"));
        }
        let (lent, spare) = Default::default();
        Ok(Ring { region, released: 0, taken: 0, filled: 0, lent, spare })
    }

    /// The length of the region.
    pub fn capacity(&self) -> usize {
        self.region.len()
    }

    /// Where the written bytes end.
    pub fn filled(&self) -> u64 {
        self.filled
    }

    /// Where the next [`peek`](Ring::peek) starts.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// Where the bytes end that every receiver has finished with. This is the number to write to
    /// the card.
    #[inline]
    pub fn released(&mut self) -> u64 {
        while self.lent.front_mut().is_some_and(|(lease, _)| is_returned(lease)) {
            let Some((lease, end)) = self.lent.pop_front() else { break };
            self.spare.push(lease);
            self.released = end;
        }
        self.released
    }

    /// How many more bytes may be written now.
    #[inline]
    pub fn free(&mut self) -> usize {
        self.capacity() - (self.filled - self.released()) as usize
    }

    /// The [free](Ring::free) bytes, before and after the wrap, for a producer that is not a card.
    /// Fails if the region is read-only.
    pub fn space(&mut self) -> Result<(&mut [u8], &mut [u8])> {
        self.region.refuse_read_only()?;
        let free = self.free();
        let [before, after] = self.locate(self.filled, free).map(|part| {
            // SAFETY: the two parts are in the region, and apart. Spans lie between `released` and
            // `filled`, and none is made while the ring is borrowed.
            unsafe { slice::from_raw_parts_mut(self.region.start().add(part.start), part.len()) }
        });
        Ok((before, after))
    }

    /// Says that `len` more bytes have been written. Fails if they were not free.
    #[inline]
    pub fn fill(&mut self, len: usize) -> Result<()> {
        match self.free() {
            free if len > free => return Err(beyond("fill", len, free, "free")),
            _ => self.filled += len as u64,
        }
        Ok(())
    }

    /// The next `len` bytes, to read or to send. They stay next until [`advance`](Ring::advance),
    /// so a send that was refused can be tried again. Fails if they are not filled.
    #[inline]
    pub fn peek(&self, len: usize) -> Result<Spans<'_>> {
        self.require_filled("peek at", len)?;
        let [before, after] = self.locate(self.taken, len);
        Ok(Spans([self.region.span(before)?, self.region.span(after)?]))
    }

    /// Moves past `len` bytes, which are released once their sends, and all before, are over.
    /// Fails if they are not filled.
    #[inline]
    pub fn advance(&mut self, len: usize) -> Result<()> {
        self.require_filled("advance by", len)?;
        self.taken += len as u64;
        if !is_returned(&mut self.region.lease) {
            let next = self.spare.pop().unwrap_or_else(|| self.region.lease.sibling());
            self.lent.push_back((mem::replace(&mut *self.region.lease, next), self.taken));
        } else if let Some((_, end)) = self.lent.back_mut() {
            *end = self.taken;
        } else {
            self.released = self.taken;
        }
        Ok(())
    }

    /// The lease that keeps `released` where it is.
    pub(crate) fn oldest_lease(&mut self) -> Option<Arc<Lease>> {
        self.released();
        self.lent.front().map(|(lease, _)| lease.clone())
    }

    #[inline]
    fn require_filled(&self, verb: &str, len: usize) -> Result<()> {
        let waiting = (self.filled - self.taken) as usize;
        if len > waiting { Err(beyond(verb, len, waiting, "filled and not taken")) } else { Ok(()) }
    }

    /// The offsets of `len` bytes from `position`, before and after the wrap.
    #[inline]
    fn locate(&self, position: u64, len: usize) -> [Range<usize>; 2] {
        let start = (position % self.capacity() as u64) as usize;
        let before = len.min(self.capacity() - start);
        [start..start + before, 0..len - before]
    }
}

/// True if no send holds the lease. All that those sends read has then happened before.
#[inline]
fn is_returned(lease: &mut Arc<Lease>) -> bool {
    // The plain load spares a producer that polls the atomic exchange in `get_mut`.
    Arc::strong_count(lease) == 1 && Arc::get_mut(lease).is_some()
}

#[cold]
fn beyond(verb: &str, len: usize, there: usize, state: &str) -> Error {
    let cause = format_args!("cannot {verb} {len} bytes of a ring in which {there} are {state}");
    Error::new(ErrorKind::InvalidInput, cause)
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring")
            .field("capacity", &self.capacity())
            .field("released", &self.released)
            .field("taken", &self.taken)
            .field("filled", &self.filled)
            .finish()
    }
}

impl<'a> Deref for Spans<'a> {
    type Target = [Span<'a>];

    #[inline]
    fn deref(&self) -> &[Span<'a>] {
        &self.0[..1 + usize::from(!self.0[1].is_empty())]
    }
}
