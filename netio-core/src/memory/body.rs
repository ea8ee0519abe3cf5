//! The bytes of an outgoing frame, and whatever keeps them from changing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::{fmt, slice};

use super::lease::Hold;
use super::{BufferRef, Lease, Memory, Span};

/// The part of a frame that is sent from where it lies. While any clone lives, its bytes stay
/// mapped and unchanged.
#[derive(Clone)]
pub struct Body(Arc<Contents>);

pub(crate) struct Contents {
    runs: Vec<Run>,
    len: usize,
    page: Option<BufferRef>,
    leases: Vec<Hold>,
    copied: AtomicBool,
}

struct Run {
    /// Which lease names the block that it lies in; the page does if there is none.
    lease: Option<usize>,
    offset: usize,
    len: usize,
}

/// Consecutive bytes of a [`Body`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Piece<'a> {
    /// The bytes, never empty.
    pub bytes: &'a [u8],
    /// The block that they lie in, for registration.
    pub memory: &'a Memory,
}

impl Body {
    pub(crate) fn new() -> Body {
        Body(Arc::new(Contents {
            runs: Vec::with_capacity(4),
            len: 0,
            page: None,
            leases: Vec::new(),
            copied: AtomicBool::new(false),
        }))
    }

    /// The length of all pieces together.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// True if there are no pieces.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The pieces, in order.
    pub fn pieces(&self) -> impl ExactSizeIterator<Item = Piece<'_>> {
        self.0.runs.iter().map(|run| {
            let memory = self.0.memory(run);
            // SAFETY: a run is made of published bytes of the page, or of spans whose leases are
            // held here. Neither can change until the body is cleared, which takes the only clone.
            let bytes = unsafe { slice::from_raw_parts(memory.as_ptr().add(run.offset), run.len) };
            Piece { bytes, memory }
        })
    }

    /// For a backend that copies the body in user space as it takes it, so that the link counts that.
    #[doc(hidden)]
    #[inline]
    pub fn note_copy(&self) {
        self.0.copied.store(true, Ordering::Relaxed);
    }

    /// True if a copy has been noted since the last call.
    #[inline]
    pub(crate) fn take_note_of_copy(&self) -> bool {
        let copied = self.0.copied.load(Ordering::Relaxed);
        if copied {
            self.0.copied.store(false, Ordering::Relaxed);
        }
        copied
    }

    /// The bytes that lie in spans, rather than in the page.
    pub(crate) fn span_bytes(&self) -> usize {
        self.0.runs.iter().filter(|run| run.lease.is_some()).map(|run| run.len).sum()
    }

    /// True while a backend holds a clone.
    pub(crate) fn is_pending(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Panics while the body is pending.
    #[inline]
    pub(crate) fn edit(&mut self) -> &mut Contents {
        assert!(!self.is_pending(), "a pending body is never edited");
        fence(Ordering::Acquire);
        // SAFETY: this is the only clone, and it is borrowed. No `Weak` to a body is ever made,
        // which is what `Arc::get_mut` would spend a locked instruction to rule out.
        unsafe { &mut *Arc::as_ptr(&self.0).cast_mut() }
    }

    pub(crate) fn holds(&self, lease: &Arc<Lease>) -> bool {
        self.0.leases.iter().any(|held| Arc::ptr_eq(held, lease))
    }
}

impl Contents {
    fn memory(&self, run: &Run) -> &Memory {
        match (run.lease, &self.page) {
            (Some(index), _) => self.leases[index].memory(),
            (None, page) => page.as_ref().expect("a run in the page holds the page").memory(),
        }
    }

    pub fn piece_count(&self) -> usize {
        self.runs.len()
    }

    pub fn ends_in_page(&self) -> bool {
        self.runs.last().is_some_and(|last| last.lease.is_none())
    }

    fn continues(&self, memory: &Memory, bytes: &[u8]) -> bool {
        self.runs.last().is_some_and(|last| {
            self.memory(last).id() == memory.id() && last.offset + last.len == offset(memory, bytes)
        })
    }

    /// True if `span` would only lengthen the last piece.
    pub fn adjoins(&self, span: Span<'_>) -> bool {
        self.continues(span.lease.memory(), span.bytes)
    }

    #[inline(always)]
    fn push(&mut self, lease: Option<usize>, memory: &Memory, bytes: &[u8]) {
        let continues = self.continues(memory, bytes);
        match self.runs.last_mut() {
            Some(last) if continues => last.len += bytes.len(),
            _ => self.runs.push(Run { lease, offset: offset(memory, bytes), len: bytes.len() }),
        }
        self.len += bytes.len();
    }

    /// Holds the page, and appends published bytes of it. A body draws on one page only.
    #[inline(always)]
    pub fn push_page(&mut self, page: &BufferRef, range: Range<usize>) {
        assert!(self.page.get_or_insert_with(|| page.clone()).is(page));
        if !range.is_empty() {
            self.push(None, page.memory(), page.read(range));
        }
    }

    pub fn push_span(&mut self, span: Span<'_>) {
        self.hold(span);
        if !span.is_empty() {
            self.push(Some(self.leases.len() - 1), span.lease.memory(), span.bytes);
        }
    }

    /// Keeps a span lent without sending from it.
    pub fn hold(&mut self, span: Span<'_>) {
        if !self.leases.last().is_some_and(|last| Arc::ptr_eq(last, span.lease)) {
            self.leases.push(Hold::new(span.lease.clone()));
        }
    }

    /// Moves the first `len` bytes to `front`, which is empty. Both keep all the memory lent, since
    /// a run may join the spans of several leases.
    pub fn split_front(&mut self, len: usize, front: &mut Contents) {
        assert!(len <= self.len && front.runs.is_empty() && front.leases.is_empty());
        front.page.clone_from(&self.page);
        front.leases.extend(self.leases.iter().cloned());
        let mut used_up = 0;
        while front.len < len {
            let run = &mut self.runs[used_up];
            let taken = run.len.min(len - front.len);
            front.runs.push(Run { len: taken, ..*run });
            (run.offset, run.len) = (run.offset + taken, run.len - taken);
            front.len += taken;
            used_up += usize::from(run.len == 0);
        }
        self.runs.drain(..used_up);
        self.len -= len;
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.len = 0;
        self.page = None;
        self.leases.clear();
        *self.copied.get_mut() = false;
    }
}

fn offset(memory: &Memory, bytes: &[u8]) -> usize {
    bytes.as_ptr().addr() - memory.as_ptr().addr()
}

impl fmt::Debug for Piece<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Piece({} bytes)", self.bytes.len())
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Body({} bytes in {} pieces)", self.len(), self.0.runs.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Region;

    #[test]
    fn the_front_of_a_body_keeps_every_region_that_it_reads_lent() {
        let mut first = Region::new(200).unwrap();
        let second = first.split_off(100).unwrap();
        let (mut whole, mut front) = (Body::new(), Body::new());
        for region in [&first, &second] {
            whole.edit().push_span(region.span(..).unwrap());
        }
        whole.edit().split_front(150, front.edit());
        drop(whole);
        assert_eq!((front.pieces().len(), first.is_lent(), second.is_lent()), (1, true, true));
    }
}
