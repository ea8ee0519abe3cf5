//! Room for received messages that are put together from several frames.
//!
//! A message for a link that holds no other is a *first*. Firsts count only against each other, so
//! an application that keeps one message from each peer never stalls while those fit the limit,
//! whatever else has been read ahead. A first within an equal share of the limit is let in even
//! when larger ones fill it. Further messages must fit the limit together with all that is held.
//! So twice the limit is the most that is ever used.
//!
//! The link whose message was just dropped is always the first to ask again, so without a queue it
//! would keep the room for good. Links that hold no message therefore wait in line, and while any
//! does, those that hold some get no more. A link may pass those ahead of it that do not fit yet,
//! so that one huge message does not stop all others.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use super::mapping::{ALIGNMENT, Memory};
use super::region::Region;
use crate::process::Process;
use crate::sync::{Mutex, lock};

/// Freed memory is kept for the next messages, which then need no allocation and meet no page faults.
/// This much stays even when no link receives any.
const ALWAYS_KEPT: usize = 32 << 20;
/// Bounds the search among the kept blocks.
const MOST_BLOCKS: usize = 1024;

pub(crate) struct Budget {
    limit: usize,
    process: Process,
    state: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    used: usize,
    firsts: usize,
    used_by_firsts: usize,
    /// Free blocks, the latest last, and their bytes.
    kept: VecDeque<Region>,
    kept_bytes: usize,
    streams: usize,
    /// The sizes that are waited for, by ticket.
    line: BTreeMap<u64, usize>,
    tickets: u64,
}

/// A place in the line, which is given up when this is dropped.
pub(crate) struct Ticket {
    number: u64,
    budget: Arc<Budget>,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.budget.state).line.remove(&self.number);
    }
}

/// Stands for a link that has lately received large messages. While there is one, the budget keeps
/// up to its limit of freed memory.
pub(crate) struct Stream(Arc<Budget>);

impl Drop for Stream {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.streams -= 1;
        self.0.trim(&mut state);
    }
}

/// One message's memory, which returns to the budget when it is dropped.
pub(crate) struct Room {
    block: Option<Region>,
    /// The bytes that it counts as, and whether as a first.
    counted: usize,
    first: bool,
    budget: Arc<Budget>,
}

/// Why a message has no room.
pub(crate) enum Shortage {
    /// Other messages must be dropped first.
    Budget,
    /// The allocation failed.
    Host,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Budget> {
        Arc::new(Budget { limit, process: Process::current(), state: Mutex::default() })
    }

    pub fn stream(self: &Arc<Budget>) -> Stream {
        lock(&self.state).streams += 1;
        Stream(self.clone())
    }

    fn trim(&self, usage: &mut Usage) {
        let spare = self.limit.saturating_mul(2).saturating_sub(usage.used).min(self.limit);
        let most = if usage.streams > 0 { spare.max(ALWAYS_KEPT) } else { ALWAYS_KEPT };
        while (usage.kept_bytes > most || usage.kept.len() > MOST_BLOCKS)
            && let Some(oldest) = usage.kept.pop_front()
        {
            usage.kept_bytes -= oldest.len();
        }
    }

    fn fits_first(&self, usage: &Usage, size: usize) -> bool {
        let within_share = size <= self.limit / (usage.firsts + 1);
        usage.firsts == 0
            || ((usage.used_by_firsts + size <= self.limit || within_share)
                && usage.used + size <= self.limit.saturating_mul(2))
    }

    /// Room for `size` bytes. A link that is refused its `first` message gets a ticket, to show when
    /// it asks again.
    pub fn take(
        self: &Arc<Budget>,
        size: usize,
        first: bool,
        ticket: &mut Option<Ticket>,
    ) -> Result<Room, Shortage> {
        let mut state = lock(&self.state);
        let mut ahead = state.line.range(..ticket.as_ref().map_or(u64::MAX, |held| held.number));
        let admitted = match first {
            true => {
                self.fits_first(&state, size)
                    && !ahead.any(|(_, waited)| self.fits_first(&state, *waited))
            }
            false => state.used + size <= self.limit && state.line.is_empty(),
        };
        if !admitted {
            if first && ticket.is_none() {
                state.tickets += 1;
                let number = state.tickets;
                state.line.insert(number, size);
                *ticket = Some(Ticket { number, budget: self.clone() });
            }
            return Err(Shortage::Budget);
        }
        let len = block_size(size);
        let fitting = state.kept.iter().rposition(|kept| kept.len() == len);
        let block = match fitting.and_then(|index| state.kept.remove(index)) {
            Some(kept) => {
                state.kept_bytes -= len;
                kept
            }
            None => {
                // What is kept may be what the host lacks.
                let again = || {
                    state.kept.clear();
                    state.kept_bytes = 0;
                    Memory::aligned(len)
                };
                Region::whole(Memory::aligned(len).or_else(again).ok_or(Shortage::Host)?)
            }
        };
        state.used += size;
        if first {
            (state.firsts, state.used_by_firsts) = (state.firsts + 1, state.used_by_firsts + size);
        }
        self.trim(&mut state);
        drop(state);
        *ticket = None;
        Ok(Room { block: Some(block), counted: size, first, budget: self.clone() })
    }
}

/// Blocks come in four sizes for each doubling, so that messages of varying length can reuse them.
fn block_size(message: usize) -> usize {
    message.max(1).next_multiple_of((message.next_power_of_two() / 8).max(ALIGNMENT))
}

impl Room {
    #[inline]
    pub(super) fn block(&self) -> &Region {
        self.block.as_ref().expect("a room has its block until it is dropped")
    }

    pub(super) fn space(&mut self) -> &mut [u8] {
        let space = self.block.as_mut().and_then(|block| block.as_mut_slice().ok());
        space.expect("a block is lent through its page's loan, never as a region")
    }

    /// Stops counting against the budget. The block still returns to it.
    pub(super) fn leave_budget(&mut self) {
        if self.budget.process.is_ancestor() {
            return;
        }
        let (mut state, size) = (lock(&self.budget.state), mem::take(&mut self.counted));
        state.used -= size;
        if mem::take(&mut self.first) {
            state.firsts -= 1;
            state.used_by_firsts -= size;
        }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if self.budget.process.is_ancestor() {
            return;
        }
        self.leave_budget();
        let (mut state, Some(block)) = (lock(&self.budget.state), self.block.take()) else {
            return;
        };
        state.kept_bytes += block.len();
        state.kept.push_back(block);
        self.budget.trim(&mut state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_holds_its_message_with_little_to_spare() {
        for size in (0..30).flat_map(|order| [(1 << order) - 1, 1 << order, (1 << order) + 1]) {
            let len = block_size(size);
            assert!(len >= size && len <= size + (size / 4).max(ALIGNMENT), "{size}");
        }
    }

    #[test]
    fn blocks_are_kept_while_a_link_streams_and_not_for_longer() {
        let (budget, size) = (Budget::new(256 << 20), 32 << 20);
        let take = || budget.take(size, false, &mut None).ok().unwrap();
        let ids = |rooms: [Room; 3]| {
            let mut ids = rooms.each_ref().map(|room| room.block().memory().id());
            ids.sort();
            ids
        };
        let stream = budget.stream();
        assert_eq!(ids([take(), take(), take()]), ids([take(), take(), take()]));
        drop(stream);
        assert_eq!(lock(&budget.state).kept_bytes, ALWAYS_KEPT);
    }
}
