//! What publishers and subscribers tell each other, in notes.
//! `docs/maintainers/wire-patterns.md` has it in words.
//!
//! A note's status is its kind, and its tag is a number whose meaning depends on the kind.

use super::{MAX_RANGES, MAX_RUN_INFO, Mode, Tags};
use crate::endpoint::pattern::MAX_NOTE;
use crate::wire::index::Label;

/// Ranges that belong to the next `SUBSCRIBE` or `UNSUBSCRIBE`.
const MORE: u8 = 1;
/// The last ranges of a request. The tag is the request's number.
const SUBSCRIBE: u8 = 2;
const UNSUBSCRIBE: u8 = 3;
/// The tag is the number of the latest request in force.
pub(super) const CONFIRMED: u8 = 4;
/// The tag counts all messages dropped on this link so far.
pub(super) const DROPPED: u8 = 5;
/// The tag is the run's number.
pub(super) const END_OF_RUN: u8 = 6;
pub(super) const BEGIN_OF_RUN: u8 = 7;

const _: () = assert!(3 + MAX_RUN_INFO <= MAX_NOTE);

const RANGES_IN_A_NOTE: usize = (MAX_NOTE - 2) / 16;

/// What a subscriber says of itself when it dials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Introduction {
    pub mode: Mode,
    /// The publisher is to end its other links of this name and mode.
    pub replaces: bool,
}

impl Introduction {
    // Flags of the second byte. A publisher that ignores it serves a latest-only one as lossy.
    const REPLACES: u8 = 1;
    const LATEST: u8 = 2;

    pub fn write(self) -> Vec<u8> {
        let replaces = if self.replaces { Self::REPLACES } else { 0 };
        let latest = if self.mode == Mode::Latest { Self::LATEST } else { 0 };
        vec![u8::from(self.mode != Mode::Lossless), replaces | latest]
    }

    pub fn read(bytes: &[u8]) -> Result<Introduction, String> {
        let has = |flag| bytes.get(1).is_some_and(|flags| flags & flag != 0);
        let mode = match bytes.first() {
            Some(0) => Mode::Lossless,
            Some(1) if has(Self::LATEST) => Mode::Latest,
            Some(1) => Mode::Lossy,
            _ => return Err("the subscriber is neither lossless nor lossy".into()),
        };
        Ok(Introduction { mode, replaces: has(Self::REPLACES) })
    }
}

/// The payload of a run's marker. `flag` means "late" at its beginning, and "aborted" at its end.
pub(super) fn marker(flag: bool, bytes: &[u8]) -> Vec<u8> {
    [&[u8::from(flag)][..], &(bytes.len() as u16).to_le_bytes(), bytes].concat()
}

/// The flag and the bytes of a marker. One that is cut short gives what it has.
pub(super) fn read_marker(payload: &[u8]) -> (bool, &[u8]) {
    let flag = payload.first().is_some_and(|flags| flags & 1 != 0);
    let [_, low, high, rest @ ..] = payload else { return (flag, &[]) };
    let len = usize::from(u16::from_le_bytes([*low, *high]));
    (flag, &rest[..len.min(rest.len()).min(MAX_RUN_INFO)])
}

/// One change to a subscription.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Request {
    pub number: u64,
    pub adds: bool,
    pub tags: Tags,
}

impl Request {
    /// Both ends run this, so a subscriber finds out by itself what a publisher would refuse.
    pub fn apply(&self, subscription: &mut Tags) -> Result<(), String> {
        match self.tags.ranges().len() {
            count if count > MAX_RANGES => Err(count),
            _ => subscription.change(self.adds, &self.tags, MAX_RANGES),
        }
        .map_err(too_many)
    }

    /// The label and payload of each of its notes.
    pub fn notes(&self) -> impl Iterator<Item = (Label, Vec<u8>)> {
        let mut ranges = self.tags.ranges();
        let notes = ranges.len().div_ceil(RANGES_IN_A_NOTE).max(1);
        (0..notes).map(move |_| {
            let count = ranges.len().min(RANGES_IN_A_NOTE);
            let mut payload = (count as u16).to_le_bytes().to_vec();
            for range in ranges.by_ref().take(count) {
                payload.extend([range.start(), range.end()].map(|tag| tag.to_le_bytes()).concat());
            }
            let last = if self.adds { SUBSCRIBE } else { UNSUBSCRIBE };
            ((self.number, if ranges.len() > 0 { MORE } else { last }).into(), payload)
        })
    }
}

fn too_many(count: usize) -> String {
    format!("a subscription of {count} separate tags and ranges is over the limit of {MAX_RANGES}")
}

/// Puts one subscriber's requests together from its notes.
#[derive(Default)]
pub(super) struct Parser {
    tags: Tags,
}

