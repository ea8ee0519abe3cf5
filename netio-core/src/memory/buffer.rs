//! One buffer of the pool: filled by a backend, or written by one thread while others read.

use std::cell::UnsafeCell;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, slice};

use super::buddy::Buddy;
use super::classes::SizeClasses;
use super::mapping::Memory;
use super::region::Region;
use crate::sync::{AtomicU64, AtomicUsize, Mutex, Ordering, lock};

/// The pages that a pool has mapped, and which of their units are taken. Each page keeps this alive
/// for its buffers to return to, so the pool must call `close`.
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
    number: usize,
    /// By unit: the state of the buffer that starts there.
    buffers: Box<[BufferState]>,
    stock: Option<Arc<Mutex<Stock>>>,
    /// For a page of no pool: retires its memory.
    _owner: Option<Region>,
}

/// Has a cache line to itself, since different threads write the buffers of one page.
#[repr(align(64))]
struct BufferState {
    holders: AtomicUsize,
    /// The end of the finished front and the start of the finished back, 32 bits each.
    published: AtomicU64,
    start: *mut u8,
    unit: u8,
    /// Written as the buffer is taken, through a `Buffer`, and by the last holder.
    taken: UnsafeCell<Taken>,
}

/// What all the holders of a buffer have in common.
#[derive(Default)]
struct Taken {
    /// Keeps the page, and so this state, until the last holder has gone.
    page: Option<Arc<PoolPage>>,
    /// Its bytes from `start` on, which no other buffer has.
    size: u32,
    order: u8,
    overdrawn: u8,
}

// SAFETY: `start` only names memory, and each write to `taken` says why nothing else reads it then.
unsafe impl Send for BufferState {}
// SAFETY: as above.
unsafe impl Sync for BufferState {}

impl BufferState {
    fn new(memory: &Memory, offset: usize, unit: usize) -> BufferState {
        let (holders, published, taken) = Default::default();
        let start = memory.as_ptr().wrapping_add(offset);
        BufferState { holders, published, start, unit: unit as u8, taken }
    }
}

impl PoolPage {
    /// # Safety
    /// The `size` bytes from `unit` on lie in the page. No buffer has any of them, and the last that
    /// started at `unit` has been given back.
    #[inline]
    unsafe fn take(self: &Arc<PoolPage>, unit: u8, order: u8, size: usize) -> Buffer {
        let state = &self.buffers[usize::from(unit)];
        state.holders.store(1, Ordering::Relaxed);
        let taken = Taken { page: Some(self.clone()), size: size as u32, order, overdrawn: 0 };
        // SAFETY: the state has no holder. The last one took its page out, so nothing is leaked.
        unsafe { state.taken.get().write(taken) };
        Buffer { page: BufferRef(state.into()), len: 0 }
    }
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
        for page in 0..count {
            let offset = |unit| page * stride + unit * self.classes.size(0);
            self.pages.push(Arc::new(PoolPage {
                memory: memory.clone(),
                number: self.pages.len(),
                buffers: (0..units).map(|it| BufferState::new(memory, offset(it), it)).collect(),
                stock: Some(this.clone()),
                _owner: None,
            }));
        }
        self.buddy.add_pages(count);
    }

    #[inline]
    pub fn take(&mut self, order: u8) -> Option<Buffer> {
        let (page, unit) = self.buddy.take(order)?;
        self.used += 1 << order;
        self.most_used = self.most_used.max(self.used);
        // SAFETY: the buddy gives a run of a page's units to one taker, until it has come back.
        Some(unsafe { self.pages[page].take(unit, order, self.classes.size(order)) })
    }

    /// Lets each page go with its last buffer. Nothing is taken after this.
    pub fn close(&mut self) {
        // Another reactor's backend may have registered pages that were forwarded through it.
        self.pages.drain(..).for_each(|page| page.memory.retire());
    }
}

/// Keeps a buffer out of the pool, and reads what its `Writer` has published.
pub(crate) struct BufferRef(NonNull<BufferState>);

// SAFETY: it stands for a shared reference to a state, which any thread may use.
unsafe impl Send for BufferRef {}
// SAFETY: as above.
unsafe impl Sync for BufferRef {}

// A panic leaves no state half written.
impl std::panic::UnwindSafe for BufferRef {}
impl std::panic::RefUnwindSafe for BufferRef {}

