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

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use crate::process::Process;
use crate::sync::{Mutex, lock};

/// The most freed memory that is kept for the next messages, which then meet no page faults.
const MOST_KEPT: usize = 32 << 20;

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
    kept: Vec<Vec<u8>>,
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

/// One message's room, which returns to the budget when it is dropped.
pub(crate) struct Large {
    pub bytes: Vec<u8>,
    pub size: usize,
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
    ) -> Result<Large, Shortage> {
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
        let fitting =
            state.kept.iter().rposition(|kept| (size..=size + size / 4).contains(&kept.capacity()));
        let mut bytes = fitting.map(|index| state.kept.remove(index)).unwrap_or_default();
        bytes.try_reserve_exact(size).map_err(|_| Shortage::Host)?;
        state.used += size;
        if first {
            (state.firsts, state.used_by_firsts) = (state.firsts + 1, state.used_by_firsts + size);
        }
        drop(state);
        *ticket = None;
        Ok(Large { bytes, size, first, budget: self.clone() })
    }
}

impl Large {
    /// What the message counts as in its link's share. The floor bounds the number of tiny ones.
    pub fn cost(&self) -> usize {
        self.size.max(1024)
    }

    /// Moves the bytes to an owner that does not count against the budget.
    pub fn detach(&mut self) -> Large {
        Large {
            bytes: mem::take(&mut self.bytes),
            size: 0,
            first: false,
            budget: self.budget.clone(),
        }
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        if self.budget.process.is_ancestor() {
            return;
        }
        let mut state = lock(&self.budget.state);
        state.used -= self.size;
        if self.first {
            state.firsts -= 1;
            state.used_by_firsts -= self.size;
        }
        if (1..=MOST_KEPT).contains(&self.bytes.capacity()) {
            self.bytes.clear();
            state.kept.push(mem::take(&mut self.bytes));
            while state.kept.len() > 32
                || state.kept.iter().map(Vec::capacity).sum::<usize>() > MOST_KEPT
            {
                state.kept.remove(0);
            }
        }
    }
}
