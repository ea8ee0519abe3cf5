//! The `Backend` implementation for MSG endpoints.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use netio_core::backend::{
    Backend, Body, Channel, Completion, Exposure, Grant, Limits, Memory, Origin, Port, Pull,
    Refusal, Transfer, Window as DirectAccess,
};
use netio_core::{Address, Result};

use super::connections::{ConnectionState, Listener, MsgBackend};
use super::domain::MsgDomain;
use super::group::Remote;
use crate::direct_access::{Grants, no_direct_access};
use crate::ofi::{EventQueue, PassiveEndpoint};
use crate::skeleton::{self, Base, Steps, connection_closed};
use crate::sockaddr;
use crate::wait::Sleep;

impl Steps for MsgBackend {
    fn base(&mut self) -> &mut Base {
        &mut self.base
    }

    fn dial(&mut self, address: &Address) -> Result<Channel> {
        let (source, peer) = sockaddr::route(address)?;
        let (domain, mut info) = self.domain_at(source, address.domain())?;
        info.set_destination(&sockaddr::encode(peer));
        self.domains[domain].check_room()?;
        self.add(domain, &mut info, None, peer, Remote::default())
    }

    #[inline]
    fn poll_endpoints(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        let check_events = self.event_timer.take_due(now);
        let mut worked = check_events && self.read_all_requests(now);
        let mut keys = [0; 64];
        let ready = self.ready_groups(&mut keys);
        for domain in 0..self.domains.len() {
            // Events first, so that a closed connection's last frames are reported before its end.
            worked |= check_events && self.read_events(domain);
            worked |= self.domains[domain].poll(ready, now, completions);
        }
        worked
    }

    fn tick(&mut self, now: Instant) {
        self.close_for_revoked_access();
        self.domains.iter_mut().for_each(|domain| domain.tick(now));
        while let Some(channel) = self.base.pop_lingered(now) {
            self.remove(channel);
        }
        while let Some((channel, error)) =
            self.handshakes.pop_expired(now).or_else(|| self.dials.pop_expired(now))
        {
            self.fail(channel, error);
        }
    }

    fn has_chores(&self) -> bool {
        !(self.handshakes.is_empty() && self.dials.is_empty())
            || self.grants().any(Grants::has_withdrawn)
    }

    fn prepare_sleep(&mut self) -> Option<Sleep> {
        let sleep = self.domains.iter().map(MsgDomain::sleep).max()?;
        // A descriptor that has stayed readable will not wake the reactor again.
        if sleep == Sleep::Forbidden || self.ready_groups(&mut [0; 64]).iter().any(|key| *key != 0)
        {
            return Some(Sleep::Forbidden);
        }
        if self.handshakes.room(Instant::now()) == 0 {
            return Some(sleep.max(Sleep::Unsignalled));
        }
        let quiet = self
            .listeners
            .iter()
            .all(|(_, listener)| listener.events.try_wait() && !listener.events.is_readable());
        Some(if quiet { sleep } else { Sleep::Forbidden })
    }
}

