//! The record that starts the payload of a `Remote` frame.
//! `docs/maintainers/wire-patterns.md` describes it.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The random key of an exposed region.
pub(super) type Secret = [u8; 16];

pub(super) const RECORD: usize = size_of::<Record>();
/// The most requests that may be unanswered on a link, in each direction.
pub(super) const MOST_ASKED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    // From a holder.
    Read = 1,
    Write = 2,
    /// Further bytes of the last `Write`.
    More = 3,
    /// Asks for direct access.
    Open = 4,
    /// A direct write has landed.
    Notify = 5,
    /// Gives direct access back.
    Release = 6,
    // From an owner.
    Data = 16,
    Answer = 17,
    Grant = 18,
    /// Asks for direct access back.
    Recall = 19,
}

pub(super) mod flag {
    /// In `Write`: give notice of it.
    pub const NOTIFY: u8 = 1;
    /// In `Grant`: use the provider, not frames.
    pub const DIRECT: u8 = 2;
    /// In `Release`: every direct operation is known to have ended.
    pub const QUIET: u8 = 4;
}

/// What an `Answer` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Code(pub u8);

impl Code {
    pub const DONE: Code = Code(0);
    pub const NO_REGION: Code = Code(1);
    pub const FORBIDDEN: Code = Code(2);
    pub const OUT_OF_RANGE: Code = Code(3);
    pub const CLOSING: Code = Code(4);
    pub const NO_MEMORY: Code = Code(5);
    /// The region was revoked after the operation had begun.
    pub const CUT: Code = Code(6);
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Record {
    pub verb: u8,
    pub flags: u8,
    /// A `Code` in an answer, and an `Access` in a grant.
    pub code: u8,
    pub reserved: u8,
    /// Counts a holder's requests. The owner answers them in order.
    pub id: U32,
    pub key: Secret,
    /// In a grant, the provider's address of the region.
    pub offset: U64,
    pub len: U64,
    /// A notice's value. In a grant, the provider's key.
    pub value: U64,
}

impl Record {
    pub fn new(verb: Verb, id: u32, key: Secret) -> Record {
        Record { verb: verb as u8, id: id.into(), key, ..Record::default() }
    }

    pub fn answer(id: u32, code: Code) -> Record {
        Record { code: code.0, ..Record::new(Verb::Answer, id, Secret::default()) }
    }

    /// The record, and the data behind it.
    pub fn parse(payload: &[u8]) -> Option<(Record, &[u8])> {
        Record::read_from_prefix(payload).ok()
    }

    pub fn verb(&self) -> Option<Verb> {
        use Verb::*;
        let all = [Data, More, Answer, Read, Write, Notify, Open, Release, Grant, Recall];
        all.into_iter().find(|verb| *verb as u8 == self.verb)
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}
