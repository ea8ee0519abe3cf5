//! Pieces that the receiver reads, on MSG endpoints.
//!
//! Receives are posted before anybody knows what will come, so they cannot point into a message.

use netio_core::backend::{Body, Channel, Completion, Exposure, Memory, Pull, Refusal};

use super::connections::{ConnectionState, MsgBackend};
use super::group::{Group, Token};

impl MsgBackend {
    pub(super) fn open_connection(&mut self, channel: Channel) -> Option<(&mut Group, Token)> {
        let connection = self.connections.get(channel.0);
        let connection = connection.filter(|it| matches!(it.state, ConnectionState::Open))?;
        let group = self.domains[connection.domain].activate(connection.place.group);
        Some((group, connection.place.token))
    }

    pub(super) fn expose_body(
        &mut self,
        channel: Channel,
        number: u64,
        body: (&Body, usize),
    ) -> Result<Exposure, Refusal> {
        let open = self.open_connection(channel).ok_or(Refusal::Busy);
        let outcome = open.and_then(|(group, token)| group.expose(token, (channel, number), body));
        outcome.inspect_err(|refusal| self.base.retry.record_refusal(channel, refusal))
    }

    #[inline]
    pub(super) fn release_bodies(&mut self, channel: Channel, received: u64, has_ended: bool) {
        if let Some(connection) = self.connections.get(channel.0) {
            let group = self.domains[connection.domain].group_mut(connection.place.group);
            group.operations_mut().exposed.release(channel, received, has_ended);
        }
    }

    pub(super) fn pin_landing(&mut self, channel: Channel, memory: &Memory) -> bool {
        let Some(connection) = self.connections.get(channel.0) else { return false };
        let pinned = self.domains[connection.domain].registry.descriptor(memory, None);
        self.base.can_land(pinned.map(drop))
    }

    pub(super) fn queue_pull(&mut self, channel: Channel, pull: Pull) {
        match self.open_connection(channel) {
            Some((group, token)) => group.operations_mut().queue_pull(channel, token.into(), pull),
            None => self.base.pending.push(Completion::Ready(channel)),
        }
    }

    /// For a channel that is given up.
    pub(super) fn stop_pulling(&mut self, channel: Channel) {
        self.release_bodies(channel, 0, true);
        if let Some((group, _)) = self.open_connection(channel) {
            group.operations_mut().forget_pulls(channel);
        }
    }
}
