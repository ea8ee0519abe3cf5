//! The listening sockets, and when to accept from them.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use netio_core::backend::Port;
use netio_core::support::log_limiter::LogLimiter;
use netio_core::{Address, Error, Result};

use crate::socket::{self, SCHEME};

/// All listeners share a token, since they are few.
pub const LISTENER_TOKEN: Token = Token(usize::MAX);

/// The most connections that one listener accepts in one poll.
const BATCH_ACCEPTS: usize = 16;
/// How long to wait after a failed accept, as when the process has no descriptor left.
const RETRY_FULL: Duration = Duration::from_millis(2);
const RETRY_ACCEPT: Duration = Duration::from_millis(50);

struct Listener {
    port: Port,
    socket: TcpListener,
    address: Address,
}

#[derive(Default)]
pub struct Listeners {
    listeners: Vec<Listener>,
    last_port: u64,
    accept_at: Option<Instant>,
    warnings: LogLimiter,
}

impl Listeners {
    pub fn open(&mut self, registry: &Registry, address: &Address) -> Result<(Port, Address)> {
        let mut socket = socket::listen(address)?;
        let address = Address::from_socket(SCHEME, socket.local_addr()?);
        registry.register(&mut socket, LISTENER_TOKEN, Interest::READABLE)?;
        self.last_port += 1;
        let port = Port(self.last_port);
        self.listeners.push(Listener { port, socket, address: address.clone() });
        Ok((port, address))
    }

    pub fn close(&mut self, registry: &Registry, port: Port) {
        for mut listener in self.listeners.extract_if(.., |listener| listener.port == port) {
            let _ = registry.deregister(&mut listener.socket);
            // This frees the port even while a child that has just been forked holds the socket.
            let _ = rustix::net::shutdown(&listener.socket, rustix::net::Shutdown::Both);
        }
    }

    /// Notes that epoll has reported a listener as readable.
    pub fn mark_readable(&mut self, now: Instant) {
        self.accept_at.get_or_insert(now);
    }

    /// When to accept next, if a listener may have connections waiting.
    pub fn accept_at(&self) -> Option<Instant> {
        self.accept_at
    }

    /// If accepting is due, hands a batch of each listener's new connections to `add`. Those
    /// beyond `room` wait in the kernel's backlog.
    pub fn accept(
        &mut self,
        now: Instant,
        room: usize,
        mut add: impl FnMut(Port, TcpStream, SocketAddr) -> io::Result<()>,
    ) {
        if self.accept_at.take_if(|due| *due <= now).is_none() {
            return;
        }
        for listener in &self.listeners {
            let again = match listener.accept_batch(room.min(BATCH_ACCEPTS), &mut add) {
                Ok(true) if room == 0 => now + RETRY_FULL,
                Ok(false) => continue,
                Ok(true) => now,
                Err(error) => {
                    self.warnings.warn(Error::from(error).during("accept on", &listener.address));
                    now + RETRY_ACCEPT
                }
            };
            self.accept_at = Some(self.accept_at.map_or(again, |other| other.min(again)));
        }
    }
}

impl Listener {
    /// True if more connections may be waiting.
    fn accept_batch(
        &self,
        most: usize,
        add: &mut impl FnMut(Port, TcpStream, SocketAddr) -> io::Result<()>,
    ) -> io::Result<bool> {
        use io::ErrorKind::{ConnectionAborted, Interrupted, WouldBlock};
        for _ in 0..most {
            match self.socket.accept() {
                Ok((stream, peer)) => {
                    stream.set_nodelay(true)?;
                    add(self.port, stream, peer)?;
                }
                Err(error) if error.kind() == WouldBlock => return Ok(false),
                Err(error) if matches!(error.kind(), Interrupted | ConnectionAborted) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}
