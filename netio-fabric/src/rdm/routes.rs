//! The RDM backend's state: its endpoints, and which of them serves each channel.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use netio_core::backend::{Channel, Context};
use netio_core::{Address, Result};

use super::endpoint::{PeerEntry, RdmEndpoint};
use super::naming::{LocalInterface, Naming};
use crate::registry::MemoryRegistry;
use crate::scheme::Scheme;
use crate::skeleton::Base;
use crate::sockaddr;
use crate::table::Table;

/// Every endpoint is polled in turn and takes memory, so past this many no peer is isolated.
const MAX_ENDPOINTS: usize = 32;

pub(crate) struct RdmBackend {
    pub(super) routes: Table<Route>,
    pub(super) slots: Table<EndpointSlot>,
    /// The domains that register memory. They are shared, so that it is pinned only once.
    pub(super) registries: Vec<Rc<MemoryRegistry>>,
    pub(super) naming: Naming,
    pub(super) base: Base,
}

/// The place and role of an endpoint, which remain when the endpoint is closed and reopened.
pub(super) struct EndpointSlot {
    /// Missing only while a listener cannot get its address back.
    pub endpoint: Option<RdmEndpoint>,
    pub interface: LocalInterface,
    pub role: Role,
}

pub(super) enum Role {
    /// Receives from peers. It reopens at this address, and cannot reopen without one.
    Listener(Option<SocketAddr>),
    /// Reaches out to any number of listeners, and receives their answers.
    Dialer,
    /// Sends to one isolated peer of a listener.
    Isolated,
    /// Sends to the other peers of a listener that could not get its address back if it reopened.
    Reply,
}

/// A channel: a peer, and the endpoint that sends to it.
pub(super) struct Route {
    pub slot: u64,
    /// The slot that the peer sends to. It differs for a listener that answers through another.
    pub home: u64,
    /// Missing while the slot has no endpoint.
    pub entry: Option<PeerEntry>,
    /// The provider's address of the peer.
    pub peer: Vec<u8>,
    /// The channel has been given up, and only lingers.
    pub disconnected: bool,
    pub connection: ProviderConnection,
}

/// What sends have shown of the provider's own connection to a peer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProviderConnection {
    Untried,
    Up,
    Down,
}

impl RdmBackend {
    pub fn new(scheme: Scheme, context: &Context<'_>) -> Result<RdmBackend> {
        Ok(RdmBackend {
            routes: Table::new(),
            slots: Table::new(),
            registries: Vec::new(),
            naming: Naming::of(&scheme),
            base: Base::new(scheme, context)?,
        })
    }

    /// Opens an endpoint at `socket`, or else at any address of `interface`.
    pub(super) fn open(
        &mut self,
        interface: &LocalInterface,
        socket: Option<SocketAddr>,
    ) -> Result<RdmEndpoint> {
        let mut info = self.base.scheme.find(interface.ip, interface.domain.as_deref())?;
        let registry = match self.registries.iter().find(|registry| registry.serves(&info)) {
            Some(registry) => registry.clone(),
            None => MemoryRegistry::open(&info)?,
        };
        if info.needs_registration()
            && !registry.registers_by_endpoint()
            && Rc::strong_count(&registry) == 1
        {
            self.registries.push(registry.clone());
        }
        if let Some(socket) = socket {
            info.set_source(&sockaddr::encode(socket));
        }
        RdmEndpoint::open(registry, &info, &self.base.resources)
    }

    pub(super) fn open_slot(&mut self, interface: LocalInterface, role: Role) -> Result<u64> {
        let endpoint = Some(self.open(&interface, None)?);
        Ok(self.slots.insert(EndpointSlot { endpoint, interface, role }))
    }

    pub(super) fn endpoint(&self, channel: Channel) -> Option<&RdmEndpoint> {
        self.slots.get(self.routes.get(channel.0)?.slot)?.endpoint.as_ref()
    }

    pub(super) fn add_route(&mut self, slot: u64, home: u64, peer: Vec<u8>) -> Result<Channel> {
        let endpoint = self.slots.get_mut(slot).and_then(|slot| slot.endpoint.as_mut());
        let entry = endpoint.map(|endpoint| endpoint.insert(&peer)).transpose()?;
        let route = Route {
            slot,
            home,
            entry,
            peer,
            disconnected: false,
            connection: ProviderConnection::Untried,
        };
        Ok(Channel(self.routes.insert(route)))
    }

    /// A route to a listener, from a dialing endpoint that may be shared.
    pub(super) fn route_to(&mut self, address: &Address) -> Result<Channel> {
        let (interface, peer) = self.naming.remote(address)?;
        // An endpoint that hears nothing may hold dead connections, which the provider would go on
        // using. A new one makes new connections.
        let max_silence =
            (self.base.resources.config.peer_timeout / 4).max(Duration::from_millis(200));
        let suits = |slot: &EndpointSlot| {
            let fresh = |endpoint: &RdmEndpoint| {
                endpoint.operations().last_received.elapsed() < max_silence
            };
            matches!(slot.role, Role::Dialer)
                && slot.interface == interface
                && slot.endpoint.as_ref().is_some_and(fresh)
        };
        let found = self.slots.iter().find(|(_, slot)| suits(slot)).map(|(key, _)| key);
        let slot = match found {
            Some(slot) => slot,
            None => self.open_slot(interface, Role::Dialer)?,
        };
        self.add_route(slot, slot, peer)
    }

    /// The slot of the endpoint that replies for the listener at `interface`.
    pub(super) fn reply_slot(&mut self, interface: LocalInterface) -> Result<u64> {
        let suits =
            |slot: &EndpointSlot| matches!(slot.role, Role::Reply) && slot.interface == interface;
        let found = self.slots.iter().find(|(_, slot)| suits(slot)).map(|(key, _)| key);
        found.map_or_else(|| self.open_slot(interface, Role::Reply), Ok)
    }

    /// The slot of an endpoint that sends only to `peer`, for the listener at `interface`.
    pub(super) fn isolate(&mut self, interface: LocalInterface, peer: &[u8]) -> Option<u64> {
        let serves = |slot: &EndpointSlot| {
            slot.endpoint
                .as_ref()
                .is_some_and(|endpoint| endpoint.peers() == 1 && endpoint.knows(peer))
        };
        let known =
            self.slots.iter().find(|(_, slot)| matches!(slot.role, Role::Isolated) && serves(slot));
        if let Some((slot, _)) = known {
            return Some(slot);
        }
        if self.slots.len() >= MAX_ENDPOINTS {
            return None;
        }
        let opened = self.open_slot(interface, Role::Isolated);
        opened.inspect_err(|error| log::warn!("a peer gets no endpoint of its own: {error}")).ok()
    }
}
