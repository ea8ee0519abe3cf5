//! How netio's own backends move a frame's body by a remote read, with no copy at either end.
//!
//! The sender's backend [exposes](super::Backend::expose) the body, and the link sends only a short
//! frame that names its bytes. The receiving link chooses where they belong, and gives its backend a
//! [`Pull`], which may be read with others in a [`PullRun`]. The frame has arrived once that is back and complete.
//!
//! A sender that gives a link up reuses its memory while a read may still be on its way. So its
//! backend first changes a *guard* word, and each run ends by reading that word.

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

/// The most frames that are named, and read, together.
pub const MAX_JOINED: usize = 4;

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

    /// For the numbered frame that starts with `head`.
    pub(crate) fn descriptor<'a>(&'a self, head: &'a [u8]) -> Descriptor<'a> {
        Descriptor { head, guard: &self.guard, sources: &self.sources[..self.count] }
    }
}

/// What keeps the place of a body.
pub(crate) enum Target {
    /// A buffer for the whole frame. Its head is copied in once the body has come.
    Frame(Buffer),
    Message(Landing),
}

/// One frame to read. While this lives, its local bytes are the backend's to fill.
pub struct Pull {
    /// A Pull frame that names only this one. The guard's word is read to behind it.
    pub(crate) frame: Buffer,
    pub(crate) target: Target,
    /// The block that the body goes to, and its offset there.
    place: (Memory, usize),
    /// The body has been read, and then the guard.
    is_read: bool,
    /// Its link counts the clones of this, to see if a backend has dropped a pull.
    pub(crate) batch: Arc<()>,
}

/// Consecutive bytes of a [`PullRun`].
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
        Pull { frame, target, place, is_read: false, batch }
    }

    pub(crate) fn descriptor(&self) -> Descriptor<'_> {
        Descriptor::first(&self.frame).1
    }

    /// The bytes that are to be read.
    pub fn body_len(&self) -> usize {
        self.descriptor().body_len()
    }

    fn body(&self) -> impl Iterator<Item = PullPart<'_>> {
        let (memory, offset) = &self.place;
        self.descriptor().sources.iter().scan(*offset, move |offset, source| {
            let (start, len) = (memory.as_ptr().wrapping_add(*offset), source.len.get() as usize);
            *offset += len;
            let remote = Grant::new(source.address.get(), source.key.get());
            Some(PullPart { start, len, memory, remote })
        })
    }

    fn guard(&self) -> PullPart<'_> {
        let (memory, guard) = (self.frame.memory(), self.descriptor().guard);
        let start = memory.as_ptr().wrapping_add(offset_in(&self.frame, MAX_HEAD));
        PullPart {
            start,
            len: WORD,
            memory,
            remote: Grant::new(guard.address.get(), guard.key.get()),
        }
    }

    /// Where the guard's word is read to.
    fn word(&mut self) -> &mut [u8] {
        &mut self.frame.space()[MAX_HEAD..][..WORD]
    }

    /// True if the sender still kept the body when all of it had been read.
    pub(crate) fn is_good(&mut self) -> bool {
        let expected = self.descriptor().guard.value.to_bytes();
        self.is_read && *self.word() == expected
    }
}

impl fmt::Debug for Pull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pull({} bytes)", self.body_len())
    }
}

impl PullPart<'_> {
    /// What is left behind the first `len` bytes.
    fn behind(self, len: usize) -> Self {
        let remote = Grant::new(self.remote.address.wrapping_add(len as u64), self.remote.key);
        PullPart { start: self.start.wrapping_add(len), len: self.len - len, remote, ..self }
    }

    fn is_followed_by(&self, next: &PullPart<'_>) -> bool {
        let PullPart { start, memory, remote, .. } = self.behind(self.len);
        (start, memory.id(), remote.address, remote.key)
            == (next.start, next.memory.id(), next.remote.address, next.remote.key)
    }
}

/// Makes one part of those that follow each other at both ends.
fn merged<'a>(parts: impl Iterator<Item = PullPart<'a>>) -> impl Iterator<Item = PullPart<'a>> {
    let mut parts = parts.peekable();
    std::iter::from_fn(move || {
        let mut part = parts.next()?;
        while let Some(next) = parts.next_if(|next| part.is_followed_by(next)) {
            part.len += next.len;
        }
        Some(part)
    })
}

/// Pulls that are read together, with one look at their guard.
#[derive(Debug)]
pub struct PullRun {
    pulls: [Option<Pull>; MAX_JOINED],
    /// The bytes that have been read.
    done: usize,
}

impl From<Pull> for PullRun {
    fn from(pull: Pull) -> PullRun {
        let mut pulls: [_; MAX_JOINED] = Default::default();
        pulls[0] = Some(pull);
        PullRun { pulls, done: 0 }
    }
}

impl PullRun {
    fn first(&self) -> &Pull {
        self.pulls[0].as_ref().expect("a run starts with a pull")
    }

    fn bodies(&self) -> impl Iterator<Item = PullPart<'_>> {
        self.pulls.iter().flatten().flat_map(Pull::body)
    }

    /// True if it has room for a pull that has not been named yet. The rest of a large message is
    /// named with its start, and the next message would only delay this one.
    pub fn may_grow(&self) -> bool {
        self.done == 0
            && matches!(self.first().target, Target::Frame(_))
            && self.bodies().count() < MAX_SOURCES
    }

    /// Takes the next pull of the same channel, or gives it back.
    pub fn join(&mut self, pull: Pull) -> Option<Pull> {
        let is_alike = match (&self.first().target, &pull.target) {
            (Target::Message(ours), Target::Message(theirs)) => ours.is_in_message_of(theirs),
            (ours, theirs) => matches!((ours, theirs), (Target::Frame(_), Target::Frame(_))),
        };
        let fits = is_alike
            && self.done == 0
            && self.first().descriptor().guard.as_bytes() == pull.descriptor().guard.as_bytes()
            && merged(self.bodies().chain(pull.body())).count() <= MAX_SOURCES;
        match self.pulls.iter_mut().find(|place| fits && place.is_none()) {
            Some(place) => place.replace(pull),
            None => Some(pull),
        }
    }

    /// What is still to be read. The sender's memory must be read for the last part, which is the
    /// guard, only after it has been read for all others.
    pub fn parts(&self) -> impl Iterator<Item = PullPart<'_>> {
        let mut done = self.done;
        merged(self.bodies()).chain([self.first().guard()]).filter_map(move |part| {
            let skipped = done.min(part.len);
            done -= skipped;
            (skipped < part.len).then(|| part.behind(skipped))
        })
    }

    /// The first `len` bytes of the [parts](PullRun::parts) have been read. True if that was all.
    pub fn advance(&mut self, len: usize) -> bool {
        self.done += len;
        self.parts().next().is_none()
    }

    /// The pulls, in order. They count as arrived only if all has been read.
    pub fn finish(self) -> impl Iterator<Item = Pull> {
        let (is_read, mut word) = (self.parts().next().is_none(), None);
        self.pulls.into_iter().flatten().map(move |mut pull| {
            let read: &[u8; WORD] =
                word.get_or_insert_with(|| pull.word().try_into().expect("a word"));
            pull.word().copy_from_slice(read);
            pull.is_read = is_read;
            pull
        })
    }
}
