//! What a peer can make us hold by naming frames that we are to read from its memory.

use std::time::Duration;

use netio_core::{ErrorKind, Listener};

use crate::rig::{Head, MESSAGES, Rig, URL, extended_greeting};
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
