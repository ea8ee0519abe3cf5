//! Memory that stays put while an operation is posted: its context, and a frame's head.
//!
//! A completion names its operation only by the context's address, so a slot can have no generation
//! as in a slot map. A quarantine guards against repeated completions instead.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use netio_core::Result;
use netio_core::backend::MAX_HEAD;

use crate::diagnosis;
use crate::ofi::{Endpoint, Registration};
use crate::registry::MemoryRegistry;

/// How many other operations must fail before the slot of a failed one is used again.
const QUARANTINE: usize = 256;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct SlotMemory {
    /// The provider's scratch space, under `FI_CONTEXT2`.
    context: [u64; 8],
    head: [u8; MAX_HEAD],
}

/// A block of slots. The provider may write to it at any time, so no reference to it is ever made.
struct Allocation(NonNull<[SlotMemory]>);

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and is no longer registered or posted.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

struct Block {
    raw: NonNull<[SlotMemory]>,
    /// The number of its first slot.
    first: usize,
    _registration: Option<Registration>,
    _allocation: Rc<Allocation>,
}

/// Where one slot's memory lies.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub number: usize,
    raw: *mut SlotMemory,
    /// The registration descriptor to post with the head.
    pub descriptor: *mut c_void,
}

impl Slot {
    #[inline]
    pub fn context(self) -> *mut c_void {
        self.raw.cast()
    }

    /// Room for `MAX_HEAD` bytes.
    #[inline]
    pub fn head(self) -> *mut u8 {
        self.raw.cast::<u8>().wrapping_add(std::mem::offset_of!(SlotMemory, head))
    }
}

/// Slots, each with the `T` that its operation keeps alive.
pub(super) struct Slots<T> {
    blocks: Vec<Block>,
    entries: Vec<(Slot, Option<T>)>,
    free: Vec<usize>,
    /// The slots of failed operations, oldest first.
    quarantined: VecDeque<usize>,
}

impl<T> Slots<T> {
    pub fn new() -> Slots<T> {
        Slots {
            blocks: Vec::new(),
            entries: Vec::new(),
            free: Vec::new(),
            quarantined: VecDeque::new(),
        }
    }

    /// The slot that the next `fill` takes.
    #[inline]
    pub fn vacant(
        &mut self,
        registry: &MemoryRegistry,
        endpoint: Option<&Endpoint>,
    ) -> Result<Slot> {
        if self.free.is_empty() {
            self.grow(registry, endpoint)?;
        }
        Ok(self.entries[self.free[self.free.len() - 1]].0)
    }

    #[inline]
    pub fn fill(&mut self, slot: Slot, value: T) {
        assert_eq!(self.free.pop(), Some(slot.number));
        self.entries[slot.number].1 = Some(value);
    }

    #[cold]
    fn grow(&mut self, registry: &MemoryRegistry, endpoint: Option<&Endpoint>) -> Result<()> {
        let (first, count) = (self.entries.len(), self.entries.len().max(64));
        let memory =
            vec![SlotMemory { context: [0; 8], head: [0; MAX_HEAD] }; count].into_boxed_slice();
        let raw = NonNull::from(Box::leak(memory));
        let allocation = Rc::new(Allocation(raw));
        let (start, size) = (raw.as_ptr().cast::<SlotMemory>(), count * size_of::<SlotMemory>());
        // SAFETY: the allocation owns these bytes.
        let registration =
            unsafe { registry.pin((start.cast(), size), allocation.clone(), true, endpoint) }
                .map_err(|cause| {
                    diagnosis::pin_error(format_args!("{size} bytes of memory"), cause)
                })?;
        let descriptor = registration.as_ref().map_or(null_mut(), Registration::descriptor);
        let slot = |at| Slot { number: first + at, raw: start.wrapping_add(at), descriptor };
        self.entries.extend((0..count).map(|at| (slot(at), None)));
        self.free.reserve(first + count);
        self.free.extend((first..first + count).rev());
        self.blocks.push(Block {
            raw,
            first,
            _registration: registration,
            _allocation: allocation,
        });
        Ok(())
    }

    /// The slot behind a completion's context, which may be null or the provider's own.
    #[inline]
    pub fn number(&self, context: *mut c_void) -> Option<usize> {
        self.blocks.iter().find_map(|block| {
            let at = context.addr().wrapping_sub(block.raw.addr().get()) / size_of::<SlotMemory>();
            (at < block.raw.len()).then(|| block.first + at)
        })
    }

    #[inline]
    pub fn take(&mut self, number: usize) -> Option<T> {
        let value = self.entries[number].1.take()?;
        self.free.push(number);
        Some(value)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len() - self.free.len() - self.quarantined.len()
    }

    /// Delays the reuse of a slot whose operation has just failed. rxm reports a failed transfer
    /// once for each of its pieces. A repeat must not pass for the end of the slot's next
    /// operation, whose memory the provider is still using.
    #[cold]
    pub fn quarantine(&mut self, context: *mut c_void) {
        let number = self.number(context);
        self.quarantined.extend(self.free.pop_if(|last| Some(*last) == number));
        if self.quarantined.len() > QUARANTINE {
            self.free.extend(self.quarantined.pop_front());
        }
    }

    /// Keeps the slots, and all that their operations hold, for ever.
    pub fn leak(&mut self) {
        std::mem::forget(std::mem::replace(self, Slots::new()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        self.entries.iter().filter_map(|(slot, value)| Some((*slot, value.as_ref()?)))
    }
}
