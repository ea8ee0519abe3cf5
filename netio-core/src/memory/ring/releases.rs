//! Works out how far a ring has been released.
//!
//! Each advance closes a lease, which stands for all bytes from the previous advance on. Leases are
//! retired strictly in order, so no byte is released while an earlier or its own lease is shared.
//! A kept range has a lease of its own, which holds back all bytes from its start on.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use crate::memory::Lease;

/// The leases that advances have closed.
#[derive(Default)]
pub(super) struct Closed {
    /// Where the bytes end whose leases have been retired.
    retired: u64,
    /// Oldest first, each with the position that its end releases.
    lent: VecDeque<(Arc<Lease>, u64)>,
    spare: Vec<Arc<Lease>>,
}

impl Closed {
    /// The ring has advanced to `end`. If a send holds the `open` lease, another takes its place.
    #[inline]
    pub fn close(&mut self, open: &mut Arc<Lease>, end: u64) {
        if !is_returned(open) {
            let next = self.spare.pop().unwrap_or_else(|| open.sibling());
            self.lent.push_back((mem::replace(open, next), end));
        } else if let Some((_, last_end)) = self.lent.back_mut() {
            *last_end = end;
        } else {
            self.retired = end;
        }
    }

    #[inline]
    pub fn retire(&mut self) -> u64 {
        while self.lent.front_mut().is_some_and(|(lease, _)| is_returned(lease)) {
            let Some((lease, end)) = self.lent.pop_front() else { break };
            self.spare.push(lease);
            self.retired = end;
        }
        self.retired
    }

    pub fn is_empty(&self) -> bool {
        self.lent.is_empty()
    }

    /// Takes over the leases that were closed `later`, once its own are all retired.
    pub fn take_over(&mut self, later: &mut Closed) {
        assert!(self.is_empty());
        mem::swap(&mut self.lent, &mut later.lent);
        self.retired = self.retired.max(later.retired);
        later.spare.append(&mut self.spare);
    }
}

/// All that holds a ring's bytes back.
#[derive(Default)]
pub(super) struct Releases {
    pub closed: Closed,
    /// The leases of kept ranges, by their start.
    kept: VecDeque<(Arc<Lease>, u64)>,
    spare: Vec<Arc<Lease>>,
}

impl Releases {
    #[inline]
    pub fn released(&mut self) -> u64 {
        while self.kept.front_mut().is_some_and(|(lease, _)| is_returned(lease)) {
            self.spare.extend(self.kept.pop_front().map(|(lease, _)| lease));
        }
        self.kept.front().map_or(u64::MAX, |(_, start)| *start).min(self.closed.retire())
    }

    /// A lease like `model` that holds back the bytes from `start` on, which are not released.
    pub fn keep(&mut self, start: u64, model: &Lease) -> Arc<Lease> {
        // Behind a range that is kept for long, the returned ones would otherwise pile up.
        if self.kept.len() == self.kept.capacity() {
            self.kept.retain_mut(|(lease, _)| {
                let returned = is_returned(lease);
                self.spare.extend(returned.then(|| lease.clone()));
                !returned
            });
            self.kept.reserve(self.kept.len());
        }
        let lease = self.spare.pop().unwrap_or_else(|| model.sibling());
        let place = self.kept.partition_point(|(_, earlier)| *earlier <= start);
        self.kept.insert(place, (lease.clone(), start));
        lease
    }

    #[cfg(test)]
    pub fn count_kept(&self) -> usize {
        self.kept.len()
    }

    /// The lease that keeps `released` where it has just been found.
    pub fn oldest_lease(&self) -> Option<Arc<Lease>> {
        let sent = self.closed.lent.front().map(|(lease, _)| (lease, self.closed.retired));
        let kept = self.kept.front().map(|(lease, start)| (lease, *start));
        let kept = kept.filter(|(_, start)| *start <= self.closed.retired);
        sent.into_iter().chain(kept).min_by_key(|(_, start)| *start).map(|(lease, _)| lease.clone())
    }
}

/// True if no send holds the lease. All that those sends read has then happened before.
#[inline]
fn is_returned(lease: &mut Arc<Lease>) -> bool {
    // The plain load spares a producer that polls the atomic exchange in `get_mut`.
    Arc::strong_count(lease) == 1 && Arc::get_mut(lease).is_some()
}
