//! The MSG backend's state: its domains, listeners and connections.

use std::net::SocketAddr;
use std::rc::Rc;

use netio_core::backend::{Channel, Completion, Context, Port};
use netio_core::support::handshakes::Handshakes;
use netio_core::{Error, Result};

use super::domain::{MsgDomain, Place};
use super::group::Remote;
use crate::event_timer::EventTimer;
use crate::ofi::{EventQueue, Info, PassiveEndpoint};
use crate::scheme::Scheme;
use crate::skeleton::Base;
use crate::table::Table;
use crate::wait::Watch;

pub(crate) struct MsgBackend {
    pub(super) connections: Table<Connection>,
    pub(super) listeners: Table<Listener>,
    pub(super) domains: Vec<MsgDomain>,
    /// What libfabric answered for each local address and domain name.
    infos: Vec<(SocketAddr, Option<String>, Info)>,
    /// The incoming connections that have no link yet.
    pub(super) handshakes: Handshakes<Channel>,
    /// The outgoing connections that are still connecting. The kernel's own retries back off too
    /// far, so these time out and their links dial afresh.
    pub(super) dials: Handshakes<Channel>,
    pub(super) event_timer: EventTimer,
    pub(super) base: Base,
}

/// The tcp providers leave a half-made connection in the listener's event queue, pointing at the
/// listener even once that is closed. So each listener has its own queue, which closes with it.
pub(super) struct Listener {
    pub _watch: Watch,
    pub endpoint: PassiveEndpoint,
    pub events: Rc<EventQueue>,
    /// An index into `MsgBackend::domains`.
    pub domain: usize,
}

pub(super) struct Connection {
    /// An index into `MsgBackend::domains`.
    pub domain: usize,
    pub place: Place,
    pub remote: Remote,
    pub state: ConnectionState,
    /// The listener that accepted the connection, unless it was dialled.
    pub port: Option<Port>,
    pub peer: SocketAddr,
}

pub(super) enum ConnectionState {
    Connecting,
    Open,
    /// The other end is not a netio listener on MSG endpoints, or no receives can be posted for it.
    Unusable(Error),
    /// Disconnected, but kept open for a moment so that its last frames can leave.
    Closing,
    /// The provider has reported its end.
    Ended,
}

impl MsgBackend {
    pub fn new(scheme: Scheme, context: &Context<'_>) -> Result<MsgBackend> {
        let config = context.config;
        Ok(MsgBackend {
            connections: Table::new(),
            listeners: Table::new(),
            domains: Vec::new(),
            infos: Vec::new(),
            handshakes: Handshakes::new(config.peer_timeout, config.max_handshakes),
            dials: Handshakes::new(config.peer_timeout, usize::MAX),
            event_timer: EventTimer::new(),
            base: Base::new(scheme, context)?,
        })
    }

    /// The index of the domain for a local address, and the `Info` for opening an endpoint there.
    pub(super) fn domain_at(
        &mut self,
        ip: SocketAddr,
        domain_name: Option<&str>,
    ) -> Result<(usize, Info)> {
        let info = match self
            .infos
            .iter()
            .find(|known| (known.0, known.1.as_deref()) == (ip, domain_name))
        {
            Some(known) => known.2.clone(),
            None => {
                let info = self.base.scheme.find(Some(ip), domain_name)?;
                self.infos.push((ip, domain_name.map(String::from), info.clone()));
                info
            }
        };
        if let Some(domain) = self.domains.iter().position(|domain| domain.registry.serves(&info)) {
            return Ok((domain, info));
        }
        self.domains.push(MsgDomain::open(&info, &self.base.resources)?);
        Ok((self.domains.len() - 1, info))
    }

    /// The keys of some groups that have work, where a domain has several. Event queues show as 0.
    #[inline]
    pub(super) fn ready_groups<'a>(&self, keys: &'a mut [u64; 64]) -> &'a [u64] {
        let crowded = self.domains.iter().any(MsgDomain::is_crowded);
        let count = if crowded { self.base.resources.waiter.ready(keys) } else { 0 };
        &keys[..count]
    }

    pub(super) fn remove(&mut self, channel: Channel) {
        self.base.retry.forget(channel);
        self.handshakes.end(channel);
        self.dials.end(channel);
        if self.base.scheme.traits.frees_read_twice && self.cut_if_reading(channel) {
            return;
        }
        if let Some(connection) = self.connections.remove(channel.0) {
            // On a card, frames may reach an accepted connection before the event that it is open.
            let connected = !matches!(connection.state, ConnectionState::Connecting)
                || (self.base.scheme.traits.rdma && connection.port.is_some());
            self.domains[connection.domain].close(connection.place, connected);
        }
    }

    /// True if the connection cannot be closed safely until the provider has reported its end, which
    /// it now will.
    fn cut_if_reading(&mut self, channel: Channel) -> bool {
        self.stop_pulling(channel);
        let Some(connection) = self.connections.get_mut(channel.0) else { return false };
        let group = self.domains[connection.domain].activate(connection.place.group);
        let is_reading = !matches!(connection.state, ConnectionState::Ended)
            && group.operations().is_reading_from(channel);
        if is_reading {
            connection.state = ConnectionState::Closing;
            // SAFETY: the caller has checked the provider.
            unsafe { group.endpoint(connection.place.token).cut() };
        }
        is_reading
    }

    pub(super) fn fail(&mut self, channel: Channel, error: Error) {
        self.remove(channel);
        self.base.pending.push(Completion::Broken(channel, error));
    }
}
