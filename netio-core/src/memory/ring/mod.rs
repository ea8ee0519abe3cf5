//! A region used as a circular buffer.

#[cfg(test)]
mod model;
mod producer;
mod releases;

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::{fmt, mem, slice};

use producer::Halves;
pub use producer::RingProducer;
use releases::Releases;

use super::{Lease, Region, Span};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::Ordering;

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
    taken: u64,
    filling: Filling,
}

enum Filling {
    Here {
        filled: u64,
        releases: Releases,
    },
    /// By a `RingProducer`.
    Apart(Arc<Halves>),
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
        let filling = Filling::Here { filled: 0, releases: Releases::default() };
        Ok(Ring { region, taken: 0, filling })
    }

    /// The length of the region.
    pub fn capacity(&self) -> usize {
        self.region.len()
    }

    /// Where the written bytes end.
    #[inline]
    pub fn filled(&self) -> u64 {
        match &self.filling {
            Filling::Here { filled, .. } => *filled,
            Filling::Apart(halves) => halves.filled.load(Ordering::Acquire),
        }
    }

    /// Where the next [`peek`](Ring::peek) starts.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// Where the bytes end that every receiver has finished with. This is the number to write to
    /// the card.
    #[inline]
    pub fn released(&mut self) -> u64 {
        self.filling.with_releases(Releases::released)
    }

    /// How many more bytes may be written now.
    #[inline]
    pub fn free(&mut self) -> usize {
        // A producer may fill what is released between the two readings.
        let released = self.released();
        self.capacity().saturating_sub((self.filled() - released) as usize)
    }

    /// The [free](Ring::free) bytes, before and after the wrap, for a producer that is not a card.
    /// Fails if the region is read-only, or if the ring has a [`producer`](Ring::producer).
    pub fn space(&mut self) -> Result<(&mut [u8], &mut [u8])> {
        let (free, filled) = (self.free(), *self.filling.here()?.0);
        // SAFETY: those bytes are free, and there is no other half to fill them.
        unsafe { space(&mut self.region, filled, free) }
    }

    /// Says that `len` more bytes have been written. Fails if they were not free, or if the ring
    /// has a [`producer`](Ring::producer).
    #[inline]
    pub fn fill(&mut self, len: usize) -> Result<()> {
        let (free, (filled, _)) = (self.free(), self.filling.here()?);
        if len > free {
            return Err(beyond("fill", len, free, "free"));
        }
        *filled = moved_on(*filled, len)?;
        Ok(())
    }

    /// Splits off the half that fills the ring, for another thread. From then on only that half can
    /// fill it, so this fails a second time.
    pub fn producer(&mut self) -> Result<RingProducer> {
        let (released, (&mut filled, releases)) = (self.released(), self.filling.here()?);
        let halves = Halves::new(mem::take(releases), self.taken, filled);
        self.filling = Filling::Apart(halves.clone());
        Ok(RingProducer { region: self.region.part(0, self.capacity()), filled, released, halves })
    }

    /// The next `len` bytes, to read or to send. They stay next until [`advance`](Ring::advance),
    /// so a send that was refused can be tried again. Fails if they are not filled.
    #[inline]
    pub fn peek(&self, len: usize) -> Result<Spans<'_>> {
        self.require_filled("peek at", len)?;
        let [before, after] = locate(&self.region, self.taken, len);
        Ok(Spans([self.region.span(before)?, self.region.span(after)?]))
    }

    /// Fills `into` with a copy of the bytes that start `skip` bytes behind [`taken`](Ring::taken),
    /// such as a header that may lie across the wrap. Fails if they are not filled.
    #[inline]
    pub fn peek_into(&self, skip: usize, into: &mut [u8]) -> Result<()> {
        self.require_filled("peek at", skip.saturating_add(into.len()))?;
        let [before, after] = locate(&self.region, self.taken + skip as u64, into.len());
        let (front, back) = into.split_at_mut(before.len());
        front.copy_from_slice(&self.region.span(before)?);
        back.copy_from_slice(&self.region.span(after)?);
        Ok(())
    }

    /// The bytes between two positions, before and after the wrap, as [views](Span::to_region) to
    /// send or to [expose](crate::Handle::expose) for reading. The second is often empty. Fails unless
    /// they are filled and not released.
    ///
    /// Nothing from their start on is released while either view, or a send of it, lives. So an empty
    /// range keeps all that is taken later, until a trigger says which of it is wanted.
    ///
    /// ```
    /// # use netio_core::{Region, Ring};
    /// let mut ring = Ring::new(Region::new(4096)?)?;
    /// let history = ring.keep(0..0)?;
    /// ring.fill(300)?;
    /// ring.advance(300)?;
    /// let [wanted, _] = ring.keep(100..200)?;
    /// drop(history);
    /// assert_eq!((wanted.len(), ring.released()), (100, 100));
    /// # Ok::<(), netio_core::Error>(())
    /// ```
    pub fn keep(&mut self, positions: Range<u64>) -> Result<[Region; 2]> {
        let (Range { start, end }, filled) = (positions, self.filled());
        let lease = self.filling.with_releases(|releases| match releases.released() {
            released if released <= start && start <= end && end <= filled => {
                Ok(releases.keep(start, &self.region.lease))
            }
            released => Err(Error::new(
                ErrorKind::InvalidInput,
                format_args!(
                    "cannot keep bytes {start}..{end} of a ring that holds {released}..{filled}"
                ),
            )),
        })?;
        let [before, after] = locate(&self.region, start, (end - start) as usize);
        let view =
            |part| Ok::<_, Error>(Span { lease: &lease, ..self.region.span(part)? }.to_region());
        Ok([view(before)?, view(after)?])
    }

    /// Moves past `len` bytes, which are released once their sends, and all before, are over.
    /// Fails if they are not filled.
    #[inline]
    pub fn advance(&mut self, len: usize) -> Result<()> {
        self.require_filled("advance by", len)?;
        self.taken += len as u64;
        match &mut self.filling {
            Filling::Here { releases, .. } => {
                releases.closed.close(&mut self.region.lease, self.taken)
            }
            Filling::Apart(halves) => halves.close(&mut self.region.lease, self.taken),
        }
        Ok(())
    }

    /// The lease that keeps `released` where it is.
    pub(crate) fn oldest_lease(&mut self) -> Option<Arc<Lease>> {
        self.filling.with_releases(|releases| {
            releases.released();
            releases.oldest_lease()
        })
    }

    #[inline]
    fn require_filled(&self, verb: &str, len: usize) -> Result<()> {
        let waiting = (self.filled() - self.taken) as usize;
        if len > waiting { Err(beyond(verb, len, waiting, "filled and not taken")) } else { Ok(()) }
    }
}

