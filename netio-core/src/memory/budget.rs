//! Room for received messages that are larger than a page.
//!
//! The link whose message was just dropped is always the first to ask again, so without a queue it
//! would keep the room for good. Links that hold no message therefore wait in line, and while any
//! does, those that hold some get no more. A link may pass those ahead of it that do not fit yet,
//! so that one huge message does not stop all others.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use crate::sync::{Mutex, lock};

/// The most freed memory that is kept for the next messages, which then meet no page faults.
const MOST_KEPT: usize = 32 << 20;

pub(crate) struct Budget {
    limit: usize,
    state: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    used: usize,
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
    budget: Arc<Budget>,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Budget> {
        Arc::new(Budget { limit, state: Mutex::default() })
    }

    /// Room for `size` bytes, unless the budget or the host has none now. A link that is refused
    /// and `holds_none` gets a ticket, to show when it asks again.
    pub fn take(
        self: &Arc<Budget>,
        size: usize,
        holds_none: bool,
        ticket: &mut Option<Ticket>,
    ) -> Option<Large> {
        let mut state = lock(&self.state);
        let fits = |size: usize| state.used == 0 || state.used + size <= self.limit;
        let mut ahead = state.line.range(..ticket.as_ref().map_or(u64::MAX, |held| held.number));
        if !fits(size) || ahead.any(|(_, waited)| !holds_none || fits(*waited)) {
            if holds_none && ticket.is_none() {
                state.tickets += 1;
                let number = state.tickets;
                state.line.insert(number, size);
                *ticket = Some(Ticket { number, budget: self.clone() });
            }
            return None;
        }
        let fitting =
            state.kept.iter().rposition(|kept| (size..=size + size / 4).contains(&kept.capacity()));
        let mut bytes = fitting.map(|index| state.kept.remove(index)).unwrap_or_default();
        bytes.try_reserve_exact(size).ok()?;
        state.used += size;
        drop(state);
        *ticket = None;
        Some(Large { bytes, size, budget: self.clone() })
    }
}

impl Large {
    /// What it counts as. The floor keeps tiny ones from piling up without bound.
    pub fn cost(&self) -> usize {
        self.size.max(1024)
    }

    /// Moves the bytes to an owner that does not count against the budget.
    pub fn detach(&mut self) -> Large {
        Large { bytes: mem::take(&mut self.bytes), size: 0, budget: self.budget.clone() }
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        let mut state = lock(&self.budget.state);
        state.used -= self.size;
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