impl Parser {
    /// Gives the request that this note completes, or the reason to refuse the subscriber.
    pub fn take(&mut self, label: Label, payload: &[u8]) -> Result<Option<Request>, String> {
        if !matches!(label.status, MORE | SUBSCRIBE | UNSUBSCRIBE) {
            return Ok(None);
        }
        let words = payload
            .split_first_chunk()
            .and_then(|(count, rest)| {
                rest.as_chunks().0.get(..2 * usize::from(u16::from_le_bytes(*count)))
            })
            .ok_or("a subscription is cut short")?;
        for pair in words.as_chunks::<2>().0 {
            let [first, last] = pair.map(u64::from_le_bytes);
            if !self.tags.push(first, last) {
                return Err(format!("the range {first}-{last} of a subscription is out of order"));
            }
        }
        if self.tags.ranges().len() > MAX_RANGES {
            return Err(too_many(self.tags.ranges().len()));
        }
        Ok((label.status != MORE).then(|| Request {
            number: label.tag,
            adds: label.status == SUBSCRIBE,
            tags: std::mem::take(&mut self.tags),
        }))
    }
}

/// Reads `bytes` as tags in text, as a marker, as an introduction, and as notes: a kind, a length
/// and a payload each.
#[cfg(any(fuzzing, test))]
pub fn fuzz(mut bytes: &[u8]) {
    if let Some(tags) = str::from_utf8(bytes).ok().and_then(|text| text.parse::<Tags>().ok()) {
        assert_eq!(tags.to_string().parse::<Tags>().ok(), Some(tags));
    }
    let (flag, info) = read_marker(bytes);
    assert_eq!(read_marker(&marker(flag, info)), (flag, info));
    if let Ok(introduction) = Introduction::read(bytes) {
        assert_eq!(Introduction::read(&introduction.write()), Ok(introduction));
    }
    let (mut parser, mut subscription) = (Parser::default(), Tags::default());
    while let [kind, len, rest @ ..] = bytes {
        let payload;
        (payload, bytes) = rest.split_at(rest.len().min(usize::from(*len)));
        let Ok(parsed) = parser.take((1, *kind).into(), payload) else { return };
        let Some(request) = parsed else { continue };

        let before = subscription.clone();
        let Ok(()) = request.apply(&mut subscription) else { return };
        assert_eq!(subscription, subscription.ranges().collect());
        for range in before.ranges().chain(request.tags.ranges()) {
            let (first, last) = range.into_inner();
            for tag in [first.wrapping_sub(1), first, last, last.wrapping_add(1)] {
                let held =
                    if request.tags.contains(tag) { request.adds } else { before.contains(tag) };
                assert_eq!(subscription.contains(tag), held);
            }
        }
        let echo = request.notes().map(|(label, payload)| parser.take(label, &payload)).last();
        assert_eq!(echo, Some(Ok(Some(request))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payload(count: u16, words: &[u64]) -> Vec<u8> {
        let words = words.iter().flat_map(|word| word.to_le_bytes());
        count.to_le_bytes().into_iter().chain(words).collect()
    }

    #[test]
    fn malformed_requests_are_refused_with_their_reason() {
        for (payload, reason) in [
            (vec![1], "cut short"),
            (payload(2, &[1, 2, 4]), "cut short"),
            (payload(1, &[9, 5]), "9-5"),
            (payload(2, &[1, 5, 6, 7]), "6-7"),
            (payload(2, &[1, u64::MAX, 0, 0]), "0-0"),
        ] {
            let refusal = Parser::default().take((1, SUBSCRIBE).into(), &payload).unwrap_err();
            assert!(refusal.contains(reason), "{refusal}");
        }
    }

    #[test]
    fn unknown_notes_and_trailing_bytes_are_ignored() {
        let mut parser = Parser::default();
        assert_eq!(parser.take((1, 200).into(), b"?"), Ok(None));
        let request = parser.take((7, SUBSCRIBE).into(), &payload(1, &[3, 4, 99]));
        assert_eq!(request, Ok(Some(Request { number: 7, adds: true, tags: (3..=4).into() })));
    }

    #[test]
    fn short_introductions_and_markers_keep_their_meaning() {
        for (byte, mode) in [(0, Mode::Lossless), (1, Mode::Lossy)] {
            assert_eq!(Introduction::read(&[byte]), Ok(Introduction { mode, replaces: false }));
        }
        assert_eq!(Introduction { mode: Mode::Latest, replaces: true }.write(), [1, 3]);
        assert_eq!(marker(true, b"ab"), [1, 2, 0, b'a', b'b']);
        assert_eq!(read_marker(&[]), (false, &[][..]));
        assert_eq!(read_marker(&[1, 9]), (true, &[][..]));
        assert_eq!(read_marker(&[0, 9, 0, 7]), (false, &[7][..]));
        assert_eq!(read_marker(&[0, 1, 0, 7, 8]), (false, &[7][..]));
    }

    #[test]
    fn an_endless_request_is_refused_at_the_limit() {
        let mut parser = Parser::default();
        let mut more = |tag| parser.take((1, MORE).into(), &payload(1, &[tag, tag])).is_ok();
        assert_eq!((0..).step_by(2).take_while(|tag| more(*tag)).count(), MAX_RANGES);
    }

    #[test]
    fn damaged_requests_never_break_the_parser() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..500 {
            let mut bytes = Vec::new();
            for _ in 0..4 {
                let tags = (0..6).map(|_| random.u64(..20).wrapping_sub(10)).collect();
                for (label, payload) in (Request { number: 1, adds: random.bool(), tags }).notes() {
                    bytes.extend([label.status, payload.len() as u8].into_iter().chain(payload));
                }
            }
            let place = random.usize(..bytes.len());
            bytes[place] = random.u8(..);
            fuzz(&bytes);
        }
    }
}
