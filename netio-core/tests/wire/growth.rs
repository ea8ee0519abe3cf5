//! What this version does with the frames of a later one.

use netio_core::ErrorKind;

use crate::rig::{
    HELLO, Head, MESSAGES, OUR_ID, REFUSE, Rig, STATUS, URL, WELCOME, greeting, word,
};
use crate::{accepted, dialed, listening, outcome};

fn versions(oldest: u8, newest: u8) -> Vec<u8> {
    let mut greeting = greeting(0, b"");
    (greeting[0], greeting[2]) = (newest, oldest);
    greeting
}

pub fn one_message(rig: &Rig) -> Vec<u8> {
    Head { count: 1, payload: 2, ..rig.head(MESSAGES) }.with(b"hi\x02\0\0\0")
}

#[track_caller]
fn assert_carries(rig: &mut Rig, frame: Vec<u8>) {
    rig.put(frame);
    let (messages, lost) = outcome(rig);
    assert_eq!(messages, [(0, 0, b"hi".to_vec())], "{lost:?}");
    assert!(lost.is_none() && rig.reactor.counters().refused_frames == 0);
}

#[test]
fn a_later_version_with_more_flags_and_fields_gets_a_link_at_either_end() {
    let mut later = versions(1, 9);
    later[7] = 0xff;
    let ((mut listener, _port), mut dialer) = (listening(), Rig::new());
    let _sender = dialer.reactor.connect(URL, dialer.handler()).unwrap();
    listener.dial(&later, b"a later field");
    dialer.answer(&later, b"a later field");
    for mut rig in [listener, dialer] {
        let frame = one_message(&rig);
        assert_carries(&mut rig, frame);
    }
}

#[test]
fn a_version_that_has_dropped_ours_is_refused_by_number_at_either_end() {
    let (mut rig, _port) = listening();
    rig.put(Head { sequence: OUR_ID, ..rig.head(HELLO) }.with(&versions(8, 9)));
    let refusal = rig.take(REFUSE).unwrap();
    assert_eq!((word(&refusal, 8), refusal[6]), (OUR_ID, 1));
    assert_eq!(&refusal[64..], b"the listener speaks wire version 1 and its peer 9");

    let mut rig = Rig::new();
    let _sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    rig.link = word(&rig.take(HELLO).unwrap(), 16);
    rig.put(Head { sequence: OUR_ID, ..rig.head(WELCOME) }.with(&versions(8, 9)));
    let error = outcome(&mut rig).1.unwrap();
    assert_eq!(error.cause(), "the listener speaks wire version 9 and its peer 1");
}

#[test]
fn an_unknown_service_is_refused_in_words() {
    let (mut rig, _port) = listening();
    rig.put(Head { sequence: OUR_ID, ..rig.head(HELLO) }.with(&greeting(999, b"")));
    assert!(rig.take(REFUSE).unwrap().ends_with(b"asked for an unknown service"));
}

#[test]
fn unknown_control_frames_flags_and_trailing_bytes_are_ignored() {
    let (mut rig, _port) = accepted();
    for kind in [0].into_iter().chain(7..16) {
        rig.put(Head { sequence: 99, received: 99, ..rig.head(kind) }.with(b"news"));
    }
    rig.put(Head { flags: 128, status: 3, payload: 5, ..rig.head(STATUS) }.with(b"news"));
    let mut frame = one_message(&rig);
    (frame[5], frame[7]) = (128, 0xff);
    assert_carries(&mut rig, frame);
}

#[test]
fn an_unknown_note_takes_its_number_and_is_ignored() {
    let (mut rig, _port) = accepted();
    rig.put(Head { status: 200, payload: 4, ..rig.head(18) }.with(b"news"));
    let mut frame = one_message(&rig);
    frame[16] = 1;
    assert_carries(&mut rig, frame);
}

#[test]
fn an_unknown_numbered_frame_ends_the_link_rather_than_be_skipped() {
    let (mut rig, _port) = accepted();
    rig.put(rig.head(200).with(b""));
    assert_eq!(outcome(&mut rig).1.unwrap().kind(), ErrorKind::Protocol);
}

#[test]
fn an_unknown_reason_for_a_refusal_still_shows_its_text() {
    let (mut rig, _sender) = dialed();
    rig.put(Head { sequence: OUR_ID, status: 200, ..rig.head(REFUSE) }.with(b"moving\x1b"));
    assert!(outcome(&mut rig).1.unwrap().cause().ends_with(r"moving\u{1b}"));
}
