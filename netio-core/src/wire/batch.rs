//! Where some consecutive messages of a frame lie.

use std::ops::Range;

use super::index::{Entries, Label, alike};

/// Messages whose lengths have been checked, as offsets into bytes that it does not borrow.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    payload: Range<u32>,
    index: Range<u32>,
    /// The label in force before the first.
    label: Label,
    /// As in `Entries`.
    alike: (u32, u32),
    count: u32,
}

impl Batch {
    /// The `count` messages in `payload`, whose index, if they have one, runs from there to `end`.
    #[inline]
    pub fn new(payload: Range<usize>, end: usize, label: Label, count: usize) -> Batch {
        let (count, index) = (count as u32, payload.end as u32..end as u32);
        let alike = alike(!index.is_empty(), count, payload.len() as u32);
        Batch { payload: payload.start as u32..index.start, index, label, alike, count }
    }

    /// One message, which is all of `len` bytes.
    pub fn single(label: Label, len: usize) -> Batch {
        Batch::new(0..len, len, label, 1)
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// The length of all the messages together.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.payload.len()
    }

    /// The messages' bytes, and their labels and lengths.
    #[inline]
    pub fn read<'a>(&self, bytes: &'a [u8]) -> (&'a [u8], Entries<'a>) {
        let part = |range: &Range<u32>| &bytes[range.start as usize..range.end as usize];
        let entries = Entries { index: part(&self.index), label: self.label, alike: self.alike };
        (part(&self.payload), entries)
    }

    /// Removes the first message.
    #[inline]
    pub fn pop_front<'a>(&mut self, bytes: &'a [u8]) -> Option<(Label, &'a [u8])> {
        let (payload, mut entries) = self.read(bytes);
        let (label, len) = entries.next()?;
        let first = payload.get(..len)?;
        self.payload.start += len as u32;
        self.index.end = self.index.start + entries.index.len() as u32;
        (self.label, self.alike, self.count) = (label, entries.alike, self.count - 1);
        Some((label, first))
    }

    /// Removes the first `count` messages, and returns them.
    pub fn split_front(&mut self, bytes: &[u8], count: usize) -> Batch {
        let mut front = self.clone();
        (0..count).for_each(|_| _ = self.pop_front(bytes));
        (front.payload.end, front.index.start) = (self.payload.start, self.index.end);
        front.alike.0 -= self.alike.0;
        front.count -= self.count;
        front
    }

    /// Leaves a `single` message without its bytes.
    pub fn empty_the_message(&mut self) {
        (self.payload, self.index, self.alike.1) = (0..0, 0..0, 0);
    }
}
