//! When each link next needs servicing. No call visits the links that are not due.
//!
//! A link's deadline moves with every frame, nearly always later, and seldom expires. So the heap
//! is only corrected when a deadline moves earlier, or when an outdated entry reaches the top.

use crate::time::{NEVER, Nanos};

#[derive(Default)]
pub(super) struct Deadlines {
    /// A binary heap of slots, each under a time that is no later than its deadline.
    heap: Vec<(Nanos, usize)>,
    by_slot: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    due: Nanos,
    position: Option<usize>,
}

impl Deadlines {
    /// Takes the slot's deadline away.
    pub fn clear(&mut self, slot: usize) {
        if slot >= self.by_slot.len() {
            self.by_slot.resize(slot + 1, Entry { due: NEVER, position: None });
            self.heap.reserve(self.by_slot.len() - self.heap.len());
        }
        self.by_slot[slot].due = NEVER;
    }

    /// Sets the deadline of a slot that has been cleared before, unless it has an earlier one.
    pub fn bring_forward(&mut self, slot: usize, due: Nanos) {
        let entry = &mut self.by_slot[slot];
        entry.due = entry.due.min(due);
        match entry.position {
            Some(position) if self.heap[position].0 > due => self.sift_up(position, (due, slot)),
            None if due != NEVER => {
                self.heap.push((due, slot));
                self.sift_up(self.heap.len() - 1, (due, slot));
            }
            _ => {}
        }
    }

    /// No later than any deadline.
    pub fn earliest(&self) -> Nanos {
        self.heap.first().map_or(NEVER, |(time, _)| *time)
    }

    /// Takes a slot whose deadline has passed, the longest overdue first.
    pub fn pop_due(&mut self, now: Nanos) -> Option<usize> {
        loop {
            let &(time, slot) = self.heap.first().filter(|(time, _)| *time <= now)?;
            let due = self.by_slot[slot].due;
            if due != time && due != NEVER {
                self.sift_down((due, slot));
                continue;
            }
            self.by_slot[slot] = Entry { due: NEVER, position: None };
            let last = self.heap.pop()?;
            if !self.heap.is_empty() {
                self.sift_down(last);
            }
            if due != NEVER {
                return Some(slot);
            }
        }
    }

    fn place(&mut self, position: usize, item: (Nanos, usize)) {
        self.heap[position] = item;
        self.by_slot[item.1].position = Some(position);
    }

    fn sift_up(&mut self, mut position: usize, item: (Nanos, usize)) {
        while position > 0 && item < self.heap[(position - 1) / 2] {
            self.place(position, self.heap[(position - 1) / 2]);
            position = (position - 1) / 2;
        }
        self.place(position, item);
    }

    /// Puts `item` in place of the top.
    fn sift_down(&mut self, item: (Nanos, usize)) {
        let mut position = 0;
        loop {
            let children = 2 * position + 1..self.heap.len().min(2 * position + 3);
            match children.min_by_key(|child| self.heap[*child]) {
                Some(child) if self.heap[child] < item => {
                    self.place(position, self.heap[child]);
                    position = child;
                }
                _ => return self.place(position, item),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_slots_that_are_due_come_out_in_order() {
        let (mut random, mut deadlines) = (fastrand::Rng::with_seed(2), Deadlines::default());
        let mut model = [NEVER; 50];
        (0..model.len()).for_each(|slot| deadlines.clear(slot));
        for now in 0..3000 {
            for _ in 0..4 {
                let (slot, due) = (random.usize(..model.len()), now + random.u64(..60));
                if random.bool() {
                    deadlines.clear(slot);
                    model[slot] = NEVER;
                }
                deadlines.bring_forward(slot, due);
                model[slot] = model[slot].min(due);
            }
            assert!(Some(&deadlines.earliest()) <= model.iter().min());
            if now % 3 == 0 {
                let mut due = Vec::from_iter((0..model.len()).filter(|slot| model[*slot] <= now));
                due.sort_by_key(|slot| model[*slot]);
                assert_eq!(Vec::from_iter(std::iter::from_fn(|| deadlines.pop_due(now))), due);
                due.into_iter().for_each(|slot| model[slot] = NEVER);
            }
        }
    }
}
