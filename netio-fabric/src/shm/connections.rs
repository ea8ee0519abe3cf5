//! The shared-memory backend's state: its listeners and connections.

use std::collections::VecDeque;
use std::time::Instant;

use netio_core::backend::{Channel, Completion, Context, Origin, Port, Quota};
use netio_core::support::handshakes::Handshakes;
use netio_core::support::name_lock::NameLock;
use netio_core::{Error, Result};

use super::endpoint::ShmEndpoint;
use super::files;
use crate::event_timer::EventTimer;
use crate::ofi::Info;
use crate::scheme::Scheme;
use crate::skeleton::Base;
use crate::table::{SPARE_KEY_BIT, Table};
use crate::wait::Watch;

/// Set in the epoll key of a listener's socket, and clear in that of a connection's.
pub(super) const LISTENER: u64 = SPARE_KEY_BIT;

/// Each endpoint takes about 350 KiB of heap, which `free` keeps. The heap is trimmed once the
/// connections have fallen to half of their peak, less this margin.
const TRIM_MARGIN: usize = 16;

pub(crate) struct ShmBackend {
    pub(super) connections: Table<Connection>,
    /// The connections that are not parked, in the order of their turns. Some may have closed.
    pub(super) active: VecDeque<Channel>,
    /// One of them had an unfinished operation at the last look.
    pub(super) has_unfinished: bool,
    pub(super) listeners: Table<Listener>,
    /// The incoming connections that have no link yet.
    pub(super) handshakes: Handshakes<Channel>,
    /// Says when to read the sockets.
    pub(super) event_timer: EventTimer,
    /// When that last ended.
    pub(super) sockets_read: Instant,
    /// The reactor answers `Completion::Announced`.
    pub(super) announces: bool,
    /// The most connections since the heap was last trimmed.
    peak: usize,
    /// Pages for control frames, which spend no credit.
    _control_pages: Quota,
    pub(super) info: Info,
    pub(super) base: Base,
}

pub(super) struct Listener {
    pub socket: Watch,
    pub _name_lock: NameLock,
}

pub(super) struct Connection {
    /// Missing until the dialer has greeted us.
    pub endpoint: Option<ShmEndpoint>,
    pub socket: Watch,
    /// The listener that accepted the connection, unless it was dialled.
    pub port: Option<Port>,
    /// Why the listener that was dialled can never be used.
    pub refusal: Option<Error>,
    /// It is in `ShmBackend::active`.
    pub active: bool,
}

impl Connection {
    pub fn origin(&self, channel: Channel) -> Origin {
        Origin::new(self.port, Some(channel))
    }
}

impl ShmBackend {
    pub fn new(scheme: Scheme, context: &Context<'_>) -> Result<ShmBackend> {
        let base = Base::new(scheme, context)?;
        files::sweep();
        Ok(ShmBackend {
            connections: Table::new(),
            active: VecDeque::new(),
            has_unfinished: false,
            listeners: Table::new(),
            handshakes: Handshakes::new(context.config.peer_timeout, context.config.max_handshakes),
            event_timer: EventTimer::new(),
            sockets_read: Instant::now(),
            announces: false,
            peak: 0,
            _control_pages: context.pool.reserve(2)?,
            info: base.scheme.find(None, None)?,
            base,
        })
    }

    pub(super) fn remove(&mut self, channel: Channel) {
        self.handshakes.end(channel);
        self.base.retry.forget(channel);
        self.peak = self.peak.max(self.connections.len());
        self.connections.remove(channel.0);
        if self.peak >= 2 * self.connections.len() + TRIM_MARGIN {
            self.peak = self.connections.len();
            libfabric_sys::trim_heap();
        }
    }

    pub(super) fn fail(&mut self, channel: Channel, error: Error) {
        self.remove(channel);
        self.base.pending.push(Completion::Broken(channel, error));
    }

    pub(super) fn endpoint(&self, channel: Channel) -> Option<&ShmEndpoint> {
        self.connections.get(channel.0)?.endpoint.as_ref()
    }

    pub(super) fn endpoint_mut(&mut self, channel: Channel) -> Option<&mut ShmEndpoint> {
        self.connections.get_mut(channel.0)?.endpoint.as_mut()
    }
}
