//! Shares a pool out, in units.
//!
//! Whoever holds buffers first holds a quota for them, and quotas never add up to more than the
//! pool. A quota is a *guarantee* and a *loan*. Every link is guaranteed a few small buffers, which
//! is enough to make progress alone, so none waits on another. Busy links borrow the rest:
//!
//! - At most half of the pool is lent, and never its last eighth. With the default settings that
//!   eighth holds the guarantees of `max_peers` links, so they are admitted in any order.
//! - Small loans are given in full. Those who want more get equal shares of what is left, and
//!   repay as they use their buffers when a newcomer makes the share fall.
//! - A message that needs more than a guarantee may exceed the share, for one buffer at a time.
//!   Guarantees leave two pages for that, and senders leave one of them to frames that are
//!   arriving. Those always finish, so two reactors that send to each other cannot deadlock.
//! - A link whose application holds a page already gets only a third of the room beyond the loans.
//!   The rest is for links that hold none, which that application may be waiting for.
//! - Those who are refused wait in line, since whoever gives a buffer back is the first to ask again.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::classes::SizeClasses;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{AtomicUsize, Mutex, Ordering, lock};

pub(super) struct Ledger {
    total: usize,
    sizes: SizeClasses,
    /// The most that one quota may borrow now.
    share: AtomicUsize,
    /// What could still be lent.
    spare: AtomicUsize,
    sums: Mutex<Sums>,
}

#[derive(Default)]
struct Sums {
    guaranteed: usize,
    lent: usize,
    /// How many quotas want more than a small loan, and what is lent to those.
    hungry: usize,
    lent_to_hungry: usize,
    /// The units that holders wait for, beyond their shares.
    line: BTreeMap<Place, usize>,
    refusals: u64,
}

/// What a buffer beyond a fair share is for. Each has its own limit and its own line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    Sending,
    /// A frame that arrives in segments, on a link whose application holds no page.
    FirstPage,
    /// The same, on a link whose application holds some.
    LaterPage,
}

/// A line, and the value of `refusals` when the wait began.
type Place = (Claim, u64);

impl Ledger {
    pub fn new(total: usize, sizes: SizeClasses) -> Arc<Ledger> {
        Arc::new(Ledger {
            total,
            sizes,
            share: AtomicUsize::new(total / 2),
            spare: AtomicUsize::new(total / 2),
            sums: Mutex::default(),
        })
    }

    /// The units that are guaranteed or lent.
    pub fn reserved(&self) -> usize {
        let sums = lock(&self.sums);
        sums.guaranteed + sums.lent
    }

    /// A loan so small that 4,096 of them take only half of what can be lent.
    fn small_loan(&self) -> usize {
        self.total / (4 * 4096)
    }

    /// The most that may be reserved before only guarantees are given.
    fn ceiling(&self) -> usize {
        self.total - self.total / 8
    }

    fn lendable(&self, sums: &Sums) -> usize {
        (self.total / 2).min(self.ceiling().saturating_sub(sums.guaranteed))
    }

    /// The most that may be reserved when a share is exceeded.
    fn limit(&self, sums: &Sums, claim: Claim) -> usize {
        let page = self.sizes.units_per_page();
        let for_senders = self.ceiling().max(sums.guaranteed + page);
        let with_loans = sums.guaranteed + self.lendable(sums);
        let limit = match claim {
            Claim::Sending => for_senders,
            Claim::FirstPage => for_senders + page,
            Claim::LaterPage => with_loans + self.ceiling().saturating_sub(with_loans) / 3,
        };
        limit.min(self.total)
    }

    fn update_share(&self, sums: &Sums) {
        let left = self.lendable(sums).saturating_sub(sums.lent - sums.lent_to_hungry);
        self.share.store(left / sums.hungry.max(1), Ordering::Relaxed);
        self.spare.store(self.lendable(sums).saturating_sub(sums.lent), Ordering::Relaxed);
    }
}

/// A right to hold some of a pool's pages.
#[must_use = "dropping a quota gives its pages up"]
pub struct Quota {
    ledger: Arc<Ledger>,
    guaranteed: usize,
    borrowed: usize,
    hungry: bool,
    place: Option<Place>,
}

impl Quota {
    pub(super) fn new(ledger: Arc<Ledger>) -> Quota {
        Quota { ledger, guaranteed: 0, borrowed: 0, hungry: false, place: None }
    }

    /// Moves all of it to a new holder, and leaves this one with nothing.
    pub(crate) fn take(&mut self) -> Quota {
        std::mem::replace(self, Quota::new(self.ledger.clone()))
    }

    pub(crate) fn units(&self) -> usize {
        self.guaranteed + self.borrowed
    }

    pub(crate) fn guaranteed(&self) -> usize {
        self.guaranteed
    }

    /// The most that `adjust` would aim at now.
    pub(crate) fn fair_units(&self) -> usize {
        self.guaranteed + self.ledger.share.load(Ordering::Relaxed)
    }

    /// The most that `adjust` could reach now, since others may not have repaid their loans yet.
    pub(crate) fn attainable_units(&self) -> usize {
        self.fair_units().min(self.units() + self.ledger.spare.load(Ordering::Relaxed))
    }

