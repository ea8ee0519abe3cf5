//! What sources, builders and the coordinator tell each other.
//! `docs/maintainers/wire-patterns.md` has the layouts. A
//! builder's notes to the coordinator are those of a worker.

use std::ops::Range;

use crate::address::Address;
use crate::error::Result;
use crate::patterns::work::wire::{range_bytes, take, take_range, violation};

/// The most sources that a run may have.
pub const MAX_SOURCES: u32 = 1 << 16;
/// The most events in a range.
pub const MOST_EVENTS: u32 = 4096;
/// The most that a range's events times the run's sources may be. It bounds a builder's table.
pub const MOST_CELLS: u32 = 1 << 18;
/// The most fragments in one announcement, and the most announcements that are not released.
pub const MOST_ANNOUNCED: usize = 1 << 16;
/// The horizon of a source that will add no more.
pub const FINISHED: u64 = u64::MAX;

// The statuses of the notes between a source and the coordinator.
pub const JOIN: u8 = 8;
pub const RELEASE: u8 = 9;
// The statuses of the coordinator's messages.
pub const SOURCE_AT: u8 = 1;
pub const SOURCE_GONE: u8 = 2;
pub const ORDER: u8 = 3;
pub const END_RUN: u8 = 4;
// The statuses of the notes between a builder and a source.
pub const FETCH: u8 = 1;
pub const ANSWERED: u8 = 2;
pub const ALREADY_RELEASED: u8 = 3;

/// Reads a source's URL, which has no host name, so that no peer can cause a look-up.
pub fn parse_address(url: &[u8]) -> Result<Address> {
    // The bytes may lie in a peer's shared region, so only a copy stays as it was checked.
    let url = String::from_utf8(url.to_vec()).ok();
    let url = url.as_deref().filter(|url| url.bytes().all(|b| b.is_ascii_graphic()));
    let parse = |url| Address::parse_with(url, |_| Err(violation("it has a host name"))).ok();
    url.and_then(parse).ok_or_else(|| violation("a source's address is malformed"))
}

/// Where a builder reaches a source. If that has the coordinator's scheme, it gets the options of
/// the builder's URL for the coordinator, which choose among the builder's own interfaces.
pub fn source_address(url: &[u8], coordinator: &Address) -> Result<Address> {
    let (address, ours) = (parse_address(url)?, coordinator.to_string());
    match ours.find('?').filter(|_| address.scheme() == coordinator.scheme()) {
        Some(at) => parse_address(&[url, &ours.as_bytes()[at..]].concat()),
        None => Ok(address),
    }
}

/// A source has a fragment for each of `events`, and none between its previous ones and these.
/// With no events, it only moves the source's horizon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcement {
    pub events: Range<u64>,
    pub bytes: u64,
}

impl Announcement {
    pub fn to_bytes(&self) -> [u8; 20] {
        let mut bytes = [0; 20];
        bytes[..12].copy_from_slice(&range_bytes(&self.events));
        bytes[12..].copy_from_slice(&self.bytes.to_le_bytes());
        bytes
    }

    pub fn parse(mut bytes: &[u8]) -> Result<Announcement> {
        let (events, bytes) = (take_range(&mut bytes)?, u64::from_le_bytes(take(&mut bytes)?));
        if events.end - events.start > MOST_ANNOUNCED as u64 {
            return Err(violation("it announced too many fragments at once"));
        }
        Ok(Announcement { events, bytes })
    }
}

/// What one source has for a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    Nothing,
    /// Fragments of about so many bytes.
    Bytes(u32),
    Missing,
}

impl Share {
    pub fn of(bytes: u64) -> Share {
        Share::Bytes(bytes.clamp(1, u64::from(u32::MAX - 1)) as u32)
    }

    fn encode(self) -> u32 {
        match self {
            Share::Nothing => 0,
            Share::Bytes(bytes) => bytes,
            Share::Missing => u32::MAX,
        }
    }

    fn decode(word: u32) -> Share {
        match word {
            0 => Share::Nothing,
            u32::MAX => Share::Missing,
            bytes => Share::Bytes(bytes),
        }
    }
}

/// A range for a builder to build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub repeat: bool,
    /// If a source cannot be reached, the builder should return the range for another to try.
    pub returnable: bool,
    /// The source to fetch from first.
    pub first_source: u32,
    /// Rising, and never empty.
    pub events: Vec<u64>,
    /// One for each source of the run.
    pub shares: Vec<Share>,
}

impl Order {
    pub fn write(&self, into: &mut Vec<u8>) {
        let runs = || self.events.chunk_by(|one, next| one + 1 == *next);
        let flags = u32::from(self.repeat) | u32::from(self.returnable) << 1;
        let head = [flags, self.first_source, runs().count() as u32, self.shares.len() as u32];
        into.clear();
        into.extend(head.into_iter().flat_map(u32::to_le_bytes));
        into.extend(runs().flat_map(|run| range_bytes(&(run[0]..run[0] + run.len() as u64))));
        into.extend(self.shares.iter().flat_map(|share| share.encode().to_le_bytes()));
    }

    pub fn parse(mut bytes: &[u8]) -> Result<Order> {
        let word = |bytes: &mut &[u8]| take(bytes).map(u32::from_le_bytes);
        let (flags, first_source) = (word(&mut bytes)?, word(&mut bytes)?);
        let (runs, sources) = (word(&mut bytes)?, word(&mut bytes)?);
        let impossible = || violation("a range is impossible");
        if first_source >= sources || sources > MAX_SOURCES || runs == 0 {
            return Err(impossible());
        }
        let (most, mut events) = (MOST_EVENTS.min(MOST_CELLS / sources), Vec::new());
        for _ in 0..runs {
            let run = take_range(&mut bytes)?;
            let room = u64::from(most) - events.len() as u64;
            if !(1..=room).contains(&(run.end - run.start)) || events.last() >= Some(&run.start) {
                return Err(impossible());
            }
            events.extend(run);
        }
        let shares = (0..sources).map(|_| word(&mut bytes).map(Share::decode));
        let (repeat, returnable) = (flags & 1 != 0, flags & 2 != 0);
        Ok(Order {
            repeat,
            returnable,
            first_source,
            events,
            shares: shares.collect::<Result<_>>()?,
        })
    }

    /// The numbers from its first event to its last.
    pub fn numbers(&self) -> Range<u64> {
        self.events[0]..self.events[self.events.len() - 1] + 1
    }
}
