//! Connecting, accepting, and the events that they give.

use std::net::SocketAddr;
use std::time::Instant;

use netio_core::backend::{Channel, Completion, Origin, Port};
use netio_core::{Error, ErrorKind, Result};

use super::connections::{Connection, ConnectionState, MsgBackend};
use super::group::{Remote, Token};
use crate::ofi::{Event, Info, Request};
use crate::skeleton::connection_closed;
use crate::sockaddr;

/// The start of the greeting that each end sends as it connects. An RDM endpoint on the same
/// provider would accept the connection too, and must be told apart.
const MAGIC: [u8; 8] = *b"netiomsg";

/// The most events that one poll reads from one queue.
const MAX_EVENTS: usize = 64;

/// Follows the token if this end counts receives. The first release ends its greeting before that.
const COUNTS_RECEIVES: [u8; 8] = *b"receives";

fn greeting(token: Token, counts_receives: bool) -> Vec<u8> {
    [&MAGIC[..], &token.to_le_bytes(), if counts_receives { &COUNTS_RECEIVES } else { &[] }]
        .concat()
}

fn parse(greeting: &[u8]) -> Option<Remote> {
    let (token, rest) = greeting.strip_prefix(&MAGIC)?.split_first_chunk()?;
    let counts_receives = rest.starts_with(&COUNTS_RECEIVES);
    Some(Remote { token: Token::from_le_bytes(*token), counts_receives })
}

fn mismatch() -> Error {
    Error::new(ErrorKind::Refused, "what listens there is not a netio listener on MSG endpoints")
        .with_remedy("use the same scheme at both ends")
}

impl MsgBackend {
    /// Adds a connection whose endpoint is open, but not yet connected.
    pub(super) fn add(
        &mut self,
        domain: usize,
        info: &mut Info,
        port: Option<Port>,
        peer: SocketAddr,
        remote: Remote,
    ) -> Result<Channel> {
        let place = self.domains[domain].place(&self.base.resources);
        let state = ConnectionState::Connecting;
        let connection = Connection { domain, place, remote, state, port, peer };
        let channel = Channel(self.connections.insert(connection));
        let deadlines = if port.is_some() { &mut self.handshakes } else { &mut self.dials };
        deadlines.begin(channel, Instant::now());
        let origin = Origin::new(port, Some(channel));
        let greeting = greeting(place.token, self.base.scheme.traits.own_receives);
        let started = self.domains[domain].add(place, origin, info).and_then(|group| {
            if port.is_none() {
                return Ok(group
                    .endpoint(place.token)
                    .connect(&sockaddr::encode(peer), &greeting)?);
            }
            group.start_receiving(place.token, channel, remote)?;
            Ok(group.endpoint(place.token).accept(&greeting)?)
        });
        self.event_timer.request();
        started.inspect_err(|_| self.remove(channel))?;
        Ok(channel)
    }

    pub(super) fn read_events(&mut self, domain: usize) -> bool {
        let mut any = false;
        for _ in 0..MAX_EVENTS {
            let Some(event) = self.domains[domain].events.read() else { return any };
            any = true;
            match event {
                Event::Request(_) => {}
                Event::Connected(id, data) => self.handle_connected(domain, id, &data),
                Event::Shutdown(id) => self.handle_broken(domain, id, connection_closed()),
                Event::Failed(id, error) => self.handle_broken(domain, id, error.into()),
            }
        }
        self.event_timer.request();
        any
    }

    /// Answers every listener's connection requests. True if there were any.
    pub(super) fn read_all_requests(&mut self, now: Instant) -> bool {
        let (mut any, mut after) = (false, None);
        while let Some(port) = self.next_listener(after) {
            any |= self.read_requests(port, self.handshakes.room(now));
            after = Some(port);
        }
        any
    }

    fn next_listener(&self, after: Option<Port>) -> Option<Port> {
        let keys = self.listeners.iter().map(|(key, _)| key);
        keys.filter(|key| after.is_none_or(|port| *key > port.0)).min().map(Port)
    }

    /// Answers up to `room` requests. The others wait in the provider, or in the kernel's backlog.
    pub(super) fn read_requests(&mut self, port: Port, room: usize) -> bool {
        let mut count = 0;
        for _ in 0..MAX_EVENTS {
            let Some(listener) = self.listeners.get(port.0).filter(|_| count < room) else { break };
            match listener.events.read() {
                Some(Event::Request(request)) => {
                    self.admit(port.0, request);
                    count += 1;
                }
                Some(_) => {}
                // The tcp providers accept one socket at each read, which yields no event yet.
                None if listener.events.is_busy() => {}
                None => break,
            }
        }
        count > 0
    }

    fn admit(&mut self, port: u64, mut request: Request) {
        let Some(listener) = self.listeners.get(port) else { return };
        let peer = sockaddr::decode(request.info.destination());
        let (Some(remote), Some(peer)) = (parse(&request.data), peer) else {
            let _ = listener.endpoint.reject(request, &MAGIC);
            return self.base.pending.push(Completion::Discarded);
        };
        if let Err(error) = self.domains[listener.domain].check_room() {
            let _ = listener.endpoint.reject(request, &MAGIC);
            return self.base.warnings.warn(format_args!("cannot accept {peer}: {error}"));
        }
        if let Err(error) =
            self.add(listener.domain, &mut request.info, Some(Port(port)), peer, remote)
        {
            match error.kind() {
                ErrorKind::Io => log::debug!("cannot accept {peer}: {error}"),
                _ => self.base.warnings.warn(format_args!("cannot accept {peer}: {error}")),
            }
        }
        if let Some((oldest, error)) = self.handshakes.pop_excess() {
            self.fail(oldest, error);
        }
    }

    fn handle_connected(&mut self, domain: usize, id: usize, data: &[u8]) {
        let Some(channel) = self.domains[domain].channel(id) else { return };
        let Some(connection) = self.connections.get_mut(channel.0) else { return };
        if !matches!(connection.state, ConnectionState::Connecting) {
            return;
        }
        self.dials.end(channel);
        let (group, token) =
            (self.domains[domain].activate(connection.place.group), connection.place.token);
        let started = match (connection.port, parse(data)) {
            (Some(_), _) => Ok(()),
            // A listener never sends first, so these receives are in time.
            (None, Some(remote)) => {
                connection.remote = remote;
                group.start_receiving(token, channel, remote)
            }
            (None, None) => Err(mismatch()),
        };
        // SAFETY: this is that event.
        unsafe { group.handle_connected(token) };
        connection.state = match started {
            Ok(()) => ConnectionState::Open,
            Err(error) if error.kind() == ErrorKind::Io => return self.fail(channel, error),
            Err(error) => ConnectionState::Unusable(error),
        };
        self.base.pending.push(Completion::Ready(channel));
    }

    fn handle_broken(&mut self, domain: usize, id: usize, error: Error) {
        let Some(channel) = self.domains[domain].channel(id) else { return };
        match self.connections.get_mut(channel.0).map(|connection| &mut connection.state) {
            Some(ConnectionState::Unusable(_)) => return,
            Some(ConnectionState::Connecting) | None => {}
            Some(state) => *state = ConnectionState::Ended,
        }
        self.fail(channel, error);
    }
}
