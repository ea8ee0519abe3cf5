//! The user's memory, to receive messages into.
//!
//! The link whose message was just dropped is the first to ask again. So links that find no slot
//! wait in line, and free slots are kept for them in that order.

use std::collections::VecDeque;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;
use std::{fmt, slice};

use super::{Memory, Region};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{Mutex, lock};

/// A [`Region`] cut into equal slots, for an endpoint to receive messages into. Give it to the
/// endpoint as [`Settings::slots`](crate::Settings::slots).
///
/// A message from the stated size up lands at the start of the slot that has been free for longest.
/// It arrives as a [`Page`](crate::Page) of its own, in order with the others, and
/// [`Page::slot`](crate::Page::slot) says where it lies. Dropping the page frees the slot. While no
/// slot is free, the message's link waits. Smaller messages, and those that are too large for a slot,
/// arrive in netio's memory.
///
/// Clones share the slots, so several endpoints can fill one region.
///
/// ```no_run
/// # use netio_core::{Handle, Region, Settings, Slots};
/// # fn open(net: Handle) -> netio_core::Result<()> {
/// let mut settings = Settings::default();
/// settings.slots = Some(Slots::new(Region::new(256 << 20)?, 32 << 20, 1 << 20)?);
/// let receiver = net.receiver_with("tcp://127.0.0.1:7000", &settings)?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Slots(Arc<Table>);

struct Table {
    region: Region,
    size: usize,
    least: usize,
    state: Mutex<Vacancies>,
    /// A copy of the number of free slots, to read without the lock.
    free: AtomicUsize,
}

struct Vacancies {
    free: VecDeque<usize>,
    /// The takers that wait, by id.
    line: VecDeque<(u64, Waker)>,
}

impl Vacancies {
    /// One more slot is left for the line, so this wakes the taker that it is kept for.
    fn wake_next(&self) {
        let next = self.free.len().checked_sub(1).and_then(|place| self.line.get(place));
        next.into_iter().for_each(|(_, waker)| waker.wake_by_ref());
    }
}

impl Slots {
    /// Cuts `region` into as many slots of `slot_size` bytes as fit, for messages of `least_size`
    /// bytes or more. Slot `n` starts at byte `n * slot_size`.
    ///
    /// Fails if the region is lent, read-only or smaller than a slot, or if `least_size` is 0 or
    /// above `slot_size`.
    pub fn new(mut region: Region, slot_size: usize, least_size: usize) -> Result<Slots> {
        let free = Slots::check(&mut region, slot_size, least_size)?;
        let (count, line) = (free.len().into(), VecDeque::new());
        let state = Mutex::new(Vacancies { free, line });
        Ok(Slots(Arc::new(Table {
            region,
            size: slot_size,
            least: least_size,
            state,
            free: count,
        })))
    }

    /// The numbers of the slots that `new` would make.
    fn check(region: &mut Region, size: usize, least: usize) -> Result<VecDeque<usize>> {
        region.require_writable()?;
        let invalid = |cause: String| Err(Error::new(ErrorKind::InvalidInput, cause));
        if !(1..=size).contains(&least) {
            return invalid(format!(
                "least_size is {least}, and not from 1 to the slot's {size} bytes"
            ));
        }
        let (len, mut numbers) = (region.len(), VecDeque::new());
        if len < size {
            return invalid(format!("a region of {len} bytes holds no slot of {size} bytes"));
        }
        numbers.try_reserve_exact(len / size).map_err(|_| {
            let cause = format!("there is no memory for a list of {} slots", len / size);
            Error::new(ErrorKind::OutOfResources, cause).with_remedy("use larger slots")
        })?;
        numbers.extend(0..len / size);
        Ok(numbers)
    }

    /// The number of slots.
    pub fn count(&self) -> usize {
        self.0.region.len() / self.0.size
    }

    /// How many slots hold no message, nor the start of one.
    pub fn free(&self) -> usize {
        self.0.free.load(Ordering::Acquire)
    }
}