impl Filling {
    #[inline]
    fn with_releases<T>(&mut self, work: impl FnOnce(&mut Releases) -> T) -> T {
        match self {
            Filling::Here { releases, .. } => work(releases),
            Filling::Apart(halves) => halves.with_releases(work),
        }
    }

    /// Where the written bytes end, and the releases, unless a producer has been split off.
    #[inline]
    fn here(&mut self) -> Result<(&mut u64, &mut Releases)> {
        match self {
            Filling::Here { filled, releases } => Ok((filled, releases)),
            Filling::Apart(_) => Err(Error::new(ErrorKind::InUse, "the ring has a producer")
                .with_remedy("fill it through that")),
        }
    }
}

/// The offsets of `len` bytes from `position`, before and after the wrap.
#[inline]
fn locate(region: &Region, position: u64, len: usize) -> [Range<usize>; 2] {
    let start = (position % region.len() as u64) as usize;
    let before = len.min(region.len() - start);
    [start..start + before, 0..len - before]
}

/// The `free` bytes from position `filled` on, to write.
///
/// # Safety
/// They are free, and nothing fills them while `region` is borrowed.
unsafe fn space(region: &mut Region, filled: u64, free: usize) -> Result<(&mut [u8], &mut [u8])> {
    region.refuse_read_only()?;
    let [before, after] = locate(region, filled, free).map(|part| {
        // SAFETY: the two parts are in the region, and apart. Spans and views lie between `released`
        // and `filled`.
        unsafe { slice::from_raw_parts_mut(region.start().add(part.start), part.len()) }
    });
    Ok((before, after))
}

/// A position that wrapped would pass for an early one, and release bytes that are still kept.
#[inline]
fn moved_on(position: u64, len: usize) -> Result<u64> {
    let worn_out = || Error::new(ErrorKind::InvalidInput, "a ring can carry only 16 EiB in all");
    position.checked_add(len as u64).ok_or_else(worn_out)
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
            .field("taken", &self.taken)
            .field("filled", &self.filled())
            .finish_non_exhaustive()
    }
}

impl<'a> Deref for Spans<'a> {
    type Target = [Span<'a>];

    #[inline]
    fn deref(&self) -> &[Span<'a>] {
        &self.0[..1 + usize::from(!self.0[1].is_empty())]
    }
}
