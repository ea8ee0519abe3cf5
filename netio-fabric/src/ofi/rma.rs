//! Reading and writing a peer's registered memory.

use std::ffi::c_void;

use libc::iovec;
use libfabric_sys::*;
use netio_core::backend::Grant;

use super::endpoint::{Endpoint, Gather};
use super::error::{Result, check};
use super::rxm_events::posting;

/// One read or write.
pub(crate) struct Rma {
    pub writes: bool,
    pub local: iovec,
    pub descriptor: *mut c_void,
    pub remote: Grant,
}

impl Endpoint {
    /// Posts one read of several `remote` ranges, which are as long as the pieces of `into`.
    ///
    /// # Safety
    /// As for `send`, and the pieces are the provider's to write.
    #[inline]
    pub unsafe fn read(
        &self,
        into: Gather,
        remote: &[fi_rma_iov],
        peer: fi_addr_t,
        context: *mut c_void,
    ) -> Result<()> {
        let raw = self.handle.raw();
        let message = fi_msg_rma {
            msg_iov: into.pieces.as_ptr(),
            desc: into.descriptors.as_ptr().cast_mut(),
            iov_count: into.pieces.len(),
            addr: peer,
            rma_iov: remote.as_ptr(),
            rma_iov_count: remote.len(),
            context,
            data: 0,
        };
        // SAFETY: the caller's promise.
        let status = posting(|| unsafe { call!(raw, rma.readmsg(raw, &message, FI_COMPLETION)) });
        check("fi_readmsg", status).map(drop)
    }

    /// Posts a read or a write, whose completion means that the data has arrived.
    ///
    /// # Safety
    /// As for `send`, and for a read the local bytes are the provider's to write.
    pub unsafe fn transfer(&self, rma: Rma, peer: fi_addr_t, context: *mut c_void) -> Result<()> {
        let Rma { writes, local, mut descriptor, remote } = rma;
        let raw = self.handle.raw();
        let remote_range = fi_rma_iov { addr: remote.address, len: local.iov_len, key: remote.key };
        let message = fi_msg_rma {
            msg_iov: &local,
            desc: &mut descriptor,
            iov_count: 1,
            addr: peer,
            rma_iov: &remote_range,
            rma_iov_count: 1,
            context,
            data: 0,
        };
        // Without this, a write reports success once it has left, even with a wrong key.
        let delivered = FI_COMPLETION | FI_DELIVERY_COMPLETE;
        // SAFETY: the caller's promise.
        let status = posting(|| unsafe {
            match writes {
                true => call!(raw, rma.writemsg(raw, &message, delivered)),
                false => call!(raw, rma.readmsg(raw, &message, FI_COMPLETION)),
            }
        });
        check(if writes { "fi_writemsg" } else { "fi_readmsg" }, status).map(drop)
    }
}
