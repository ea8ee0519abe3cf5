//! The sending half of a connection, which holds at most one unfinished frame.

use std::io::{self, IoSlice};

use mio::net::TcpStream;
use netio_core::backend::{Body, MAX_HEAD};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg};

use crate::framing::PREFIX;

/// The most pieces in one system call.
pub const MAX_PIECES: usize = 64;

pub struct Writer {
    /// The prefix and the head.
    front: Vec<u8>,
    body: Option<Body>,
    written: usize,
    len: usize,
}

impl Writer {
    pub fn new() -> Writer {
        Writer { front: Vec::with_capacity(PREFIX + MAX_HEAD), body: None, written: 0, len: 0 }
    }

    pub fn is_pending(&self) -> bool {
        self.written < self.len
    }

    /// Writes what the socket takes of a new frame, and keeps the rest for `resume`.
    pub fn start(&mut self, to: &TcpStream, head: &[u8], body: Option<&Body>) -> io::Result<()> {
        let len = head.len() + body.map_or(0, Body::len);
        self.front.clear();
        self.front.extend_from_slice(&u32::try_from(len).map_err(io::Error::other)?.to_le_bytes());
        self.front.extend_from_slice(head);
        (self.written, self.len) = (0, PREFIX + len);
        self.write(to, body)?;
        self.body = body.filter(|_| self.is_pending()).cloned();
        Ok(())
    }

    pub fn resume(&mut self, to: &TcpStream) -> io::Result<()> {
        let body = self.body.take();
        self.write(to, body.as_ref())?;
        self.body = body.filter(|_| self.is_pending());
        Ok(())
    }

    fn write(&mut self, to: &TcpStream, body: Option<&Body>) -> io::Result<()> {
        while self.is_pending() {
            let result = match body.filter(|body| !body.is_empty()) {
                Some(body) => self.gather(to, body),
                None => send(to, &self.front[self.written..], SendFlags::NOSIGNAL),
            };
            match result {
                Ok(count) => self.written += count,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Err(error) => {
                    self.written = self.len;
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }

    fn gather(&self, to: &TcpStream, body: &Body) -> rustix::io::Result<usize> {
        let mut slices = [IoSlice::new(&[]); 1 + MAX_PIECES];
        let (mut count, mut skip) = (0, self.written);
        for bytes in [&self.front[..]].into_iter().chain(body.pieces().map(|piece| piece.bytes)) {
            if skip < bytes.len() && count < slices.len() {
                slices[count] = IoSlice::new(&bytes[skip..]);
                count += 1;
            }
            skip = skip.saturating_sub(bytes.len());
        }
        sendmsg(to, &slices[..count], &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
    }
}
