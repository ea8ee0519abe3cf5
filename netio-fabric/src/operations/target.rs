//! The two kinds of object that take receives.

use std::ffi::c_void;

use libc::iovec;

use crate::ofi::{self, Endpoint, SharedReceive};

/// What receives are posted to.
#[derive(Clone, Copy)]
pub(crate) enum ReceiveTarget<'a> {
    Endpoint(&'a Endpoint),
    Shared(&'a SharedReceive),
}

impl<'a> ReceiveTarget<'a> {
    pub(super) fn endpoint(self) -> Option<&'a Endpoint> {
        match self {
            ReceiveTarget::Endpoint(endpoint) => Some(endpoint),
            ReceiveTarget::Shared(_) => None,
        }
    }

    /// # Safety
    /// As for `Endpoint::receive`.
    #[inline]
    pub(super) unsafe fn receive(
        self,
        into: iovec,
        descriptor: *mut c_void,
        context: *mut c_void,
    ) -> ofi::Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                ReceiveTarget::Endpoint(endpoint) => endpoint.receive(into, descriptor, context),
                ReceiveTarget::Shared(shared) => shared.receive(into, descriptor, context),
            }
        }
    }

    pub(super) fn cancel(self, context: *mut c_void) -> ofi::Result<()> {
        match self {
            ReceiveTarget::Endpoint(endpoint) => endpoint.cancel(context),
            ReceiveTarget::Shared(shared) => shared.cancel(context),
        }
    }
}
