//! The backend on shared memory. A channel is a connection, with an RDM endpoint at each end.
//!
//! The provider trusts its peers to stay alive. One that is frozen or killed can leave a shared
//! endpoint locked or blocked for all the others, and removing its address can crash the process.
//! So no endpoint has more than one peer, and a connection ends by closing it. A Unix socket beside
//! it does what the provider cannot: it finds a listener, wakes a sleeper and reports a death.

mod board;
mod files;
mod grave;
mod greeting;
mod pipe;
mod setup;

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use netio_core::backend::{
    Backend, Body, Channel, Completion, Context, Limits, Origin, Port, Quota, Refusal,
};
use netio_core::{Address, Error, ErrorKind, Result};

use crate::complaints::Complaints;
use crate::ofi::Info;
use crate::retry::Retry;
use crate::scheme::Scheme;
use crate::table::Table;
use crate::traffic::Supplies;
use crate::wait::{EVENT_INTERVAL, Sleep, Watch};
use files::Claim;
use pipe::Pipe;

/// Marks a listener's key among those of the sockets.
const LISTENER: u64 = 1 << 63;

/// Each endpoint takes about 350 KiB of heap, which `free` keeps. It is given back to the system once
/// this many have closed, and half of all.
const CROWD: usize = 16;

pub(crate) struct SharedMemory {
    connections: Table<Connection>,
    listeners: Table<Listener>,
    retry: Retry,
    /// What the next poll reports.
    news: Vec<Completion>,
    /// The next poll reads the sockets.
    look: bool,
    next_look: Instant,
    /// The most connections since memory was last given back.
    peak: usize,
    complaints: Complaints,
    /// For control frames, which spend no credit.
    _allowance: Quota,
    info: Info,
    supplies: Supplies,
    scheme: Scheme,
}

struct Listener {
    socket: Watch,
    _claim: Claim,
}

struct Connection {
    /// Missing until the dialer has greeted us.
    pipe: Option<Pipe>,
    socket: Watch,
    /// The listener, if it came in.
    port: Option<Port>,
    /// When it came in, until a link is established on it.
    unproven: Option<Instant>,
    /// Why this listener can never be reached.
    refusal: Option<Error>,
}

impl Connection {
    fn origin(&self, channel: Channel) -> Origin {
        Origin::new(self.port, Some(channel))
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Io, "the connection was closed")
}

impl SharedMemory {
    pub fn new(scheme: Scheme, context: &Context<'_>) -> Result<SharedMemory> {
        let supplies = Supplies::new(context, scheme.traits)?;
        files::sweep();
        Ok(SharedMemory {
            connections: Table::new(),
            listeners: Table::new(),
            retry: Retry::new(supplies.waiter.tick / 2),
            news: Vec::new(),
            look: false,
            next_look: Instant::now(),
            peak: 0,
            complaints: Complaints::default(),
            _allowance: context.pool.reserve(2)?,
            info: scheme.find(None, None)?,
            supplies,
            scheme,
        })
    }

    fn fail(&mut self, channel: Channel, error: Error) {
        self.disconnect(channel);
        self.news.push(Completion::Broken(channel, error));
    }

    fn pipe(&self, channel: Channel) -> Option<&Pipe> {
        self.connections.get(channel.0)?.pipe.as_ref()
    }

    fn tick(&mut self, now: Instant) {
        self.connections.iter_mut().filter_map(|(_, it)| it.pipe.as_mut()).for_each(Pipe::tick);
        let timeout = self.supplies.config.peer_timeout;
        for key in self.connections.select(|it| it.unproven.is_some_and(|t| now >= t + timeout)) {
            let error = Error::new(ErrorKind::TimedOut, "the connection was not set up in time");
            self.fail(Channel(key), error);
        }
    }
}

impl Backend for SharedMemory {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let name = address.name()?;
        let claim = Claim::new(name)?;
        let key = self.listeners.next_key() | LISTENER;
        let socket = self.supplies.waiter.watch_as(claim.listen()?, key)?;
        let port = Port(self.listeners.insert(Listener { socket, _claim: claim }));
        Ok((port, Address::from_name(&self.scheme.name, name)))
    }

    fn close(&mut self, port: Port) {
        for key in self.connections.select(|connection| connection.port == Some(port)) {
            self.disconnect(Channel(key));
        }
        self.listeners.remove(port.0);
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        match self.dial(address.name()?) {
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
        let name = self.pipe(channel).ok_or_else(closed)?.id.text();
        Ok((channel, Address::from_name(&self.scheme.name, &name)))
    }

    fn establish(&mut self, channel: Channel) {
        if let Some(connection) = self.connections.get_mut(channel.0) {
            connection.unproven = None;
        }
    }

    /// Short frames have been copied, so the peer still gets the last of them.
    fn disconnect(&mut self, channel: Channel) {
        self.retry.forget(channel);
        self.peak = self.peak.max(self.connections.len());
        self.connections.remove(channel.0);
        if self.peak >= 2 * self.connections.len() + CROWD {
            self.peak = self.connections.len();
            libfabric_sys::trim_heap();
        }
    }

    fn limits(&self, channel: Channel) -> Limits {
        self.pipe(channel).map(|pipe| pipe.traffic().limits()).unwrap_or_default()
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        // If the connection is gone, `Completion::Broken` is on its way.
        let connection = self.connections.get_mut(channel.0).ok_or(Refusal::Busy)?;
        if let Some(error) = &connection.refusal {
            return Err(Refusal::Fatal(error.clone()));
        }
        let pipe = connection.pipe.as_mut().filter(|pipe| pipe.is_joined()).ok_or(Refusal::Busy)?;
        let outcome = pipe.send((channel, connection.socket.as_fd()), head, body);
        match outcome {
            Err(Refusal::Busy) => self.retry.refused(channel),
            _ => self.retry.forget(channel),
        }
        outcome
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (now, mut worked) = (Instant::now(), false);
        for (key, connection) in self.connections.iter_mut() {
            let way = (connection.origin(Channel(key)), connection.socket.as_fd());
            worked |= connection.pipe.as_mut().is_some_and(|pipe| pipe.poll(way, now, completions));
        }
        if self.look || now >= self.next_look {
            self.next_look = now + EVENT_INTERVAL;
            worked |= self.read_sockets();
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
        if std::mem::replace(&mut self.look, true) || !self.news.is_empty() {
            return Some(Duration::ZERO);
        }
        if self.connections.len() + self.listeners.len() == 0 {
            return None;
        }
        let pipes = self.connections.iter_mut().filter_map(|(_, it)| it.pipe.as_mut());
        let sleep = pipes.map(Pipe::sleep).max().unwrap_or(Sleep::Safe);
        Some(self.supplies.waiter.limit(sleep, self.retry.due()))
    }
}
