//! How much credit a link grants, and what it borrows from the pool to stand behind that.
//!
//! A link may borrow what its application holds, plus four times what it has received lately. So
//! the window of a busy link grows in a few round trips, and a light link stays at its guarantee.

use std::sync::Arc;

use crate::config::Config;
use crate::error::Result;
use crate::link::{Link, Terms};
use crate::memory::{Buffer, Claim, Place, Quota, Received, SizeClasses};
use crate::peer::Peer;
use crate::peer::receipts::{Debt, Receipts};
use crate::peer::shared::FEW;
use crate::sync::Ordering;
use crate::time::Nanos;

/// The units that a link is guaranteed to receive into, unless two pages are fewer.
const GUARANTEE: usize = 4;

/// The bytes that a new link counts as having received. Its first credit then pays for two frames of
/// 128 KiB, so that a crowd does not start with round after round of short ones.
const FIRST_VOLUME: usize = 64 << 10;

/// Amounts are in units of credit, unless they say otherwise.
pub(super) struct ReceiveWindow {
    pub receipts: Arc<Receipts>,
    quota: Quota,
    /// How many frames and large messages in netio's memory have become pages.
    pages_made: u64,
    /// False for a link that only sends.
    pub takes_messages: bool,
    /// The pool's units for each unit of credit: 1, unless the peer counts credit in frames.
    scale: usize,
    guarantee: usize,
    /// What a whole frame costs, and a whole window.
    page: usize,
    full: usize,
    /// The credit of frames whose buffers went straight back to the pool.
    pub absorbed: u64,
    /// The pool's units of a frame that is being put together from segments.
    assembling: usize,
    /// The bytes that arrived in the current period and in the one before, and when this one ends.
    volume: [usize; 2],
    period_ends: Nanos,
    /// The peer is out of credit only because the pool has no more to lend.
    pub lacks_loan: bool,
    /// From `Rounds::allow`: the largest window, and the most credit in all.
    pub ration: Option<(usize, u64)>,
    pub wants_more_than_ration: bool,
}

impl ReceiveWindow {
    pub fn new(peer: Peer, quota: Quota, takes_messages: bool) -> ReceiveWindow {
        ReceiveWindow {
            receipts: Receipts::new(peer),
            quota,
            pages_made: 0,
            takes_messages,
            scale: 1,
            guarantee: 0,
            page: 0,
            full: 0,
            absorbed: 0,
            assembling: 0,
            volume: [0; 2],
            period_ends: 0,
            lacks_loan: false,
            ration: None,
            wants_more_than_ration: false,
        }
    }

    fn pool_sizes(&self) -> SizeClasses {
        self.receipts.peer.0.reactor.pool.classes()
    }

    /// Sets the guarantee aside, or more of it once the `terms` are known.
    pub fn reserve(&mut self, terms: Option<&Terms>) -> Result<()> {
        if !self.takes_messages {
            return Ok(());
        }
        let sizes = terms.map_or(self.pool_sizes(), |terms| terms.our_sizes);
        self.page = sizes.cost(terms.map_or(0, Terms::longest_frame));
        self.guarantee = GUARANTEE.min(2 * self.page);
        self.scale = self.pool_sizes().cost(sizes.size(0));
        let missing = (self.guarantee * self.scale).saturating_sub(self.quota.guaranteed());
        self.quota.guarantee(missing)
    }

    /// A new link counts as having had traffic, so that one of a few starts with its full window.
    /// If it turns out to be light, the credit is recalled after a heartbeat or two.
    pub fn open(&mut self, now: Nanos, terms: &Terms, config: &Config) {
        self.full = self.page * terms.frames_in_window(config);
        (self.volume, self.period_ends) = ([0, FIRST_VOLUME], now + terms.heartbeat());
    }

    /// Moves a frame that took `credit` to a buffer which that pays for.
    #[inline]
    pub fn admit(&self, frame: Buffer, credit: u64) -> Buffer {
        let paid = credit as usize * self.scale;
        match frame.units() > paid {
            true => self.receipts.peer.0.reactor.pool.shrink(frame, paid),
            false => frame,
        }
    }

    pub fn count_traffic(&mut self, len: usize, terms: &Terms) {
        self.volume[0] += match terms.sized_credit {
            // A frame that fills half of a buffer suggests that its sender had more.
            true if len > terms.our_sizes.size(0) / 2 => 4 * len,
            true => len,
            false => terms.longest_frame(),
        };
    }

    /// From now on, dropping the result repays `debt`.
    #[inline]
    pub fn hold(&mut self, place: Place, debt: Debt) -> Received<Receipts> {
        self.pages_made += u64::from(debt.is_page());
        Received::new(place, debt, self.receipts.clone())
    }

    fn freed(&self) -> u64 {
        self.absorbed + self.receipts.dropped.get()
    }