impl BufferRef {
    #[inline]
    fn state(&self) -> &BufferState {
        // SAFETY: the state keeps its own page for as long as it has a holder.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn taken(&self) -> &Taken {
        // SAFETY: only a `Buffer` or the last holder writes it. Either would be this one, which is
        // borrowed, since the holder that `lend_if_sole` leaves beside a `Buffer` never comes here.
        unsafe { &*self.state().taken.get() }
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *mut u8 {
        self.state().start
    }

    pub(super) fn published(&self) -> &AtomicU64 {
        &self.state().published
    }

    /// The capacity in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.taken().size as usize
    }

    #[inline]
    pub fn units(&self) -> usize {
        1 << self.taken().order
    }

    #[inline]
    pub fn is_sole(&self) -> bool {
        self.state().holders.load(Ordering::Acquire) == 1
    }

    /// The buffer itself once more, unless it has another holder.
    ///
    /// # Safety
    /// The caller does nothing with `self` but call this, and drop it.
    #[inline]
    pub(super) unsafe fn lend_if_sole(&self) -> Option<Buffer> {
        self.is_sole().then(|| {
            self.state().holders.store(2, Ordering::Relaxed);
            Buffer { page: BufferRef(self.0), len: 0 }
        })
    }

    pub(super) fn is(&self, other: &BufferRef) -> bool {
        self.0 == other.0
    }

    #[inline]
    pub(super) fn memory(&self) -> &Memory {
        &self.taken().page.as_ref().expect("a buffer with a holder has its page").memory
    }

    /// The gap between the front and the back, which is still the writer's.
    #[inline]
    pub fn unpublished(&self) -> Range<usize> {
        let word = self.state().published.load(Ordering::Acquire);
        (word as u32) as usize..(word >> 32) as usize
    }

    /// Panics unless all of `range` is published.
    #[inline]
    pub fn read(&self, range: Range<usize>) -> &[u8] {
        let gap = self.unpublished();
        assert!(range.start <= range.end && range.end <= self.size());
        assert!(range.end <= gap.start || range.start >= gap.end);
        // SAFETY: the range is in the page, and published bytes do not change while it is held.
        unsafe { slice::from_raw_parts(self.as_ptr().add(range.start), range.len()) }
    }
}

impl Clone for BufferRef {
    #[inline]
    fn clone(&self) -> BufferRef {
        self.state().holders.fetch_add(1, Ordering::Relaxed);
        BufferRef(self.0)
    }
}

impl Drop for BufferRef {
    #[inline]
    fn drop(&mut self) {
        // The only holder cannot be cloned meanwhile, and the next sets the count afresh.
        if self.is_sole() || self.state().holders.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last holder, and the pool does not have the buffer back yet.
            give_back(self.state().unit, std::mem::take(unsafe { &mut *self.state().taken.get() }));
        }
    }
}

#[inline(never)]
fn give_back(unit: u8, Taken { page, order, overdrawn, .. }: Taken) {
    if let Some(page) = page
        && let Some(stock) = &page.stock
    {
        let mut stock = lock(stock);
        stock.buddy.give_back(page.number, unit, order);
        stock.used -= 1 << order;
        stock.overdrawn -= usize::from(overdrawn);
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
            number: 0,
            buffers: Box::new([BufferState::new(region.memory(), 0, 0)]),
            stock: None,
            _owner: Some(region),
        });
        // SAFETY: the page is new, and has that size.
        Some(unsafe { page.take(0, order, size) })
    }

    pub(super) fn into_shared(self) -> BufferRef {
        self.page
    }

    pub(crate) fn units(&self) -> usize {
        self.page.units()
    }

    /// Charges the pool, rather than a quota, for all but `paid` units until the buffer is dropped.
    pub(super) fn overdraw(&mut self, paid: usize, stock: &mut Stock) {
        let units = self.units() - paid - usize::from(self.page.taken().overdrawn);
        // SAFETY: no other holder of a `Buffer` reads this.
        unsafe { (*self.page.state().taken.get()).overdrawn += units as u8 };
        stock.overdrawn += units;
    }

    /// All of the buffer, filled or not. It may hold old data.
    #[inline]
    pub fn space(&mut self) -> &mut [u8] {
        // SAFETY: no other holder of a `Buffer` uses its bytes, and mapped memory is initialised.
        unsafe { slice::from_raw_parts_mut(self.page.as_ptr(), self.page.size()) }
    }

    /// Says how much is filled, up to the capacity.
    #[inline]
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
