//! The user's memory, for zero-copy sends.

use std::any::Any;
use std::fs::File;
use std::ops::{Bound, Deref, RangeBounds};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, slice};

use memmap2::MmapOptions;

use super::Memory;
use super::lease::{Hold, Lease};
use super::mapping::HUGE_PAGE;
use crate::error::{Error, ErrorKind, Result};

/// Memory to send from without copying.
///
/// A region cannot be written while any send from it is outstanding. To fill one part while
/// another travels, [split](Region::split_off) it: the parts share one registration, and can
/// be [joined](Region::join) again. Dropping a region is always safe, since its memory stays until
/// the sends have finished.
///
/// ```
/// # use netio_core::Region;
/// let mut region = Region::new(4096)?;
/// region.as_mut_slice()?[..5].copy_from_slice(b"hello");
/// assert_eq!(&*region.span(..5)?, b"hello");
/// assert!(region.span(4000..5000).is_err());
/// # Ok::<(), netio_core::Error>(())
/// ```
pub struct Region {
    pub(super) lease: Hold,
    pub(super) offset: usize,
    len: usize,
    /// Something else owns these bytes.
    is_view: bool,
}

impl Region {
    pub(super) fn whole(memory: Memory) -> Region {
        Region { offset: 0, len: memory.size(), lease: Hold::on_block(memory), is_view: false }
    }

    /// Maps `len` bytes of zeroes. From 2 MiB on it asks for transparent huge pages, which the kernel
    /// pins much faster, so such a region takes memory in steps of that size as it is touched.
    pub fn new(len: usize) -> Result<Region> {
        let huge = (len >= HUGE_PAGE).then(|| Memory::transparently_huge(len)).flatten();
        huge.map_or_else(|| Memory::anonymous(len, false, false), Ok).map(Region::whole)
    }

    /// Wraps foreign memory, such as a driver's DMA buffer. `owner` is dropped, on any thread,
    /// when the library and the providers have finished with it.
    ///
    /// # Safety
    /// `len` initialised bytes at `start` stay readable and writable until `owner` is dropped.
    /// Nothing else writes a byte while a slice or span of it lives, or a send of it is
    /// outstanding, and nothing else reads it while a mutable slice of it lives.
    pub unsafe fn from_raw(
        start: NonNull<u8>,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Region {
        // SAFETY: the caller's promise.
        Region::whole(unsafe { Memory::new(start, len, true, Box::new(owner)) })
    }

    /// Maps all of a file. Writes to a `writable` region reach the file.
    ///
    /// # Safety
    /// Nothing else changes or shortens the file while the region, or a send from it, lives.
    pub unsafe fn map_file(file: &File, writable: bool) -> Result<Region> {
        let options = MmapOptions::new();
        let map = if writable { options.map_raw(file) } else { options.map_raw_read_only(file) };
        Ok(Region::whole(Memory::from_map(map?, writable)))
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// True if the length is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// True while a send from this region is outstanding, and always for a [view](Span::to_region).
    pub fn is_lent(&self) -> bool {
        self.is_view || Arc::strong_count(&self.lease) > 1
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.lease.memory()
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.memory().as_ptr().wrapping_add(self.offset)
    }

    /// All of the bytes.
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the bytes are this region's, and writing them takes `&mut self`.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }

    /// All of the bytes, to write. Fails while the region is lent, or if it is read-only.
    pub fn as_mut_slice(&mut self) -> Result<&mut [u8]> {
        self.require_writable()?;
        // SAFETY: no span borrows the region and no send holds its lease.
        Ok(unsafe { slice::from_raw_parts_mut(self.start(), self.len) })
    }

    pub(crate) fn require_writable(&mut self) -> Result<()> {
        self.refuse_read_only()?;
        self.require_unlent()
    }

    pub(super) fn refuse_read_only(&self) -> Result<()> {
        match self.memory().is_writable() && !self.is_view {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::InvalidInput, "the region is read-only")),
        }
    }

    /// The block that the region lies in, and where.
    pub(crate) fn place(&self) -> (Memory, usize) {
        (self.memory().clone(), self.offset)
    }

    /// Makes no reference to the region's bytes, which a provider may be writing.
    pub(crate) fn copy_out(&self, at: usize, into: &mut [u8]) -> Result<()> {
        let (at, len) = self.locate(at..at.saturating_add(into.len()))?;
        // SAFETY: the bytes are this region's, and our own writes take `&mut self`. A provider's
        // writes are a device's: they can tear the copy, but any value is a good byte.
        unsafe { self.start().add(at).copy_to_nonoverlapping(into.as_mut_ptr(), len) };
        Ok(())
    }

    /// Makes no reference to the region's bytes, which a provider may be using.
    pub(crate) fn copy_in(&mut self, at: usize, from: &[u8]) -> Result<()> {
        self.require_writable()?;
        let (at, len) = self.locate(at..at.saturating_add(from.len()))?;
        // SAFETY: as in `as_mut_slice`, and in `copy_out` for a provider.
        unsafe { self.start().add(at).copy_from_nonoverlapping(from.as_ptr(), len) };
        Ok(())
    }

