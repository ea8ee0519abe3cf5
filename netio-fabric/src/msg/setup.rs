//! Connecting, accepting, and the events that they give.

use std::net::SocketAddr;
use std::time::Instant;

use netio_core::backend::{Channel, Completion, Origin, Port};
use netio_core::{Address, Error, ErrorKind, Result};

use super::hub::Token;
use super::{Connected, Connection, State, closed};
use crate::names;
use crate::ofi::{Event, Info, Request};

/// Starts what each end sends as it connects. An RDM endpoint on the same provider would take the
/// connection too, and must be told apart.
const MAGIC: [u8; 8] = *b"netiomsg";

fn greeting(token: Token) -> Vec<u8> {
    [&MAGIC[..], &token.to_le_bytes()].concat()
}

fn token_in(greeting: &[u8]) -> Option<Token> {
    greeting.strip_prefix(&MAGIC)?.first_chunk().copied().map(Token::from_le_bytes)
}

fn mismatch() -> Error {
    Error::new(ErrorKind::Refused, "what listens there is not a netio listener on MSG endpoints")
        .with_remedy("use the same scheme at both ends")
}

impl Connected {
    /// Adds a connection whose endpoint is open, but not yet connected.
    fn add(
        &mut self,
        hub: usize,
        info: &mut Info,
        port: Option<Port>,
        peer: SocketAddr,
        theirs: Token,
    ) -> Result<Channel> {
        let ours = self.hubs[hub].new_token();
        let state = State::Connecting;
        let connection =
            Connection { hub, ours, theirs, state, port, peer, unproven: Some(Instant::now()) };
        let channel = Channel(self.connections.insert(connection));
        let origin = Origin::new(port, Some(channel));
        let started = self.hubs[hub].add(ours, info, origin).and_then(|endpoint| match port {
            Some(_) => endpoint.accept(&greeting(ours)),
            None => endpoint.connect(&names::encode(peer), &greeting(ours)),
        });
        self.look_at_events = true;
        started.inspect_err(|_| self.remove(channel))?;
        Ok(channel)
    }

    pub(super) fn dial(&mut self, address: &Address) -> Result<Channel> {
        let (source, peer) = names::route(address)?;
        let (hub, mut info) = self.hub_at(source, address.domain())?;
        info.set_destination(&names::encode(peer));
        self.add(hub, &mut info, None, peer, 0)
    }

    pub(super) fn read_events(&mut self, hub: usize) -> bool {
        let mut any = false;
        for _ in 0..64 {
            let Some(event) = self.hubs[hub].events.read() else { return any };
            any = true;
            match event {
                Event::Request(_) => {}
                Event::Connected(id, data) => self.connected(hub, id, &data),
                Event::Shutdown(id) => self.broken(hub, id, closed()),
                Event::Failed(id, error) => self.broken(hub, id, error.into()),
            }
        }
        self.look_at_events = true;
        any
    }

    pub(super) fn next_listener(&self, after: Option<Port>) -> Option<Port> {
        let keys = self.listeners.iter().map(|(key, _)| key);
        keys.filter(|key| after.is_none_or(|port| *key > port.0)).min().map(Port)
    }

    pub(super) fn read_requests(&mut self, port: Port) -> bool {
        for count in 0..64 {
            match self.listeners.get(port.0).and_then(|listener| listener.events.read()) {
                Some(Event::Request(request)) => self.admit(port.0, request),
                Some(_) => {}
                None => return count > 0,
            }
        }
        self.look_at_events = true;
        true
    }

    fn admit(&mut self, port: u64, mut request: Request) {
        let Some(listener) = self.listeners.get(port) else { return };
        let peer = names::decode(request.info.destination());
        let (Some(theirs), Some(peer)) = (token_in(&request.data), peer) else {
            let _ = listener.endpoint.reject(request, &MAGIC);
            return self.news.push(Completion::Discarded);
        };
        if let Err(error) =
            self.add(listener.hub, &mut request.info, Some(Port(port)), peer, theirs)
        {
            log::debug!("cannot accept {peer}: {error}");
        }
        let waiting = self.connections.iter().filter(|(_, connection)| connection.port.is_some());
        let waiting = Vec::from_iter(
            waiting.filter_map(|(key, connection)| Some((connection.unproven?, key))),
        );
        if waiting.len() > self.supplies.config.max_handshakes
            && let Some(&(_, oldest)) = waiting.iter().min()
        {
            self.fail(
                Channel(oldest),
                Error::new(ErrorKind::OutOfResources, "too many handshakes are unfinished"),
            );
        }
    }

    fn connected(&mut self, hub: usize, id: usize, data: &[u8]) {
        let Some(channel) = self.hubs[hub].channel(id) else { return };
        let Some(connection) = self.connections.get_mut(channel.0) else { return };
        if !matches!(connection.state, State::Connecting) {
            return;
        }
        connection.state = match (connection.port, token_in(data)) {
            (Some(_), _) => State::Open,
            (None, Some(theirs)) => {
                connection.theirs = theirs;
                State::Open
            }
            (None, None) => State::Hopeless(mismatch()),
        };
        self.news.push(Completion::Ready(channel));
    }

    fn broken(&mut self, hub: usize, id: usize, error: Error) {
        let Some(channel) = self.hubs[hub].channel(id) else { return };
        if !self
            .connections
            .get(channel.0)
            .is_some_and(|connection| matches!(connection.state, State::Hopeless(_)))
        {
            self.fail(channel, error);
        }
    }
}
