//! Frames that are named for their receiver to read, and what a peer can make us hold with them.

use std::time::Duration;

use netio_core::backend::PullRun;
use netio_core::{ErrorKind, Listener};

use crate::rig::{Head, MESSAGES, PIECE, Rig, STATUS, URL, extended_greeting};
use crate::{NOW, outcome};

const PULL: u8 = 7;
const OFFERS_PULLS: u16 = 32;

fn accepted() -> (Rig, Listener) {
    let mut rig = Rig::with(|config| config.page_size = 8192);
    rig.line().pulls = Some(Vec::new());
    let listener = rig.reactor.listen(URL, rig.handler()).unwrap();
    rig.dial(&extended_greeting(0, b"", OFFERS_PULLS), b"");
    (rig, listener)
}

/// Names a frame of one message of 2,000 bytes.
fn name_frame(rig: &mut Rig, sequence: u64) {
    let head = Head { sequence, count: 1, payload: 2000, ..rig.head(MESSAGES) }.with(b"");
    let rest = [&[1; 24][..], &[64, 0, 1, 0], &head, &[1; 16], &2000u32.to_le_bytes()].concat();
    rig.put(Head { count: 1, ..rig.head(PULL) }.with(&rest));
    rig.run(NOW);
}

fn reads(rig: &Rig) -> usize {
    rig.line().pulls.as_ref().unwrap().len()
}

#[test]
fn a_peer_that_keeps_going_back_and_answers_no_read_holds_only_two_batches() {
    let (mut rig, _listener) = accepted();
    (0..100).rev().for_each(|sequence| name_frame(&mut rig, sequence));
    assert_eq!(reads(&rig), 2);
    rig.line().pulls = Some(Vec::new());
    rig.run(Duration::from_millis(10));
    assert_eq!(reads(&rig), 1, "the last frame is read once the others have ended");
    assert!(outcome(&mut rig).1.is_none());
}

#[test]
fn frames_that_are_named_beyond_the_credit_end_the_link() {
    let (mut rig, _listener) = accepted();
    (0..100).for_each(|sequence| name_frame(&mut rig, sequence));
    assert!((1..=16).contains(&reads(&rig)));
    assert_eq!(outcome(&mut rig).1.unwrap().kind(), ErrorKind::Protocol);
}

#[test]
fn pieces_that_follow_each_other_at_both_ends_are_read_as_one_and_then_the_guard() {
    let (mut rig, _listener) = accepted();
    rig.line().pins_messages = true;
    let named = [(0, 5000), (1, 6000), (2, 9000)].map(|(sequence, address): (u64, u64)| {
        let head = Head { sequence, count: 3000, payload: 1000, ..rig.head(PIECE) }.with(b"");
        let source = [address, 7].map(u64::to_le_bytes);
        [&[64, 0, 1, 0], &head[..], source.as_flattened(), &1000u32.to_le_bytes()].concat()
    });
    let guard = [40u64, 8, 1].map(u64::to_le_bytes);
    rig.put(Head { count: 3, ..rig.head(PULL) }.with(&[guard.concat(), named.concat()].concat()));
    rig.run(NOW);

    let mut pulls = rig.line().pulls.replace(Vec::new()).unwrap().into_iter();
    let mut run = PullRun::from(pulls.next().unwrap());
    assert!(pulls.all(|pull| run.join(pull).is_none()));
    let parts = |run: &PullRun| {
        Vec::from_iter(run.parts().map(|part| (part.remote.address, part.remote.key, part.len)))
    };
    assert_eq!(parts(&run), [(5000, 7, 2000), (9000, 7, 1000), (40, 8, 8)]);
    assert!(!run.advance(2500));
    assert_eq!(parts(&run), [(9500, 7, 500), (40, 8, 8)]);
    assert!(run.advance(508));
}

#[test]
fn pieces_whose_memory_cannot_be_opened_to_the_peer_are_sent() {
    let mut rig = Rig::with(|config| config.page_size = 8192);
    rig.line().pulls = Some(Vec::new());
    let mut sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    rig.answer(&extended_greeting(0, b"", OFFERS_PULLS), b"");
    let mut allows_whole_pages = rig.head(STATUS).with(b"");
    allows_whole_pages[7] = 1;
    rig.put(allows_whole_pages);
    rig.run(NOW);
    sender.try_send(0, &[7; 4000]).unwrap();
    let pieces = Vec::from_iter(std::iter::from_fn(|| rig.take(PIECE)));
    assert_eq!(Vec::from_iter(pieces.iter().flat_map(|it| it[64..].to_vec())), [7; 4000]);
    assert!(rig.line().refused_exposures > 0 && outcome(&mut rig).1.is_none());
}
