//! Finds free units in a pool's pages. It only keeps numbers, and touches no memory.
//!
//! A buffer takes an aligned run of units in one page. Small ones go into the fullest page that has
//! room, so that whole pages stay whole. Among equals the page freed last is taken first, while it
//! is still in the cache.

use super::classes::MAX_ORDER;

/// For each order, the units at which a run of that order may start.
const STARTS: [u64; MAX_ORDER as usize + 1] = [
    u64::MAX,
    0x5555_5555_5555_5555,
    0x1111_1111_1111_1111,
    0x0101_0101_0101_0101,
    0x0001_0001_0001_0001,
    0x0000_0001_0000_0001,
    1,
];

pub(super) struct Buddy {
    top: u8,
    pages: Vec<PageMap>,
    /// The pages that have room, by the order of their longest free run.
    by_order: [Vec<usize>; MAX_ORDER as usize + 1],
    /// A free unit that is not marked as free, since short frames would take it again at once.
    spare: Option<(usize, u8)>,
}

struct PageMap {
    /// One bit for each free unit.
    free: u64,
    /// Its list in `by_order`, and its position there.
    listed: Option<(usize, usize)>,
}

fn run(order: u8) -> u64 {
    u64::MAX >> (64 - (1 << order))
}

/// For each order from 0 up, the starts of the free runs of that order.
fn free_runs(free: u64) -> impl Iterator<Item = u64> {
    (0..STARTS.len()).scan(free, |runs, order| {
        if order > 0 {
            *runs &= *runs >> (1 << (order - 1)) & STARTS[order];
        }
        Some(*runs).filter(|runs| *runs != 0)
    })
}

impl Buddy {
    /// A whole page has order `top`.
    pub fn new(top: u8) -> Buddy {
        Buddy { top, pages: Vec::new(), by_order: Default::default(), spare: None }
    }

    /// Adds free pages, numbered on from the last. The first of them is taken first.
    pub fn add_pages(&mut self, count: usize) {
        let (first, free) = (self.pages.len(), run(self.top));
        self.pages.resize_with(first + count, || PageMap { free, listed: None });
        for list in &mut self.by_order[..=self.top.into()] {
            list.reserve(self.pages.len() - list.len());
        }
        (first..first + count).rev().for_each(|page| self.relist(page));
    }

    /// Takes a run, and returns its page and its first unit.
    #[inline]
    pub fn take(&mut self, order: u8) -> Option<(usize, u8)> {
        self.spare.take_if(|_| order == 0).or_else(|| self.find(order))
    }

    fn find(&mut self, order: u8) -> Option<(usize, u8)> {
        // It could be all that keeps a page from being whole.
        self.spare.take().into_iter().for_each(|(page, unit)| self.mark_free(page, unit, 0));
        let page = *self.by_order[order.into()..].iter().find_map(|list| list.last())?;
        let unit = free_runs(self.pages[page].free).nth(order.into())?.trailing_zeros();
        self.pages[page].free &= !(run(order) << unit);
        self.relist(page);
        Some((page, unit as u8))
    }

    #[inline]
    pub fn give_back(&mut self, page: usize, unit: u8, order: u8) {
        match self.spare {
            None if order == 0 => self.spare = Some((page, unit)),
            _ => self.mark_free(page, unit, order),
        }
    }

    fn mark_free(&mut self, page: usize, unit: u8, order: u8) {
        assert!(self.pages[page].free & run(order) << unit == 0, "a buffer is freed only once");
        self.pages[page].free |= run(order) << unit;
        self.relist(page);
    }

    /// Moves a page to the end of the list that suits its free units.
    fn relist(&mut self, page: usize) {
        if let Some((list, position)) = self.pages[page].listed.take() {
            self.by_order[list].swap_remove(position);
            if let Some(&moved) = self.by_order[list].get(position) {
                self.pages[moved].listed = Some((list, position));
            }
        }
        if let Some(list) = free_runs(self.pages[page].free).count().checked_sub(1) {
            self.pages[page].listed = Some((list, self.by_order[list].len()));
            self.by_order[list].push(page);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_never_overlap_and_are_refused_only_when_there_is_none() {
        let mut random = fastrand::Rng::with_seed(1);
        for top in 0..=MAX_ORDER {
            let (mut buddy, mut held) = (Buddy::new(top), Vec::<(usize, u8, u8)>::new());
            let mut used = vec![false; 4 << top];
            let place = |page: usize, unit: u8, order: u8| {
                let first = (page << top) + usize::from(unit);
                first..first + (1 << order)
            };
            buddy.add_pages(4);
            for _ in 0..3000 {
                if random.bool() && !held.is_empty() {
                    let (page, unit, order) = held.swap_remove(random.usize(..held.len()));
                    buddy.give_back(page, unit, order);
                    used[place(page, unit, order)].fill(false);
                    continue;
                }
                let order = random.u8(..=top);
                let exists = used.chunks(1 << order).any(|run| !run.contains(&true));
                let taken = buddy.take(order);
                assert_eq!(taken.is_some(), exists);
                if let Some((page, unit)) = taken {
                    assert!(!used[place(page, unit, order)].contains(&true));
                    used[place(page, unit, order)].fill(true);
                    held.push((page, unit, order));
                }
            }
        }
    }
}
