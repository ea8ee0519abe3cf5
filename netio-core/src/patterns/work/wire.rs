//! The notes between a dispatcher and a worker.
//! `docs/maintainers/wire-patterns.md` has their layout.

use std::fmt::Display;
use std::ops::Range;

use crate::error::{Error, ErrorKind, Result};
use crate::wire::index::Label;

/// The most items that one worker may hold.
pub const MAX_DEPTH: usize = 1 << 20;

// The statuses of a worker's notes.
pub const READY: u8 = 1;
pub const ACKS: u8 = 2;
pub const LEAVE: u8 = 3;
// The statuses of a dispatcher's notes.
pub const NEXT: u8 = 4;
pub const NEXT_REPEATED: u8 = 5;
pub const BEGIN_RUN: u8 = 6;
pub const END_RUN: u8 = 7;

pub const ACK_SIZE: usize = 13;

pub fn violation(cause: impl Display) -> Error {
    Error::new(ErrorKind::Protocol, cause)
}

/// Takes `N` bytes from the front of `bytes`.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) =
        bytes.split_first_chunk().ok_or_else(|| violation("a record is cut off"))?;
    *bytes = rest;
    Ok(*first)
}

/// Takes a first number of 8 bytes and a count of 4.
pub fn take_range(bytes: &mut &[u8]) -> Result<Range<u64>> {
    let (first, count) = (u64::from_le_bytes(take(bytes)?), u32::from_le_bytes(take(bytes)?));
    let end = first.checked_add(count.into());
    Ok(first..end.ok_or_else(|| violation("a range passes the largest number"))?)
}

pub fn range_bytes(range: &Range<u64>) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&range.start.to_le_bytes());
    bytes[8..].copy_from_slice(&((range.end - range.start) as u32).to_le_bytes());
    bytes
}

/// What a worker has made of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The application never saw it, so it is no repeat elsewhere.
    Unseen = 0,
    Done = 1,
    Failed = 2,
    /// Done, but with parts missing. Only a builder says this.
    Incomplete = 3,
}

impl Outcome {
    pub fn parse(byte: u8) -> Option<Outcome> {
        [Outcome::Unseen, Outcome::Done, Outcome::Failed, Outcome::Incomplete]
            .get(usize::from(byte))
            .copied()
    }
}

/// One outcome for consecutive positions. A position counts the items given on one link, from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ack {
    pub positions: Range<u64>,
    pub outcome: Outcome,
}

impl Ack {
    pub fn write(&self, into: &mut [u8]) {
        into[..12].copy_from_slice(&range_bytes(&self.positions));
        into[12] = self.outcome as u8;
    }

    pub fn take(bytes: &mut &[u8]) -> Result<Ack> {
        let (positions, [outcome]) = (take_range(bytes)?, take(bytes)?);
        let outcome = Outcome::parse(outcome)
            .ok_or_else(|| violation(format_args!("the outcome {outcome} is unknown")))?;
        Ok(Ack { positions, outcome })
    }
}

/// Where a worker is in its dispatcher's items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The id of the link's next message.
    pub id: u64,
    pub repeat: bool,
}

impl Cursor {
    pub fn label(self) -> Label {
        (self.id, if self.repeat { NEXT_REPEATED } else { NEXT }).into()
    }

    /// Moves past `count` messages, and returns where they start.
    pub fn pass(&mut self, count: u64) -> Result<Cursor> {
        let first = *self;
        self.id = first.id.checked_add(count).ok_or_else(|| violation("an id is too large"))?;
        Ok(first)
    }
}
