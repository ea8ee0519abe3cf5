//! What the application has done with a link's pages.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::task::Wake;

use crate::memory::{Creditor, Quota, SpareLoans};
use crate::peer::Peer;
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Mutex, Ordering, Tally, lock};

/// What the application has done with a link's pages, on whatever thread.
pub(crate) struct Receipts {
    pub peer: Peer,
    /// The position up to which all pages have been handed over. A position counts frames, and
    /// one more for each page that ends in the middle of its frame.
    pub handed: AtomicU64,
    /// Runs of positions, as start and end, that were handed over ahead of an earlier page.
    early: Mutex<BTreeMap<u64, u64>>,
    has_early: AtomicBool,
    /// How many frames and large messages in netio's memory have been dropped.
    pub pages_dropped: Tally,
    /// The credit that the dropped pages had taken.
    pub dropped: Tally,
    /// The units of the pages that were put together from segments, and are still held.
    pub assembled: AtomicUsize,
    /// The bytes of large messages that are being assembled or are still held.
    pub large: AtomicUsize,
    /// How many of the user's slots are being filled or are still held.
    pub slots: AtomicUsize,
    spare_loans: SpareLoans,
    /// From the link's end on: makes the pages that are still kept count against the pool.
    pub quota: OnceLock<Quota>,
}

impl Receipts {
    pub fn new(peer: Peer) -> Arc<Receipts> {
        let (handed, early, has_early, dropped, assembled, large) = Default::default();
        Arc::new(Receipts {
            peer,
            handed,
            early,
            has_early,
            pages_dropped: Tally::default(),
            dropped,
            assembled,
            large,
            slots: AtomicUsize::new(0),
            spare_loans: SpareLoans::default(),
            quota: OnceLock::new(),
        })
    }

    /// Counts the positions from `start` to `end` as handed over, once all before them are. The count
    /// that the peer is told covers every earlier frame, so it must never pass a page that is not.
    #[inline]
    pub(super) fn hand_over(&self, start: u64, end: u64) {
        let in_order = self.handed.compare_exchange(start, end, Ordering::SeqCst, Ordering::SeqCst);
        if in_order.is_err() || self.has_early.load(Ordering::SeqCst) {
            self.hand_over_early(start, end);
        }
    }

    /// As `hand_over`, for a page that the reactor is about to give to a handler. No later page has
    /// been given out, so no other thread can move the count past `start`.
    #[inline]
    pub(super) fn hand_over_newest(&self, start: u64, end: u64) {
        if self.handed.load(Ordering::Acquire) == start {
            self.handed.store(end, Ordering::Release);
        } else {
            self.hand_over_early(start, end);
        }
    }

    /// Sets `has_early` and then reads `handed`, while `hand_over` does the reverse. So of two
    /// threads that race, one joins their runs.
    #[cold]
    fn hand_over_early(&self, start: u64, end: u64) {
        let mut early = lock(&self.early);
        self.has_early.store(true, Ordering::SeqCst);
        // Joining neighbours bounds the map by the pages that the application still holds.
        let end = early.remove(&end).unwrap_or(end);
        match early.range_mut(..=start).next_back() {
            Some((_, earlier_end)) if *earlier_end >= start => *earlier_end = end.max(*earlier_end),
            _ => drop(early.insert(start, end)),
        }
        while let Some(run) = early.first_entry()
            && *run.key() <= self.handed.load(Ordering::SeqCst)
        {
            self.handed.fetch_max(run.remove(), Ordering::SeqCst);
        }
        self.has_early.store(!early.is_empty(), Ordering::SeqCst);
    }
}

/// What received bytes count as until they are dropped.
#[derive(Clone, Copy)]
pub(crate) enum Debt {
    /// A frame, and the credit that it took.
    Credit(u64),
    /// A frame that was put together from segments, and its units.
    Assembled(usize),
    /// A large message, and its cost in the link's share of the budget.
    Large(usize),
    Slot,
    /// Part of a frame that has a debt of its own.
    Nothing,
}

impl Debt {
    /// True for a frame or a large message in netio's memory.
    #[inline]
    pub fn is_page(self) -> bool {
        !matches!(self, Debt::Slot | Debt::Nothing)
    }
}

impl Creditor for Receipts {
    type Debt = Debt;

    #[inline]
    fn repay(&self, debt: Debt) {
        let is_reactor = self.peer.0.reactor.is_own_thread();
        match debt {
            Debt::Credit(credit) => self.dropped.add(credit, is_reactor),
            Debt::Assembled(units) => _ = self.assembled.fetch_sub(units, Ordering::Release),
            Debt::Large(cost) => _ = self.large.fetch_sub(cost, Ordering::Release),
            Debt::Slot => _ = self.slots.fetch_sub(1, Ordering::Release),
            Debt::Nothing => return,
        }
        if debt.is_page() {
            self.pages_dropped.add(1, is_reactor);
        }
        self.peer.wake();
    }

    fn spare_loans(&self) -> &SpareLoans {
        &self.spare_loans
    }

    #[inline]
    fn is_inherited(&self) -> bool {
        self.peer.is_inherited()
    }
}

impl Wake for Receipts {
    fn wake(self: Arc<Receipts>) {
        self.peer.wake();
    }

    fn wake_by_ref(self: &Arc<Receipts>) {
        self.peer.wake();
    }
}
