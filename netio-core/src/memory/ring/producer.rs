//! The half of a ring that another thread fills.
//!
//! The producer retires leases itself, so it finds room even while the ring's thread sleeps. It takes
//! them over in batches, so polling a full ring never touches the lock that an advance takes.

use std::fmt;
use std::sync::Arc;

use super::releases::{Closed, Releases};
use super::{beyond, moved_on, space};
use crate::error::Result;
use crate::memory::{Lease, Region};
use crate::sync::{AtomicU64, Mutex, Ordering, lock};

/// What the two halves share.
pub(super) struct Halves {
    pub filled: AtomicU64,
    taken: AtomicU64,
    /// The leases that were closed after all those in `releases`.
    latest: Mutex<Closed>,
    releases: Mutex<Releases>,
}

impl Halves {
    pub fn new(releases: Releases, taken: u64, filled: u64) -> Arc<Halves> {
        let (filled, taken) = (AtomicU64::new(filled), AtomicU64::new(taken));
        Arc::new(Halves { filled, taken, latest: Mutex::default(), releases: Mutex::new(releases) })
    }

    #[inline]
    pub fn close(&self, open: &mut Arc<Lease>, end: u64) {
        lock(&self.latest).close(open, end);
        self.taken.store(end, Ordering::Release);
    }

    pub fn with_releases<T>(&self, work: impl FnOnce(&mut Releases) -> T) -> T {
        let mut releases = lock(&self.releases);
        if releases.closed.retire() < self.taken.load(Ordering::Acquire)
            && releases.closed.is_empty()
        {
            releases.closed.take_over(&mut lock(&self.latest));
        }
        work(&mut releases)
    }
}

/// Writes a [`Ring`](super::Ring) on one thread while another sends from it. It comes from
/// [`Ring::producer`](super::Ring::producer), and its methods are the ring's.
///
/// ```
/// # use netio_core::{Region, Ring};
/// let mut ring = Ring::new(Region::new(4096)?)?;
/// let mut producer = ring.producer()?;
/// std::thread::spawn(move || {
///     producer.space()?.0[..5].copy_from_slice(b"hello");
///     producer.fill(5)
/// });
/// while ring.filled() < 5 {
///     std::thread::yield_now();
/// }
/// assert_eq!(&*ring.peek(5)?[0], b"hello");
/// # Ok::<(), netio_core::Error>(())
/// ```
pub struct RingProducer {
    /// The same bytes as the ring's region, of which only the free ones are ever touched.
    pub(super) region: Region,
    pub(super) filled: u64,
    /// What `released` last gave.
    pub(super) released: u64,
    pub(super) halves: Arc<Halves>,
}

impl RingProducer {
    /// The length of the region.
    pub fn capacity(&self) -> usize {
        self.region.len()
    }

    /// Where the written bytes end.
    pub fn filled(&self) -> u64 {
        self.filled
    }

    /// As [`Ring::released`](super::Ring::released). It moves as sends end, whatever the ring's
    /// thread is doing.
    pub fn released(&mut self) -> u64 {
        self.released = self.halves.with_releases(Releases::released);
        self.released
    }

    /// How many more bytes may be written now.
    pub fn free(&mut self) -> usize {
        self.capacity() - (self.filled - self.released()) as usize
    }

    /// The [free](RingProducer::free) bytes, before and after the wrap. Fails if the region is
    /// read-only.
    pub fn space(&mut self) -> Result<(&mut [u8], &mut [u8])> {
        let free = self.free();
        // SAFETY: those bytes are free, and only this half can fill them.
        unsafe { space(&mut self.region, self.filled, free) }
    }

    /// Passes `len` more bytes to the ring's thread. Fails if they were not free.
    #[inline]
    pub fn fill(&mut self, len: usize) -> Result<()> {
        if len > self.capacity() - (self.filled - self.released) as usize
            && let free = self.free()
            && len > free
        {
            return Err(beyond("fill", len, free, "free"));
        }
        self.filled = moved_on(self.filled, len)?;
        self.halves.filled.store(self.filled, Ordering::Release);
        Ok(())
    }
}

impl fmt::Debug for RingProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RingProducer({} bytes, filled to {})", self.capacity(), self.filled)
    }
}
