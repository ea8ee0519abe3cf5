//! Posts direct reads and writes. They use the slots of sends, and complete or are abandoned
//! in the same way.

use libc::iovec;
use netio_core::Result;
use netio_core::backend::{Channel, Grant, Refusal, Transfer, Window as DirectAccess};

use super::queue::{Operations, PendingSend};
use super::send::Destination;
use crate::ofi::Rma;

impl Operations {
    /// As `Backend::grant`.
    pub fn grant(&mut self, channel: Channel, access: DirectAccess) -> Result<Grant> {
        self.grants.grant(&self.registry, channel, access)
    }

    /// As `Backend::transfer`.
    ///
    /// # Safety
    /// As for `send`.
    pub unsafe fn transfer(
        &mut self,
        to: Destination<'_>,
        transfer: Transfer,
    ) -> Result<(), Refusal> {
        let len = transfer.size();
        if !self.shares.admit(to.channel, to.peer, len) {
            return Err(Refusal::Busy);
        }
        let endpoint = Some(to.endpoint);
        let slot = self.sends.vacant(&self.registry, endpoint).map_err(Refusal::Fatal)?;
        let rma = Rma {
            writes: transfer.is_write(),
            local: iovec { iov_base: transfer.as_ptr().cast(), iov_len: transfer.size() },
            descriptor: self
                .registry
                .descriptor(transfer.memory(), endpoint)
                .map_err(Refusal::Fatal)?,
            remote: transfer.remote(),
        };
        self.drained = false;
        // SAFETY: the caller's promise. The slot keeps the transfer, whose bytes are ours
        // meanwhile.
        unsafe { to.endpoint.transfer(rma, to.peer, slot.context()) }?;
        let (channel, transfer) = (to.channel, Some(transfer));
        self.shares.count_posted(channel, to.peer, len);
        self.sends.fill(slot, PendingSend { channel, body: None, transfer, _bounce: None });
        Ok(())
    }
}
