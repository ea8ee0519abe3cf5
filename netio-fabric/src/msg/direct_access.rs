//! Direct reads and writes on MSG endpoints.

use netio_core::backend::{Channel, Grant, Refusal, Transfer, Window as DirectAccess};
use netio_core::{Error, ErrorKind, Result};

use super::connections::MsgBackend;
use super::domain::MsgDomain;
use crate::direct_access::Grants;
use crate::skeleton::connection_closed;

impl MsgBackend {
    pub(super) fn grant_access(&mut self, channel: Channel, access: DirectAccess) -> Result<Grant> {
        let connection = self.connections.get(channel.0).ok_or_else(connection_closed)?;
        self.domains[connection.domain].for_granting(connection.place.group).grant(channel, access)
    }

    pub(super) fn withdraw_access(&mut self, id: u64, quiet: bool) {
        self.domains.iter_mut().for_each(|domain| domain.withdraw(id, quiet));
    }

    pub(super) fn post_transfer(
        &mut self,
        channel: Channel,
        transfer: Transfer,
    ) -> Result<(), Refusal> {
        let (group, token) = self.open_connection(channel).ok_or(Refusal::Busy)?;
        // SAFETY: the connection is open only after its `Connected` event.
        unsafe { group.transfer(token, transfer) }
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = &Grants> {
        self.domains.iter().flat_map(MsgDomain::granting).map(|operations| &operations.grants)
    }

    /// Closes the connections that may still be using memory which its owner wants back.
    pub(super) fn close_for_revoked_access(&mut self) {
        let channels_to_close = self.grants().flat_map(Grants::channels_to_close);
        for channel in Vec::from_iter(channels_to_close) {
            let cause = "the connection was closed to revoke a region";
            self.fail(channel, Error::new(ErrorKind::Io, cause));
        }
    }
}
