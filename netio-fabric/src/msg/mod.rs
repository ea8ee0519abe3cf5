//! The backend on connected (MSG) endpoints. A channel is one connection.

mod direct;
mod hub;
mod setup;

use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use netio_core::backend::{
    Backend, Body, Channel, Completion, Context, Grant, Limits, Memory, Origin, Port, Refusal,
    Transfer, Window,
};
use netio_core::{Address, Error, ErrorKind, Result};

use crate::names;
use crate::ofi::{EventQueue, Info, PassiveEndpoint};
use crate::retry::Retry;
use crate::scheme::Scheme;
use crate::table::Table;
use crate::traffic::Supplies;
use crate::wait::{EVENT_INTERVAL, Sleep, Watch};
use crate::windows::indirect;
use hub::{Hub, Token};

pub(crate) struct Connected {
    connections: Table<Connection>,
    listeners: Table<Listener>,
    hubs: Vec<Hub>,
    /// What libfabric answered for each local address and domain name.
    sites: Vec<(IpAddr, Option<String>, Info)>,
    retry: Retry,
    /// What the next poll reports.
    news: Vec<Completion>,
    look_at_events: bool,
    next_look: Instant,
    supplies: Supplies,
    scheme: Scheme,
}

/// The tcp providers leave a half-made connection in the listener's event queue, pointing at the
/// listener even once that is closed. So each has a queue of its own, which closes with it.
struct Listener {
    _watch: Watch,
    endpoint: PassiveEndpoint,
    events: Rc<EventQueue>,
    hub: usize,
}

struct Connection {
    hub: usize,
    ours: Token,
    theirs: Token,
    state: State,
    /// The listener, if it came in.
    port: Option<Port>,
    peer: SocketAddr,
    /// When it began, until a link is established on it.
    unproven: Option<Instant>,
}

enum State {
    Connecting,
    Open,
    /// The other end is not of our kind.
    Hopeless(Error),
    /// Disconnected at this time. It stays for a moment, so that its last frames can leave.
    Leaving(Instant),
}

fn closed() -> Error {
    Error::new(ErrorKind::Io, "the connection was closed")
}

impl Connected {
    pub fn new(scheme: Scheme, context: &Context<'_>) -> Result<Connected> {
        let supplies = Supplies::new(context, scheme.traits)?;
        Ok(Connected {
            connections: Table::new(),
            listeners: Table::new(),
            hubs: Vec::new(),
            sites: Vec::new(),
            retry: Retry::new(supplies.waiter.tick / 2),
            news: Vec::new(),
            look_at_events: false,
            next_look: Instant::now(),
            supplies,
            scheme,
        })
    }

    /// The hub for a local address, and what to open an endpoint there with.
    fn hub_at(&mut self, ip: IpAddr, domain: Option<&str>) -> Result<(usize, Info)> {
        let info = match self.sites.iter().find(|site| (site.0, site.1.as_deref()) == (ip, domain))
        {
            Some(site) => site.2.clone(),
            None => {
                let info = self.scheme.find(Some(ip), domain)?;
                self.sites.push((ip, domain.map(String::from), info.clone()));
                info
            }
        };
        if let Some(hub) = self.hubs.iter().position(|hub| hub.traffic().card.serves(&info)) {
            return Ok((hub, info));
        }
        self.hubs.push(Hub::open(&info, &self.supplies)?);
        Ok((self.hubs.len() - 1, info))
    }

    fn remove(&mut self, channel: Channel) {
        self.retry.forget(channel);
        if let Some(connection) = self.connections.remove(channel.0) {
            let connected = !matches!(connection.state, State::Connecting);
            self.hubs[connection.hub].close(connection.ours, connected);
        }
    }

    fn fail(&mut self, channel: Channel, error: Error) {
        self.remove(channel);
        self.news.push(Completion::Broken(channel, error));
    }

    fn tick(&mut self, now: Instant) {
        self.close_unquiet();
        self.hubs.iter_mut().for_each(|hub| hub.tick(now));
        let (grace, timeout) = (self.supplies.waiter.tick, self.supplies.config.peer_timeout);
        for key in self.connections.select(
            |connection| matches!(connection.state, State::Leaving(since) if now >= since + grace),
        ) {
            self.remove(Channel(key));
        }
        // The kernel's own retries of a connection back off too far, so a dialer starts afresh.
        let overdue = |connection: &Connection| match (
            connection.unproven,
            connection.port,
            &connection.state,
        ) {
            (Some(since), Some(_), _) | (Some(since), None, State::Connecting) => {
                now >= since + timeout
            }
            _ => false,
        };
        for key in self.connections.select(overdue) {
            self.fail(
                Channel(key),
                Error::new(ErrorKind::TimedOut, "the connection was not set up in time"),
            );
        }
    }
}

