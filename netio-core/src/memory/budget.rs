//! Room for received messages that are larger than a page.

use std::mem;
use std::sync::Arc;

use crate::sync::{Mutex, lock};

/// The most freed memory that is kept for the next messages, which then meet no page faults.
const MOST_KEPT: usize = 32 << 20;

pub(crate) struct Budget {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    kept: Vec<Vec<u8>>,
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

    /// Room for `size` bytes, unless the budget or the host has none now.
    pub fn take(self: &Arc<Budget>, size: usize) -> Option<Large> {
        let mut state = lock(&self.state);
        if state.used > 0 && state.used + size > self.limit {
            return None;
        }
        let fitting =
            state.kept.iter().rposition(|kept| (size..=size + size / 4).contains(&kept.capacity()));
        let mut bytes = fitting.map(|index| state.kept.remove(index)).unwrap_or_default();
        bytes.try_reserve_exact(size).ok()?;
        state.used += size;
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
