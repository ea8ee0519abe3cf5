//! A ring of records with one writer and one reader.
//!
//! A record is a word that describes it, and then its bytes. It starts on a cache line, and may wrap.
//! The writer zeroes the next record's word and then stores this one's, so the reader watches a
//! single word and never sees half a record. Positions count bytes for ever, and do not wrap.

use std::ops::RangeInclusive;

use crate::area::{Area, CACHE_LINE};

const WORD: usize = 8;
/// The bytes of a record that share a cache line with its word.
const FIRST: usize = CACHE_LINE - WORD;
/// Longer records would keep the reader from copying one while the writer copies the next.
const LONGEST_RECORD: usize = 32 << 10;
/// Up to this length, a record takes as long as its cache lines take to change cores. So those are
/// fetched together, and ahead of need.
const SHORT_RECORD: usize = 6 * CACHE_LINE;
/// The sizes of ring that a peer may offer. Each is a power of two.
pub const SIZES: RangeInclusive<usize> = 4 << 10..=16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Never 0.
    pub kind: u8,
    /// Its meaning depends on the kind.
    pub value: u32,
    pub len: usize,
}

impl Record {
    #[inline]
    pub fn to_word(self) -> u64 {
        u64::from(self.value) << 32 | u64::from(self.kind) << 24 | self.len as u64
    }

    #[inline]
    fn from_word(word: u64) -> Record {
        Record {
            kind: (word >> 24) as u8,
            value: (word >> 32) as u32,
            len: word as usize % (1 << 24),
        }
    }
}

/// The peer wrote something that no correct writer would.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt(pub &'static str);

#[inline]
fn footprint(len: usize) -> u64 {
    (WORD + len).next_multiple_of(CACHE_LINE) as u64
}

/// The cache lines of a record at `position`, from its second to the next record's first.
#[inline]
fn lines_after(position: u64, len: usize) -> impl Iterator<Item = u64> {
    let line = CACHE_LINE as u64;
    (0..footprint(len) / line).map(move |number| position + (number + 1) * line)
}

#[inline]
fn longest_record(area: &impl Area) -> usize {
    (area.size() / 4).min(LONGEST_RECORD) - WORD
}

#[inline]
fn offset(area: &impl Area, position: u64) -> usize {
    position as usize & (area.size() - 1)
}

pub struct Writer<A> {
    area: A,
    position: u64,
    /// How far the reader is known to have come.
    consumed: u64,
    /// The place and the word of the first record that has not been published.
    held: Option<(usize, u64)>,
}

impl<A: Area> Writer<A> {
    pub fn new(area: A) -> Writer<A> {
        Writer { area, position: 0, consumed: 0, held: None }
    }

    /// Goes on in an area of zeroes.
    pub fn move_to(&mut self, area: A) {
        (self.area, self.consumed) = (area, self.position);
    }

    #[inline]
    pub fn longest_record(&self) -> usize {
        longest_record(&self.area)
    }

    /// Asks for the reader's position only if the last one leaves no room. A reader that lies about
    /// it gets records overwritten, and harms nobody else.
    #[inline]
    pub fn has_room(&mut self, len: usize, consumed: impl FnOnce() -> u64) -> bool {
        let end = self.position + footprint(len) + WORD as u64;
        let needed = end.saturating_sub(self.area.size() as u64);
        if self.consumed < needed {
            self.consumed = consumed().clamp(self.consumed, self.position);
        }
        self.consumed >= needed
    }

