//! What a call ends in, and the memory behind replies.

use std::collections::VecDeque;
use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::endpoint::pattern::DetachedMessage;
use crate::error::Result;
use crate::peer::page::Page;

/// The most buffers that a client keeps for reuse.
const MOST_BUFFERS: usize = 64;

/// Names a call until its outcome is taken. A client's tickets increase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);

impl From<Ticket> for u64 {
    fn from(ticket: Ticket) -> u64 {
        ticket.0
    }
}

impl From<u64> for Ticket {
    fn from(number: u64) -> Ticket {
        Ticket(number)
    }
}

/// A call that is over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion {
    /// What starting the call returned.
    pub ticket: Ticket,
    /// The reply, or why there is none.
    pub outcome: Result<Reply>,
}

/// A server's reply, which dereferences to its bytes.
///
/// Keeping it stalls nothing. It shares memory with the replies that arrived with it, up to a
/// page, so copy a small one that is kept for long.
#[derive(Clone)]
pub struct Reply {
    buffer: Arc<ReplyBuffer>,
    range: Range<u32>,
}

impl Reply {
    #[inline]
    pub(super) fn new(buffer: &Arc<ReplyBuffer>, start: usize, len: usize) -> Reply {
        Reply { buffer: buffer.clone(), range: start as u32..(start + len) as u32 }
    }
}

impl Deref for Reply {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer.bytes()[self.range.start as usize..self.range.end as usize]
    }
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reply({} bytes)", self.len())
    }
}

/// The payload of one page of answers. The page itself goes back at once: otherwise replies that
/// nobody has taken yet would use up the credit that the next reply needs.
pub(super) enum ReplyBuffer {
    Copy(Vec<u8>),
    Large(DetachedMessage),
}

impl ReplyBuffer {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            ReplyBuffer::Copy(bytes) => bytes,
            ReplyBuffer::Large(large) => large,
        }
    }
}

/// Buffers that may have become free, the longest used first.
#[derive(Default)]
pub(super) struct ReplyBuffers(VecDeque<Arc<ReplyBuffer>>);

impl ReplyBuffers {
    pub fn copy(&mut self, page: &Page) -> Arc<ReplyBuffer> {
        let free = self.0.iter().position(|buffer| Arc::strong_count(buffer) == 1);
        let mut buffer = free.and_then(|place| self.0.remove(place));
        if let Some(ReplyBuffer::Copy(bytes)) = buffer.as_mut().and_then(Arc::get_mut) {
            bytes.clear();
            bytes.extend_from_slice(page.payload());
        } else {
            buffer = None;
        }
        let buffer = buffer.unwrap_or_else(|| Arc::new(ReplyBuffer::Copy(page.payload().to_vec())));
        if self.0.len() == MOST_BUFFERS {
            self.0.pop_front();
        }
        self.0.push_back(buffer.clone());
        buffer
    }
}
