//! One buffer of the pool: filled by a backend, or written by one thread while others read.

use std::ops::{Deref, Range};
use std::sync::{Arc, Weak};
use std::{fmt, ptr, slice};

use super::buddy::Buddy;
use super::classes::SizeClasses;
use super::mapping::Memory;
use super::region::Region;
use crate::sync::{AtomicU64, AtomicUsize, Mutex, Ordering, lock};

/// The pages that a pool has mapped, and which of their units are taken.
pub(super) struct Stock {
    classes: SizeClasses,
    pages: Vec<Arc<PoolPage>>,
    buddy: Buddy,
    /// The units in use, now and at most.
    pub used: usize,
    pub most_used: usize,
    /// The units in use that no quota covers. See [`Buffer::overdraw`].
    pub overdrawn: usize,
}

struct PoolPage {
    memory: Memory,
    offset: usize,
    number: usize,
    /// By unit: the state of the buffer that starts there.
    buffers: Box<[BufferState]>,
    stock: Weak<Mutex<Stock>>,
    /// For a page of no pool: retires its memory.
    _owner: Option<Region>,
}

/// Has a cache line to itself, since different threads write the buffers of one page.
#[derive(Default)]
#[repr(align(64))]
struct BufferState {
    holders: AtomicUsize,
    /// The end of the finished front and the start of the finished back, 32 bits each.
    published: AtomicU64,
}

impl Stock {
    pub fn new(classes: SizeClasses) -> Stock {
        let buddy = Buddy::new(classes.top());
        Stock { classes, pages: Vec::new(), buddy, used: 0, most_used: 0, overdrawn: 0 }
    }

    pub fn mapped_pages(&self) -> usize {
        self.pages.len()
    }

    /// How far apart pages lie.
    pub fn stride(&self) -> usize {
        self.classes.size(self.classes.top()).next_multiple_of(64)
    }

    /// Cuts `memory`, which nothing else uses, into `count` pages. `this` is the lock around `self`.
    pub fn add(&mut self, memory: &Memory, count: usize, this: &Arc<Mutex<Stock>>) {
        let (stride, units) = (self.stride(), self.classes.units_per_page());
        assert!(count * stride <= memory.size());
        for index in 0..count {
            self.pages.push(Arc::new(PoolPage {
                memory: memory.clone(),
                offset: index * stride,
                number: self.pages.len(),
                buffers: (0..units).map(|_| BufferState::default()).collect(),
                stock: Arc::downgrade(this),
                _owner: None,
            }));
        }
        self.buddy.add_pages(count);
    }

    pub fn take(&mut self, order: u8) -> Option<Buffer> {
        let (page, unit) = self.buddy.take(order)?;
        self.used += 1 << order;
        self.most_used = self.most_used.max(self.used);
        let page = self.pages[page].clone();
        page.buffers[usize::from(unit)].holders.store(1, Ordering::Relaxed);
        let start = (usize::from(unit) * self.classes.size(0)) as u32;
        let size = self.classes.size(order) as u32;
        Some(Buffer { page: BufferRef { page, start, size, unit, order, overdrawn: 0 }, len: 0 })
    }
}

/// Another reactor's backend may have registered pages that were forwarded through it.
impl Drop for Stock {
    fn drop(&mut self) {
        self.pages.iter().for_each(|page| page.memory.retire());
    }
}

/// Keeps a buffer out of the pool, and reads what its `Writer` has published.
pub(crate) struct BufferRef {
    page: Arc<PoolPage>,
    /// Its bytes within the page, which no other buffer has.
    start: u32,
    size: u32,
    unit: u8,
    order: u8,
    overdrawn: u8,
}

impl BufferRef {
    #[inline]
    fn state(&self) -> &BufferState {
        &self.page.buffers[usize::from(self.unit)]
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *mut u8 {
        self.page.memory.as_ptr().wrapping_add(self.page.offset + self.start as usize)
    }

    pub(super) fn published(&self) -> &AtomicU64 {
        &self.state().published
    }

    /// The capacity in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size as usize
    }

