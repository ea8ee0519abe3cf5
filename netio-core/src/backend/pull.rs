//! How netio's own backends move a frame's body by a remote read, with no copy at either end.
//!
//! The sender's backend [exposes](super::Backend::expose) the body, and the link sends only a short
//! frame that names its bytes. The receiving link chooses where they belong, and gives its backend a
//! [`Pull`]. The frame has arrived once that is back and complete.
//!
//! A sender that gives a link up reuses its memory while a read may still be on its way. So its
//! backend first changes a *guard* word, and each pull ends by reading that word.

use std::fmt;
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::direct::Grant;
use super::landing::Landing;
use crate::memory::{Buffer, Memory};
use crate::wire::limits::MAX_HEAD;
use crate::wire::pull::{Descriptor, Guard, Source};

/// The most pieces in a body that is pulled.
pub const MAX_SOURCES: usize = 3;

const WORD: usize = size_of::<u64>();

/// Where a peer finds the pieces of a body, and the guard of their channel.
#[derive(Clone, Copy, Debug)]
pub struct Exposure {
    guard: Guard,
    sources: [Source; MAX_SOURCES],
    count: usize,
}

impl Exposure {
    /// With no piece yet. The word at `guard` holds `value`, in little-endian order.
    pub fn new(guard: Grant, value: u64) -> Exposure {
        let guard =
            Guard { address: guard.address.into(), key: guard.key.into(), value: value.into() };
        Exposure { guard, sources: Default::default(), count: 0 }
    }

    /// Adds the next piece. Panics beyond [`MAX_SOURCES`].
    pub fn push(&mut self, at: Grant, len: usize) {
        self.sources[self.count] =
            Source { address: at.address.into(), key: at.key.into(), len: (len as u32).into() };
        self.count += 1;
    }

    /// As `Descriptor::write`.
    pub(crate) fn describe(&self, frame: &mut Vec<u8>) {
        Descriptor::write(frame, &self.guard, &self.sources[..self.count]);
    }
}

/// What keeps the place of a body.
pub(crate) enum Target {
    /// A buffer for the whole frame, which has its head already.
    Frame(Buffer),
    Message(Landing),
}

/// The reads for one frame. While this lives, their local bytes are the backend's to fill.
pub struct Pull {
    /// The Pull frame, which has been parsed once. The guard's word is read to behind it.
    pub(crate) frame: Buffer,
    pub(crate) target: Target,
    /// The block that the body goes to, and its offset there.
    place: (Memory, usize),
    /// The bytes that have been read, and all that must be.
    done: usize,
    len: usize,
    /// Its link counts the clones of this, to see if a backend has dropped a pull.
    pub(crate) batch: Arc<()>,
}

/// Consecutive bytes of a [`Pull`].
#[derive(Clone, Copy, Debug)]
pub struct PullPart<'a> {
    /// The first local byte.
    pub start: *mut u8,
    /// The length in bytes, never 0.
    pub len: usize,
    /// The block that the local bytes lie in, for registration.
    pub memory: &'a Memory,
    /// The remote bytes. They come from the peer, and are not to be trusted.
    pub remote: Grant,
}

/// The block that `buffer` lies in, and the offset of its byte `at` there.
pub(crate) fn place_in(buffer: &Buffer, at: usize) -> (Memory, usize) {
    (buffer.memory().clone(), offset_in(buffer, at))
}

fn offset_in(buffer: &Buffer, at: usize) -> usize {
    buffer.as_ptr().addr() - buffer.memory().as_ptr().addr() + at
}

impl Pull {
    /// `target` keeps `body_len` bytes at `place` for this alone.
    pub(crate) fn new(
        (mut frame, body_len): (Buffer, usize),
        target: Target,
        place: (Memory, usize),
        batch: Arc<()>,
    ) -> Pull {
        assert!(frame.space().len() >= MAX_HEAD + WORD && place.1 + body_len <= place.0.size());
        Pull { frame, target, place, done: 0, len: body_len + WORD, batch }
    }

    pub(crate) fn descriptor(&self) -> Descriptor<'_> {
        Descriptor::parse(&self.frame).expect("it has been parsed before").1
    }

    /// What is still to be read. The sender's memory must be read for the last part, which is the
    /// guard, only after it has been read for all others.
    pub fn parts(&self) -> impl Iterator<Item = PullPart<'_>> {
        let Descriptor { guard, sources, .. } = self.descriptor();
        let body = sources.iter().scan(self.place.1, |offset, source| {
            let len = source.len.get() as usize;
            *offset += len;
            Some((&self.place.0, *offset - len, len, source.address, source.key))
        });
        let guard =
            (self.frame.memory(), offset_in(&self.frame, MAX_HEAD), WORD, guard.address, guard.key);
        let mut done = self.done;
        body.chain([guard]).filter_map(move |(memory, offset, len, address, key)| {
            let skipped = done.min(len);
            done -= skipped;
            (skipped < len).then(|| PullPart {
                start: memory.as_ptr().wrapping_add(offset + skipped),
                len: len - skipped,
                memory,
                remote: Grant::new(address.get().wrapping_add(skipped as u64), key.get()),
            })
        })
    }

    /// The first `len` bytes of the [parts](Pull::parts) have been read. True if that was all.
    pub fn advance(&mut self, len: usize) -> bool {
        self.done += len;
        self.done >= self.len
    }

    /// True if neither has begun and they have one guard, so that one read may serve both.
    pub fn goes_with(&self, later: &Pull) -> bool {
        self.done + later.done == 0
            && self.descriptor().guard.as_bytes() == later.descriptor().guard.as_bytes()
    }

    /// The pieces of its body, which are all of its [parts](Pull::parts) but the last.
    pub fn source_count(&self) -> usize {
        self.descriptor().sources.len()
    }

    /// Its body has been read before the guard of `later`, which it [goes with](Pull::goes_with).
    pub fn finish_with(&mut self, later: &mut Pull) {
        let guard = MAX_HEAD..MAX_HEAD + WORD;
        self.frame.space()[guard.clone()].copy_from_slice(&later.frame.space()[guard]);
        self.done = self.len;
    }

    /// True if the sender still kept the body when all of it had been read.
    pub(crate) fn is_good(&mut self) -> bool {
        let expected = self.descriptor().guard.value.to_bytes();
        self.done == self.len && self.frame.space()[MAX_HEAD..][..WORD] == expected
    }
}

impl fmt::Debug for Pull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pull({} of {} bytes)", self.done, self.len)
    }
}
