//! The backend itself: listeners and connections on one epoll instance, served in turn.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use netio_core::backend::{
    Backend, Body, Channel, Completion, Limits, MAX_HEAD, Origin, Pool, Port, Quota, Refusal,
};
use netio_core::{Address, Config, Error, ErrorKind, Result};
use slab::Slab;

use crate::connection::{Connection, Turn, broken};
use crate::socket;
use crate::writer::MOST_PIECES;

const SCHEME: &str = "tcp";

/// A channel's number is a serial number above its place in the slab.
const PLACE_BITS: u32 = 24;
/// All listeners share a token, since they are few.
const LISTENERS: Token = Token(usize::MAX);

/// A poll ends once it has this many completions or bytes. Small batches reuse warm pages.
const BATCH_COMPLETIONS: usize = 64;
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_ACCEPTS: usize = 16;
const BATCH_EVENTS: usize = 256;

/// With no more connections than this, trying to read each is cheaper than asking epoll first.
const DIRECT_CONNECTIONS: usize = 2;
/// The polls without a sleep that show the reactor to be spinning.
const DIRECT_AFTER: u32 = 4;
/// The polls for which reading directly may keep a new connection waiting.
const DIRECT_SPELL: u32 = 256;

const RETRY_BUFFER: Duration = Duration::from_millis(1);
const RETRY_ACCEPT: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(10);

struct Listener {
    port: Port,
    socket: TcpListener,
    place: SocketAddr,
}

pub struct Tcp {
    poll: Poll,
    events: Events,
    pool: Pool,
    _control_page: Quota,
    peer_timeout: Duration,
    max_handshakes: usize,
    serial: u64,

    listeners: Vec<Listener>,
    /// When to accept next, if a listener may have connections waiting.
    accept_at: Option<Instant>,
    warned_at: Option<Instant>,
    connections: Slab<Connection>,
    /// The deadlines of incoming connections that have no link yet, oldest first.
    handshakes: BTreeMap<u64, Instant>,
    /// The connections that have work, in the order of their turns.
    queue: VecDeque<Channel>,
    /// How many of those only wait for a buffer.
    starved: usize,
    /// Dials that failed at once, to be reported.
    stillborn: Vec<(Channel, Error)>,
    /// Reported as broken, and forgotten at the next poll.
    reported: Vec<Channel>,

    polls_awake: u32,
}

fn place(channel: Channel) -> usize {
    (channel.0 & ((1 << PLACE_BITS) - 1)) as usize
}

fn find(connections: &mut Slab<Connection>, channel: Channel) -> Option<&mut Connection> {
    connections.get_mut(place(channel)).filter(|found| found.channel == channel)
}

fn enqueue(queue: &mut VecDeque<Channel>, connection: &mut Connection) {
    if !std::mem::replace(&mut connection.queued, true) {
        queue.push_back(connection.channel);
    }
}

impl Tcp {
    pub fn new(config: &Config, pool: &Pool) -> Result<Tcp> {
        Ok(Tcp {
            poll: Poll::new()?,
            events: Events::with_capacity(BATCH_EVENTS),
            pool: pool.clone(),
            _control_page: pool.reserve(1)?,
            peer_timeout: config.peer_timeout,
            max_handshakes: config.max_handshakes,
            serial: 0,
            listeners: Vec::new(),
            accept_at: None,
            warned_at: None,
            connections: Slab::new(),
            handshakes: BTreeMap::new(),
            queue: VecDeque::new(),
            starved: 0,
            stillborn: Vec::new(),
            reported: Vec::new(),
            polls_awake: 0,
        })
    }

    fn next_channel(&mut self) -> Channel {
        self.serial += 1;
        Channel(self.serial << PLACE_BITS | self.connections.vacant_key() as u64)
    }

