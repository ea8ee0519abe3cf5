//! Completion queues.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;

use super::domain::Domain;
use super::error::Result;
use super::handle::{Handle, fit_queue};

pub(crate) type Entry = fi_cq_data_entry;

pub(crate) struct CompletionQueue {
    /// How many entries it holds.
    pub size: usize,
    pub(super) handle: Handle<fid_cq>,
    descriptor: Option<RawFd>,
    pub(super) close_failed: Cell<bool>,
    pub(super) domain: Rc<Domain>,
}

impl CompletionQueue {
    /// Opens a queue of `size` or the most that the card allows, with a wait descriptor if `waitable`.
    pub fn open(domain: &Rc<Domain>, size: usize, waitable: bool) -> Result<Rc<CompletionQueue>> {
        let raw = domain.handle.raw();
        let wait_obj = if waitable { FI_WAIT_FD } else { FI_WAIT_NONE };
        // SAFETY: the domain is open.
        let open =
            |attributes, out| unsafe { call!(raw, ops.cq_open(raw, attributes, out, null_mut())) };
        // SAFETY: that is `fi_cq_open`.
        let size = unsafe { fit_queue(size, open) };
        let mut attributes =
            fi_cq_attr { size, format: FI_CQ_FORMAT_DATA, wait_obj, ..Default::default() };
        // SAFETY: `fi_cq_open` stores a queue.
        let handle = unsafe { Handle::open("fi_cq_open", |out| open(&mut attributes, out)) }?;
        let descriptor = waitable.then(|| handle.wait_descriptor()).transpose()?;
        let close_failed = Cell::new(false);
        Ok(Rc::new(CompletionQueue {
            size,
            handle,
            descriptor,
            close_failed,
            domain: domain.clone(),
        }))
    }

    /// True if an endpoint that reports here would not close, so that its operations may go on.
    pub fn close_failed(&self) -> bool {
        self.close_failed.get()
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the descriptor is open for as long as the queue.
        self.descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// Whether it is safe to sleep on the descriptor.
    pub fn try_wait(&self) -> bool {
        self.descriptor.is_none() || self.domain.fabric.try_wait(&self.handle)
    }

    /// Drives the provider and returns what has completed, or else the next failure. A failure's
    /// context may be null.
    #[inline]
    pub fn read<'a>(
        &self,
        room: &'a mut [MaybeUninit<Entry>],
    ) -> std::result::Result<&'a [Entry], fi_cq_err_entry> {
        let raw = self.handle.raw();
        // SAFETY: the queue is open, and writes as many entries as it reports.
        unsafe {
            match call!(raw, ops.read(raw, room.as_mut_ptr().cast(), room.len())) {
                count @ 0.. => Ok(std::slice::from_raw_parts(room.as_ptr().cast(), count as usize)),
                status if status == -(FI_EAVAIL as isize) => self.failure().map_or(Ok(&[]), Err),
                _ => Ok(&[]),
            }
        }
    }

    #[cold]
    fn failure(&self) -> Option<fi_cq_err_entry> {
        // Later versions have a longer entry, so leave room behind ours.
        let (raw, mut entries) = (self.handle.raw(), [fi_cq_err_entry::default(); 2]);
        // SAFETY: the queue is open, and there is room for an entry.
        let count = unsafe { call!(raw, ops.readerr(raw, entries.as_mut_ptr(), 0)) };
        (count > 0).then_some(entries[0])
    }
}
