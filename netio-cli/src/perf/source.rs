//! The memory that a driver sends from.

use netio::Region;

use super::meter::{payload, stamp};
use super::plan::Plan;
use crate::failure::Result;

/// Messages to copy from. Each has its sequence number written a few messages ahead, as a real
/// source's data is: copying bytes straight after storing them stalls the processor.
pub struct Buffers {
    messages: [Vec<u8>; 8],
    /// One less than the number that are used.
    mask: u64,
}

impl Buffers {
    pub fn new(size: usize) -> Buffers {
        let count = if size <= 1024 { 8 } else { 1 };
        let mut messages: [Vec<u8>; 8] = Default::default();
        for (sequence, message) in (0..count).zip(&mut messages) {
            *message = payload(size);
            stamp(message, sequence);
        }
        Buffers { messages, mask: count - 1 }
    }

    /// Calls `send` with message `sequence`. Sequence numbers must come in order from 0.
    #[inline(always)]
    pub fn with(&mut self, sequence: u64, send: impl FnOnce(&[u8]) -> Result) -> Result {
        let message = &mut self.messages[(sequence & self.mask) as usize % 8][..];
        send(message)?;
        stamp(message, sequence + self.mask + 1);
        Ok(())
    }
}

/// Regions of one message each, to use in turn: at least four, and enough to keep a link busy.
pub fn regions(plan: &Plan) -> Result<Vec<Region>> {
    let count = (plan.window.min(8) * plan.page_size / plan.size).clamp(4, 1 << 16);
    let count = if plan.size >= plan.page_size { 4 } else { count }.max(plan.links);
    let mut rest = Region::new(count * plan.size)?;
    rest.as_mut_slice()?.fill(1);
    let mut regions = Vec::new();
    while !rest.is_empty() {
        let tail = rest.split_off(plan.size)?;
        regions.push(std::mem::replace(&mut rest, tail));
    }
    Ok(regions)
}
