//! The backend itself: listeners and connections on one epoll instance, served in turn.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use mio::{Events, Poll};
use netio_core::backend::{
    Backend, Body, Channel, Completion, Landing, Limits, MAX_HEAD, Origin, Pool, Port, Quota,
    Refusal,
};
use netio_core::support::handshakes::Handshakes;
use netio_core::support::pace::Pace;
use netio_core::support::receive_buffer;
use netio_core::{Address, Config, Error, Result, Wait};

use crate::connection::{Connection, Turn, broken};
use crate::listeners::{LISTENER_TOKEN, Listeners};
use crate::socket::{self, SCHEME};
use crate::table::ConnectionTable;
use crate::writer::MAX_PIECES;

/// The bytes of a connection's turn. When many wait, it is less than the smallest socket buffer holds,
/// since otherwise their shares would follow the sizes that the kernel has given those buffers.
const LONG_TURN: u64 = 256 << 10;
const SHORT_TURN: u64 = 48 << 10;
const FEW_WAITING: usize = 8;

/// A poll ends once it has this many completions or bytes. Small batches reuse warm pages.
const BATCH_COMPLETIONS: usize = 64;
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_EVENTS: usize = 256;

/// With no more connections than this, trying to read each is cheaper than asking epoll first.
const FEW_CONNECTIONS: usize = 2;
/// After this many polls without a sleep, the reactor is taken to be spinning.
const SPINNING_AFTER: u32 = 4;
/// A spinning reactor still asks epoll once in this many polls, to find new connections.
const EPOLL_INTERVAL: u32 = 256;
/// After so long without a sleep, a few connections leave epoll. Coming back takes microseconds.
const UNWATCH_AFTER: Duration = Duration::from_millis(1);

/// How soon to try again when the pool had no buffer for a frame, or epoll no room.
const RETRY: Duration = Duration::from_millis(1);

pub struct Tcp {
    poll: Poll,
    events: Events,
    pool: Pool,
    _control_page: Quota,
    listeners: Listeners,
    connections: ConnectionTable,
    /// The incoming connections that have no link yet.
    handshakes: Handshakes<Channel>,
    /// How many of the queued connections only wait for a buffer.
    waiting_for_buffer: usize,
    /// Dials that failed at once, which the next poll reports.
    failed_dials: Vec<(Channel, Error)>,
    /// Connections that were reported as broken, which the next poll removes.
    reported: Vec<Channel>,
    polls_awake: u32,
    awake_since: Option<Instant>,
    announces: bool,
    /// Only for a reactor that may spin for a while.
    pace: Option<Pace>,
}

impl Tcp {
    pub fn new(config: &Config, pool: &Pool) -> Result<Tcp> {
        Ok(Tcp {
            poll: Poll::new()?,
            events: Events::with_capacity(BATCH_EVENTS),
            pool: pool.clone(),
            _control_page: pool.reserve(1)?,
            listeners: Listeners::default(),
            connections: ConnectionTable::default(),
            handshakes: Handshakes::new(config.peer_timeout, config.max_handshakes),
            waiting_for_buffer: 0,
            failed_dials: Vec::new(),
            reported: Vec::new(),
            polls_awake: 0,
            awake_since: None,
            announces: false,
            pace: (config.wait == Wait::Adaptive).then(Pace::default),
        })
    }

    #[cfg(test)]
    pub fn is_unwatched(&self) -> bool {
        self.connections.is_unwatched()
    }

    fn report_broken(&mut self, channel: Channel, error: Error, completions: &mut Vec<Completion>) {
        self.handshakes.end(channel);
        if let Some(connection) = self.connections.get_mut(channel) {
            connection.mark_broken();
            self.reported.push(channel);
            completions.push(Completion::Broken(channel, error));
        }
    }

    fn write(
        &mut self,
        channel: Channel,
        head: &[u8],
        body: Option<&Body>,
        more: bool,
    ) -> Result<(), Refusal> {
        let Some(connection) = self.connections.get_mut(channel) else {
            let failed = self.failed_dials.iter().find(|(other, _)| *other == channel);
            let error = failed.map(|(_, error)| error.clone());
            return Err(Refusal::Broken(error.unwrap_or_else(|| broken("the connection closed"))));
        };
        let result = connection.send(head, body, more);
        if connection.needs_turn() {
            self.connections.enqueue(channel);
        }
        result
    }

    /// Queues the connections that epoll has events for.
    fn ask_epoll(&mut self, now: Instant) {
        if self.poll.poll(&mut self.events, Some(Duration::ZERO)).is_err() {
            return;
        }
        for event in &self.events {
            match event.token() {
                LISTENER_TOKEN => self.listeners.mark_readable(now),
                _ => self.connections.handle_event(event),
            }
        }
    }