    /// Writes a record that there is room for. Its bytes are the first of `pieces`. The reader sees
    /// it after `publish`.
    #[inline(never)]
    pub fn write<'a>(&mut self, record: Record, pieces: impl Iterator<Item = &'a [u8]>) {
        let (area, mut first, mut done) = (&self.area, [0; FIRST], 0);
        for piece in pieces {
            let piece = &piece[..piece.len().min(record.len - done)];
            let (early, rest) = piece.split_at(piece.len().min(first.len().saturating_sub(done)));
            match early.first_chunk() {
                Some(whole) => first = *whole,
                None if early.is_empty() => {}
                None => first[done..][..early.len()].copy_from_slice(early),
            }
            let at = offset(area, self.position + (WORD + done + early.len()) as u64);
            let (before_wrap, after) = rest.split_at(rest.len().min(area.size() - at));
            for (at, bytes) in [(at, before_wrap), (0, after)] {
                if !bytes.is_empty() {
                    area.write(at, bytes);
                }
            }
            done += piece.len();
            if done == record.len {
                break;
            }
        }
        self.finish(record, &first);
    }

    /// As `write`, for a record that is all of `bytes`.
    #[inline]
    pub fn write_slice(&mut self, record: Record, bytes: &[u8]) {
        let at = offset(&self.area, self.position) + CACHE_LINE;
        match bytes.split_first_chunk() {
            Some((first, rest)) if at + rest.len() <= self.area.size() => {
                self.area.write(at, rest);
                self.finish(record, first);
            }
            _ => self.write(record, std::iter::once(bytes)),
        }
    }

    /// The reader keeps taking a record's first cache line back, so that is written last and at once.
    #[inline(always)]
    fn finish(&mut self, record: Record, first: &[u8; FIRST]) {
        let (area, next) = (&self.area, self.position + footprint(record.len));
        area.store(offset(area, next), 0);
        let start = offset(area, self.position);
        area.write(start + WORD, first);
        match self.held {
            None => self.held = Some((start, record.to_word())),
            Some(_) => area.store(start, record.to_word()),
        }
        self.position = next;
    }

    /// False if there was nothing to publish.
    #[inline]
    pub fn publish(&mut self) -> bool {
        self.held.take().map(|(at, word)| self.area.store(at, word)).is_some()
    }

    /// After a record of `len` bytes, takes the free cache lines that another such would need.
    #[inline]
    pub fn prepare_next(&self, len: usize) {
        let end = self.position + footprint(len);
        if len <= SHORT_RECORD && end < self.consumed + self.area.size() as u64 {
            for line in lines_after(self.position, len) {
                self.area.store(offset(&self.area, line), 0);
            }
        }
    }
}

pub struct Reader<A> {
    area: A,
    position: u64,
    /// The position that the writer was last told.
    reported: u64,
}

impl<A: Area> Reader<A> {
    pub fn new(area: A) -> Reader<A> {
        Reader { area, position: 0, reported: 0 }
    }

    pub fn move_to(&mut self, area: A) {
        (self.area, self.reported) = (area, self.position);
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// A private, checked copy of the next record's word.
    #[inline]
    pub fn peek(&self) -> Result<Option<Record>, Corrupt> {
        match self.area.load(offset(&self.area, self.position)) {
            0 => Ok(None),
            word => match Record::from_word(word) {
                record if record.len <= longest_record(&self.area) => Ok(Some(record)),
                _ => Err(Corrupt("a record is too long for its ring")),
            },
        }
    }

    /// Asks for all the cache lines of the record that `peek` gave, and for the next one's word.
    #[inline]
    pub fn fetch(&self, record: Record) {
        if record.len <= SHORT_RECORD {
            for line in lines_after(self.position, record.len) {
                self.area.load(offset(&self.area, line));
            }
        }
    }

    /// Copies bytes of the record that `peek` gave, from its byte `skip` on.
    #[inline]
    pub fn copy(&self, skip: usize, into: &mut [u8]) {
        let at = offset(&self.area, self.position + (WORD + skip) as u64);
        let (before_wrap, after) = into.split_at_mut(into.len().min(self.area.size() - at));
        self.area.read(at, before_wrap);
        if !after.is_empty() {
            self.area.read(0, after);
        }
    }

    /// Moves past that record, which has `len` bytes.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.position += footprint(len);
    }

    /// The position, once for each quarter of the ring. That is often enough, since no record is
    /// longer than a quarter: a writer whose reader has read everything always has room.
    #[inline]
    pub fn poll_report(&mut self) -> Option<u64> {
        (self.position - self.reported >= self.area.size() as u64 / 4).then(|| {
            self.reported = self.position;
            self.position
        })
    }
}
