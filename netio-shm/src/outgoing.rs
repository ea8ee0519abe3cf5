//! Cuts frames into records.

use netio_core::backend::{Body, MAX_HEAD};
use zerocopy::IntoBytes;

use crate::area::Area;
use crate::duplex::Duplex;
use crate::frames::{LoanPlace, kind};
use crate::ring::Record;

/// Holds at most one frame that the ring has not taken whole.
pub struct Outgoing {
    /// Of the first record.
    kind: u8,
    head: Vec<u8>,
    body: Option<Body>,
    written: usize,
    len: usize,
}

impl Outgoing {
    pub fn new() -> Outgoing {
        let head = Vec::with_capacity(size_of::<LoanPlace>() + MAX_HEAD);
        Outgoing { kind: kind::FRAME, head, body: None, written: 0, len: 0 }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.written < self.len
    }

    /// Writes a loan's one record, or keeps it for `resume`.
    #[inline]
    pub fn start_loan(&mut self, to: &mut Duplex<impl Area>, place: &LoanPlace, head: &[u8]) {
        self.head.clear();
        self.head.extend_from_slice(place.as_bytes());
        self.head.extend_from_slice(head);
        if !write_whole(to, kind::LOAN, &self.head) {
            (self.kind, self.written, self.len) = (kind::LOAN, 0, self.head.len());
        }
    }

    /// Writes what the ring takes of a new frame, and keeps the rest for `resume`.
    #[inline]
    pub fn start(&mut self, to: &mut Duplex<impl Area>, head: &[u8], body: Option<&Body>) {
        let len = head.len() + body.map_or(0, Body::len);
        if len == head.len() && write_whole(to, kind::FRAME, head) {
            return;
        }
        (self.kind, self.len) = (kind::FRAME, len);
        self.written = write(to, kind::FRAME, head, body, 0, self.len);
        if self.is_pending() {
            head.clone_into(&mut self.head);
            self.body = body.cloned();
        }
    }

    /// True if any bytes moved.
    pub fn resume(&mut self, to: &mut Duplex<impl Area>) -> bool {
        let before = self.written;
        self.written = write(to, self.kind, &self.head, self.body.as_ref(), before, self.len);
        if !self.is_pending() {
            self.body = None;
        }
        self.written > before
    }
}

/// Writes a frame as one record, if the ring has room for that.
#[inline]
fn write_whole(to: &mut Duplex<impl Area>, kind: u8, frame: &[u8]) -> bool {
    let len = frame.len();
    (1..=to.writer.longest_record()).contains(&len)
        && to.write_slice(Record { kind, value: len as u32, len }, frame)
}

/// Writes a frame of `len` bytes from byte `written` on, and returns how far it got.
#[inline]
fn write(
    to: &mut Duplex<impl Area>,
    first: u8,
    head: &[u8],
    body: Option<&Body>,
    mut written: usize,
    len: usize,
) -> usize {
    while written < len {
        let kind = if written == 0 { first } else { kind::MORE };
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
