//! Direct reads and writes on MSG endpoints.

use netio_core::backend::{Channel, Grant, Refusal, Transfer, Window};
use netio_core::{Error, ErrorKind, Result};

use super::{Connected, State, closed};

impl Connected {
    pub(super) fn open_window(&mut self, channel: Channel, window: Window) -> Result<Grant> {
        let hub = self.connections.get(channel.0).ok_or_else(closed)?.hub;
        self.hubs[hub].traffic_mut().grant(channel, window)
    }

    pub(super) fn close_window(&mut self, id: u64, quiet: bool) {
        self.hubs.iter_mut().for_each(|hub| hub.traffic_mut().windows.withdraw(id, quiet, false));
    }

    pub(super) fn post(&mut self, channel: Channel, transfer: Transfer) -> Result<(), Refusal> {
        let connection = self.connections.get(channel.0);
        let open = connection.filter(|connection| matches!(connection.state, State::Open));
        let connection = open.ok_or(Refusal::Busy)?;
        // SAFETY: it is open only after its `Connected` event.
        unsafe { self.hubs[connection.hub].transfer(connection.ours, transfer) }
    }

    /// Closes the connections that may still be using memory which its owner wants back.
    pub(super) fn close_unquiet(&mut self) {
        let overdue = self.hubs.iter().flat_map(|hub| hub.traffic().windows.overdue());
        for channel in Vec::from_iter(overdue) {
            let cause = "the connection was closed to revoke a region";
            self.fail(channel, Error::new(ErrorKind::Io, cause));
        }
    }
}
