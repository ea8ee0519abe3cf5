//! The Pull frame, which stands for a numbered frame whose body the receiver reads by itself.

use zerocopy::little_endian::{U32, U64};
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

/// The contents of a Pull frame.
pub(crate) struct Descriptor<'a> {
    /// The numbered frame up to its body.
    pub head: &'a [u8],
    pub guard: &'a Guard,
    pub sources: &'a [Source],
}

impl<'a> Descriptor<'a> {
    /// Also returns the numbered frame's header, which has not passed its checksum.
    pub fn parse(frame: &'a [u8]) -> Option<(Header, Descriptor<'a>)> {
        let (outer, rest) = Header::parse(frame).filter(|_| frame.len() <= MAX_HEAD)?;
        let (head, rest) = rest.split_at_checked(outer.payload.get() as usize)?;
        let (guard, rest) = Guard::ref_from_prefix(rest).ok()?;
        let count = outer.count.get() as usize;
        let (sources, _) = <[Source]>::ref_from_prefix_with_elems(rest, count).ok()?;
        let (header, _) = Header::parse(head)?;
        let is_sound = header.kind >= Kind::Messages as u8
            && header.link == outer.link
            && count > 0
            && sources.iter().all(|source| source.len != 0);
        is_sound.then_some((header, Descriptor { head, guard, sources }))
    }

    pub fn body_len(&self) -> usize {
        self.sources.iter().fold(0, |sum, source| sum.saturating_add(source.len.get() as usize))
    }

    /// Turns the head of a numbered frame, which is all that `frame` holds, into a Pull frame.
    pub fn write(frame: &mut Vec<u8>, guard: &Guard, sources: &[Source]) {
        let mut outer = Header::new(Kind::Pull);
        outer.link = Header::parse(frame).expect("a frame starts with its header").0.link;
        outer.payload.set(frame.len() as u32);
        outer.count.set(sources.len() as u32);
        frame.extend_from_slice(outer.as_bytes());
        frame.rotate_right(HEADER);
        frame.extend_from_slice(guard.as_bytes());
        frame.extend_from_slice(sources.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pull(kind: Kind, lens: &[u32]) -> Vec<u8> {
        let mut frame = [Header::new(kind).as_bytes(), b"note"].concat();
        let source = |len: &u32| Source { address: 1.into(), key: 2.into(), len: (*len).into() };
        let guard = Guard { address: 3.into(), key: 4.into(), value: 5.into() };
        Descriptor::write(&mut frame, &guard, &Vec::from_iter(lens.iter().map(source)));
        frame
    }

    #[test]
    fn a_pull_frame_has_the_documented_layout() {
        let frame = pull(Kind::Piece, &[6]);
        assert_eq!((&frame[..5], &frame[64..69]), (&b"NTIO\x07"[..], &b"NTIO\x11"[..]));
        assert_eq!(frame[56..64], [1, 0, 0, 0, 68, 0, 0, 0]);
        let words = [3u64, 4, 5, 1, 2].map(u64::to_le_bytes).concat();
        assert_eq!(frame[128..], [b"note", &words[..], &[6, 0, 0, 0]].concat());
        let (header, descriptor) = Descriptor::parse(&frame).unwrap();
        assert_eq!((header.kind, descriptor.head.len(), descriptor.body_len()), (17, 68, 6));
    }

    #[test]
    fn a_pull_frame_that_is_cut_short_or_impossible_is_refused() {
        let whole = pull(Kind::Messages, &[1, 2, 3]);
        assert!((0..whole.len()).all(|len| Descriptor::parse(&whole[..len]).is_none()));
        let faulty = [
            pull(Kind::Pull, &[1]),
            pull(Kind::Refuse, &[1]),
            pull(Kind::Piece, &[]),
            pull(Kind::Piece, &[1, 0]),
            pull(Kind::Piece, &[1; 20]),
        ];
        assert!(faulty.iter().all(|frame| Descriptor::parse(frame).is_none()));
    }
}