    /// Adds to the guarantee.
    pub(crate) fn guarantee(&mut self, more: usize) -> Result<()> {
        let (ledger, mut sums) = (&self.ledger, lock(&self.ledger.sums));
        // With undivided pages, a guarantee holds any frame.
        let spare = if ledger.sizes.top() > 0 { 2 * ledger.sizes.units_per_page() } else { 0 };
        let left = (ledger.total - sums.guaranteed).saturating_sub(sums.lent.max(spare));
        if more > left {
            let [more, left, total] =
                [more, left, ledger.total].map(|units| units.saturating_mul(ledger.sizes.size(0)));
            let cause = format!("{more} bytes are needed, and the pool has {left} of {total} left");
            let error = Error::new(ErrorKind::OutOfResources, cause);
            return Err(error.with_remedy("raise pool_size or lower page_size"));
        }
        sums.guaranteed += more;
        self.guaranteed += more;
        ledger.update_share(&sums);
        Ok(())
    }

    /// Turns part of the guarantee into a loan, which the next `adjust` repays if it is unused.
    pub(crate) fn waive(&mut self, units: usize) {
        let (units, ledger) = (units.min(self.guaranteed), self.ledger.clone());
        let mut sums = lock(&ledger.sums);
        sums.guaranteed -= units;
        self.guaranteed -= units;
        self.set_loan(&mut sums, self.borrowed + units, self.hungry);
    }

    /// Moves towards `wanted` units as far as a fair share allows, but keeps those `in_use`.
    /// Returns how many the holder should aim to use, which may be fewer than `in_use`.
    pub(crate) fn adjust(&mut self, wanted: usize, in_use: usize) -> usize {
        let aim = wanted.clamp(self.guaranteed, self.fair_units());
        let loan = aim.max(in_use.min(self.units())) - self.guaranteed;
        let hungry = wanted > self.guaranteed + self.ledger.small_loan();
        if (loan, hungry) != (self.borrowed, self.hungry) {
            let ledger = self.ledger.clone();
            let mut sums = lock(&ledger.sums);
            let spare = ledger.lendable(&sums).saturating_sub(sums.lent);
            self.set_loan(&mut sums, loan.min(self.borrowed + spare), hungry);
        }
        aim.min(self.units())
    }

    /// Borrows beyond a fair share, up to `units` in all. This is for one buffer that a holder
    /// cannot do without, and will soon give back. False if the pool is too full even for that.
    ///
    /// A holder that is refused waits in line: room is kept for it until it asks again or calls
    /// `stop_waiting`, and it keeps its place until it calls `leave_line`.
    pub(crate) fn exceed_share(&mut self, units: usize, claim: Claim) -> bool {
        let (more, ledger) = (units.saturating_sub(self.units()), self.ledger.clone());
        let mut sums = lock(&ledger.sums);
        let held = self.place.take().inspect(|place| _ = sums.line.remove(place));
        let held = held.filter(|place| place.0 == claim);
        let place = held.unwrap_or((claim, sums.refusals));
        let room = ledger.limit(&sums, claim).saturating_sub(sums.guaranteed + sums.lent);
        let mut ahead = sums.line.range((claim, 0)..place).map(|(_, more)| *more);
        let fits = (more == 0 && units <= self.fair_units())
            || ahead.try_fold(room, usize::checked_sub).is_some_and(|left| more <= left);
        if fits {
            self.set_loan(&mut sums, self.borrowed + more, self.hungry);
        }
        if !fits || held.is_some() {
            sums.line.insert(place, if fits { 0 } else { more });
            (self.place, sums.refusals) = (Some(place), sums.refusals + 1);
        }
        fits
    }

    /// As `exceed_share`, for a few units of credit, which need not wait in line.
    pub(crate) fn stretch(&mut self, units: usize) -> bool {
        let (more, ledger) = (units.saturating_sub(self.units()), self.ledger.clone());
        let mut sums = lock(&ledger.sums);
        let fits = more == 0 || sums.guaranteed + sums.lent + more <= ledger.ceiling();
        if fits {
            self.set_loan(&mut sums, self.borrowed + more, self.hungry);
        }
        fits
    }

    pub(crate) fn stop_waiting(&mut self) {
        if let Some(place) = self.place {
            lock(&self.ledger.sums).line.insert(place, 0);
        }
    }

    pub(crate) fn leave_line(&mut self) {
        if let Some(place) = self.place.take() {
            lock(&self.ledger.sums).line.remove(&place);
        }
    }

    fn set_loan(&mut self, sums: &mut Sums, borrowed: usize, hungry: bool) {
        sums.lent = sums.lent - self.borrowed + borrowed;
        if self.hungry {
            sums.hungry -= 1;
            sums.lent_to_hungry -= self.borrowed;
        }
        if hungry {
            sums.hungry += 1;
            sums.lent_to_hungry += borrowed;
        }
        (self.borrowed, self.hungry) = (borrowed, hungry);
        self.ledger.update_share(sums);
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        self.leave_line();
        self.waive(self.guaranteed);
        self.adjust(0, 0);
    }
}

impl fmt::Debug for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Quota({} bytes)", self.units() * self.ledger.sizes.size(0))
    }
}