impl Backend for MsgBackend {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let socket = address.socket()?;
        let (domain, mut info) = self.domain_at(sockaddr::host_of(socket), address.domain())?;
        info.set_source(&sockaddr::encode(socket));
        let events = EventQueue::open(self.domains[domain].registry.domain.fabric())?;
        let _watch = self.base.resources.waiter.watch(events.descriptor())?;
        let endpoint = PassiveEndpoint::listen(info, &events)?;
        let bound = Address::from_socket(
            &self.base.scheme.name,
            sockaddr::decode(&endpoint.name()?).unwrap_or(socket),
        );
        Ok((Port(self.listeners.insert(Listener { _watch, endpoint, events, domain })), bound))
    }

    fn close(&mut self, port: Port) {
        // Answer the requests that are still queued, since each holds a connection open.
        self.read_requests(port, usize::MAX);
        for key in self.connections.select(|connection| connection.port == Some(port)) {
            self.remove(Channel(key));
        }
        if let Some(listener) = self.listeners.remove(port.0) {
            // Its connections hold the port until they are closed.
            let domain = &mut self.domains[listener.domain];
            domain.finish_closing(Instant::now(), &mut self.base.pending);
        }
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        skeleton::connect(self, address)
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        let channel = origin.connection.ok_or_else(connection_closed)?;
        let connection = self
            .connections
            .get(channel.0)
            .filter(|connection| !matches!(connection.state, ConnectionState::Closing));
        Ok((
            channel,
            Address::from_socket(
                &self.base.scheme.name,
                connection.ok_or_else(connection_closed)?.peer,
            ),
        ))
    }

    fn establish(&mut self, channel: Channel) {
        self.handshakes.end(channel);
    }

    fn disconnect(&mut self, channel: Channel) {
        self.base.retry.forget(channel);
        self.stop_pulling(channel);
        match self.connections.get_mut(channel.0).map(|connection| &mut connection.state) {
            Some(state @ ConnectionState::Open) => {
                *state = ConnectionState::Closing;
                self.base.linger(channel);
            }
            Some(ConnectionState::Closing) => {}
            _ => self.remove(channel),
        }
    }

    fn limits(&self, channel: Channel) -> Limits {
        let Some(connection) = self.connections.get(channel.0) else { return Limits::default() };
        self.domains[connection.domain].group(connection.place.group).operations().limits()
    }

    fn register(&mut self, memory: &Memory) -> Result<()> {
        self.domains
            .iter()
            .try_for_each(|domain| domain.registry.try_register(memory, None).map(drop))
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        // If the connection is gone, `Completion::Broken` is on its way.
        let connection = self.connections.get(channel.0).ok_or(Refusal::Busy)?;
        match &connection.state {
            ConnectionState::Open => {}
            ConnectionState::Connecting => return Err(Refusal::Busy),
            ConnectionState::Unusable(error) => return Err(Refusal::Fatal(error.clone())),
            ConnectionState::Closing | ConnectionState::Ended => {
                return Err(Refusal::Broken(connection_closed()));
            }
        }
        let group = self.domains[connection.domain].activate(connection.place.group);
        // SAFETY: the connection is open only after its `Connected` event.
        let outcome =
            unsafe { group.send((connection.place.token, connection.remote.token), head, body) };
        // A timer for each of a thousand links in line would take all the reactor's time.
        if outcome.is_err() && group.will_call(connection.place.token, channel) {
            self.base.retry.forget(channel);
        } else {
            self.base.retry.record(channel, &outcome);
        }
        outcome
    }

    fn is_direct(&self) -> bool {
        self.base.scheme.traits.direct_access
    }

    fn grant(&mut self, channel: Channel, access: DirectAccess) -> Result<Grant> {
        if self.is_direct() { self.grant_access(channel, access) } else { Err(no_direct_access()) }
    }

    fn withdraw(&mut self, access: u64, quiet: bool) {
        self.withdraw_access(access, quiet);
    }

    fn transfer(&mut self, channel: Channel, transfer: Transfer) -> Result<(), Refusal> {
        self.post_transfer(channel, transfer)
    }

    fn pulls(&self) -> bool {
        self.is_direct()
    }

    fn expose(
        &mut self,
        channel: Channel,
        number: u64,
        body: &Body,
        ahead: usize,
    ) -> Result<Exposure, Refusal> {
        self.expose_body(channel, number, (body, ahead))
    }

    fn release_exposed(&mut self, channel: Channel, received: u64, has_ended: bool) {
        self.release_bodies(channel, received, has_ended);
    }

    fn can_pull_into(&mut self, channel: Channel, memory: &Memory) -> bool {
        self.pin_landing(channel, memory)
    }

    fn pull(&mut self, channel: Channel, pull: Pull) {
        self.queue_pull(channel, pull);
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
