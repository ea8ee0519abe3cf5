//! Checks the lengths in a numbered frame, before anything relies on them.

use zerocopy::FromBytes;

use crate::link::Terms;
use crate::memory::{Borrowed, Buffer};
use crate::wire::batch::Batch;
use crate::wire::header::{HEADER, Header, Kind, SEGMENT_PREFIX, SegmentPrefix};
use crate::wire::index::Label;
use crate::wire::limits::MAX_NOTE;

/// A numbered frame whose lengths have been checked.
pub(crate) struct Arrival {
    pub kind: Kind,
    pub label: Label,
    pub count: usize,
    pub payload: usize,
    credit: u32,
    /// The frame, or only the header of a piece that is in its place already.
    pub buffer: Buffer,
    /// The payload, if it lies in the peer's region.
    pub borrowed: Option<Borrowed>,
}

// The compiler moves anything larger by calling `memcpy`, which here would be done for each frame.
const _: () = assert!(size_of::<Arrival>() <= 128);

/// The messages of a `Messages` frame, unless its lengths do not add up.
#[inline(always)]
pub(super) fn check_messages(
    frame: &[u8],
    (label, count, payload): (Label, usize, usize),
    terms: &Terms,
) -> Option<Batch> {
    let (index, longest) = (frame.get(HEADER + payload..)?, terms.longest_frame() - HEADER);
    let len = payload + index.len();
    // Without an index too, each message costs the peer a byte, and a page holds no more.
    if len > longest || !(1..=(longest / 4).min(len)).contains(&count) {
        return None;
    }
    let messages = Batch::new(HEADER..HEADER + payload, frame.len(), label, count);
    let summary = messages.read(frame).1.summarise()?;
    let adds_up = (summary.messages as usize, summary.bytes) == (count, payload as u64);
    (adds_up && summary.longest <= terms.max_message).then_some(messages)
}

/// The label, the count and the payload that a header gives.
#[inline(always)]
pub(super) fn described(header: &Header) -> (Label, usize, usize) {
    let label = Label { tag: header.tag.get(), status: header.status };
    (label, header.count.get() as usize, header.payload.get() as usize)
}

impl Arrival {
    pub fn check(kind: Kind, header: &Header, buffer: Buffer, terms: &Terms) -> Option<Arrival> {
        let (label, count, payload) = described(header);
        let credit = match kind {
            Kind::Skip if terms.sized_credit => count.max(1),
            _ => terms.our_sizes.cost(buffer.len()),
        };
        let arrival =
            Arrival { kind, label, count, payload, credit: credit as u32, buffer, borrowed: None };
        arrival.is_sound(terms).then_some(arrival)
    }

    /// A piece that has landed in its message, and whose lengths were checked when it was announced.
    pub fn placed(header: &Header, head: Buffer, terms: &Terms) -> Arrival {
        let (label, count, payload) = described(header);
        let credit = terms.our_sizes.cost(HEADER + payload) as u32;
        Arrival { kind: Kind::Piece, label, count, payload, credit, buffer: head, borrowed: None }
    }

    /// A whole message that the peer has lent.
    pub fn lent(header: &Header, head: Buffer, bytes: Borrowed, terms: &Terms) -> Option<Arrival> {
        let size = bytes.len();
        let is_sound = header.kind == Kind::Piece as u8
            && [header.count, header.payload].iter().all(|len| len.get() as usize == size)
            && size <= terms.max_message
            && head.len() == HEADER
            && !terms.checksum;
        let credit = terms.our_sizes.cost(HEADER) as u32;
        is_sound.then(|| Arrival {
            credit,
            borrowed: Some(bytes),
            ..Arrival::placed(header, head, terms)
        })
    }

    /// The credit that it took.
    pub fn credit(&self) -> u64 {
        self.credit.into()
    }

    /// The frame's length on the wire.
    pub fn len(&self) -> usize {
        self.buffer.len().max(HEADER + if self.borrowed.is_some() { 0 } else { self.payload })
    }

    /// The frame that `last` and the segments before it have made in `buffer`.
    pub fn assembled(last: &Arrival, buffer: Buffer, terms: &Terms) -> Option<Arrival> {
        let (prefix, _) = SegmentPrefix::read_from_prefix(&last.buffer[HEADER..]).ok()?;
        let (count, payload) = (prefix.count.get() as usize, prefix.payload.get() as usize);
        let whole = Arrival {
            kind: Kind::Messages,
            label: last.label,
            count,
            payload,
            credit: 0,
            buffer,
            borrowed: None,
        };
        whole.is_sound(terms).then_some(whole)
    }

    /// The bytes of a piece or a segment that are still to be copied to its whole.
    pub fn part(&self) -> &[u8] {
        let start = HEADER + if self.kind == Kind::Segment { SEGMENT_PREFIX } else { 0 };
        self.borrowed.as_deref().unwrap_or(&self.buffer[start..])
    }

    fn is_sound(&self, terms: &Terms) -> bool {
        let Arrival { label, count, payload, .. } = *self;
        if self.kind == Kind::Messages {
            return check_messages(&self.buffer, (label, count, payload), terms).is_some();
        }
        let longest = terms.longest_frame() - HEADER;
        self.buffer.len() == HEADER + payload
            && payload <= longest
            && match self.kind {
                Kind::Piece => payload <= count && count <= terms.max_message,
                Kind::Segment => {
                    terms.sized_credit
                        && count <= longest
                        && (SEGMENT_PREFIX..=SEGMENT_PREFIX + count).contains(&payload)
                }
                Kind::Remote => true,
                _ => payload <= MAX_NOTE,
            }
    }
}
