//! The memory that input is read into, and sent from with `--zero-copy`.

use std::collections::VecDeque;

use netio::Region;

use crate::failure::Result;

/// A chunk is at least this long.
const CHUNK: usize = 512 << 10;

/// What all chunks may take together, unless two are already more. It covers the default window,
/// and fits a locked-memory limit of 8 MiB.
const BUDGET: usize = 4 << 20;

/// The chunk that is being read into, and earlier ones that may still be lent.
pub struct Chunks {
    pub current: Region,
    /// The part of `current` that has been read and not yet cut.
    pub start: usize,
    pub end: usize,
    earlier: VecDeque<Region>,
}

impl Chunks {
    pub fn new() -> Result<Chunks> {
        Ok(Chunks { current: Region::new(CHUNK)?, start: 0, end: 0, earlier: VecDeque::new() })
    }

    pub fn uncut(&self) -> &[u8] {
        &self.current.as_slice()[self.start..self.end]
    }

    /// Makes `current` writable, with room for the uncut bytes to grow to `needs`.
    /// False if that must wait for a send to finish.
    pub fn make_room(&mut self, needs: usize) -> Result<bool> {
        let uncut = self.start..self.end;
        if !self.current.is_lent() && self.current.len() >= needs {
            if self.start > 0 {
                self.current.as_mut_slice()?.copy_within(uncut.clone(), 0);
            }
        } else {
            let Some(mut next) = self.take_free(needs)? else { return Ok(false) };
            next.as_mut_slice()?[..uncut.len()].copy_from_slice(self.uncut());
            self.earlier.push_back(std::mem::replace(&mut self.current, next));
        }
        (self.start, self.end) = (0, uncut.len());
        Ok(true)
    }

    fn take_free(&mut self, needs: usize) -> Result<Option<Region>> {
        let suits = |chunk: &Region| !chunk.is_lent() && chunk.len() >= needs;
        if let Some(place) = self.earlier.iter().rposition(suits) {
            return Ok(self.earlier.remove(place));
        }
        self.earlier.retain(|chunk| chunk.is_lent() || chunk.len() >= needs);
        let len = needs.next_multiple_of(CHUNK);
        let held: usize = self.earlier.iter().map(Region::len).sum();
        let allowed = self.earlier.is_empty() || held + len <= BUDGET;
        Ok(allowed.then(|| Region::new(len)).transpose()?)
    }
}