    /// Fails if anything could write these bytes once the region has been handed on to be read.
    pub(crate) fn require_settled(&mut self) -> Result<()> {
        if self.is_view { Ok(()) } else { self.require_unlent() }
    }

    pub(crate) fn require_unlent(&mut self) -> Result<()> {
        if self.is_view {
            let cause = "the region is a view of other memory, and can only be read";
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        match Arc::get_mut(&mut self.lease) {
            Some(_) => Ok(()),
            None => Err(Error::new(ErrorKind::InUse, "a send from the region is outstanding")
                .with_remedy("wait for its key to return")),
        }
    }

    /// Keeps the first `at` bytes, and returns the rest as a region that is lent separately.
    pub fn split_off(&mut self, at: usize) -> Result<Region> {
        self.require_unlent()?;
        let (_, len) = self.locate(at..)?;
        self.len = at;
        Ok(self.part(at, len))
    }

    /// A region of `len` bytes from `at` on, with a lease of its own. The caller keeps the two from
    /// touching the same bytes.
    pub(super) fn part(&self, at: usize, len: usize) -> Region {
        let lease = Hold::new(self.lease.sibling());
        Region { lease, offset: self.offset + at, len, is_view: false }
    }

    /// Undoes [`split_off`](Region::split_off): takes over the bytes of `next`, which start where
    /// these end, and leaves it empty. Fails, and changes neither, if they do not or if one is lent.
    ///
    /// ```
    /// # use netio_core::Region;
    /// let mut buffer = Region::new(4096)?;
    /// let mut back = buffer.split_off(1000)?;
    /// back.as_mut_slice()?[0] = 7; // or a remote read fills each part
    /// buffer.join(&mut back)?;
    /// assert_eq!((buffer.len(), buffer.as_slice()[1000]), (4096, 7));
    /// # Ok::<(), netio_core::Error>(())
    /// ```
    pub fn join(&mut self, next: &mut Region) -> Result<()> {
        self.require_unlent()?;
        next.require_unlent()?;
        if (self.memory().id(), self.offset + self.len) != (next.memory().id(), next.offset) {
            let cause = "the second region does not start where the first ends";
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("join neighbouring parts of one region, the later to the earlier"));
        }
        self.len += next.len;
        (next.offset, next.len) = (next.offset + next.len, 0);
        Ok(())
    }

    /// Names some bytes to send.
    #[inline]
    pub fn span(&self, range: impl RangeBounds<usize>) -> Result<Span<'_>> {
        let (start, len) = self.locate(range)?;
        // SAFETY: as in `as_slice`. Only these bytes are borrowed, as a card may be writing others.
        let bytes = unsafe { slice::from_raw_parts(self.start().add(start), len) };
        Ok(Span { lease: &self.lease, bytes })
    }

    /// The start and length of `range`, if it is inside the region.
    #[inline]
    pub(crate) fn locate(&self, range: impl RangeBounds<usize>) -> Result<(usize, usize)> {
        locate(range, self.len, "a region")
    }
}

/// The start and length of `range`, if it is inside `what`, which has `len` bytes.
#[inline]
pub(crate) fn locate(
    range: impl RangeBounds<usize>,
    len: usize,
    what: &str,
) -> Result<(usize, usize)> {
    let start = match range.start_bound() {
        Bound::Included(&at) => at,
        Bound::Excluded(&at) => at.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&at) => at.saturating_add(1),
        Bound::Excluded(&at) => at,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        let cause = format!("bytes {start}..{end} are not within {what} of {len} bytes");
        return Err(Error::new(ErrorKind::InvalidInput, cause));
    }
    Ok((start, end - start))
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Region({} bytes)", self.len)
    }
}

/// Some bytes of a [`Region`] or of a [received message](crate::Message::span), to send without
/// copying.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(super) lease: &'a Arc<Lease>,
    pub(super) bytes: &'a [u8],
}

impl<'a> Span<'a> {
    /// A *view*: these bytes as a region that borrows nothing and can only be read, sent or
    /// [exposed](crate::Handle::expose) for reading. Their own region, ring or page treats the view
    /// like a send, for as long as it lives.
    pub fn to_region(self) -> Region {
        let offset = self.as_ptr().addr() - self.lease.memory().as_ptr().addr();
        Region { lease: Hold::new(self.lease.clone()), offset, len: self.len(), is_view: true }
    }

    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.lease.memory().shared_file().is_some()
    }

    pub(crate) fn split_at(self, at: usize) -> (Span<'a>, Span<'a>) {
        let (left, right) = self.bytes.split_at(at);
        (Span { bytes: left, ..self }, Span { bytes: right, ..self })
    }
}

impl Deref for Span<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Span({} bytes)", self.len())
    }
}
