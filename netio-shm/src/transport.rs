//! The backend itself: polls the rings of busy connections, and leaves the rest to epoll.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use mio::{Events, Poll};
use netio_core::backend::{
    Backend, Body, Channel, Completion, Landing, Limits, Offer, Origin, Pool, Port, Quota, Refusal,
};
use netio_core::support::handshakes::Handshakes;
use netio_core::{Address, Config, Error, ErrorKind, Result};
use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::connection::{Connection, End, broken};
use crate::listeners::{LISTENER_TOKEN, Listeners};
use crate::meeting::Folder;
use crate::session::{Resources, Session, Turn};
use crate::socket::{Socket, kind};
use crate::sys::credentials;
use crate::table::Table;

const SCHEME: &str = "shm";

/// Up to so many connections are all polled for as long as the reactor is awake. Among more, one is
/// parked after `PARK_AFTER` idle turns.
const FEW: usize = 8;
const PARK_AFTER: u32 = 256;

/// The bytes of a connection's turn. Among many it is less than a medium ring holds, so that their
/// shares do not follow the sizes of their rings.
const LONG_TURN: u64 = 256 << 10;
const SHORT_TURN: u64 = 64 << 10;

/// A poll ends once it has this many completions or bytes. Small batches reuse warm pages.
const BATCH_COMPLETIONS: usize = 64;
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_EVENTS: usize = 256;

/// While something waits on a socket, epoll is asked once for so many turns, where each 4 KiB that
/// moved counts as a turn too. Otherwise it is asked at each tick of the coarse clock.
const TURNS_PER_EPOLL: u64 = 64;

/// How soon to try again when the pool had no buffer for a frame.
const RETRY_BUFFER: Duration = Duration::from_millis(1);

pub struct Shm {
    poll: Poll,
    events: Events,
    folder: Folder,
    resources: Resources,
    _control_page: Quota,
    listeners: Listeners,
    connections: Table,
    /// The incoming connections that have no link yet.
    handshakes: Handshakes<Channel>,
    /// The connections that have ended, which the next poll reports.
    ended: Vec<(Channel, End)>,
    /// How many of the polled connections only wait for a buffer.
    waiting_for_buffer: usize,
    has_slept: bool,
    /// When epoll was last asked, by the coarse clock, and the turns since.
    last_epoll: Timespec,
    turns: u64,
}

impl Shm {
    pub fn new(config: &Config, pool: &Pool) -> Result<Shm> {
        Ok(Shm {
            poll: Poll::new()?,
            events: Events::with_capacity(BATCH_EVENTS),
            folder: Folder::new(config),
            resources: Resources::new(pool),
            _control_page: pool.reserve(1)?,
            listeners: Listeners::default(),
            connections: Table::default(),
            handshakes: Handshakes::new(config.peer_timeout, config.max_handshakes),
            ended: Vec::new(),
            waiting_for_buffer: 0,
            has_slept: false,
            last_epoll: Timespec::default(),
            turns: 0,
        })
    }

    /// `None` before the greetings and after the end. A completion follows in either case.
    #[inline]
    fn open(&mut self, channel: Channel) -> Option<(&mut Session, &Socket)> {
        self.connections.unpark(channel)?.open()
    }

    /// True if epoll had any event.
    fn ask_epoll(&mut self, now: Instant) -> bool {
        if self.poll.poll(&mut self.events, Some(Duration::ZERO)).is_err() {
            return true;
        }
        for event in &self.events {
            if event.token() == LISTENER_TOKEN {
                self.listeners.accept_at.get_or_insert(now);
            } else if let Some(connection) =
                self.connections.unpark(Channel(event.token().0 as u64))
            {
                connection.readable = true;
            }
        }
        !self.events.is_empty()
    }

    #[inline]
    fn is_epoll_due(&self, tick: Timespec) -> bool {
        let waits_on_socket = || {
            self.connections.polled() < self.connections.len()
                || !self.handshakes.is_empty()
                || self.listeners.accept_at.is_some()
        };
        self.has_slept
            || tick != self.last_epoll
            || (self.turns >= TURNS_PER_EPOLL && waits_on_socket())
    }

    /// True if a socket had news.
    fn read_sockets(&mut self, tick: Timespec) -> bool {
        let now = Instant::now();
        if std::mem::take(&mut self.has_slept) && self.connections.len() <= FEW {
            self.connections.unpark_all();
        }
        self.resources.ticks += u64::from(tick != self.last_epoll);
        (self.last_epoll, self.turns) = (tick, 0);
        let had_events = self.ask_epoll(now);
        let accepted = self.listeners.accept(now, self.handshakes.room(now), |port, socket| {
            let peer = credentials(socket.as_fd())?;
            if !self.folder.admits(peer.uid) {
                self.resources
                    .warnings
                    .borrow_mut()
                    .warn(format_args!("refused user {} on shm://; see shm_group", peer.uid));
                let _ = socket.send(kind::WRONG_USER, 0, &[]);
                return Ok(());
            }
            let connection = Connection::accepted(socket, port, peer.pid);
            self.handshakes.begin(self.connections.add(self.poll.registry(), connection)?, now);
            Ok(())
        });
        if let Err(cause) = accepted {
            self.resources
                .warnings
                .borrow_mut()
                .warn(Error::from(cause).during("accept on", "shm://"));
        }
        while let Some((channel, error)) = self.handshakes.pop_expired(now) {
            self.ended.push((channel, End::Broken(error)));
        }
        had_events
    }

