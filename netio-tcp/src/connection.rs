//! One connection, from its first packet to its last frame.

use std::io;
use std::net::SocketAddr;

use mio::event::Event;
use mio::net::TcpStream;
use netio_core::backend::{Body, Channel, Completion, Origin, Pool, Port, Refusal};
use netio_core::{Error, ErrorKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::reader::{Arrived, Reader, Stop, discard_input};
use crate::socket;
use crate::writer::Writer;

/// The most frames that a connection delivers before the next has its turn.
const TURN_FRAMES: usize = 16;

enum ConnectionState {
    Connecting,
    Open,
    /// Nothing more can be written. What has arrived is still to be delivered.
    Failed(io::Error),
    /// `Broken` has been reported.
    Broken,
}

/// How a connection's turn ended.
pub enum Turn {
    /// The connection waits for an epoll event, or for the place of a piece.
    Idle,
    /// The connection has more to deliver.
    More,
    /// The connection waits for a buffer from the pool.
    NoBuffer,
    Broken(Error),
}

pub struct Connection {
    /// The listener that accepted it, unless it was dialled.
    pub port: Option<Port>,
    pub peer: SocketAddr,
    pub stream: TcpStream,
    pub reader: Reader,
    /// The connection is in the queue for a turn.
    pub queued: bool,
    writer: Writer,
    writable: bool,
    /// How far its last frame took it past the bytes of its turn. The next turns are that much shorter,
    /// so connections get equal bytes whatever the length of their frames.
    overrun: u64,
    state: ConnectionState,
}

impl Connection {
    /// Without a `port`, the stream is still connecting. `limit` is the longest frame to accept.
    pub fn new(
        port: Option<Port>,
        stream: TcpStream,
        peer: SocketAddr,
        limit: usize,
    ) -> Connection {
        let state =
            if port.is_some() { ConnectionState::Open } else { ConnectionState::Connecting };
        let (reader, writer) = (Reader::new(limit), Writer::new());
        let (queued, writable) = (false, false);
        Connection { port, peer, stream, reader, queued, writer, writable, overrun: 0, state }
    }

    /// True if only input can give the connection work.
    pub fn only_reads(&self) -> bool {
        matches!(self.state, ConnectionState::Open) && !self.writer.is_pending()
    }

    /// True if the connection needs a turn that no event will give it.
    pub fn needs_turn(&self) -> bool {
        matches!(self.state, ConnectionState::Failed(_)) || self.writer.is_held()
    }

    pub fn handle_event(&mut self, event: &Event) {
        self.reader.readable |= event.is_readable();
        self.reader.ending |= event.is_read_closed() || event.is_error();
        self.writable |= event.is_writable() || event.is_write_closed() || event.is_error();
    }

    /// Asks the socket what an epoll event would tell, without taking its lock. True if it is ready.
    pub fn probe(&mut self) -> bool {
        let wanted = if self.only_reads() { PollFlags::empty() } else { PollFlags::OUT };
        let mut asked = [PollFd::new(&self.stream, wanted | PollFlags::IN | PollFlags::RDHUP)];
        let _ = poll(&mut asked, Some(&Timespec::default()));
        let (found, failed) = (asked[0].revents(), PollFlags::ERR | PollFlags::HUP);
        self.reader.readable |= found.contains(PollFlags::IN);
        self.reader.ending |= found.intersects(failed | PollFlags::RDHUP);
        self.writable |= found.intersects(failed | PollFlags::OUT);
        !found.is_empty()
    }

    /// If `more` follows, the frame may wait for that or for the next turn.
    pub fn send(&mut self, head: &[u8], body: Option<&Body>, more: bool) -> Result<(), Refusal> {
        if !self.only_reads() && !self.writer.is_held() {
            return Err(Refusal::Busy);
        }
        let result = match body.filter(|_| more) {
            Some(body) => self.writer.hold(&self.stream, head, body),
            None => self.writer.start(&self.stream, head, body),
        };
        // A failure is reported by a later turn, after the frames that arrived before it.
        result.map_err(|error| {
            self.fail(error);
            Refusal::Busy
        })
    }

    fn fail(&mut self, error: io::Error) {
        self.state = ConnectionState::Failed(error);
        self.reader.ending = true;
    }

    /// Carries on writing, then delivers frames of about `bytes` in all.
    pub fn take_turn(
        &mut self,
        channel: Channel,
        pool: &Pool,
        bytes: u64,
        completions: &mut Vec<Completion>,
    ) -> Turn {
        let writable = std::mem::take(&mut self.writable) || self.writer.is_held();
        match self.state {
            ConnectionState::Broken => return Turn::Idle,
            ConnectionState::Connecting => match socket::is_connected(&self.stream) {
                Ok(false) => return Turn::Idle,
                Ok(true) => {
                    self.state = ConnectionState::Open;
                    completions.push(Completion::Ready(channel));
                }
                Err(error) => return Turn::Broken(broken(error)),
            },
            ConnectionState::Open if writable && self.writer.is_pending() => {
                match self.writer.resume(&self.stream) {
                    Ok(()) if self.writer.is_pending() => {}
                    Ok(()) => completions.push(Completion::Ready(channel)),
                    Err(error) => self.fail(error),
                }
            }
            _ => {}
        }
        let origin = Origin::new(self.port, Some(channel));
        let (before, reported) = (self.reader.total, completions.len());
        let enough = before + bytes.saturating_sub(self.overrun);
        self.overrun = self.overrun.saturating_sub(bytes);
        if enough == before {
            return Turn::More;
        }
        for _ in 0..TURN_FRAMES {
            match self.reader.next(&self.stream, pool) {
                Ok(Arrived::Frame(frame)) => completions.push(Completion::Received(origin, frame)),
                Ok(Arrived::Placed(head, landing)) => {
                    completions.push(Completion::Placed(channel, head, landing))
                }
                Err(stop) => {
                    if self.reader.total > before && completions.len() == reported {
                        completions.push(Completion::Progress(
                            channel,
                            (self.reader.total - before) as usize,
                        ));
                    }
                    return self.stopped(channel, stop, completions);
                }
            }
            if self.reader.total >= enough {
                self.overrun = self.reader.total - enough;
                break;
            }
        }
        // Then the next turn can read, rather than only ask.
        match self.reader.announce() {
            Some(piece) => self.stopped(channel, Stop::Announced(piece), completions),
            None => Turn::More,
        }
    }

    fn stopped(&self, channel: Channel, stop: Stop, completions: &mut Vec<Completion>) -> Turn {
        Turn::Broken(match (stop, &self.state) {
            (Stop::NoBuffer, _) => return Turn::NoBuffer,
            (Stop::Announced(piece), _) => {
                completions.push(Completion::Announced(channel, piece));
                return Turn::Idle;
            }
            (Stop::Unplaced, _) => return Turn::Idle,
            (Stop::BadLength(len), _) => {
                completions.push(Completion::Discarded);
                let cause = format!("the peer sent something other than a frame (length {len})");
                Error::new(ErrorKind::Protocol, cause)
                    .with_remedy("check that both ends are netio, and use the same scheme")
            }
            (_, ConnectionState::Failed(error)) => broken(error),
            (Stop::Drained, _) => return Turn::Idle,
            (Stop::Ended, _) => broken("the peer closed the connection"),
            (Stop::Failed(error), _) => broken(error),
        })
    }

    pub fn mark_broken(&mut self) {
        self.state = ConnectionState::Broken;
    }
}

pub fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, cause)
}

impl Drop for Connection {
    fn drop(&mut self) {
        discard_input(&self.stream);
    }
}
