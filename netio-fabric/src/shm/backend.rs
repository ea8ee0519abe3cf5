//! The `Backend` implementation for shared memory.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use netio_core::backend::{
    Backend, Body, Channel, Completion, Landing, Limits, Origin, Port, Refusal,
};
use netio_core::{Address, Result};

use super::connections::{LISTENER, Listener, ShmBackend};
use super::endpoint::ShmEndpoint;
use super::files;
use crate::skeleton::{self, Base, Steps, connection_closed};
use crate::wait::Sleep;

impl Steps for ShmBackend {
    fn base(&mut self) -> &mut Base {
        &mut self.base
    }

    fn dial(&mut self, address: &Address) -> Result<Channel> {
        self.greet_listener(address.name()?)
    }

    #[inline]
    fn poll_endpoints(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        let changed = self.event_timer.take_due(now) && self.read_sockets(now);
        self.poll_active(now, completions) || changed
    }

    fn tick(&mut self, now: Instant) {
        self.tick_active(now);
        while let Some((channel, error)) = self.handshakes.pop_expired(now) {
            self.fail(channel, error);
        }
    }

    fn has_chores(&self) -> bool {
        self.has_unfinished || !self.handshakes.is_empty()
    }

    fn prepare_sleep(&mut self) -> Option<Sleep> {
        if self.connections.len() + self.listeners.len() == 0 {
            return None;
        }
        let has_room = self.handshakes.room(Instant::now()) > 0;
        Some(self.park(ShmEndpoint::sleep).max(if has_room {
            Sleep::Safe
        } else {
            Sleep::Unsignalled
        }))
    }
}

impl Backend for ShmBackend {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let name = address.name()?;
        let (socket, name_lock) = files::listen(name)?;
        let port = Port(self.listeners.try_insert_with_key(|key| {
            let socket = self.base.resources.waiter.watch_as(socket, key | LISTENER)?;
            Ok(Listener { socket, _name_lock: name_lock })
        })?);
        Ok((port, Address::from_name(&self.base.scheme.name, name)))
    }

    fn close(&mut self, port: Port) {
        for key in self.connections.select(|connection| connection.port == Some(port)) {
            self.remove(Channel(key));
        }
        self.listeners.remove(port.0);
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        skeleton::connect(self, address)
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        let channel = origin.connection.ok_or_else(connection_closed)?;
        let name = self.endpoint(channel).ok_or_else(connection_closed)?.id.text();
        Ok((channel, Address::from_name(&self.base.scheme.name, &name)))
    }

    fn establish(&mut self, channel: Channel) {
        self.handshakes.end(channel);
        let (announces, traits) = (self.announces, self.base.scheme.traits);
        if let Some(endpoint) = self.endpoint_mut(channel) {
            // An announced piece waits in the provider with no receive.
            let is_safe = !(traits.answers_at_close && endpoint.peer_is_in_this_process());
            endpoint.placing.announces = announces && is_safe;
        }
    }

    /// Short frames have been copied, so the peer still gets the last of them.
    fn disconnect(&mut self, channel: Channel) {
        self.remove(channel);
    }

    fn limits(&self, channel: Channel) -> Limits {
        let mut limits =
            self.endpoint(channel).map_or_else(Limits::default, |it| it.operations().limits());
        limits.reports_breaks = true;
        limits
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        self.activate(channel);
        // If the connection is gone, `Completion::Broken` is on its way.
        let connection = self.connections.get_mut(channel.0).ok_or(Refusal::Busy)?;
        if let Some(error) = &connection.refusal {
            return Err(Refusal::Fatal(error.clone()));
        }
        let endpoint = connection
            .endpoint
            .as_mut()
            .filter(|endpoint| endpoint.is_joined())
            .ok_or(Refusal::Busy)?;
        let outcome = endpoint.send((channel, connection.socket.as_fd()), head, body);
        self.base.retry.record(channel, &outcome);
        outcome
    }

    fn announce_pieces(&mut self) {
        self.announces = true;
    }

    fn place(&mut self, channel: Channel, landing: Option<Landing>) {
        self.activate(channel);
        if let Some(endpoint) = self.endpoint_mut(channel) {
            endpoint.place(landing);
        }
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        skeleton::poll(self, completions)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.base.descriptor()
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        if self.event_timer.prepare_sleep() {
            skeleton::sleep_limit(self)
        } else {
            Some(Duration::ZERO)
        }
    }
}
