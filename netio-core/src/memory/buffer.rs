//! One page of the pool: filled by a backend, or written by one thread while others read.

use std::ops::{Deref, Range};
use std::sync::{Arc, Weak};
use std::{fmt, ptr, slice};

use super::Memory;
use super::copy::append;
use crate::sync::{AtomicU64, AtomicUsize, Mutex, Ordering, lock};

#[derive(Default)]
pub(super) struct FreeList {
    /// The page freed last is taken first, while it is still in the cache.
    pub free: Vec<Arc<Slot>>,
    pub mapped: usize,
    pub most_used: usize,
}

pub(super) struct Slot {
    memory: Memory,
    offset: usize,
    size: usize,
    holders: AtomicUsize,
    /// The end of the finished front and the start of the finished back, 32 bits each.
    published: AtomicU64,
    pool: Weak<Mutex<FreeList>>,
}

impl Slot {
    /// The pool gives each slot a part of `memory` that nothing else uses.
    pub fn new(memory: &Memory, offset: usize, size: usize, pool: Weak<Mutex<FreeList>>) -> Slot {
        assert!(offset + size <= memory.size() && size <= u32::MAX as usize);
        let (holders, published) = (AtomicUsize::new(0), AtomicU64::new(0));
        Slot { memory: memory.clone(), offset, size, holders, published, pool }
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(self.offset)
    }

    #[inline]
    fn publish(&self, front: usize, back: usize) {
        self.published.store(front as u64 | (back as u64) << 32, Ordering::Release);
    }
}

/// Keeps a page out of the pool, and reads what its [`Writer`] has published.
pub(crate) struct BufferRef(Arc<Slot>);

impl BufferRef {
    pub(super) fn first(slot: Arc<Slot>) -> BufferRef {
        slot.holders.store(1, Ordering::Relaxed);
        BufferRef(slot)
    }

    pub fn is_sole(&self) -> bool {
        self.0.holders.load(Ordering::Acquire) == 1
    }

    pub(super) fn is(&self, other: &BufferRef) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.0.memory
    }

    /// The gap between the front and the back, which is still the writer's.
    pub fn unpublished(&self) -> Range<usize> {
        let word = self.0.published.load(Ordering::Acquire);
        (word as u32) as usize..(word >> 32) as usize
    }

    /// Panics unless all of `range` is published.
    pub fn read(&self, range: Range<usize>) -> &[u8] {
        let gap = self.unpublished();
        assert!(range.start <= range.end && range.end <= self.0.size);
        assert!(range.end <= gap.start || range.start >= gap.end);
        // SAFETY: the range is in the page, and published bytes do not change while it is held.
        unsafe { slice::from_raw_parts(self.0.start().add(range.start), range.len()) }
    }
}

impl Clone for BufferRef {
    fn clone(&self) -> BufferRef {
        self.0.holders.fetch_add(1, Ordering::Relaxed);
        BufferRef(self.0.clone())
    }
}

impl Drop for BufferRef {
    fn drop(&mut self) {
        if self.0.holders.fetch_sub(1, Ordering::AcqRel) == 1
            && let Some(pool) = self.0.pool.upgrade()
        {
            lock(&pool).free.push(self.0.clone());
        }
    }
}

/// A page with one owner, to receive a frame into. It dereferences to the bytes that are filled.
pub struct Buffer {
    page: BufferRef,
    len: usize,
}

impl Buffer {
    pub(super) fn new(page: BufferRef) -> Buffer {
        Buffer { page, len: 0 }
    }

    /// All of the buffer, filled or not. It may hold old data.
    pub fn space(&mut self) -> &mut [u8] {
        // SAFETY: a buffer is its page's only holder, and mapped memory is initialised.
        unsafe { slice::from_raw_parts_mut(self.page.0.start(), self.page.0.size) }
    }

    /// Says how much is filled, up to the capacity.
    pub fn set_len(&mut self, len: usize) {
        self.len = len.min(self.page.0.size);
    }

    /// The block that the buffer lies in, for registration.
    pub fn memory(&self) -> &Memory {
        self.page.memory()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: as in `space`.
        unsafe { slice::from_raw_parts(self.page.0.start(), self.len) }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}

/// Fills a page from both ends: payloads at the front, and their index at the back.
pub(crate) struct Writer {
    page: BufferRef,
    start: *mut u8,
    front: usize,
    back: usize,
    /// Never more than `back - front`.
    room: usize,
}

// SAFETY: `start` points into the page that the writer holds.
unsafe impl Send for Writer {}

impl Writer {
    /// Uses the first `size` bytes of `buffer`.
    pub fn new(buffer: Buffer, size: usize) -> Writer {
        let page = buffer.page;
        let size = size.min(page.0.size);
        let writer = Writer { start: page.0.start(), page, front: 0, back: size, room: size };
        writer.publish();
        writer
    }

    pub fn page(&self) -> &BufferRef {
        &self.page
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.room
    }

    /// Gives up room to bytes that travel with the page but lie elsewhere.
    pub fn charge(&mut self, len: usize) {
        self.room = self.room.saturating_sub(len);
    }

    /// The next `len` bytes at the front, which `advance` then keeps. Panics without room.
    #[inline]
    pub fn space(&mut self, len: usize) -> &mut [u8] {
        assert!(len <= self.room);
        // SAFETY: the bytes are in the gap, which no reader may touch.
        unsafe { slice::from_raw_parts_mut(self.start.add(self.front), len) }
    }

    /// As `space`, to read.
    pub fn peek(&self, len: usize) -> &[u8] {
        assert!(len <= self.room);
        // SAFETY: as in `space`.
        unsafe { slice::from_raw_parts(self.start.add(self.front), len) }
    }

    #[inline]
    pub fn advance(&mut self, len: usize) {
        assert!(len <= self.room);
        self.front += len;
        self.room -= len;
    }

    #[inline(always)]
    pub fn push_front(&mut self, bytes: &[u8]) {
        let (front, room) = (self.front, self.room);
        append(self.space(bytes.len()), bytes);
        (self.front, self.room) = (front + bytes.len(), room - bytes.len());
    }

    #[inline]
    pub fn push_back<const N: usize>(&mut self, bytes: [u8; N]) {
        assert!(N <= self.room);
        self.back -= N;
        self.room -= N;
        // SAFETY: the bytes were in the gap, and are not published yet.
        unsafe { ptr::write_unaligned(self.start.add(self.back).cast(), bytes) };
    }

    /// As `push_front`, `push_back` and `publish`, but reads and writes each field only once.
    #[inline(always)]
    pub fn push_both(&mut self, bytes: &[u8], entry: [u8; 4]) {
        let Writer { start, front, back, room, .. } = *self;
        assert!(bytes.len() + entry.len() <= room);
        let (end, back) = (front + bytes.len(), back - entry.len());
        (self.front, self.back, self.room) = (end, back, room - bytes.len() - entry.len());
        // SAFETY: both were in the gap, and are not published yet.
        unsafe {
            append(slice::from_raw_parts_mut(start.add(front), bytes.len()), bytes);
            ptr::write_unaligned(start.add(back).cast(), entry);
        }
        self.page.0.publish(end, back);
    }

    /// Lets readers see all that has been pushed.
    #[inline]
    pub fn publish(&self) {
        self.page.0.publish(self.front, self.back);
    }
}
