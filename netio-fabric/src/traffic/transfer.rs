//! Posts direct reads and writes. They share the slots, and so the fate, of sends.

use libc::iovec;
use netio_core::Result;
use netio_core::backend::{Channel, Grant, Refusal, Transfer, Window};

use super::{Destination, Sending, Traffic};
use crate::ofi::Rma;

impl Traffic {
    /// As `Backend::grant`.
    pub fn grant(&mut self, channel: Channel, window: Window) -> Result<Grant> {
        self.windows.grant(&self.card, channel, window)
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
        let endpoint = Some(to.endpoint);
        let slot = self.sends.vacant(&self.card, endpoint).map_err(Refusal::Fatal)?;
        let rma = Rma {
            writes: transfer.is_write(),
            local: iovec { iov_base: transfer.as_ptr().cast(), iov_len: transfer.size() },
            descriptor: self
                .card
                .descriptor(transfer.memory(), endpoint)
                .map_err(Refusal::Fatal)?,
            remote: transfer.remote(),
        };
        self.drained = false;
        // SAFETY: the caller's promise. The slot keeps the transfer, whose bytes are ours meanwhile.
        unsafe { to.endpoint.transfer(rma, to.peer, slot.context()) }?;
        let (channel, transfer) = (to.channel, Some(transfer));
        self.sends.fill(slot, Sending { channel, body: None, transfer, _bounce: None });
        Ok(())
    }
}
