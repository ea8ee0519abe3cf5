//! The listening sockets, and when to accept from them.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use netio_core::backend::Port;
use netio_core::support::name_lock::NameLock;
use netio_core::{Address, Result};
use rustix::io::Errno;
use rustix::net::{SocketFlags, accept_with};

use crate::meeting::Folder;
use crate::socket::Socket;

/// All listeners share a token, since they are few.
pub const LISTENER_TOKEN: Token = Token(usize::MAX);

/// The most connections that one listener accepts in one poll.
const BATCH: usize = 16;
/// How long to wait when there are too many handshakes, and after a failure.
const RETRY_FULL: Duration = Duration::from_millis(2);
const RETRY_FAILED: Duration = Duration::from_millis(50);

struct Listener {
    port: Port,
    socket: Socket,
    _name: NameLock,
}

#[derive(Default)]
pub struct Listeners {
    listeners: Vec<Listener>,
    last_port: u64,
    /// When to accept next, if a listener may have connections waiting.
    pub accept_at: Option<Instant>,
}

impl Listeners {
    pub fn open(
        &mut self,
        registry: &Registry,
        folder: &Folder,
        address: &Address,
    ) -> Result<Port> {
        if self.last_port == 0 {
            folder.sweep();
        }
        let (socket, _name) = folder.listen(address)?;
        let source = &mut SourceFd(&socket.as_fd().as_raw_fd());
        registry.register(source, LISTENER_TOKEN, Interest::READABLE)?;
        self.last_port += 1;
        self.listeners.push(Listener { port: Port(self.last_port), socket, _name });
        Ok(Port(self.last_port))
    }

    pub fn close(&mut self, registry: &Registry, port: Port) {
        for listener in self.listeners.extract_if(.., |listener| listener.port == port) {
            let _ = registry.deregister(&mut SourceFd(&listener.socket.as_fd().as_raw_fd()));
        }
    }

    /// If accepting is due, hands a batch of each listener's new connections to `add`. Those
    /// beyond `room` wait in the kernel's backlog. After an error it is due again later.
    pub fn accept(
        &mut self,
        now: Instant,
        room: usize,
        mut add: impl FnMut(Port, Socket) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.accept_at.take_if(|due| *due <= now).is_none() {
            return Ok(());
        }
        let mut accept_batch = |listener: &Listener| {
            for _ in 0..room.min(BATCH) {
                match accept_with(&listener.socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                    Ok(socket) => add(listener.port, Socket::new(socket))?,
                    Err(Errno::AGAIN) => return Ok(false),
                    Err(Errno::INTR | Errno::CONNABORTED) => {}
                    Err(error) => return Err(io::Error::from(error)),
                }
            }
            Ok(true)
        };
        for listener in &self.listeners {
            match accept_batch(listener) {
                Ok(false) => {}
                Ok(true) => self.accept_at = Some(if room == 0 { now + RETRY_FULL } else { now }),
                Err(error) => {
                    self.accept_at = Some(now + RETRY_FAILED);
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
