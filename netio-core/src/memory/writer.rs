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
    /// The ends of the front and the back, as they are published.
    ends: u64,
    /// The bytes between them that are given up. Never more than there are.
    charged: usize,
}

// SAFETY: `start` and `published` point into the page that the writer holds.
unsafe impl Send for Writer {}

impl Writer {
    /// Uses the first `size` bytes of `buffer`.
    pub fn new(buffer: Buffer, size: usize) -> Writer {
        let page = buffer.into_shared();
        let size = size.min(page.size());
        let (start, published) = (page.as_ptr(), NonNull::from(page.published()));
        let writer = Writer { start, published, page, ends: (size as u64) << 32, charged: 0 };
        writer.publish();
        writer
    }

    pub fn page(&self) -> &BufferRef {
        &self.page
    }

    #[inline(always)]
    fn front(&self) -> usize {
        self.ends as u32 as usize
    }

    #[inline(always)]
    fn back(&self) -> usize {
        (self.ends >> 32) as usize
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.back() - self.front() - self.charged
    }

    /// Gives up room to bytes that travel with the page but lie elsewhere.
    pub fn charge(&mut self, len: usize) {
        self.charged += len.min(self.room());
    }

    /// The next `len` bytes at the front, which `advance` then keeps. Panics without room.
    #[inline]
    pub fn space(&mut self, len: usize) -> &mut [u8] {
        assert!(len <= self.room());
        // SAFETY: the bytes are in the gap, which no reader may touch.
        unsafe { slice::from_raw_parts_mut(self.start.add(self.front()), len) }
    }

    /// As `space`, to read.
    pub fn peek(&self, len: usize) -> &[u8] {
        assert!(len <= self.room());
        // SAFETY: as in `space`.
        unsafe { slice::from_raw_parts(self.start.add(self.front()), len) }
    }

    #[inline]
    pub fn advance(&mut self, len: usize) {
        assert!(len <= self.room());
        self.ends += len as u64;
    }

    #[inline(always)]
    pub fn push_front(&mut self, bytes: &[u8]) {
        let ends = self.ends;
        append(self.space(bytes.len()), bytes);
        self.ends = ends + bytes.len() as u64;
    }

    #[inline]
    pub fn push_back<const N: usize>(&mut self, bytes: [u8; N]) {
        assert!(N <= self.room());
        self.ends -= (N as u64) << 32;
        // SAFETY: the bytes were in the gap, and are not published yet.
        unsafe { ptr::write_unaligned(self.start.add(self.back()).cast(), bytes) };
    }

    /// As `push_front`, `push_back` and `publish`, but reads and writes each field only once.
    #[inline(always)]
    pub fn push_both<const N: usize>(&mut self, bytes: &[u8], entry: [u8; N]) {
        assert!(bytes.len() + N <= self.room());
        let (start, front, back) = (self.start, self.front(), self.back() - N);
        let ends = self.ends + bytes.len() as u64 - ((N as u64) << 32);
        self.ends = ends;
        // SAFETY: both were in the gap, and are not published yet.
        unsafe {
            ptr::write_unaligned(start.add(back).cast(), entry);
            append(slice::from_raw_parts_mut(start.add(front), bytes.len()), bytes);
        }
        self.publish_at(ends);
    }

    /// Lets readers see all that has been pushed.
    #[inline]
    pub fn publish(&self) {
        self.publish_at(self.ends);
    }

    #[inline(always)]
    fn publish_at(&self, ends: u64) {
        // SAFETY: the writer holds the page, which owns the atomic and never moves it.
        let published = unsafe { self.published.as_ref() };
        published.store(ends, Ordering::Release);
    }
}