/// Clones are equal.
impl PartialEq for Slots {
    fn eq(&self, other: &Slots) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Slots {}

// `Settings` has these. The region's owner, which lacks them, is only ever dropped.
impl UnwindSafe for Slots {}
impl RefUnwindSafe for Slots {}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Slots({} of {} bytes, {} free)", self.count(), self.0.size, self.free())
    }
}

/// One link's access to the slots. Dropping it gives up its place in the line.
pub(crate) struct SlotTaker {
    table: Arc<Table>,
    id: u64,
    waker: Waker,
}

impl SlotTaker {
    /// `waker` is woken, under the slots' lock, when a refused `take` is worth another try.
    pub fn new(slots: &Slots, waker: Waker) -> SlotTaker {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        SlotTaker { table: slots.0.clone(), id: NEXT_ID.fetch_add(1, Ordering::Relaxed), waker }
    }

    /// The size of the smallest message that belongs in a slot.
    #[inline]
    pub fn least_size(&self) -> usize {
        self.table.least
    }

    /// True if a message of `size` bytes belongs in a slot.
    #[inline]
    pub fn wants(&self, size: usize) -> bool {
        (self.table.least..=self.table.size).contains(&size)
    }

    /// The next free slot, or else a place in the line.
    pub fn take(&self) -> Option<Slot> {
        let mut state = lock(&self.table.state);
        let place = state.line.iter().position(|(id, _)| *id == self.id);
        if place.unwrap_or(state.line.len()) >= state.free.len() {
            state.line.extend(place.is_none().then(|| (self.id, self.waker.clone())));
            return None;
        }
        place.and_then(|place| state.line.remove(place));
        self.table.free.fetch_sub(1, Ordering::Release);
        Some(Slot { table: self.table.clone(), number: state.free.pop_front()? })
    }

    /// Stops waiting, so that no slot is kept for this taker.
    pub fn leave_line(&self) {
        let mut state = lock(&self.table.state);
        if let Some(place) = state.line.iter().position(|(id, _)| *id == self.id) {
            state.line.remove(place);
            state.wake_next();
        }
    }
}

impl Drop for SlotTaker {
    fn drop(&mut self) {
        self.leave_line();
    }
}

/// The only way to one slot's bytes, until it is dropped.
pub(crate) struct Slot {
    table: Arc<Table>,
    number: usize,
}

impl Slot {
    pub(super) fn number(&self) -> usize {
        self.number
    }

    pub(super) fn memory(&self) -> &Memory {
        self.table.region.memory()
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        self.table.region.start().wrapping_add(self.number * self.table.size)
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the slot lies in the region, which was not lent and which nothing else can reach.
        // Its number is in no other `Slot`.
        unsafe { slice::from_raw_parts(self.start(), self.table.size) }
    }

    pub(super) fn space(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the region is writable.
        unsafe { slice::from_raw_parts_mut(self.start(), self.table.size) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = lock(&self.table.state);
        state.free.push_back(self.number);
        self.table.free.fetch_add(1, Ordering::Release);
        state.wake_next();
    }
}

#[cfg(test)]
mod tests {
    use std::task::Wake;

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Wakes>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_freed_slot_is_kept_for_the_taker_that_has_waited_longest() {
        let slots = Slots::new(Region::new(10).unwrap(), 10, 1).unwrap();
        let wakes: [Arc<Wakes>; 3] = Default::default();
        let woken = || wakes.each_ref().map(|wakes| wakes.0.swap(0, Ordering::Relaxed));
        let [first, second, third] =
            wakes.clone().map(|wakes| SlotTaker::new(&slots, wakes.into()));
        let held = first.take().unwrap();
        assert!(second.take().is_none() && third.take().is_none());
        drop(held);
        assert_eq!((woken(), slots.free()), ([0, 1, 0], 1));
        assert!(first.take().is_none() && third.take().is_none());
        drop(second);
        assert_eq!(woken(), [0, 0, 1]);
        drop(third.take().unwrap());
        assert_eq!(woken(), [1, 0, 0]);
        assert!(first.take().is_some());
    }
}
