//! Fills a page while other threads read what is finished.

use std::ptr::{self, NonNull};
use std::slice;

use super::buffer::{Buffer, BufferRef};
use super::copy::append;
use crate::sync::{AtomicU64, Ordering};

/// Fills a page from both ends: payloads at the front, and their index at the back.
pub(crate) struct Writer {
    page: BufferRef,
    start: *mut u8,
    /// The page's `published`, found once rather than for each message.
    published: NonNull<AtomicU64>,
    front: usize,
    back: usize,
    /// Never more than `back - front`.
    room: usize,
}

// SAFETY: `start` and `published` point into the page that the writer holds.
unsafe impl Send for Writer {}

impl Writer {
    /// Uses the first `size` bytes of `buffer`.
    pub fn new(buffer: Buffer, size: usize) -> Writer {
        let page = buffer.into_shared();
        let size = size.min(page.size());
        let (start, published) = (page.as_ptr(), NonNull::from(page.published()));
        let writer = Writer { start, published, page, front: 0, back: size, room: size };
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
    pub fn push_both<const N: usize>(&mut self, bytes: &[u8], entry: [u8; N]) {
        let Writer { start, front, back, room, .. } = *self;
        assert!(bytes.len() + entry.len() <= room);
        let (end, back) = (front + bytes.len(), back - entry.len());
        (self.front, self.back, self.room) = (end, back, room - bytes.len() - entry.len());
        // SAFETY: both were in the gap, and are not published yet.
        unsafe {
            append(slice::from_raw_parts_mut(start.add(front), bytes.len()), bytes);
            ptr::write_unaligned(start.add(back).cast(), entry);
        }
        self.publish_at(end, back);
    }

    /// Lets readers see all that has been pushed.
    #[inline]
    pub fn publish(&self) {
        self.publish_at(self.front, self.back);
    }

    #[inline(always)]
    fn publish_at(&self, front: usize, back: usize) {
        // SAFETY: the writer holds the page, which owns the atomic and never moves it.
        let published = unsafe { self.published.as_ref() };
        published.store(front as u64 | (back as u64) << 32, Ordering::Release);
    }
}