    fn pages_held(&self) -> u64 {
        self.pages_made - self.receipts.pages_dropped.get()
    }

    /// The pool's units that the link would use if it put a frame of `len` bytes together.
    fn units_with_assembly(&self, len: usize, credit: u64) -> usize {
        let promised = ((credit - self.freed()) as usize).max(self.guarantee);
        promised + self.receipts.assembled.load(Ordering::Acquire) + self.pool_sizes().cost(len)
    }

    /// False while such a frame must wait for the application to drop a page. Only a link's first
    /// two pages may exceed its share, or those that are kept would fill the pool.
    pub fn may_assemble(&mut self, len: usize, credit: u64) -> bool {
        let may = self.pages_held() < 2
            || self.units_with_assembly(len, credit) <= self.quota.fair_units();
        if !may {
            self.quota.leave_line();
        }
        may
    }

    /// A buffer in which to put a frame of `len` bytes together, unless the pool is full.
    pub fn start_assembly(&mut self, len: usize, credit: u64) -> Option<Buffer> {
        let (units, in_use) = (self.pool_sizes().cost(len), self.units_with_assembly(len, credit));
        let claim = if self.pages_held() == 0 { Claim::FirstPage } else { Claim::LaterPage };
        self.quota.exceed_share(in_use, claim).then_some(())?;
        let buffer = self.receipts.peer.0.reactor.pool.take_for(len)?;
        self.quota.leave_line();
        self.assembling = units;
        Some(buffer)
    }

    /// The frame becomes a page, which counts against the window until it is dropped.
    pub fn finish_assembly(&mut self) {
        self.receipts.assembled.fetch_add(std::mem::take(&mut self.assembling), Ordering::Relaxed);
    }

    /// Adjusts the loan, and grants the credit that it stands behind. Frames with `taken` credit in
    /// all have been passed on.
    pub fn grant<F>(&mut self, now: Nanos, taken: u64, link: &mut Link<F>) {
        if !self.takes_messages {
            return;
        }
        if now >= self.period_ends {
            (self.volume, self.period_ends) = ([0, self.volume[0]], now + link.heartbeat());
        }
        let (sizes, incoming) = (link.terms.our_sizes, &mut link.incoming);
        let (freed, assembled) = (self.freed(), self.receipts.assembled.load(Ordering::Acquire));
        let held = (incoming.spent - freed) as usize + assembled;
        let volume = self.volume[0].max(self.volume[1]);
        let idle = volume == 0 && held == 0;
        let headroom = match self.receipts.peer.0.reactor.links.load(Ordering::Relaxed) {
            ..=FEW if idle => 2 * self.page,
            ..=FEW => self.full,
            _ => (4 * volume / sizes.size(0)).max(self.guarantee),
        };
        let (ration, most_credit) = self.ration.unwrap_or((usize::MAX, u64::MAX));
        let headroom = headroom.min(ration);
        let wanted = (held + headroom).min(self.full);
        let promised = ((incoming.counts.credit - freed) as usize).max(self.guarantee);
        let in_use = promised * self.scale + assembled + self.assembling;
        let aim = self.quota.adjust(wanted * self.scale + self.assembling, in_use);
        let aim = aim.saturating_sub(self.assembling) / self.scale;
        let least = self.guarantee.min(self.full.saturating_sub(assembled));
        let mut window = aim.saturating_sub(assembled).max(least);
        // Two frames fit, so one page that is kept for good does not stop the stream.
        let mut advice = sizes.order_within(window.min(headroom) / 2);
        // That page may also date from when the window was larger.
        let kept = (taken - freed) as usize;
        if window < kept + (1 << advice) && link.terms.sized_credit && self.pages_held() == 1 {
            let needed = kept + self.guarantee;
            if self.quota.stretch(needed + assembled + self.assembling) {
                window = window.max(needed);
                advice = advice.min(sizes.order_within(window - kept));
            }
        }
        self.wants_more_than_ration = freed + window as u64 > most_credit;
        incoming.grant((freed + window as u64).min(most_credit), window, advice);
        let unspent = incoming.unspent() as usize;
        self.lacks_loan =
            aim < wanted && unspent < 1 << advice && (1..2 * self.page).contains(&held);
        if unspent > window * if idle { 1 } else { 2 } && unspent > 2 << advice {
            link.recall();
        }
    }

    /// The link has ended, with its `taken` credit passed on. Only kept pages still count.
    pub fn close(&mut self, taken: u64) {
        self.assembling = 0;
        let held = (taken - self.freed()) as usize * self.scale;
        let mut quota = self.quota.take();
        quota.leave_line();
        quota.waive(usize::MAX);
        quota.adjust(0, held + self.receipts.assembled.load(Ordering::Acquire));
        let _ = self.receipts.quota.set(quota);
    }
}
