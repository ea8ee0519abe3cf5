//! Posting and cancelling receives, and the receive queue that MSG endpoints share.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use libc::iovec;
use libfabric_sys::*;

use super::completion_queue::CompletionQueue;
use super::domain::Domain;
use super::error::{Error, Result, check};
use super::handle::{Handle, leak};

impl Handle<fid_ep> {
    pub(super) fn cancel(&self, context: *mut c_void) -> Result<()> {
        // SAFETY: the endpoint is open, and the context is only compared with those it holds.
        check("fi_cancel", unsafe { call!(self.raw(), ops.cancel(self.fid(), context)) }).map(drop)
    }

    /// # Safety
    /// As for `Endpoint::receive`.
    #[inline]
    pub(super) unsafe fn receive(
        &self,
        into: iovec,
        descriptor: *mut c_void,
        context: *mut c_void,
    ) -> Result<()> {
        let raw = self.raw();
        // SAFETY: the caller's promise.
        let status = unsafe {
            call!(
                raw,
                msg.recv(raw, into.iov_base, into.iov_len, descriptor, FI_ADDR_UNSPEC, context)
            )
        };
        // verbs 2.x reports a full shared queue as a positive `FI_EAGAIN`.
        check("fi_recv", -status.abs()).map(drop)
    }
}

/// One queue of receives for many MSG endpoints.
pub(crate) struct SharedReceive {
    pub(super) handle: Handle<fid_ep>,
    completions: Rc<CompletionQueue>,
    /// The provider let us bind `completions`, so cancelled receives are reported there.
    cancels: bool,
    _domain: Rc<Domain>,
}

impl Drop for SharedReceive {
    fn drop(&mut self) {
        if let Err(error) = self.handle.close() {
            self.completions.close_failed.set(true);
            leak("a queue of receives", error, self.completions.clone());
        }
    }
}

impl SharedReceive {
    pub fn open(
        domain: &Rc<Domain>,
        size: usize,
        completions: &Rc<CompletionQueue>,
    ) -> Result<Rc<SharedReceive>> {
        let raw = domain.handle.raw();
        let mut attributes = fi_rx_attr { size, iov_limit: 1, ..*domain.info().receive() };
        // SAFETY: the domain is open, and `fi_srx_context` stores a context.
        let handle = unsafe {
            Handle::open("fi_srx_context", |out| {
                call!(raw, ops.srx_ctx(raw, &mut attributes, out, null_mut()))
            })
        }?;
        let cancels = handle.bind(&completions.handle, FI_RECV).is_ok();
        let (completions, domain) = (completions.clone(), domain.clone());
        Ok(Rc::new(SharedReceive { handle, completions, cancels, _domain: domain }))
    }

    /// # Safety
    /// As for `Endpoint::receive`.
    #[inline]
    pub unsafe fn receive(
        &self,
        into: iovec,
        descriptor: *mut c_void,
        context: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.handle.receive(into, descriptor, context) }
    }

    /// As `Endpoint::cancel`.
    pub fn cancel(&self, context: *mut c_void) -> Result<()> {
        if !self.cancels {
            return Err(Error { call: "fi_cancel", code: libc::ENOSYS });
        }
        self.handle.cancel(context)
    }
}
