//! One pool of buffers for every endpoint of a reactor.

use std::fmt;
use std::sync::Arc;

use super::buffer::{Buffer, Stock};
use super::classes::SizeClasses;
use super::mapping::Memory;
use super::quota::{Ledger, Quota};
use crate::config::Config;
use crate::error::Result;
use crate::process::Process;
use crate::sync::{Mutex, lock};

/// The bytes that the pool maps at a time.
const GROWTH: usize = 2 << 20;
/// A pool that has mapped this much serves many links. It then grows by as much at a time, in
/// transparent huge pages, since small ones would cost more in faults and lookups than they save.
const LARGE_GROWTH: usize = 8 << 20;

/// What a page holds beyond `page_size`: the frame's header, and the index of a few messages.
pub(crate) const FRAME_OVERHEAD: usize = 256;

/// The shared buffer manager.
#[derive(Clone)]
pub struct Pool {
    classes: SizeClasses,
    pages: usize,
    stock: Arc<Mutex<Stock>>,
    ledger: Arc<Ledger>,
    _closer: Arc<Closer>,
}

/// Closes the stock when the last clone of its pool is dropped.
struct Closer(Arc<Mutex<Stock>>, Process);

impl Drop for Closer {
    fn drop(&mut self) {
        // In a forked child, the lock may be held by a thread that is not there.
        if !self.1.is_ancestor() {
            lock(&self.0).close();
        }
    }
}

/// The state of a reactor's pool, in pages. Smaller buffers count as parts of a page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
        let classes = SizeClasses::dividing(config.page_size + FRAME_OVERHEAD);
        let pages = config.pool_size / config.page_size;
        let stock = Arc::new(Mutex::new(Stock::new(classes)));
        // These can be refused, and that should not first show in the middle of a run.
        if config.huge_pages || config.lock_memory {
            let mut locked = lock(&stock);
            let len = pages.saturating_mul(locked.stride());
            let memory = Memory::anonymous(len, config.huge_pages, config.lock_memory)?;
            locked.add(&memory, pages, &stock);
        }
        let ledger = Ledger::new(pages << classes.top(), classes);
        let _closer = Arc::new(Closer(stock.clone(), Process::current()));
        Ok(Pool { classes, pages, stock, ledger, _closer })
    }

    /// The capacity of a whole page, which is the longest frame.
    pub fn buffer_size(&self) -> usize {
        self.classes.size(self.classes.top())
    }

    #[inline]
    pub(crate) fn classes(&self) -> SizeClasses {
        self.classes
    }

    pub(crate) fn units(&self) -> usize {
        self.pages << self.classes.top()
    }

    /// Takes a whole page, unless the pool or the host has none left. Dropping it gives it back.
    pub fn take(&self) -> Option<Buffer> {
        self.take_for(usize::MAX)
    }

    /// As [`take`](Pool::take), but the smallest buffer that holds `len` bytes, or else a whole
    /// page. A backend that knows a frame's length before it receives the frame should use this.
    pub fn take_for(&self, len: usize) -> Option<Buffer> {
        let (order, mut stock) = (self.classes.order_for(len), lock(&self.stock));
        stock.take(order).or_else(|| self.grow(&mut stock).and_then(|()| stock.take(order)))
    }

    #[cold]
    fn grow(&self, stock: &mut Stock) -> Option<()> {
        let (stride, mapped) = (stock.stride(), stock.mapped_pages());
        let is_large = mapped * stride >= LARGE_GROWTH;
        let count = if is_large { LARGE_GROWTH.div_ceil(stride) } else { (GROWTH / stride).max(1) };
        let count = Some(count.min(self.pages - mapped)).filter(|count| *count > 0)?;
        let memory = match is_large {
            true => Memory::transparently_huge(count * stride),
            false => Memory::anonymous(count * stride, false, false).ok(),
        };
        stock.add(&memory?, count, &self.stock);
        Some(())
    }

    /// Makes a received frame take no more of its link's quota than the `paid` units, when its
    /// backend has put it in a larger buffer.
    ///
    /// A short frame is copied to a small buffer. A longer one stays where it is, at the pool's own
    /// cost, until such frames fill a sixteenth of the pool. After that they are copied too.
    #[inline(never)]
    pub(crate) fn shrink(&self, mut frame: Buffer, paid: usize) -> Buffer {
        const CHEAP_TO_COPY: usize = 4096;
        let may_stay =
            frame.len() > CHEAP_TO_COPY && lock(&self.stock).overdrawn < self.units() / 16;
        if !may_stay && let Some(mut copy) = self.take_for(frame.len()) {
            copy.space()[..frame.len()].copy_from_slice(&frame);
            copy.set_len(frame.len());
            return copy;
        }
        frame.overdraw(paid, &mut lock(&self.stock));
        frame
    }

    /// Sets `pages` aside until the quota is dropped.
    pub fn reserve(&self, pages: usize) -> Result<Quota> {
        let mut quota = Quota::new(self.ledger.clone());
        quota.guarantee(pages.saturating_mul(self.classes.units_per_page()))?;
        Ok(quota)
    }

    /// How full the pool is.
    pub fn counters(&self) -> PoolCounters {
        let (pages, reserved) = (self.pages, self.ledger.reserved());
        let in_pages = |units: usize| units.div_ceil(self.classes.units_per_page()).min(pages);
        let stock = lock(&self.stock);
        PoolCounters {
            pages,
            free: pages - in_pages(stock.used),
            low_water: pages - in_pages(stock.most_used),
            reserved: in_pages(reserved + stock.overdrawn),
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.counters()).finish()
    }
}

#[cfg(test)]
mod tests;