    pub fn units(&self) -> usize {
        1 << self.order
    }

    pub fn is_sole(&self) -> bool {
        self.state().holders.load(Ordering::Acquire) == 1
    }

    pub(super) fn is(&self, other: &BufferRef) -> bool {
        ptr::eq(self.state(), other.state())
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.page.memory
    }

    /// The gap between the front and the back, which is still the writer's.
    pub fn unpublished(&self) -> Range<usize> {
        let word = self.state().published.load(Ordering::Acquire);
        (word as u32) as usize..(word >> 32) as usize
    }

    /// Panics unless all of `range` is published.
    pub fn read(&self, range: Range<usize>) -> &[u8] {
        let gap = self.unpublished();
        assert!(range.start <= range.end && range.end <= self.size());
        assert!(range.end <= gap.start || range.start >= gap.end);
        // SAFETY: the range is in the page, and published bytes do not change while it is held.
        unsafe { slice::from_raw_parts(self.as_ptr().add(range.start), range.len()) }
    }
}

impl Clone for BufferRef {
    fn clone(&self) -> BufferRef {
        self.state().holders.fetch_add(1, Ordering::Relaxed);
        BufferRef { page: self.page.clone(), ..*self }
    }
}

impl Drop for BufferRef {
    fn drop(&mut self) {
        // The only holder cannot be cloned meanwhile, and the next sets the count afresh.
        if (self.is_sole() || self.state().holders.fetch_sub(1, Ordering::AcqRel) == 1)
            && let Some(stock) = self.page.stock.upgrade()
        {
            let mut stock = lock(&stock);
            stock.buddy.give_back(self.page.number, self.unit, self.order);
            stock.used -= self.units();
            stock.overdrawn -= usize::from(self.overdrawn);
        }
    }
}

/// A buffer of the pool with one owner, to receive a frame into. It dereferences to the bytes that
/// are filled.
pub struct Buffer {
    page: BufferRef,
    len: usize,
}

impl Buffer {
    /// A buffer for `len` bytes that belongs to no pool, and goes back to the host when it is dropped.
    pub(crate) fn outside_pool(classes: SizeClasses, len: usize) -> Option<Buffer> {
        let order = classes.order_for(len);
        let size = classes.size(order);
        let region = Region::new(size).ok()?;
        let page = Arc::new(PoolPage {
            memory: region.memory().clone(),
            offset: 0,
            number: 0,
            buffers: Box::new([BufferState {
                holders: AtomicUsize::new(1),
                ..BufferState::default()
            }]),
            stock: Weak::new(),
            _owner: Some(region),
        });
        let page = BufferRef { page, start: 0, size: size as u32, unit: 0, order, overdrawn: 0 };
        Some(Buffer { page, len: 0 })
    }

    pub(super) fn into_shared(self) -> BufferRef {
        self.page
    }

    pub(crate) fn units(&self) -> usize {
        self.page.units()
    }

    /// Charges the pool, rather than a quota, for all but `paid` units until the buffer is dropped.
    pub(super) fn overdraw(&mut self, paid: usize, stock: &mut Stock) {
        let units = self.units() - paid - usize::from(self.page.overdrawn);
        self.page.overdrawn += units as u8;
        stock.overdrawn += units;
    }

    /// All of the buffer, filled or not. It may hold old data.
    pub fn space(&mut self) -> &mut [u8] {
        // SAFETY: a `Buffer` is the only holder of these bytes, and mapped memory is initialised.
        unsafe { slice::from_raw_parts_mut(self.page.as_ptr(), self.page.size()) }
    }

    /// Says how much is filled, up to the capacity.
    pub fn set_len(&mut self, len: usize) {
        self.len = len.min(self.page.size());
    }

    /// The block that the buffer lies in, for registration.
    pub fn memory(&self) -> &Memory {
        self.page.memory()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: as in `space`.
        unsafe { slice::from_raw_parts(self.page.as_ptr(), self.len) }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}