    fn add(
        &mut self,
        port: Option<Port>,
        mut ends: (TcpStream, SocketAddr),
    ) -> io::Result<Channel> {
        let channel = self.next_channel();
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut ends.0, Token(place(channel)), interest)?;
        let limit = if port.is_some() { MAX_HEAD } else { self.pool.buffer_size() };
        self.connections.insert(Connection::new(channel, port, ends, limit));
        self.queue.reserve(self.connections.len());
        Ok(channel)
    }

    fn report_broken(&mut self, channel: Channel, error: Error, completions: &mut Vec<Completion>) {
        self.handshakes.remove(&channel.0);
        if let Some(connection) = find(&mut self.connections, channel) {
            connection.mark_broken();
            self.reported.push(channel);
            completions.push(Completion::Broken(channel, error));
        }
    }

    /// Queues the connections that epoll has news of.
    fn ask_epoll(&mut self, now: Instant) {
        if self.poll.poll(&mut self.events, Some(Duration::ZERO)).is_err() {
            return;
        }
        for event in &self.events {
            if event.token() == LISTENERS {
                self.accept_at.get_or_insert(now);
            } else if let Some(connection) = self.connections.get_mut(event.token().0) {
                connection.notice(event);
                enqueue(&mut self.queue, connection);
            }
        }
    }

    /// Queues the connections that may have work, and says whether epoll had news of any.
    fn find_work(&mut self, completions: &mut Vec<Completion>) -> bool {
        self.polls_awake += 1;
        let direct = self.polls_awake > DIRECT_AFTER
            && (1..=DIRECT_CONNECTIONS).contains(&self.connections.len())
            && self.polls_awake < DIRECT_SPELL
            && self.accept_at.is_none()
            && self.handshakes.is_empty()
            && self.connections.iter().all(|(_, connection)| connection.only_reads());
        if !direct {
            let now = Instant::now();
            self.polls_awake = self.polls_awake.min(DIRECT_AFTER);
            self.ask_epoll(now);
            if self.accept_at.is_some_and(|due| due <= now) {
                self.accept_waiting(now);
            }
            self.expire_handshakes(now, completions);
            return !self.events.is_empty();
        }
        for (_, connection) in &mut self.connections {
            connection.reader.readable = true;
            enqueue(&mut self.queue, connection);
        }
        false
    }

    fn accept_waiting(&mut self, now: Instant) {
        self.accept_at = None;
        for index in 0..self.listeners.len() {
            let again = match self.accept_batch(index, now) {
                Ok(false) => continue,
                Ok(true) => now,
                Err(error) => {
                    if self.warned_at.is_none_or(|last| now >= last + WARN_EVERY) {
                        self.warned_at = Some(now);
                        let address = Address::from_socket(SCHEME, self.listeners[index].place);
                        log::warn!("{}", Error::from(error).during("accept on", address));
                    }
                    now + RETRY_ACCEPT
                }
            };
            self.accept_at = Some(self.accept_at.map_or(again, |other| other.min(again)));
        }
    }

    /// True if more may be waiting.
    fn accept_batch(&mut self, index: usize, now: Instant) -> io::Result<bool> {
        use io::ErrorKind::{ConnectionAborted, Interrupted, WouldBlock};
        for _ in 0..BATCH_ACCEPTS {
            match self.listeners[index].socket.accept() {
                Ok(ends) => {
                    ends.0.set_nodelay(true)?;
                    let channel = self.add(Some(self.listeners[index].port), ends)?;
                    self.handshakes.insert(channel.0, now + self.peer_timeout);
                }
                Err(error) if error.kind() == WouldBlock => return Ok(false),
                Err(error) if matches!(error.kind(), Interrupted | ConnectionAborted) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn expire_handshakes(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        while let Some((&oldest, &deadline)) = self.handshakes.first_key_value() {
            let error = if self.handshakes.len() > self.max_handshakes {
                Error::new(ErrorKind::OutOfResources, "too many handshakes are unfinished")
            } else if deadline <= now {
                Error::new(ErrorKind::TimedOut, "the peer did not finish its handshake")
            } else {
                break;
            };
            self.report_broken(Channel(oldest), error, completions);
        }
    }

    /// Gives turns until the batch is full. True if any bytes were read.
    fn serve(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (full, mut bytes) = (completions.len() + BATCH_COMPLETIONS, 0);
        self.starved = 0;
        for _ in 0..self.queue.len() {
            let Some(channel) = self.queue.pop_front() else { break };
            let Some(connection) = find(&mut self.connections, channel) else { continue };
            connection.queued = false;
            let before = connection.reader.total;
            let turn = connection.take_turn(&self.pool, completions);
            bytes += connection.reader.total - before;
            self.starved += usize::from(matches!(turn, Turn::Starved));
            match turn {
                Turn::Idle => {}
                Turn::More | Turn::Starved => enqueue(&mut self.queue, connection),
                Turn::Broken(error) => self.report_broken(channel, error, completions),
            }
            if completions.len() >= full || bytes >= BATCH_BYTES {
                break;
            }
        }
        bytes > 0
    }
}

impl Backend for Tcp {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let mut socket = socket::listen(address)?;
        let place = socket.local_addr()?;
        self.poll.registry().register(&mut socket, LISTENERS, Interest::READABLE)?;
        self.serial += 1;
        let port = Port(self.serial);
        self.listeners.push(Listener { port, socket, place });
        Ok((port, Address::from_socket(SCHEME, place)))
    }

    fn close(&mut self, port: Port) {
        for mut listener in self.listeners.extract_if(.., |listener| listener.port == port) {
            let _ = self.poll.registry().deregister(&mut listener.socket);
        }
        let accepted = self.connections.iter().filter(|(_, found)| found.port == Some(port));
        for channel in accepted.map(|(_, found)| found.channel).collect::<Vec<_>>() {
            self.disconnect(channel);
        }
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        match socket::dial(address)? {
            Ok(stream) => Ok(self.add(None, (stream, address.socket()?))?),
            Err(error) => {
                let channel = self.next_channel();
                self.stillborn.push((channel, broken(error)));
                Ok(channel)
            }
        }
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        let found = origin.connection.and_then(|channel| find(&mut self.connections, channel));
        let connection = found.ok_or_else(|| broken("the connection has closed"))?;
        Ok((connection.channel, Address::from_socket(SCHEME, connection.peer)))
    }

    fn establish(&mut self, channel: Channel) {
        self.handshakes.remove(&channel.0);
        if let Some(connection) = find(&mut self.connections, channel) {
            connection.reader.limit = self.pool.buffer_size();
        }
    }

    fn disconnect(&mut self, channel: Channel) {
        self.handshakes.remove(&channel.0);
        self.stillborn.retain(|(other, _)| *other != channel);
        if let Some(connection) = find(&mut self.connections, channel) {
            // Closing alone would leave it registered while a forked child holds a copy.
            let _ = self.poll.registry().deregister(&mut connection.stream);
            self.connections.remove(place(channel));
        }
    }

    fn limits(&self, _: Channel) -> Limits {
        let mut limits = Limits::default();
        limits.pieces = MOST_PIECES;
        limits
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let Some(connection) = find(&mut self.connections, channel) else {
            let failed = self.stillborn.iter().find(|(other, _)| *other == channel);
            let error = failed.map(|(_, error)| error.clone());
            return Err(Refusal::Broken(error.unwrap_or_else(|| broken("the connection closed"))));
        };
        let result = connection.send(head, body);
        if connection.has_failed() {
            enqueue(&mut self.queue, connection);
        }
        result
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let before = completions.len();
        while let Some(channel) = self.reported.pop() {
            self.disconnect(channel);
        }
        while let Some((channel, error)) = self.stillborn.pop() {
            completions.push(Completion::Broken(channel, error));
        }
        let news = self.find_work(completions);
        self.serve(completions) || news || completions.len() > before
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poll.registry().as_fd())
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        let now = Instant::now();
        self.polls_awake = 0;
        // Epoll may hold events whose edge the reactor has seen since our last poll.
        self.ask_epoll(now);
        let chores = !self.stillborn.is_empty() || !self.reported.is_empty();
        if chores || self.queue.len() > self.starved {
            return Some(Duration::ZERO);
        }
        let handshake = self.handshakes.first_key_value().map(|(_, deadline)| *deadline);
        let buffer = (self.starved > 0).then(|| now + RETRY_BUFFER);
        let due = [handshake, buffer, self.accept_at].into_iter().flatten().min();
        due.map(|due| due.saturating_duration_since(now))
    }
}