    /// Gives the polled connections a turn each, until the batch is full. True if bytes moved.
    #[inline]
    fn serve(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (full, mut bytes) = (completions.len() + BATCH_COMPLETIONS, 0);
        let is_crowded = self.connections.len() > FEW;
        let turn_bytes = if self.connections.polled() > FEW { SHORT_TURN } else { LONG_TURN };
        self.waiting_for_buffer = 0;
        for _ in 0..self.connections.polled() {
            self.connections.visit_next(|channel, entry| {
                match entry.connection.take_turn(channel, &self.resources, turn_bytes, completions)
                {
                    Ok((turn, moved)) => {
                        bytes += moved;
                        self.waiting_for_buffer += usize::from(turn == Turn::NoBuffer);
                        entry.idle_turns =
                            if moved > 0 { 0 } else { entry.idle_turns.saturating_add(1) };
                        // Before the greeting, only the socket can bring work.
                        let may_park = (is_crowded && entry.idle_turns >= PARK_AFTER)
                            || entry.connection.session().is_none();
                        !(may_park && entry.try_park())
                    }
                    Err(end) => {
                        self.ended.push((channel, end));
                        false
                    }
                }
            });
            self.turns += 1;
            if completions.len() >= full || bytes >= BATCH_BYTES {
                break;
            }
        }
        self.turns += 1 + (bytes >> 12);
        bytes > 0
    }

    #[cold]
    fn report_ends(&mut self, completions: &mut Vec<Completion>) {
        while let Some((channel, end)) = self.ended.pop() {
            if let End::Broken(error) = &end
                && error.kind() == ErrorKind::OutOfResources
            {
                self.resources
                    .warnings
                    .borrow_mut()
                    .warn(error.clone().during("link on", "shm://"));
            }
            self.disconnect(channel);
            completions.push(match end {
                End::Broken(error) => Completion::Broken(channel, error),
                End::Gone(error) => Completion::Gone(channel, error),
            });
        }
    }
}

impl Backend for Shm {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let port = self.listeners.open(self.poll.registry(), &self.folder, address)?;
        Ok((port, Address::from_name(SCHEME, address.name()?)))
    }

    fn close(&mut self, port: Port) {
        self.listeners.close(self.poll.registry(), port);
        for channel in self.connections.accepted_by(port) {
            self.disconnect(channel);
        }
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        match self.folder.dial(address).and_then(Connection::dialled) {
            Ok(connection) => Ok(self.connections.add(self.poll.registry(), connection)?),
            Err(error) if error.kind() == ErrorKind::Io => {
                let channel = self.connections.unused_channel();
                self.ended.push((channel, End::Broken(error)));
                Ok(channel)
            }
            Err(error) => Err(error),
        }
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        let closed = || broken("the connection has closed");
        let channel = origin.connection.ok_or_else(closed)?;
        let process = self.connections.unpark(channel).ok_or_else(closed)?.process;
        Ok((channel, Address::from_name(SCHEME, &format!("{process}-{:x}", channel.0))))
    }

    fn establish(&mut self, channel: Channel) {
        self.handshakes.end(channel);
        if let Some(session) = self.connections.unpark(channel).and_then(Connection::session) {
            session.incoming.limit = self.resources.buffers.buffer_size();
            session.incoming.announces = self.resources.in_place;
        }
    }

    /// The peer still gets the frames that are whole in the ring.
    fn disconnect(&mut self, channel: Channel) {
        self.handshakes.end(channel);
        self.ended.retain(|(other, _)| *other != channel);
        if let Some(mut connection) = self.connections.remove(self.poll.registry(), channel) {
            connection.session().into_iter().for_each(|session| session.duplex.leave());
        }
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let (session, socket) = self.open(channel).ok_or(Refusal::Busy)?;
        session.send(socket, head, body)
    }

    fn limits(&self, _: Channel) -> Limits {
        let mut limits = Limits::default();
        (limits.lends, limits.reports_breaks) = (true, true);
        limits
    }

    fn offer(&mut self, channel: Channel, body: &Body) -> Offer {
        self.open(channel).map_or(Offer::Pending, |(session, socket)| session.offer(socket, body))
    }

    fn lend(
        &mut self,
        channel: Channel,
        head: &[u8],
        body: &Body,
        more: bool,
    ) -> Result<(), Refusal> {
        let (session, socket) = self.open(channel).ok_or(Refusal::Busy)?;
        session.lend(socket, head, body, more)
    }

    fn announce_pieces(&mut self) {
        self.resources.in_place = true;
    }

    fn place(&mut self, channel: Channel, landing: Option<Landing>) {
        if let Some((session, _)) = self.open(channel) {
            session.incoming.place(landing);
        }
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let before = completions.len();
        // An end is reported a poll after its last frames, whose link may need the connection.
        if !self.ended.is_empty() {
            self.report_ends(completions);
        }
        let tick = clock_gettime(ClockId::MonotonicCoarse);
        let had_events = self.is_epoll_due(tick) && self.read_sockets(tick);
        self.serve(completions) || had_events || completions.len() > before
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poll.registry().as_fd())
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        let now = Instant::now();
        self.has_slept = true;
        self.resources.buffers.trim();
        // The reactor may have consumed our descriptor's edge since the last poll, and would then
        // not wake for the events that epoll already holds.
        if self.ask_epoll(now) || !self.ended.is_empty() {
            return Some(Duration::ZERO);
        }
        for _ in 0..self.connections.polled() {
            self.connections.visit_next(|_, entry| !entry.try_park());
        }
        if self.connections.polled() > self.waiting_for_buffer {
            return Some(Duration::ZERO);
        }
        let buffer = (self.waiting_for_buffer > 0).then(|| now + RETRY_BUFFER);
        let due = [self.handshakes.next_deadline(), buffer, self.listeners.accept_at];
        due.into_iter().flatten().min().map(|due| due.saturating_duration_since(now))
    }
}
