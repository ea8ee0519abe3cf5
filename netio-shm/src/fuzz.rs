//! A session against a peer that writes anything at all to its ring and its status.

use std::iter;
use std::os::fd::AsFd;
use std::sync::Arc;

use netio_core::Config;
use netio_core::backend::{Channel, Completion, Pool};
use zerocopy::IntoBytes;

use crate::area::Area;
use crate::duplex::{Duplex, Half};
use crate::frames::LoanPlace;
use crate::ring::Record;
use crate::session::{Resources, Session, create_half, open_half};
use crate::socket::{Packet, Socket, kind};
use crate::sys::Mapping;

const LIMIT: usize = 9000;
const REGION: usize = 8192;
const TURN: u64 = 8192;

/// Takes any bytes, and panics only over a fault of ours. Returns the frames that were accepted.
pub fn ring(script: &[u8]) -> usize {
    let mut resources = Resources::new(&Pool::new(&Config::default()).unwrap());
    let (socket, _far) = Socket::pair().map(|(near, far)| (Arc::new(near), far)).unwrap();
    resources.in_place = true;
    let [(ours, our_file), (theirs, their_file)] = [(); 2].map(|()| create_half().unwrap());
    let mut session = Session::new(ours, open_half(their_file.as_fd()).unwrap(), LIMIT);
    session.incoming.announces = true;
    let Half { status, mut ring } = theirs;
    let theirs = Half { status: status.clone(), ring: ring.clone() };
    let mut peer = Duplex::new(theirs, open_half(our_file.as_fd()).unwrap());
    let (mut offered, mut accepted) = (None, 0);

    for step in script.as_chunks::<11>().0 {
        let [action, a, b, word @ ..] = *step;
        let (number, word) = (usize::from(u16::from_le_bytes([a, b])), u64::from_le_bytes(word));
        let len = number % (peer.writer.longest_record() + 1);
        let mut write = |kind, value, len| {
            peer.write(Record { kind, value, len }, iter::repeat(&step[3..]));
        };
        match action % 16 {
            0..4 => write(1, len as u32, len),
            4 | 5 => write(word as u8 % 6, (word >> 8) as u32 % 10_000, len),
            6 => write(word as u8, (word >> 8) as u32, len % 32),
            7 => ring.store(number * 8 % ring.size(), word),
            8 => status.store(number * 8 % status.size(), word),
            9 => {
                let (next, file) = Mapping::create(2048 << (number % 4)).unwrap();
                let offer =
                    Packet { kind: kind::RING, value: 0, files: vec![file], lost_files: false };
                session.handle_packet(&socket, offer, &resources);
                offered = Some(next);
            }
            10 => {
                write(3, 0, 0);
                ring = offered.take().unwrap_or(ring);
                peer.writer.move_to(ring.clone());
            }
            11 => {
                let files = (0..word % 4).map(|_| Mapping::create(REGION).unwrap().1).collect();
                let kind = if number % 2 == 0 { kind::REGION } else { number as u32 / 2 % 16 };
                let value = (word >> 8) as u32 % 2;
                session.handle_packet(
                    &socket,
                    Packet { kind, value, files, lost_files: false },
                    &resources,
                );
            }
            12 => _ = session.send(&socket, &vec![0; number + 1], None),
            13 => _ = session.try_sleep(),
            14 => {
                // Near the region's end, or anywhere at all.
                let offset = if a % 2 == 0 { word % (2 * REGION as u64) } else { word };
                let (len, region) = ((number as u32 / 8).into(), u16::from(b % 2).into());
                let place = LoanPlace { offset: offset.into(), len, region, number: 0.into() };
                let record = Record { kind: 4, value: 0, len: size_of::<LoanPlace>() + 1 };
                peer.write(record, [place.as_bytes(), b"h"].into_iter());
            }
            _ => {
                // The header of a piece that is worth announcing, whose rest may or may not follow.
                let mut head = [0; 64];
                head[..5].copy_from_slice(b"NTIO\x11");
                head[60..].copy_from_slice(&(LIMIT as u32 - 64).to_le_bytes());
                peer.write(Record { kind: 1, value: LIMIT as u32, len }, iter::repeat(&head[..]));
            }
        }
        let (mut completions, before) = (Vec::new(), session.duplex.reader.position());
        let way = (&*socket, Channel(1), None);
        let turn = session.take_turn(way, &resources, TURN, &mut completions);
        assert!(session.duplex.reader.position() - before < 2 * TURN, "a turn is bounded");
        for completion in completions {
            match completion {
                Completion::Received(_, frame) => assert!((1..=LIMIT).contains(&frame.len())),
                // This reads the last byte, which must be mapped.
                Completion::Borrowed(.., loan) => {
                    assert!(loan.last().is_none_or(|byte| *byte == 0))
                }
                Completion::Announced(..) => session.incoming.place(None),
                _ => continue,
            }
            accepted += 1;
        }
        if turn.is_err() {
            break;
        }
    }
    accepted
}

#[cfg(all(test, not(loom)))]
mod tests {
    #[test]
    fn random_scribbles_cause_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let scripts = (0..500).map(|_| Vec::from_iter((0..600).map(|_| random.u8(..))));
        assert!(scripts.map(|script| super::ring(&script)).sum::<usize>() > 100);
    }
}
