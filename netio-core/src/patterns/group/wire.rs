//! What members say beside their messages. Bytes after the known fields are ignored, and so are
//! notes of an unknown status.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Error, ErrorKind, Result, SendError};
use crate::peer::Peer;
use crate::remote::RegionHandle;
use crate::wire::index::Label;

/// What a member puts in its greeting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Introduction {
    pub group: U64,
    pub size: U32,
    pub rank: U32,
    /// A digest of a dialer's own address. It tells a restart from a second claim to the rank.
    pub address_digest: U64,
    /// The rank that a dialer expects to find. A listener gives its own.
    pub target: U32,
}

impl Introduction {
    /// The other end's introduction, or why the two cannot be members together. Both ends come to
    /// the same words.
    pub fn check_peer(&self, theirs: &[u8], we_dial: bool) -> Result<Introduction, String> {
        let (theirs, _) = Introduction::read_from_prefix(theirs)
            .map_err(|_| "the member's introduction is too short")?;
        let (dialer, listener) = if we_dial { (self, &theirs) } else { (&theirs, self) };
        let differ = |what, ours: u64, theirs: u64| match ours == theirs {
            true => Ok(()),
            false => Err(format!("the listener has {what} {ours}, and its peer {theirs}")),
        };
        differ("group id", listener.group.get(), dialer.group.get())?;
        differ("a group of size", listener.size.get().into(), dialer.size.get().into())?;
        let (rank, target) = (listener.rank.get(), dialer.target.get());
        if rank != target {
            return Err(format!("the listener has rank {rank}, and its peer looked for {target}"));
        }
        if dialer.rank <= listener.rank || dialer.rank >= listener.size {
            return Err(format!("rank {} cannot reach out to rank {rank}", dialer.rank));
        }
        Ok(theirs)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Note<'a> {
    /// The listener admits the dialer, or the dialer answers that. Nothing comes before it.
    Ready,
    Register(u64, RegionHandle),
    Unregister(u64),
    /// Instead of `Ready`: why the listener does not admit the dialer.
    Refuse(&'a [u8]),
}

impl Note<'_> {
    fn write<T>(&self, with: impl FnOnce(Label, &[u8]) -> T) -> T {
        match *self {
            Note::Ready => with((0, 1).into(), &[]),
            Note::Register(id, handle) => with((id, 2).into(), &handle.to_bytes()),
            Note::Unregister(id) => with((id, 3).into(), &[]),
            Note::Refuse(why) => with((0, 4).into(), why),
        }
    }

    pub fn send(&self, peer: &Peer) -> Result<(), SendError> {
        self.write(|label, payload| peer.send_note(label, payload))
    }

    pub fn parse(label: Label, payload: &[u8]) -> Result<Option<Note<'_>>> {
        Ok(Some(match label.status {
            1 => Note::Ready,
            2 => RegionHandle::from_bytes(payload.get(..RegionHandle::SIZE).unwrap_or(payload))
                .map(|handle| Note::Register(label.tag, handle))
                .map_err(|error| Error::new(ErrorKind::Protocol, error.cause()))?,
            3 => Note::Unregister(label.tag),
            4 => Note::Refuse(payload),
            _ => return Ok(None),
        }))
    }
}

#[cfg(any(test, fuzzing))]
fn example() -> Introduction {
    let (group, size, rank) = (7.into(), 4.into(), 1.into());
    Introduction { group, size, rank, address_digest: 0.into(), target: rank }
}

/// Reads `bytes` as an introduction, and as a note.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    for (ours, we_dial) in
        [(example(), false), (Introduction { target: 0.into(), ..example() }, true)]
    {
        if let Ok(theirs) = ours.check_peer(bytes, we_dial) {
            assert!(theirs.rank < ours.size && (theirs.rank < ours.rank) == we_dial);
            assert_ne!(theirs.rank, ours.rank);
            assert_eq!(theirs.check_peer(ours.as_bytes(), !we_dial), Ok(ours));
        }
    }
    if let [status, tag, payload @ ..] = bytes
        && let Ok(Some(note)) = Note::parse((u64::from(*tag), *status).into(), payload)
    {
        note.write(|label, payload| assert_eq!(Note::parse(label, payload).unwrap(), Some(note)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_higher_rank_of_the_same_group_is_admitted() {
        let good = Introduction { rank: 2.into(), ..example() };
        assert_eq!(example().check_peer(&[good.as_bytes(), b"more"].concat(), false), Ok(good));
        assert!(example().check_peer(&good.as_bytes()[1..], false).is_err());
        for bad in [
            Introduction { group: 8.into(), ..good },
            Introduction { size: 5.into(), ..good },
            Introduction { target: 0.into(), ..good },
            Introduction { rank: 0.into(), ..good },
            Introduction { rank: 1.into(), ..good },
            Introduction { rank: 4.into(), ..good },
        ] {
            let why = example().check_peer(bad.as_bytes(), false).unwrap_err();
            assert_eq!(bad.check_peer(example().as_bytes(), true), Err(why));
        }
    }

    #[test]
    fn notes_may_grow_but_a_bad_handle_is_an_error() {
        let bytes = [b"NTRH\x01\x03\0\0".as_slice(), &[9; 24], b"more"].concat();
        let handle = RegionHandle::from_bytes(&bytes[..32]).unwrap();
        assert_eq!(Note::parse((5, 2).into(), &bytes).unwrap(), Some(Note::Register(5, handle)));
        assert_eq!(Note::parse((5, 99).into(), &bytes).unwrap(), None);
        let error = Note::parse((5, 2).into(), &bytes[..31]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
    }

    #[test]
    fn damaged_input_is_refused_or_consistent() {
        let mut random = fastrand::Rng::with_seed(1);
        let note = [b"\x02\x05NTRH\x01\x03\0\0".as_slice(), &[9; 24]].concat();
        for _ in 0..5000 {
            let mut bytes =
                if random.bool() { example().as_bytes().to_vec() } else { note.clone() };
            let place = random.usize(..bytes.len());
            bytes[place] = random.u8(..6);
            fuzz(&bytes[..bytes.len() - random.usize(..2)]);
        }
    }
}
