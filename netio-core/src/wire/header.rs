//! The header that starts every frame.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub(crate) const MAGIC: [u8; 4] = *b"NTIO";
pub(crate) const HEADER: usize = size_of::<Header>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Hello = 1,
    Welcome = 2,
    /// Proves the key, and moves the link to the channel that it came on.
    Attach = 3,
    Attached = 4,
    Refuse = 5,
    Status = 6,
    /// Names the bytes of a numbered frame, for its receiver to read.
    Pull = 7,
    // The rest are numbered, and each spends a credit.
    Messages = 16,
    /// Part of one message that is larger than a page.
    Piece = 17,
    /// A pattern's own short message, which the application does not see.
    Note = 18,
    /// Spends a credit that has been recalled.
    Skip = 19,
    /// A request or an answer of remote memory.
    Remote = 20,
    /// Part of a `Messages` frame that is too long for the credit or for the path.
    Segment = 21,
}

impl Kind {
    pub fn is_numbered(self) -> bool {
        self as u8 >= Kind::Messages as u8
    }
}

pub(crate) mod flag {
    /// Acknowledge without delay.
    pub const PROMPT: u8 = 1;
    /// Frames from `received` on seem to be lost.
    pub const RESEND: u8 = 2;
    /// Spend the credit that you are not using.
    pub const RECALL: u8 = 4;
    /// In a status: `sequence` is the number of frames that there will ever be.
    pub const FINAL: u8 = 8;
    /// In a numbered frame: this copy answers a `RESEND`. In a hello: we were refused for lack of
    /// room, and are trying again.
    pub const REPEAT: u8 = 8;
    /// Both directions are finished and delivered.
    pub const DONE: u8 = 16;
    /// Your `DONE` has arrived.
    pub const SEEN: u8 = 32;
    /// Nothing has come from you for two heartbeats.
    pub const UNHEARD: u8 = 64;
    /// The frame carries a checksum.
    pub const CHECKED: u8 = 128;
}

/// Why a link is refused or given up, in the `status` of a `Refuse` frame.
pub(crate) mod reason {
    pub const REFUSED: u8 = 1;
    pub const UNKNOWN_LINK: u8 = 2;
    pub const ABANDONED: u8 = 3;
    /// The listener is full now, so the dialer may try again.
    pub const NO_ROOM: u8 = 4;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    pub magic: [u8; 4],
    pub kind: u8,
    pub flags: u8,
    pub status: u8,
    /// On a link with sized credit: the order of the longest frame that the peer should send.
    pub advice: u8,
    /// The id that the frame's receiver chose. Zero in a hello.
    pub link: U64,
    /// A numbered frame's number. In a status, how many have been sent. In the handshake and in a
    /// refusal, the id that the frame's sender chose.
    pub sequence: U64,
    pub received: U64,
    pub delivered: U64,
    pub credit: U64,
    /// The tag in force when the frame starts. In `Attach` and `Attached`, the attempt.
    /// In `Status`, how often the transport has reconnected by itself.
    pub tag: U64,
    /// The number of messages, or the size of the whole that a piece or a segment belongs to.
    /// In `Skip`, the credit that it spends.
    /// In `Status`, how many `REPEAT` frames were not duplicates.
    pub count: U32,
    /// The payload's length. What follows it in a `Messages` frame is the index.
    pub payload: U32,
}

impl Header {
    pub fn new(kind: Kind) -> Header {
        Header { magic: MAGIC, kind: kind as u8, ..Header::default() }
    }

    pub fn parse(frame: &[u8]) -> Option<(Header, &[u8])> {
        Header::read_from_prefix(frame).ok().filter(|(header, _)| header.magic == MAGIC)
    }

    pub fn kind(&self) -> Option<Kind> {
        use Kind::*;
        let all = [
            Messages, Status, Piece, Note, Skip, Remote, Segment, Hello, Welcome, Attach, Attached,
            Refuse, Pull,
        ];
        all.into_iter().find(|kind| *kind as u8 == self.kind)
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// Starts the payload of each `Segment`: the fields of the whole frame that its header has no room for.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct SegmentPrefix {
    pub count: U32,
    pub payload: U32,
}

pub(crate) const SEGMENT_PREFIX: usize = size_of::<SegmentPrefix>();
