//! Frames that no correct peer sends, and correct ones at awkward moments.

use std::time::Duration;

use netio_core::{ErrorKind, Event};

use crate::growth::one_message;
use crate::rig::{
    ATTACH, ATTACHED, HELLO, Head, MESSAGES, OUR_ID, PIECE, REFUSE, Rig, STATUS, WELCOME, greeting,
    proof, word,
};
use crate::{NOW, accepted, dialed, listening, outcome};

#[test]
fn an_impossible_frame_ends_its_link_and_reaches_no_application() {
    type Frames = fn(Head, Head, Head) -> Vec<Vec<u8>>;
    let cases: [Frames; 16] = [
        |_, _, status| vec![status.with(b"")[..63].to_vec()],
        |_, _, status| vec![Head { received: 1, ..status }.with(b"")],
        |_, _, status| vec![Head { delivered: 1, ..status }.with(b"")],
        |_, _, status| vec![Head { sequence: 5, ..status }.with(b"")],
        |one, _, _| vec![Head { sequence: u64::MAX, ..one }.with(b"x\x01\0\0\0")],
        |one, _, _| vec![Head { payload: u32::MAX, ..one }.with(b"x\x01\0\0\0")],
        |one, _, _| vec![Head { count: 2, ..one }.with(b"x\x01\0\0\0")],
        |one, _, _| vec![one.with(b"x\x01\0\0\x80")],
        |one, _, _| vec![Head { count: 0, ..one }.with(b"x")],
        |one, _, _| vec![Head { count: 2, payload: 3, ..one }.with(b"xyz")],
        |one, _, _| vec![Head { payload: 0, ..one }.with(b"")],
        |one, _, _| vec![Head { count: 305, payload: 305, ..one }.with(&[0; 305])],
        |one, _, status| vec![Head { flags: 8, ..status }.with(b""), one.with(b"x\x01\0\0\0")],
        |_, piece, _| vec![Head { count: 4097, ..piece }.with(b"xy")],
        |_, piece, _| vec![piece.with(b"xy"), Head { sequence: 1, ..piece }.with(b"xy")],
        |one, piece, _| vec![piece.with(b"xy"), Head { sequence: 1, ..one }.with(b"x\x01\0\0\0")],
    ];
    for (case, frames) in cases.into_iter().enumerate() {
        let (mut rig, _port) = accepted();
        let one = Head { count: 1, payload: 1, ..rig.head(MESSAGES) };
        let piece = Head { count: 3, payload: 2, ..rig.head(PIECE) };
        frames(one, piece, rig.head(STATUS)).into_iter().for_each(|frame| rig.put(frame));
        let (messages, lost) = outcome(&mut rig);
        let kind = lost.map(|error| error.kind());
        assert_eq!((messages.len(), kind), (0, Some(ErrorKind::Protocol)), "case {case}");
        assert_eq!(rig.reactor.counters().refused_frames, 1, "case {case}");
    }
}

#[test]
fn a_frame_for_an_unknown_link_is_counted_and_ends_none() {
    let (mut rig, _port) = accepted();
    rig.put(Head { link: !rig.link, sequence: OUR_ID, ..rig.head(REFUSE) }.with(b""));
    rig.put(one_message(&rig));
    let (messages, lost) = outcome(&mut rig);
    assert_eq!((messages.len(), lost.is_some()), (1, false));
    assert_eq!(rig.reactor.counters().refused_frames, 1);
}

#[test]
fn a_recorded_handshake_opens_no_link() {
    let greeting = greeting(0, b"");
    let hello = Head { kind: HELLO, sequence: OUR_ID, ..Head::default() }.with(&greeting);
    let [(mut first, _port), (mut second, _other)] = [listening(), listening()];
    first.put(hello.clone());
    let recorded = proof(ATTACH, 1, &greeting, &first.take(WELCOME).unwrap()[64..]);
    second.put(hello);
    second.link = word(&second.take(WELCOME).unwrap(), 16);
    let attach = Head { sequence: OUR_ID, tag: 1, ..second.head(ATTACH) };
    second.put(attach.with(&[&recorded[..], &[0]].concat()));
    assert!(second.take(REFUSE).unwrap().ends_with(b"different shared keys"));
    assert!(second.events.try_recv().is_err());
}

#[test]
fn a_link_is_not_moved_without_the_key() {
    let (mut rig, _port) = accepted();
    rig.connection = 1;
    rig.put(Head { sequence: OUR_ID, tag: 2, ..rig.head(ATTACH) }.with(&[0; 33]));
    assert_eq!(rig.take(ATTACHED), None);
    assert!(matches!(rig.events.try_iter().last(), Some(Event::Connected(_))));
}

#[test]
fn a_request_to_resend_may_come_with_the_links_end() {
    let (mut rig, mut sender) = dialed();
    sender.try_send(0, b"lost").unwrap();
    sender.flush();
    rig.put(Head { flags: 2, ..rig.head(STATUS) }.with(b""));
    rig.put(Head { sequence: OUR_ID, status: 3, ..rig.head(REFUSE) }.with(b""));
    assert_eq!(outcome(&mut rig).1.unwrap().kind(), ErrorKind::PeerLost);
    assert_eq!(sender.peer().totals().unwrap().unconfirmed, 1);
}

#[test]
fn a_peer_that_gives_up_still_confirms_what_it_has_delivered() {
    let (mut rig, mut sender) = dialed();
    for _ in 0..3 {
        sender.try_send(0, b"").unwrap();
        sender.flush();
    }
    let last = Head { sequence: OUR_ID, received: 3, delivered: 2, ..rig.head(REFUSE) };
    rig.put(Head { status: 3, ..last }.with(b""));
    rig.run(NOW);
    let totals = sender.peer().totals().unwrap();
    assert_eq!((totals.delivered, totals.unconfirmed), (2, 1));
}

#[test]
fn a_dialer_that_is_not_heard_tries_another_connection() {
    let redials = |flags| {
        let (mut rig, _sender): (Rig, _) = dialed();
        for _ in 0..4 {
            rig.put(Head { flags, ..rig.head(STATUS) }.with(b""));
            rig.run(NOW);
            rig.run(Duration::from_millis(400));
        }
        rig.line().dials - 1
    };
    assert_eq!((redials(0), redials(64)), (0, 1));
}

#[test]
fn a_dialer_whose_turns_are_far_apart_tries_a_new_connection_before_it_gives_it_up() {
    let (mut rig, _sender) = dialed();
    rig.line().busy = true;
    rig.wait(Duration::from_millis(2000));
    assert_eq!(rig.line().dials, 2);
    rig.wait(Duration::from_millis(900));
    rig.line().busy = false;
    rig.line().outgoing.clear();
    rig.run(Duration::from_millis(3000));
    assert_eq!((word(&rig.take(ATTACH).unwrap(), 48), rig.line().dials), (2, 2));
    rig.wait(Duration::from_millis(600));
    assert_eq!(rig.line().dials, 3);
}
