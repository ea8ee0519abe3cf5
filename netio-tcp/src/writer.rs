//! The sending half of a connection, which holds at most one unfinished write.
//!
//! A write is one frame, or several pieces of a large message. The kernel moves a long write faster
//! than the same bytes in short ones.

use std::io::{self, IoSlice};

use mio::net::TcpStream;
use netio_core::backend::{Body, MAX_HEAD};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg};

use crate::framing::PREFIX;

/// The most pieces in one system call.
pub const MAX_PIECES: usize = 64;

/// A write is not made longer once it has so many bytes or frames.
const LONG_WRITE: usize = 1 << 20;
const MOST_FRAMES: usize = 16;

pub struct Writer {
    /// The prefix and the head of each frame.
    fronts: Vec<u8>,
    /// The frames before the last: where each ends in `fronts`, and its body.
    earlier: Vec<(usize, Body)>,
    body: Option<Body>,
    written: usize,
    len: usize,
    /// The write has not begun, and can take another frame.
    is_held: bool,
}

impl Writer {
    pub fn new() -> Writer {
        let fronts = Vec::with_capacity(PREFIX + MAX_HEAD);
        Writer { fronts, earlier: Vec::new(), body: None, written: 0, len: 0, is_held: false }
    }

    pub fn is_pending(&self) -> bool {
        self.written < self.len
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    #[inline]
    fn add(&mut self, head: &[u8], body: Option<&Body>) -> io::Result<()> {
        let len = head.len() + body.map_or(0, Body::len);
        let prefix = u32::try_from(len).map_err(io::Error::other)?.to_le_bytes();
        if !self.is_held {
            self.fronts.clear();
            (self.written, self.len) = (0, 0);
        }
        self.fronts.extend_from_slice(&prefix);
        self.fronts.extend_from_slice(head);
        self.len += PREFIX + len;
        Ok(())
    }

    /// Writes what the socket takes of the held frames and a new one, and keeps the rest for `resume`.
    pub fn start(&mut self, to: &TcpStream, head: &[u8], body: Option<&Body>) -> io::Result<()> {
        self.add(head, body)?;
        self.write(to, body)?;
        self.body = body.filter(|_| self.is_pending()).cloned();
        Ok(())
    }

    /// Holds a frame for the next `start` or `resume`, unless it makes the write long enough.
    pub fn hold(&mut self, to: &TcpStream, head: &[u8], body: &Body) -> io::Result<()> {
        let held = if self.is_held { self.len } else { 0 };
        if held + body.len() >= LONG_WRITE || self.earlier.len() + 1 >= MOST_FRAMES {
            return self.start(to, head, Some(body));
        }
        self.add(head, Some(body))?;
        self.earlier.push((self.fronts.len(), body.clone()));
        self.is_held = true;
        Ok(())
    }

    pub fn resume(&mut self, to: &TcpStream) -> io::Result<()> {
        let body = self.body.take();
        self.write(to, body.as_ref())?;
        self.body = body.filter(|_| self.is_pending());
        Ok(())
    }

    /// `body` is the last frame's.
    fn write(&mut self, to: &TcpStream, body: Option<&Body>) -> io::Result<()> {
        self.is_held = false;
        while self.is_pending() {
            let result = match self.len > self.fronts.len() {
                true => self.gather(to, body),
                false => send(to, &self.fronts[self.written..], SendFlags::NOSIGNAL),
            };
            match result {
                Ok(count) => self.written += count,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => return Ok(()),
                Err(error) => {
                    self.written = self.len;
                    self.earlier.clear();
                    return Err(error.into());
                }
            }
        }
        self.earlier.clear();
        Ok(())
    }

    fn gather(&self, to: &TcpStream, body: Option<&Body>) -> rustix::io::Result<usize> {
        let mut slices = [IoSlice::new(&[]); 1 + MAX_PIECES];
        let (mut count, mut skip, mut start) = (0, self.written, 0);
        let earlier = self.earlier.iter().map(|(end, body)| (*end, Some(body)));
        for (end, body) in earlier.chain([(self.fronts.len(), body)]) {
            let pieces = body.into_iter().flat_map(Body::pieces).map(|piece| piece.bytes);
            for bytes in [&self.fronts[start..end]].into_iter().chain(pieces) {
                if skip < bytes.len() && count < slices.len() {
                    slices[count] = IoSlice::new(&bytes[skip..]);
                    count += 1;
                }
                skip = skip.saturating_sub(bytes.len());
            }
            start = end;
        }
        sendmsg(to, &slices[..count], &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
    }
}
