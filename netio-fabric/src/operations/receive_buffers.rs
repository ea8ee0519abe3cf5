//! The memory behind the receives of connections that each have their own.
//!
//! | Receive | Memory | What stands behind it |
//! |---|---|---|
//! | Short | Its slot, from which a frame is copied | Nothing of the pool |
//! | Asked | A buffer of the pool | The link's credit for the frame that waits |
//! | Ahead | A buffer of the pool | A budget that all connections share |
//!
//! So no connection ever waits for memory that another holds.

use std::ffi::c_void;
use std::rc::Rc;

use libc::iovec;
use netio_core::Result;
use netio_core::backend::{Buffer, MAX_HEAD, Pool, Quota};

use super::credits::{Receive, SHORT, WHOLE};
use super::slots::{Slot, Slots};
use crate::ofi::{CompletionQueue, Endpoint};
use crate::registry::MemoryRegistry;

/// The most pages in the budget.
const MAX_AHEAD: usize = 256;

struct Posted {
    connection: u32,
    slot: Slot,
    buffer: Option<Buffer>,
    /// The bytes that it has of the budget.
    ahead: usize,
}

/// A receive that has ended. It is valid until the next is posted.
pub(super) struct Ended(Posted);

pub(super) struct ReceiveBuffers {
    slots: Slots<Posted>,
    /// The bytes of the budget that no connection has.
    spare: usize,
    pub pool: Pool,
    registry: Rc<MemoryRegistry>,
    queue: Rc<CompletionQueue>,
    _quota: Quota,
}

impl Drop for ReceiveBuffers {
    fn drop(&mut self) {
        if self.queue.close_failed() {
            self.slots.leak();
        }
    }
}

impl ReceiveBuffers {
    pub fn new(
        pool: Pool,
        registry: Rc<MemoryRegistry>,
        queue: Rc<CompletionQueue>,
    ) -> Result<ReceiveBuffers> {
        let pages = (pool.counters().pages / 8).min(MAX_AHEAD);
        // One more page is for the control frames that the reactor is still handling.
        let _quota = pool.reserve(pages + 1)?;
        // A limit on locked memory that is too low should show now, and not in the middle of a run.
        if let Some(page) = pool.take() {
            registry.descriptor(page.memory(), None)?;
        }
        let spare = pages * pool.buffer_size();
        Ok(ReceiveBuffers { slots: Slots::new(), spare, pool, registry, queue, _quota })
    }

    /// Returns the size of the receive, or nothing if there is no room for it now. `held` counts
    /// the connection's part of the budget, which may grow until it equals what is left for others.
    ///
    /// # Safety
    /// The endpoint reports to this queue, and is closed before `self` is dropped.
    #[inline]
    pub unsafe fn post(
        &mut self,
        (connection, endpoint): (u32, &Endpoint),
        receive: Receive,
        held: &mut usize,
    ) -> Result<Option<u32>> {
        let whole = self.pool.buffer_size();
        let affords = |len: usize| *held + len.min(whole) <= self.spare;
        let mut buffer = match receive {
            Receive::Short => None,
            Receive::Ahead(len) if !affords(len as usize) => return Ok(None),
            Receive::Asked(len) | Receive::Ahead(len) => match self.pool.take_for(len as usize) {
                None => return Ok(None),
                buffer => buffer,
            },
        };
        let slot = self.slots.vacant(&self.registry, Some(endpoint))?;
        let (descriptor, start, len) = match &mut buffer {
            None => (slot.descriptor, slot.head(), MAX_HEAD),
            Some(buffer) => {
                let descriptor = self.registry.descriptor(buffer.memory(), Some(endpoint))?;
                (descriptor, buffer.space().as_mut_ptr(), buffer.space().len())
            }
        };
        let ahead = if matches!(receive, Receive::Ahead(_)) { len } else { 0 };
        if ahead > 0 && !affords(ahead) {
            return Ok(None);
        }
        let into = iovec { iov_base: start.cast(), iov_len: len };
        // SAFETY: the caller's promise. The slot keeps the buffer until it completes.
        match unsafe { endpoint.receive(into, descriptor, slot.context()) } {
            Err(error) if error.is_again() => return Ok(None),
            posted => posted?,
        }
        (self.spare, *held) = (self.spare - ahead, *held + ahead);
        let size = if len == whole { WHOLE } else { (len as u32).max(SHORT) };
        self.slots.fill(slot, Posted { connection, slot, buffer, ahead });
        Ok(Some(size))
    }

    /// The receive that has ended, if `context` is a receive's.
    #[inline]
    pub fn complete(&mut self, context: *mut c_void) -> Option<Ended> {
        let posted = self.slots.take(self.slots.number(context)?)?;
        self.spare += posted.ahead;
        Some(Ended(posted))
    }
}

impl Ended {
    #[inline]
    pub fn connection(&self) -> u32 {
        self.0.connection
    }

    /// The bytes of the budget that it has given back.
    #[inline]
    pub fn ahead(&self) -> usize {
        self.0.ahead
    }

    /// The first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn bytes(&mut self, len: usize) -> &[u8] {
        let all: &[u8] = match &mut self.0.buffer {
            Some(buffer) => buffer.space(),
            // SAFETY: the slot has so many bytes, and the provider has finished with them.
            None => unsafe { std::slice::from_raw_parts(self.0.slot.head(), MAX_HEAD) },
        };
        &all[..len.min(all.len())]
    }

    /// The frame of `len` bytes, unless it was cut short or the pool has no buffer for it.
    #[inline]
    pub fn into_frame(mut self, len: usize, pool: &Pool) -> Option<Buffer> {
        (self.bytes(len).len() == len).then_some(())?;
        let mut frame = self.0.buffer.take().or_else(|| {
            let mut copy = pool.take_for(len)?;
            copy.space()[..len].copy_from_slice(self.bytes(len));
            Some(copy)
        })?;
        frame.set_len(len);
        Some(frame)
    }
}
