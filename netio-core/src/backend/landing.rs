//! How netio's own backends receive a piece of a large message in the place where it will stay.
//!
//! A backend that reads a frame's header before its body, and has been told to
//! [`announce_pieces`](super::Backend::announce_pieces), reports
//! [`Announced`](super::Completion::Announced) and reads no more of that channel. The reactor answers
//! in the same turn, with [`place`](super::Backend::place). Given a [`Landing`], the backend fills it
//! and reports [`Placed`](super::Completion::Placed). Given none, it receives the frame as usual.

use std::fmt;
use std::sync::Arc;

use crate::memory::Large;
use crate::sync::{Mutex, lock};
use crate::wire::header::{HEADER, Header, Kind};

/// A shorter piece costs less to copy than the turn of the reactor that finds its place.
pub(crate) const WORTH_PLACING: usize = 8 << 10;

/// What a header says of the piece behind it. Nothing in it has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Announcement {
    pub(crate) link: u64,
    pub(crate) sequence: u64,
    /// The lengths of the piece and of its message.
    pub(crate) len: usize,
    pub(crate) size: usize,
}

impl Announcement {
    /// The bytes of a frame that come before its piece.
    pub const HEAD: usize = HEADER;

    /// For a frame of `len` bytes that begins with `start`, if it is worth announcing.
    #[inline]
    pub fn of(start: &[u8], len: usize) -> Option<Announcement> {
        let (header, _) = Header::parse(start).filter(|(it, _)| it.kind == Kind::Piece as u8)?;
        let (payload, size) = (header.payload.get() as usize, header.count.get() as usize);
        let (link, sequence) = (header.link.get(), header.sequence.get());
        (payload >= WORTH_PLACING && len.checked_sub(HEADER) == Some(payload))
            .then_some(Announcement { link, sequence, len: payload, size })
    }
}

/// The place of an announced piece. The link's message waits until the backend reports or drops this.
pub struct Landing(Arc<Mutex<Option<(Large, usize)>>>);

impl Landing {
    /// Calls `work` with the place, which is as long as the piece.
    pub fn with<T>(&self, work: impl FnOnce(&mut [u8]) -> T) -> T {
        let mut lent = lock(&self.0);
        let (message, len) = lent.as_mut().expect("a message stays until its landing is dropped");
        work(&mut message.rest()[..*len])
    }

    /// For a landing that is [shared](LandingSite::share): calls `work` with the message's next
    /// `len` bytes.
    pub(crate) fn with_next<T>(&self, len: usize, work: impl FnOnce(&[u8]) -> T) -> T {
        let mut lent = lock(&self.0);
        let (message, _) = lent.as_mut().expect("a message stays until its landing is dropped");
        work(&message.rest()[..len])
    }

    pub(crate) fn is_in_message_of(&self, other: &Landing) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Counts those bytes as having come. True if the message is whole.
    pub(crate) fn finish_piece(self, len: usize) -> bool {
        let mut lent = lock(&self.0);
        let (message, _) = lent.as_mut().expect("a message stays until its landing is dropped");
        message.advance(len);
        message.filled() == message.size()
    }
}

impl fmt::Debug for Landing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Landing")
    }
}

/// A link's end of its landings in one message.
#[derive(Default)]
pub(crate) struct LandingSite(Arc<Mutex<Option<(Large, usize)>>>);

impl LandingSite {
    /// Lends the place of the next `len` bytes of `message`.
    pub fn lend(&self, message: Large, len: usize) -> Landing {
        *lock(&self.0) = Some((message, len));
        Landing(self.0.clone())
    }

    /// Keeps the message for one more piece, whose place the caller knows.
    pub fn share(&self) -> Landing {
        Landing(self.0.clone())
    }

    /// True if every landing has been dropped.
    pub fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn has_lent(&self, landing: &Landing) -> bool {
        Arc::ptr_eq(&self.0, &landing.0)
    }

    /// The message, as long as it was when it was lent, once its landing has been dropped.
    pub fn take_back(&self) -> Option<Large> {
        let lent = self.is_unused().then(|| lock(&self.0).take())?;
        lent.map(|(message, _)| message)
    }
}