impl Backend for Connected {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let socket = address.socket()?;
        let (hub, mut info) = self.hub_at(socket.ip(), address.domain())?;
        info.set_source(&names::encode(socket));
        let events = EventQueue::open(self.hubs[hub].traffic().card.domain.fabric())?;
        let _watch = self.supplies.waiter.watch(events.descriptor())?;
        let endpoint = PassiveEndpoint::listen(info, &events)?;
        let bound = Address::from_socket(
            &self.scheme.name,
            names::decode(&endpoint.name()?).unwrap_or(socket),
        );
        Ok((Port(self.listeners.insert(Listener { _watch, endpoint, events, hub })), bound))
    }

    fn close(&mut self, port: Port) {
        // A request that is still queued holds a connection open.
        self.read_requests(port);
        for key in self.connections.select(|connection| connection.port == Some(port)) {
            self.remove(Channel(key));
        }
        self.listeners.remove(port.0);
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        match self.dial(address) {
            Err(error) if error.kind() == ErrorKind::Io => {
                let channel = Channel(self.connections.unused_key());
                self.news.push(Completion::Broken(channel, error));
                Ok(channel)
            }
            outcome => outcome,
        }
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        let channel = origin.connection.ok_or_else(closed)?;
        let connection = self
            .connections
            .get(channel.0)
            .filter(|connection| !matches!(connection.state, State::Leaving(_)));
        Ok((channel, Address::from_socket(&self.scheme.name, connection.ok_or_else(closed)?.peer)))
    }

    fn establish(&mut self, channel: Channel) {
        if let Some(connection) = self.connections.get_mut(channel.0) {
            connection.unproven = None;
        }
    }

    fn disconnect(&mut self, channel: Channel) {
        self.retry.forget(channel);
        match self.connections.get_mut(channel.0).map(|connection| &mut connection.state) {
            Some(state @ State::Open) => *state = State::Leaving(Instant::now()),
            Some(State::Leaving(_)) => {}
            _ => self.remove(channel),
        }
    }

    fn limits(&self, channel: Channel) -> Limits {
        let hub = self.connections.get(channel.0).map(|connection| &self.hubs[connection.hub]);
        hub.map(|hub| hub.traffic().limits()).unwrap_or_default()
    }

    fn register(&mut self, memory: &Memory) -> Result<()> {
        self.hubs.iter().try_for_each(|hub| hub.register(memory))
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        // If the connection is gone, `Completion::Broken` is on its way.
        let connection = self.connections.get(channel.0).ok_or(Refusal::Busy)?;
        match &connection.state {
            State::Open => {}
            State::Connecting => return Err(Refusal::Busy),
            State::Hopeless(error) => return Err(Refusal::Fatal(error.clone())),
            State::Leaving(_) => return Err(Refusal::Broken(closed())),
        }
        // SAFETY: it is open only after its `Connected` event.
        let outcome = unsafe {
            self.hubs[connection.hub].send((connection.ours, connection.theirs), head, body)
        };
        match outcome {
            Err(Refusal::Busy) => self.retry.refused(channel),
            _ => self.retry.forget(channel),
        }
        outcome
    }

    fn is_direct(&self) -> bool {
        self.scheme.traits.enforces_keys
    }

    fn grant(&mut self, channel: Channel, window: Window) -> Result<Grant> {
        if self.is_direct() { self.open_window(channel, window) } else { Err(indirect()) }
    }

    fn withdraw(&mut self, window: u64, quiet: bool) {
        self.close_window(window, quiet);
    }

    fn transfer(&mut self, channel: Channel, transfer: Transfer) -> Result<(), Refusal> {
        self.post(channel, transfer)
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (now, mut worked) = (Instant::now(), false);
        let look = std::mem::take(&mut self.look_at_events) || now >= self.next_look;
        if look {
            self.next_look = now + EVENT_INTERVAL;
        }
        if look {
            let mut after = None;
            while let Some(port) = self.next_listener(after) {
                worked |= self.read_requests(port);
                after = Some(port);
            }
        }
        for hub in 0..self.hubs.len() {
            // Events first, so that a closed connection's last frames are reported before its end.
            worked |= look && self.read_events(hub);
            worked |= self.hubs[hub].poll(now, completions);
        }
        self.retry.poll(now, completions);
        if self.supplies.waiter.polled(now, worked) {
            self.tick(now);
        }
        completions.append(&mut self.news);
        worked
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.supplies.waiter.descriptor())
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        if std::mem::replace(&mut self.look_at_events, true) || !self.news.is_empty() {
            return Some(Duration::ZERO);
        }
        let sleep = self.hubs.iter().map(Hub::sleep).max()?;
        let quiet = self.listeners.iter().all(|(_, listener)| listener.events.try_wait());
        let sleep = if quiet { sleep } else { Sleep::Forbidden };
        Some(self.supplies.waiter.limit(sleep, self.retry.due()))
    }
}