    /// Queues the connections that may have work. True if epoll had any event.
    fn find_work(&mut self, completions: &mut Vec<Completion>) -> bool {
        self.polls_awake += 1;
        let are_few = (1..=FEW_CONNECTIONS).contains(&self.connections.len())
            && self.listeners.accept_at().is_none()
            && self.handshakes.is_empty();
        let may_skip_epoll =
            are_few && (SPINNING_AFTER + 1..EPOLL_INTERVAL).contains(&self.polls_awake);
        if may_skip_epoll && self.connections.all_await_frames() {
            self.connections.enqueue_all_as_readable();
            return false;
        }
        if may_skip_epoll && self.connections.is_unwatched() {
            self.connections.probe();
            return false;
        }
        let now = Instant::now();
        if are_few && now >= *self.awake_since.get_or_insert(now) + UNWATCH_AFTER {
            self.connections.unwatch(self.poll.registry());
        }
        if self.connections.is_unwatched() {
            self.connections.probe();
        }
        self.polls_awake = self.polls_awake.min(SPINNING_AFTER);
        self.ask_epoll(now);
        self.listeners.accept(now, self.handshakes.room(now), |port, stream, peer| {
            let connection = Connection::new(Some(port), stream, peer, MAX_HEAD);
            self.handshakes.begin(self.connections.add(self.poll.registry(), connection)?, now);
            Ok(())
        });
        while let Some((channel, error)) = self.handshakes.pop_expired(now) {
            self.report_broken(channel, error, completions);
        }
        !self.events.is_empty()
    }

    /// Gives the queued connections a turn each, until the batch is full. True if any read bytes.
    fn serve(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (full, mut bytes) = (completions.len() + BATCH_COMPLETIONS, 0);
        self.waiting_for_buffer = 0;
        let turn_bytes =
            if self.connections.queue_len() > FEW_WAITING { SHORT_TURN } else { LONG_TURN };
        for _ in 0..self.connections.queue_len() {
            let Some((channel, connection)) = self.connections.dequeue() else { continue };
            let (before, lands) = (connection.reader.total, connection.reader.is_landing());
            let turn = connection.take_turn(channel, &self.pool, turn_bytes, completions);
            bytes += connection.reader.total - before;
            if lands && let Some(pace) = &mut self.pace {
                pace.count(connection.reader.total - before, Instant::now);
            }
            self.waiting_for_buffer += usize::from(matches!(turn, Turn::NoBuffer));
            match turn {
                Turn::Idle => {}
                Turn::More | Turn::NoBuffer => self.connections.enqueue(channel),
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
        self.listeners.open(self.poll.registry(), address)
    }

    fn close(&mut self, port: Port) {
        self.listeners.close(self.poll.registry(), port);
        for channel in self.connections.accepted_by(port) {
            self.disconnect(channel);
        }
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        match socket::dial(address)? {
            Ok(stream) => {
                let limit = self.pool.buffer_size();
                let connection = Connection::new(None, stream, address.socket()?, limit);
                Ok(self.connections.add(self.poll.registry(), connection)?)
            }
            Err(error) => {
                let channel = self.connections.unused_channel();
                self.failed_dials.push((channel, broken(error)));
                Ok(channel)
            }
        }
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        let closed = || broken("the connection has closed");
        let channel = origin.connection.ok_or_else(closed)?;
        let connection = self.connections.get_mut(channel).ok_or_else(closed)?;
        Ok((channel, Address::from_socket(SCHEME, connection.peer)))
    }

    fn establish(&mut self, channel: Channel) {
        self.handshakes.end(channel);
        if let Some(connection) = self.connections.get_mut(channel) {
            connection.reader.limit = self.pool.buffer_size();
            connection.reader.announces = self.announces;
            // The kernel's first window is less than a page. In a crowd, every link would then wait
            // with half a frame, and hold a page at each end. A failure costs only speed.
            let _ = receive_buffer::grow(connection.stream.as_fd(), 2 * self.pool.buffer_size());
        }
    }

    fn disconnect(&mut self, channel: Channel) {
        self.handshakes.end(channel);
        self.failed_dials.retain(|(other, _)| *other != channel);
        self.connections.remove(self.poll.registry(), channel);
    }

    fn limits(&self, _: Channel) -> Limits {
        let mut limits = Limits::default();
        (limits.pieces, limits.prefers_pairs) = (MAX_PIECES, true);
        limits
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        self.write(channel, head, body, false)
    }

    fn send_more(&mut self, channel: Channel, head: &[u8], body: &Body) -> Result<(), Refusal> {
        self.write(channel, head, Some(body), true)
    }

    fn announce_pieces(&mut self) {
        self.announces = true;
    }

    fn place(&mut self, channel: Channel, landing: Option<Landing>) {
        if let Some(connection) = self.connections.get_mut(channel) {
            connection.reader.place(landing);
            self.connections.enqueue(channel);
        }
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let before = completions.len();
        while let Some(channel) = self.reported.pop() {
            self.disconnect(channel);
        }
        while let Some((channel, error)) = self.failed_dials.pop() {
            completions.push(Completion::Broken(channel, error));
        }
        let had_events = self.find_work(completions);
        self.serve(completions) || had_events || completions.len() > before
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poll.registry().as_fd())
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        let now = Instant::now();
        if self.pace.as_ref().is_some_and(|pace| pace.expects_more(now)) {
            return Some(Duration::ZERO);
        }
        (self.polls_awake, self.awake_since) = (0, None);
        let is_blind = self.connections.watch(self.poll.registry()).is_err();
        // The reactor may have consumed our descriptor's edge since the last poll, and would then
        // not wake for the events that epoll already holds.
        self.ask_epoll(now);
        let pending = !self.failed_dials.is_empty() || !self.reported.is_empty();
        if pending || self.connections.queue_len() > self.waiting_for_buffer {
            return Some(Duration::ZERO);
        }
        let handshake = self.handshakes.next_deadline();
        let retry = (is_blind || self.waiting_for_buffer > 0).then(|| now + RETRY);
        let due = [handshake, retry, self.listeners.accept_at()].into_iter().flatten().min();
        due.map(|due| due.saturating_duration_since(now))
    }
}
