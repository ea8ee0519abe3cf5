//! Cuts frames into records, and puts them together again. So any ring carries any frame.

use netio_core::backend::{Body, Buffer, MAX_HEAD, Pool};

use crate::area::Area;
use crate::duplex::Duplex;
use crate::ring::{Corrupt, Record};

/// The kinds of record.
pub mod kind {
    /// Starts a frame, whose length is the value.
    pub const FRAME: u8 = 1;
    /// Continues it.
    pub const MORE: u8 = 2;
    /// The records after this one are in the ring that was offered on the socket.
    pub const MOVE: u8 = 3;
}

/// Holds at most one frame that the ring has not taken whole.
pub struct Outgoing {
    head: Vec<u8>,
    body: Option<Body>,
    written: usize,
    len: usize,
}

impl Outgoing {
    pub fn new() -> Outgoing {
        Outgoing { head: Vec::with_capacity(MAX_HEAD), body: None, written: 0, len: 0 }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.written < self.len
    }

    /// Writes what the ring takes of a new frame, and keeps the rest for `resume`.
    #[inline]
    pub fn start(&mut self, to: &mut Duplex<impl Area>, head: &[u8], body: Option<&Body>) {
        self.len = head.len() + body.map_or(0, Body::len);
        self.written = write(to, head, body, 0, self.len);
        if self.is_pending() {
            head.clone_into(&mut self.head);
            self.body = body.cloned();
        }
    }

    /// True if any bytes moved.
    pub fn resume(&mut self, to: &mut Duplex<impl Area>) -> bool {
        let before = self.written;
        self.written = write(to, &self.head, self.body.as_ref(), before, self.len);
        if !self.is_pending() {
            self.body = None;
        }
        self.written > before
    }
}

/// Writes a frame of `len` bytes from byte `written` on, and returns how far it got.
#[inline]
fn write(
    to: &mut Duplex<impl Area>,
    head: &[u8],
    body: Option<&Body>,
    mut written: usize,
    len: usize,
) -> usize {
    while written < len {
        let kind = if written == 0 { kind::FRAME } else { kind::MORE };
        let part = (len - written).min(to.writer.longest_record());
        let pieces = body.into_iter().flat_map(Body::pieces).map(|piece| piece.bytes);
        let mut skip = written;
        let rest = [head].into_iter().chain(pieces).filter_map(|bytes| {
            let rest = bytes.get(skip..);
            skip = skip.saturating_sub(bytes.len());
            rest
        });
        if !to.write(Record { kind, value: len as u32, len: part }, rest) {
            break;
        }
        written += part;
    }
    written
}

/// What reading one record came to.
pub enum Step {
    Frame(Buffer),
    /// The record did not finish a frame.
    Part,
    Empty,
    NoBuffer,
    /// A record that is no part of a frame. It has not been taken.
    Other(Record),
}

pub struct Incoming {
    /// A frame that is still arriving, and how much of it has.
    partial: Option<(Buffer, usize)>,
    /// The longest frame that is allowed.
    pub limit: usize,
}

impl Incoming {
    /// `limit` is at most the size of the pool's buffers.
    pub fn new(limit: usize) -> Incoming {
        Incoming { partial: None, limit }
    }

    #[inline]
    pub fn step(&mut self, from: &mut Duplex<impl Area>, pool: &Pool) -> Result<Step, Corrupt> {
        let Some(record) = from.peek()? else { return Ok(Step::Empty) };
        let (mut frame, got) = match (record.kind, self.partial.take()) {
            (kind::FRAME, None) if (1..=self.limit).contains(&(record.value as usize)) => {
                let Some(mut frame) = pool.take_for(record.value as usize) else {
                    return Ok(Step::NoBuffer);
                };
                frame.set_len(record.value as usize);
                (frame, 0)
            }
            (kind::MORE, Some(partial)) => partial,
            (kind::FRAME | kind::MORE, _) => {
                return Err(Corrupt("a frame is too long or out of turn"));
            }
            (_, partial) => {
                self.partial = partial;
                return Ok(Step::Other(record));
            }
        };
        let end = got + record.len;
        if record.len == 0 || end > frame.len() {
            return Err(Corrupt("the parts of a frame do not add up"));
        }
        from.take(&mut frame.space()[got..end]);
        if end == frame.len() {
            return Ok(Step::Frame(frame));
        }
        self.partial = Some((frame, end));
        Ok(Step::Part)
    }
}
