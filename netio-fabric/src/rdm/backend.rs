//! The `Backend` implementation for RDM endpoints.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use netio_core::backend::{
    Backend, Body, Channel, Completion, Exposure, Grant, Limits, Memory, Origin, Port, Pull,
    Refusal, Transfer, Window as DirectAccess,
};
use netio_core::{Address, Error, ErrorKind, Result};

use super::endpoint::RdmEndpoint;
use super::naming::Naming;
use super::routes::{EndpointSlot, ProviderConnection, RdmBackend, Role};
use crate::direct_access::no_direct_access;
use crate::skeleton::{self, Base, Steps};
use crate::sockaddr;
use crate::wait::Sleep;

impl Steps for RdmBackend {
    fn base(&mut self) -> &mut Base {
        &mut self.base
    }

    fn dial(&mut self, address: &Address) -> Result<Channel> {
        self.route_to(address)
    }

    #[inline]
    fn poll_endpoints(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        let (mut worked, mut halted) = (false, Vec::new());
        for (key, slot) in self.slots.iter_mut() {
            let port = matches!(slot.role, Role::Listener(_)).then_some(Port(key));
            let Some(endpoint) = &mut slot.endpoint else { continue };
            worked |= endpoint.poll(port, now, completions);
            halted.extend(endpoint.is_halted().then_some(key));
        }
        halted.into_iter().for_each(|slot| self.restart(slot));
        worked
    }

    fn tick(&mut self, now: Instant) {
        self.registries.iter().for_each(|registry| registry.sweep());
        self.tick_pulls();
        self.forget_routes(now);
        self.restart_stuck_endpoints(now);
    }

    fn has_chores(&self) -> bool {
        self.slots.iter().any(|(_, slot)| {
            slot.endpoint.as_ref().map(RdmEndpoint::operations).is_none_or(|operations| {
                operations.cannot_receive()
                    || operations.grants.has_withdrawn()
                    || operations.is_reading()
                    || operations.exposed.is_closing_keys()
            })
        })
    }

    fn prepare_sleep(&mut self) -> Option<Sleep> {
        if self.slots.len() + self.routes.len() == 0 && self.registries.is_empty() {
            return None;
        }
        let endpoints = self.slots.iter().filter_map(|(_, slot)| slot.endpoint.as_ref());
        Some(endpoints.map(RdmEndpoint::sleep).max().unwrap_or(Sleep::Safe))
    }
}

impl Backend for RdmBackend {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let (interface, socket) = self.naming.local(address)?;
        let endpoint = self.open(&interface, socket)?;
        let bound = self.naming.url(&self.base.scheme, &endpoint.name);
        let role = Role::Listener(socket.and(sockaddr::decode(&endpoint.name)));
        Ok((
            Port(self.slots.insert(EndpointSlot { endpoint: Some(endpoint), interface, role })),
            bound,
        ))
    }

    fn close(&mut self, port: Port) {
        self.close_slot(port.0);
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        skeleton::connect(self, address)
    }

    fn reply_address(&self, channel: Channel) -> Vec<u8> {
        self.endpoint(channel).map(|endpoint| endpoint.name.clone()).unwrap_or_default()
    }

    fn accept(
        &mut self,
        origin: Origin,
        reply: &[u8],
        isolated: bool,
    ) -> Result<(Channel, Address)> {
        let listener = origin.port.and_then(|port| Some((port.0, self.slots.get(port.0)?)));
        let Some((key, EndpointSlot { endpoint: Some(endpoint), interface, .. })) = listener else {
            return Err(Error::new(ErrorKind::Closed, "no listener is open there"));
        };
        let peer = self.naming.reply(reply, &endpoint.name)?;
        let url = self.naming.url(&self.base.scheme, &peer);
        let interface = interface.clone();
        let isolated = isolated && self.base.scheme.traits.stalls_spread;
        let slot = match isolated.then(|| self.isolate(interface.clone(), &peer)).flatten() {
            Some(isolated_slot) => isolated_slot,
            None if self.naming == Naming::Opaque => self.reply_slot(interface)?,
            None => key,
        };
        Ok((self.add_route(slot, key, peer)?, url))
    }

    fn disconnect(&mut self, channel: Channel) {
        self.base.retry.forget(channel);
        self.stop_pulling(channel);
        if let Some(route) = self.routes.get_mut(channel.0).filter(|route| !route.disconnected) {
            route.disconnected = true;
            self.base.linger(channel);
        }
    }

    fn limits(&self, channel: Channel) -> Limits {
        self.endpoint(channel).map(|endpoint| endpoint.operations().limits()).unwrap_or_default()
    }

    fn register(&mut self, memory: &Memory) -> Result<()> {
        let mut endpoints = self.slots.iter().filter_map(|(_, slot)| slot.endpoint.as_ref());
        endpoints.try_for_each(|endpoint| endpoint.register(memory))
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        // If there is no such channel, `Completion::Broken` is on its way.
        let route = self.routes.get_mut(channel.0).ok_or(Refusal::Busy)?;
        let endpoint = self.slots.get_mut(route.slot).and_then(|slot| slot.endpoint.as_mut());
        let outcome = match (endpoint, &route.entry) {
            (Some(endpoint), Some(entry)) => {
                let outcome = endpoint.send(channel, entry, head, body);
                // A timer for each of a thousand links in line would take all the reactor's time.
                if matches!(outcome, Err(Refusal::Busy))
                    && endpoint.operations().is_in_line(channel)
                {
                    self.base.retry.forget(channel);
                    return Err(Refusal::Busy);
                }
                let shows_reconnect =
                    || self.base.scheme.traits.reconnects && endpoint.operations().has_room();
                route.connection = match (&outcome, route.connection) {
                    (Ok(()), ProviderConnection::Down) => {
                        self.base.pending.push(Completion::Reconnected(channel));
                        ProviderConnection::Up
                    }
                    (Ok(()), _) => ProviderConnection::Up,
                    (Err(_), ProviderConnection::Up) if shows_reconnect() => {
                        ProviderConnection::Down
                    }
                    (Err(_), same) => same,
                };
                outcome
            }
            _ => Err(Refusal::Busy),
        };
        // The provider reconnects by itself, so a broken connection is worth another try too.
        let outcome = outcome.map_err(|refusal| match refusal {
            Refusal::Broken(error) => {
                log::debug!("{error}");
                Refusal::Busy
            }
            other => other,
        });
        self.base.retry.record(channel, &outcome);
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

    fn waiting_pulls(&self) -> usize {
        let endpoints = self.slots.iter().filter_map(|(_, slot)| slot.endpoint.as_ref());
        endpoints.map(|endpoint| endpoint.operations().waiting_reads()).sum()
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        skeleton::poll(self, completions)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.base.descriptor()
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        skeleton::sleep_limit(self)
    }
}
