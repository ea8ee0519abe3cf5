//! What happens on the sockets: connecting, accepting, waking and hanging up.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use netio_core::backend::{Channel, Completion, Port};
use netio_core::{Error, ErrorKind, Result};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SocketFlags};

use super::connections::{Connection, LISTENER, ShmBackend};
use super::control::{End, SharedControl};
use super::endpoint::ShmEndpoint;
use super::files::{self, ConnectionId};
use super::greeting::Greeting;
use crate::event_timer::EVENT_INTERVAL;
use crate::skeleton::connection_closed;

impl ShmBackend {
    fn add(
        &mut self,
        socket: OwnedFd,
        port: Option<Port>,
        endpoint: Option<ShmEndpoint>,
    ) -> Result<Channel> {
        let channel = Channel(self.connections.try_insert_with_key(|key| {
            let socket = self.base.resources.waiter.watch_as(socket, key)?;
            Ok(Connection { endpoint, socket, port, refusal: None, active: false })
        })?);
        if port.is_some() {
            self.handshakes.begin(channel, Instant::now());
        }
        Ok(channel)
    }

    /// Connects to the listener with this name, and sends it our greeting.
    pub(super) fn greet_listener(&mut self, name: &str) -> Result<Channel> {
        let (socket, id, file) =
            (files::dial(name)?, ConnectionId::new(), SharedControl::create()?);
        let control = SharedControl::map(&file, End::Dialer)?;
        let endpoint =
            ShmEndpoint::open(id, control, End::Dialer, &self.info, &self.base.resources)?;
        Greeting::new(id, self.base.scheme.library.version).send(&socket, &[file.as_fd()])?;
        self.add(socket, None, Some(endpoint))
    }

    /// True if a connection began or ended.
    ///
    /// Opening an endpoint is slow. So a crowd of newcomers gets three times as long as all else has
    /// had since the last look, up to a tick. They have a timeout to beat, and open links only slow down.
    pub(super) fn read_sockets(&mut self, now: Instant) -> bool {
        let share = 3 * now.saturating_duration_since(self.sockets_read);
        let until = now + share.max(EVENT_INTERVAL).min(self.base.resources.waiter.tick);
        let mut any = false;
        while self.read_ready_sockets(until) {
            any = true;
            if Instant::now() >= until {
                self.event_timer.request();
                break;
            }
        }
        self.sockets_read = Instant::now();
        any
    }

    /// As `read_sockets`, for one batch.
    fn read_ready_sockets(&mut self, until: Instant) -> bool {
        let mut keys = [0; 64];
        let count = self.base.resources.waiter.ready(&mut keys);
        if count == keys.len() {
            self.event_timer.request();
        }
        let mut any = false;
        for &key in &keys[..count] {
            if any && Instant::now() >= until {
                break;
            }
            any |= match key & LISTENER {
                0 => self.read_socket(Channel(key)),
                _ => self.admit(Port(key & !LISTENER)),
            };
        }
        any
    }

    fn admit(&mut self, port: Port) -> bool {
        // Without room, the dialer waits in the socket's backlog.
        let has_room = self.handshakes.room(Instant::now()) > 0;
        let Some(listener) = self.listeners.get(port.0).filter(|_| has_room) else { return false };
        let accepted =
            net::accept_with(&listener.socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK);
        let added = accepted
            .map_err(|cause| io::Error::from(cause).into())
            .and_then(|socket| self.add(socket, Some(port), None));
        if let Err(error) = added {
            self.base.warnings.warn(format_args!("cannot accept a peer: {error}"));
            return false;
        }
        if let Some((oldest, error)) = self.handshakes.pop_excess() {
            self.fail(oldest, error);
        }
        true
    }

    fn read_socket(&mut self, channel: Channel) -> bool {
        self.activate(channel);
        let Some(connection) = self.connections.get_mut(channel.0) else { return false };
        if connection.refusal.is_some() {
            return false;
        }
        let (origin, socket) = (connection.origin(channel), connection.socket.as_fd());
        let outcome = match &mut connection.endpoint {
            Some(endpoint) if endpoint.is_joined() => {
                match net::recv(socket, &mut [0; 1], RecvFlags::empty()) {
                    Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR) => return false,
                    _ => endpoint.finish((origin, socket), &mut self.base.pending),
                }
                Err(connection_closed())
            }
            _ => match Greeting::receive(socket) {
                Ok((theirs, file)) => self.handle_greeting(channel, &theirs, file),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    self.base.pending.push(Completion::Discarded);
                    Err(connection_closed())
                }
                Err(_) => Err(connection_closed()),
            },
        };
        match outcome {
            Ok(()) => self.base.pending.push(Completion::Ready(channel)),
            Err(error) => self.fail(channel, error),
        }
        true
    }

    fn handle_greeting(
        &mut self,
        channel: Channel,
        theirs: &Greeting,
        file: Option<OwnedFd>,
    ) -> Result<()> {
        let connection = self.connections.get_mut(channel.0).ok_or_else(connection_closed)?;
        let version = self.base.scheme.library.version;
        let ours = Greeting::new(theirs.id(), version);
        match &mut connection.endpoint {
            Some(endpoint) if theirs.version() == version => endpoint.join(),
            Some(_) => {
                connection.refusal = Some(other_version(theirs.version(), version));
                Ok(())
            }
            None if theirs.version() == version => {
                let control =
                    SharedControl::map(&file.ok_or_else(connection_closed)?, End::Listener)?;
                let endpoint = ShmEndpoint::open(
                    theirs.id(),
                    control,
                    End::Listener,
                    &self.info,
                    &self.base.resources,
                )
                .inspect_err(|error| match error.kind() {
                    ErrorKind::Io => log::debug!("cannot accept a peer: {error}"),
                    _ => self.base.warnings.warn(format_args!("cannot accept a peer: {error}")),
                })?;
                connection.endpoint.insert(endpoint).join()?;
                // The time that opening our endpoint took does not count against the peer.
                self.handshakes.begin(channel, Instant::now());
                Ok(ours.send(&connection.socket, &[])?)
            }
            None => {
                ours.send(&connection.socket, &[])?;
                self.base.pending.push(Completion::Discarded);
                Err(connection_closed())
            }
        }
    }
}

fn other_version(theirs: (u32, u32), ours: (u32, u32)) -> Error {
    let [theirs, ours] = [theirs, ours].map(|(major, minor)| format!("{major}.{minor}"));
    let cause = format!("the listener uses libfabric {theirs}, and this process {ours}");
    Error::new(ErrorKind::Refused, cause)
        .with_remedy("shared memory needs the same version at both ends")
}
