//! Keeping a span for later sends.

use crate::memory::{Region, Span};

/// A [`Span`] that borrows nothing. Its region stays [lent](Region::is_lent) until this is dropped,
/// so a pattern can send the bytes later, and more than once.
#[derive(Debug)]
pub struct KeptSpan(Region);

impl Span<'_> {
    /// Keeps these bytes as they are, past the borrow of their region.
    #[inline]
    pub fn keep(self) -> KeptSpan {
        KeptSpan(self.to_region())
    }
}

impl KeptSpan {
    /// The bytes, to read or to send.
    #[inline]
    pub fn span(&self) -> Span<'_> {
        self.0.span(..).expect("a region contains itself")
    }
}
