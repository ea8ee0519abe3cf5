//! The Pull frame, which stands for numbered frames whose bodies the receiver reads by itself.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::header::{HEADER, Header, Kind};
use super::limits::MAX_HEAD;

/// A word in the sender's memory, which changes before a body that was not confirmed is reused.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Guard {
    pub address: U64,
    pub key: U64,
    pub value: U64,
}

/// Consecutive bytes of a body, in the sender's memory.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Source {
    pub address: U64,
    pub key: U64,
    pub len: U32,
}

/// Comes before each frame's head and sources.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Lengths {
    head: U16,
    sources: U16,
}

/// The bytes of a Pull frame before the first frame that it names.
const START: usize = HEADER + size_of::<Guard>();

/// What a Pull frame says of one numbered frame.
pub(crate) struct Descriptor<'a> {
    /// The numbered frame up to its body.
    pub head: &'a [u8],
    pub guard: &'a Guard,
    pub sources: &'a [Source],
}

impl<'a> Descriptor<'a> {
    /// The frames that `frame` names, each with its header, which has not passed its checksum.
    /// `None` stands for one that is impossible.
    pub fn all(frame: &'a [u8]) -> impl Iterator<Item = Option<(Header, Descriptor<'a>)>> {
        let outer = Header::parse(frame).filter(|(it, _)| it.count != 0 && frame.len() <= MAX_HEAD);
        let mut rest = frame.get(START..).unwrap_or_default();
        (0..outer.map_or(1, |(outer, _)| outer.count.get())).map(move |_| {
            let (outer, behind) = outer?;
            let (guard, _) = Guard::ref_from_prefix(behind).ok()?;
            let (lengths, behind) = Lengths::ref_from_prefix(rest).ok()?;
            let (head, behind) = behind.split_at_checked(lengths.head.into())?;
            let sources;
            (sources, rest) =
                <[Source]>::ref_from_prefix_with_elems(behind, lengths.sources.into()).ok()?;
            let (header, _) = Header::parse(head)?;
            let is_sound = header.kind >= Kind::Messages as u8
                && header.link == outer.link
                && !sources.is_empty()
                && sources.iter().all(|source| source.len != 0);
            is_sound.then_some((header, Descriptor { head, guard, sources }))
        })
    }

    /// The first of [`all`](Descriptor::all), in a frame that has been parsed before.
    pub fn first(frame: &'a [u8]) -> (Header, Descriptor<'a>) {
        Descriptor::all(frame).next().flatten().expect("it has been parsed before")
    }

    pub fn body_len(&self) -> usize {
        self.sources.iter().fold(0, |sum, source| sum.saturating_add(source.len.get() as usize))
    }

    /// Adds this to the Pull frame that takes the first `len` bytes of `frame`, or starts one if that
    /// is 0. Returns the new length, unless there is no room. All must have the same guard.
    pub fn append_to(&self, frame: &mut [u8], len: usize) -> Option<usize> {
        let lengths = Lengths {
            head: (self.head.len() as u16).into(),
            sources: (self.sources.len() as u16).into(),
        };
        let mut end = len.max(START);
        for part in [lengths.as_bytes(), self.head, self.sources.as_bytes()] {
            frame.get_mut(end..end + part.len())?.copy_from_slice(part);
            end += part.len();
        }
        frame[HEADER..START].copy_from_slice(self.guard.as_bytes());
        let (outer, _) = Header::mut_from_prefix(frame).ok()?;
        if len == 0 {
            *outer = Header::new(Kind::Pull);
            outer.link = Header::parse(self.head)?.0.link;
        }
        outer.count += 1;
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Names a frame of this kind for each list of lengths.
    fn pull(kind: Kind, frames: &[&[u32]]) -> Vec<u8> {
        let (mut frame, head) = (vec![9; 1000], [Header::new(kind).as_bytes(), b"note"].concat());
        let source = |len: &u32| Source { address: 1.into(), key: 2.into(), len: (*len).into() };
        let guard = &Guard { address: 3.into(), key: 4.into(), value: 5.into() };
        let len = frames.iter().fold(0, |len, lens| {
            let sources = &Vec::from_iter(lens.iter().map(source));
            Descriptor { head: &head, guard, sources }.append_to(&mut frame, len).unwrap()
        });
        frame[..len].into()
    }

    fn body_lens(frame: &[u8]) -> Option<Vec<usize>> {
        Descriptor::all(frame).map(|named| Some(named?.1.body_len())).collect()
    }

    #[test]
    fn a_pull_frame_has_the_documented_layout() {
        let frame = pull(Kind::Piece, &[&[6], &[7, 8]]);
        assert_eq!((&frame[..5], &frame[92..97]), (&b"NTIO\x07"[..], &b"NTIO\x11"[..]));
        assert_eq!(frame[56..60], [2, 0, 0, 0]);
        let words = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
        assert_eq!(frame[64..92], [&words(&[3, 4, 5])[..], &[68, 0, 1, 0]].concat());
        let behind_header = [b"note", &words(&[1, 2])[..], &[6, 0, 0, 0, 68, 0, 2, 0]].concat();
        assert_eq!(frame[156..184], behind_header);
        assert_eq!(body_lens(&frame).unwrap(), [6, 15]);
    }

    #[test]
    fn a_pull_frame_that_is_cut_short_or_impossible_is_refused() {
        let whole = pull(Kind::Messages, &[&[1, 2, 3], &[4]]);
        assert!((0..whole.len()).all(|len| body_lens(&whole[..len]).is_none()));
        let mut names_none = whole.clone();
        names_none[56] = 0;
        let faulty = [
            names_none,
            pull(Kind::Pull, &[&[1]]),
            pull(Kind::Refuse, &[&[1]]),
            pull(Kind::Piece, &[&[1], &[]]),
            pull(Kind::Piece, &[&[1, 0]]),
            pull(Kind::Piece, &[&[1; 20]]),
        ];
        assert!(faulty.iter().all(|frame| body_lens(frame).is_none()));
    }
}
