//! One pool of pages for every endpoint of a reactor, and the quotas that share it out.
//!
//! Whoever holds pages first holds a quota for them, and quotas never add up to more than the
//! pool, so a holder within its quota always finds a page. Every link is guaranteed enough to make
//! progress alone, so none waits on another. At most half the pool is lent beyond the guarantees,
//! which leaves room to admit peers while others are busy.

use std::fmt;
use std::sync::Arc;

use super::Memory;
use super::buffer::{Buffer, BufferRef, FreeList, Slot};
use super::mapping::HUGE_PAGE;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{AtomicUsize, Mutex, Ordering, lock};

/// What a page holds beyond `page_size`: the frame's header, and the index of a few messages.
pub(crate) const FRAME_OVERHEAD: usize = 256;

/// The shared buffer manager.
#[derive(Clone)]
pub struct Pool(Arc<PoolState>);

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.counters()).finish()
    }
}

struct PoolState {
    buffer_size: usize,
    pages: usize,
    /// The most that one quota may borrow now.
    share: AtomicUsize,
    stock: Arc<Mutex<FreeList>>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    guaranteed: usize,
    lent: usize,
    borrowers: usize,
}

/// The state of a reactor's pool, in pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolCounters {
    /// All that the pool may hold.
    pub pages: usize,
    /// Those that hold no data and are not posted for receiving.
    pub free: usize,
    /// The lowest that `free` has been.
    pub low_water: usize,
    /// Those promised to links and backends, whether in use or not.
    pub reserved: usize,
}

impl Pool {
    /// A pool with the page size, size and kind of memory in `config`.
    pub fn new(config: &Config) -> Result<Pool> {
        config.validate()?;
        let pages = config.pool_size / config.page_size;
        let pool = Pool(Arc::new(PoolState {
            buffer_size: config.page_size + FRAME_OVERHEAD,
            pages,
            share: AtomicUsize::new(pages / 2),
            stock: Arc::default(),
            ledger: Mutex::default(),
        }));
        // These can be refused, and that should not first show in the middle of a run.
        if config.huge_pages || config.lock_memory {
            let memory = Memory::anonymous(
                pages.saturating_mul(pool.stride()),
                config.huge_pages,
                config.lock_memory,
            )?;
            pool.carve(&mut lock(&pool.0.stock), &memory, pages);
        }
        Ok(pool)
    }

    /// The capacity of each buffer, which is the longest frame.
    pub fn buffer_size(&self) -> usize {
        self.0.buffer_size
    }

    fn stride(&self) -> usize {
        self.0.buffer_size.next_multiple_of(64)
    }

    fn carve(&self, stock: &mut FreeList, memory: &Memory, count: usize) {
        stock.mapped += count;
        stock.free.reserve(stock.mapped);
        for index in (0..count).rev() {
            let slot = Slot::new(
                memory,
                index * self.stride(),
                self.0.buffer_size,
                Arc::downgrade(&self.0.stock),
            );
            stock.free.push(Arc::new(slot));
        }
    }

    /// Takes a buffer, unless the pool or the host has none left. Dropping it gives it back.
    pub fn take(&self) -> Option<Buffer> {
        let mut stock = lock(&self.0.stock);
        if stock.free.is_empty() {
            let count = (HUGE_PAGE / self.stride()).max(1).min(self.0.pages - stock.mapped);
            if count == 0 {
                return None;
            }
            let memory = Memory::anonymous(count * self.stride(), false, false).ok()?;
            self.carve(&mut stock, &memory, count);
        }
        let slot = stock.free.pop()?;
        stock.most_used = stock.most_used.max(stock.mapped - stock.free.len());
        Some(Buffer::new(BufferRef::first(slot)))
    }

    /// Sets `pages` aside until the quota is dropped.
    pub fn reserve(&self, pages: usize) -> Result<Quota> {
        let mut quota = Quota { pool: self.clone(), guaranteed: 0, borrowed: 0 };
        quota.guarantee(pages)?;
        Ok(quota)
    }

    /// How full the pool is.
    pub fn counters(&self) -> PoolCounters {
        let pages = self.0.pages;
        let reserved = lock(&self.0.ledger).reserved();
        let stock = lock(&self.0.stock);
        let free = pages - stock.mapped + stock.free.len();
        PoolCounters { pages, free, low_water: pages - stock.most_used, reserved }
    }
}

impl Ledger {
    fn reserved(&self) -> usize {
        self.guaranteed + self.lent
    }
}

/// A right to hold some of a pool's pages.
#[derive(Debug)]
#[must_use = "dropping a quota gives its pages up"]
pub struct Quota {
    pool: Pool,
    guaranteed: usize,
    borrowed: usize,
}

impl Quota {
    pub(crate) fn pages(&self) -> usize {
        self.guaranteed + self.borrowed
    }

    /// Adds to the guarantee.
    pub(crate) fn guarantee(&mut self, more: usize) -> Result<()> {
        let (mut ledger, pages) = (lock(&self.pool.0.ledger), self.pool.0.pages);
        let left = pages - ledger.reserved();
        if more > left {
            let cause = format!("{more} pages are needed, and the pool has {left} of {pages} left");
            let error = Error::new(ErrorKind::OutOfResources, cause);
            return Err(error.with_remedy("raise pool_size or lower page_size"));
        }
        ledger.guaranteed += more;
        self.guaranteed += more;
        Ok(())
    }

    /// Turns part of the guarantee into a loan, which the next `adjust` repays if it is unused.
    pub(crate) fn waive(&mut self, pages: usize) {
        let pages = pages.min(self.guaranteed);
        let (pool, borrowed) = (self.pool.clone(), self.borrowed + pages);
        let mut ledger = lock(&pool.0.ledger);
        ledger.guaranteed -= pages;
        self.guaranteed -= pages;
        self.set_borrowed(&mut ledger, borrowed);
    }

    /// Moves towards `wanted` pages as far as a fair share allows, but keeps those `in_use`.
    /// Returns how many the holder should aim to use, which may be fewer than `in_use`.
    pub(crate) fn adjust(&mut self, wanted: usize, in_use: usize) -> usize {
        let share = self.pool.0.share.load(Ordering::Relaxed);
        let aim = wanted.clamp(self.guaranteed, self.guaranteed + share);
        let target = aim.max(in_use.min(self.pages())) - self.guaranteed;
        if target != self.borrowed {
            let pool = self.pool.clone();
            let mut ledger = lock(&pool.0.ledger);
            let spare = (pool.0.pages / 2)
                .saturating_sub(ledger.lent)
                .min(pool.0.pages - ledger.reserved());
            // Once the loans run out, a newcomer still counts as a borrower: that lowers the share
            // of the others, who then repay.
            let spare = spare
                .max(usize::from(self.borrowed == 0 && ledger.reserved() < pool.0.pages * 3 / 4));
            self.set_borrowed(&mut ledger, target.min(self.borrowed + spare));
        }
        aim.min(self.pages())
    }

    fn set_borrowed(&mut self, ledger: &mut Ledger, borrowed: usize) {
        ledger.lent = ledger.lent - self.borrowed + borrowed;
        ledger.borrowers =
            ledger.borrowers + usize::from(borrowed > 0) - usize::from(self.borrowed > 0);
        self.borrowed = borrowed;
        let share = (self.pool.0.pages / 2 / ledger.borrowers.max(1)).max(1);
        self.pool.0.share.store(share, Ordering::Relaxed);
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        self.waive(self.guaranteed);
        self.adjust(0, 0);
    }
}

#[cfg(test)]
mod tests;
