//! Direct reads and writes on MSG endpoints.

use netio_core::backend::{Channel, Grant, Refusal, Transfer, Window as DirectAccess};
use netio_core::{Error, ErrorKind, Result};

use super::connections::{ConnectionState, MsgBackend};
use crate::skeleton::connection_closed;

impl MsgBackend {
    pub(super) fn grant_access(&mut self, channel: Channel, access: DirectAccess) -> Result<Grant> {
        let domain = self.connections.get(channel.0).ok_or_else(connection_closed)?.domain;
        self.domains[domain].operations_mut().grant(channel, access)
    }

    pub(super) fn withdraw_access(&mut self, id: u64, quiet: bool) {
        self.domains
            .iter_mut()
            .for_each(|domain| domain.operations_mut().grants.withdraw(id, quiet, false));
    }

    pub(super) fn post_transfer(
        &mut self,
        channel: Channel,
        transfer: Transfer,
    ) -> Result<(), Refusal> {
        let connection = self.connections.get(channel.0);
        let open =
            connection.filter(|connection| matches!(connection.state, ConnectionState::Open));
        let connection = open.ok_or(Refusal::Busy)?;
        // SAFETY: the connection is open only after its `Connected` event.
        unsafe { self.domains[connection.domain].transfer(connection.local_token, transfer) }
    }

    /// Closes the connections that may still be using memory which its owner wants back.
    pub(super) fn close_for_revoked_access(&mut self) {
        let channels_to_close =
            self.domains.iter().flat_map(|domain| domain.operations().grants.channels_to_close());
        for channel in Vec::from_iter(channels_to_close) {
            let cause = "the connection was closed to revoke a region";
            self.fail(channel, Error::new(ErrorKind::Io, cause));
        }
    }
}
