//! One connection, from the greetings on its socket to its end.

use std::mem;
use std::os::fd::AsFd;
use std::sync::Arc;

use netio_core::backend::{Channel, Completion, MAX_HEAD, Port};
use netio_core::{Error, ErrorKind, Result};

use crate::duplex::Half;
use crate::meeting::wrong_user;
use crate::ring::Corrupt;
use crate::session::{Resources, Session, Turn, create_half, open_half};
use crate::socket::{Input, Packet, Socket, kind};
use crate::sys::Mapping;

/// Of the packets, the status area and the records.
const VERSION: u32 = 1;
/// The most packets that a connection reads in one turn.
const TURN_PACKETS: usize = 16;

enum Stage {
    /// Waits for the peer's greeting. A dialer has sent its half, and a listener has not made one.
    Greeting(Option<Half<Mapping>>),
    Open(Box<Session>),
}

/// Why a connection is over.
pub enum End {
    /// The link may resume on another.
    Broken(Error),
    /// The peer has died, or cannot be believed any more.
    Gone(Error),
}

pub struct Connection {
    /// The listener that accepted it, unless it was dialled.
    pub port: Option<Port>,
    /// The peer's process, for an accepted connection.
    pub process: i32,
    stage: Stage,
    pub socket: Arc<Socket>,
    /// The socket may hold packets.
    pub readable: bool,
    /// The socket has closed. What is in the peer's ring is still to be delivered.
    hung_up: bool,
}

pub fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, cause)
}

impl Connection {
    pub fn dialled(socket: Socket) -> Result<Connection> {
        let (ours, file) = create_half()?;
        socket.send(kind::GREETING, VERSION, &[file.as_fd()])?;
        let (stage, socket) = (Stage::Greeting(Some(ours)), Arc::new(socket));
        Ok(Connection { port: None, process: 0, stage, socket, readable: false, hung_up: false })
    }

    pub fn accepted(socket: Socket, port: Port, process: i32) -> Connection {
        let (stage, socket) = (Stage::Greeting(None), Arc::new(socket));
        Connection { port: Some(port), process, stage, socket, readable: true, hung_up: false }
    }

    #[inline]
    pub fn session(&mut self) -> Option<&mut Session> {
        self.open().map(|(session, _)| session)
    }

    /// The session and its socket, once the ends have greeted each other.
    #[inline]
    pub fn open(&mut self) -> Option<(&mut Session, &Socket)> {
        match &mut self.stage {
            Stage::Open(session) => Some((session, &self.socket)),
            Stage::Greeting(_) => None,
        }
    }

    /// True if the connection needs no turn until its socket is readable.
    pub fn try_sleep(&mut self) -> bool {
        !self.readable && !self.hung_up && self.session().is_none_or(Session::try_sleep)
    }

    /// Returns how the turn ended, and the bytes that moved.
    #[inline]
    pub fn take_turn(
        &mut self,
        channel: Channel,
        resources: &Resources,
        bytes: u64,
        completions: &mut Vec<Completion>,
    ) -> Result<(Turn, u64), End> {
        if self.readable {
            self.read_socket(channel, resources, completions)?;
        }
        let Stage::Open(session) = &mut self.stage else { return Ok((Turn::Drained, 0)) };
        let way = (&*self.socket, channel, self.port);
        match session.take_turn(way, resources, bytes, completions) {
            Err(corrupt) => Err(violation(corrupt, completions)),
            Ok(Turn::Drained) if self.hung_up && session.duplex.has_peer_left() => Err(closed()),
            Ok(Turn::Drained) if self.hung_up => Err(End::Gone(Error::new(
                ErrorKind::PeerLost,
                "the peer's process or reactor has ended",
            ))),
            Ok(turn) => Ok((turn, mem::take(&mut session.moved))),
        }
    }

    fn read_socket(
        &mut self,
        channel: Channel,
        resources: &Resources,
        completions: &mut Vec<Completion>,
    ) -> Result<(), End> {
        for _ in 0..TURN_PACKETS {
            match (self.socket.receive(), &mut self.stage) {
                (Input::Packet(packet), Stage::Open(session)) => {
                    if session.handle_packet(&self.socket, packet, resources) {
                        completions.push(Completion::Ready(channel));
                    }
                }
                (Input::Packet(packet), Stage::Greeting(ours)) => {
                    let ours = ours.take();
                    let session =
                        self.handle_greeting(packet, ours, resources).map_err(End::Broken)?;
                    self.stage = Stage::Open(Box::new(session));
                    completions.push(Completion::Ready(channel));
                }
                (Input::Garbage, _) => {
                    return Err(violation(
                        Corrupt("it sent something that is not a packet"),
                        completions,
                    ));
                }
                (Input::Closed, Stage::Greeting(_)) => return Err(closed()),
                (last, _) => {
                    (self.readable, self.hung_up) = (false, matches!(last, Input::Closed));
                    break;
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn handle_greeting(
        &self,
        packet: Packet,
        ours: Option<Half<Mapping>>,
        resources: &Resources,
    ) -> Result<Session> {
        let theirs = read_greeting(packet);
        if let Some(ours) = ours {
            return Ok(Session::new(ours, theirs?, resources.buffers.buffer_size()));
        }
        let answered = theirs.and_then(|theirs| {
            let (ours, file) = create_half()?;
            self.socket.send(kind::GREETING, VERSION, &[file.as_fd()])?;
            Ok(Session::new(ours, theirs, MAX_HEAD))
        });
        if answered.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfResources) {
            let _ = self.socket.send(kind::NO_RESOURCES, 0, &[]);
        }
        answered
    }
}

/// A later version greets with a higher number, and keeps to the lower of the two.
fn read_greeting(packet: Packet) -> Result<Half<Mapping>> {
    match (packet.kind, packet.files.first()) {
        (kind::GREETING, Some(file)) if packet.value >= VERSION => open_half(file.as_fd()),
        (kind::GREETING, None) if packet.lost_files => {
            Err(std::io::Error::from(rustix::io::Errno::MFILE).into())
        }
        (kind::NO_RESOURCES, _) => Err(Error::new(
            ErrorKind::OutOfResources,
            "the listener has no memory or descriptors for another link",
        )),
        (kind::WRONG_USER, _) => Err(wrong_user()),
        _ => Err(Error::new(ErrorKind::Protocol, "the peer did not begin with a greeting")),
    }
}

fn closed() -> End {
    End::Broken(broken("the peer closed the connection"))
}

#[cold]
fn violation(Corrupt(what): Corrupt, completions: &mut Vec<Completion>) -> End {
    completions.push(Completion::Discarded);
    End::Gone(Error::new(
        ErrorKind::Protocol,
        format_args!("the peer broke the rules of shm://: {what}"),
    ))
}
