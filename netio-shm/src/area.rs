//! Memory that one process writes and another reads, behind a trait so that loom can stand in.

pub use std::sync::atomic::Ordering;
#[cfg(not(loom))]
pub use std::sync::atomic::fence;

#[cfg(loom)]
pub use loom::sync::atomic::fence;

pub const CACHE_LINE: usize = 64;

/// Offsets are in bytes, and those of words are multiples of 8. Any call panics outside the area,
/// so an offset from the peer must be checked first.
pub trait Area {
    fn size(&self) -> usize;
    /// Reads a word, and with it all that was written before it.
    fn load(&self, at: usize) -> u64;
    /// Writes a word, after all that was written before.
    fn store(&self, at: usize, word: u64);
    fn read(&self, at: usize, into: &mut [u8]);
    fn write(&self, at: usize, from: &[u8]);
}
