//! What happens on the sockets: connecting, accepting, waking and hanging up.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use netio_core::backend::{Channel, Completion, Port};
use netio_core::{Error, ErrorKind, Result};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SocketFlags};

use super::board::{Board, End};
use super::files::{self, Id};
use super::greeting::Greeting;
use super::pipe::Pipe;
use super::{Connection, LISTENER, SharedMemory, closed};
use crate::wait::EVENT_INTERVAL;

impl SharedMemory {
    fn add(&mut self, socket: OwnedFd, port: Option<Port>, pipe: Option<Pipe>) -> Result<Channel> {
        let socket = self.supplies.waiter.watch_as(socket, self.connections.next_key())?;
        let unproven = port.map(|_| Instant::now());
        let connection = Connection { pipe, socket, port, unproven, refusal: None };
        Ok(Channel(self.connections.insert(connection)))
    }

    pub(super) fn dial(&mut self, name: &str) -> Result<Channel> {
        let (socket, id, file) = (files::dial(name)?, Id::new(), Board::create()?);
        let board = Board::map(&file, End::Dialer)?;
        let pipe = Pipe::open(id, board, End::Dialer, &self.info, &self.supplies)?;
        Greeting::new(id, self.scheme.library.version).send(&socket, &[file.as_fd()])?;
        self.add(socket, None, Some(pipe))
    }

    /// True if a connection began or ended.
    pub(super) fn read_sockets(&mut self) -> bool {
        let mut keys = [0; 64];
        let count = self.supplies.waiter.ready(&mut keys);
        self.look = count == keys.len();
        let (mut any, started) = (false, Instant::now());
        for &key in &keys[..count] {
            // Opening an endpoint is slow, and a crowd of new peers must not hold up the others.
            if any && started.elapsed() > EVENT_INTERVAL {
                self.look = true;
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
        let Some(listener) = self.listeners.get(port.0) else { return false };
        let accepted =
            net::accept_with(&listener.socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK);
        let added = accepted
            .map_err(|cause| io::Error::from(cause).into())
            .and_then(|socket| self.add(socket, Some(port), None));
        if let Err(error) = added {
            self.complaints.make(format_args!("cannot accept a peer: {error}"));
            return false;
        }
        self.look = true;
        let waiting = self.connections.iter().filter_map(|(key, it)| Some((it.unproven?, key)));
        let waiting = Vec::from_iter(waiting);
        if waiting.len() > self.supplies.config.max_handshakes
            && let Some(&(_, oldest)) = waiting.iter().min()
        {
            let error = Error::new(ErrorKind::OutOfResources, "too many handshakes are unfinished");
            self.fail(Channel(oldest), error);
        }
        true
    }

    fn read_socket(&mut self, channel: Channel) -> bool {
        let Some(connection) = self.connections.get_mut(channel.0) else { return false };
        if connection.refusal.is_some() {
            return false;
        }
        let (origin, socket) = (connection.origin(channel), connection.socket.as_fd());
        let outcome = match &mut connection.pipe {
            Some(pipe) if pipe.is_joined() => {
                match net::recv(socket, &mut [0; 1], RecvFlags::empty()) {
                    Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR) => return false,
                    _ => pipe.finish((origin, socket), &mut self.news),
                }
                Err(closed())
            }
            _ => match Greeting::receive(socket) {
                Ok((theirs, board)) => self.greeted(channel, &theirs, board),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    self.news.push(Completion::Discarded);
                    Err(closed())
                }
                Err(_) => Err(closed()),
            },
        };
        match outcome {
            Ok(()) => self.news.push(Completion::Ready(channel)),
            Err(error) => self.fail(channel, error),
        }
        true
    }

    fn greeted(
        &mut self,
        channel: Channel,
        theirs: &Greeting,
        file: Option<OwnedFd>,
    ) -> Result<()> {
        let connection = self.connections.get_mut(channel.0).ok_or_else(closed)?;
        let version = self.scheme.library.version;
        let ours = Greeting::new(theirs.id(), version);
        match &mut connection.pipe {
            Some(pipe) if theirs.version() == version => pipe.join(),
            Some(_) => {
                connection.refusal = Some(other_version(theirs.version(), version));
                Ok(())
            }
            None if theirs.version() == version => {
                let board = Board::map(&file.ok_or_else(closed)?, End::Listener)?;
                let pipe =
                    Pipe::open(theirs.id(), board, End::Listener, &self.info, &self.supplies)
                        .inspect_err(|error| match error.kind() {
                            ErrorKind::Io => log::debug!("cannot accept a peer: {error}"),
                            _ => {
                                self.complaints.make(format_args!("cannot accept a peer: {error}"))
                            }
                        })?;
                connection.pipe.insert(pipe).join()?;
                // The time that we took does not count against the peer.
                connection.unproven = Some(Instant::now());
                Ok(ours.send(&connection.socket, &[])?)
            }
            None => {
                ours.send(&connection.socket, &[])?;
                self.news.push(Completion::Discarded);
                Err(closed())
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
