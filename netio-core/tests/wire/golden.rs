//! Version 1, byte for byte. A change that needs an edit here breaks the programs in the field.
//!
//! Each frame is written once, and one reactor must send it and another understand it. In a header
//! the groups are: magic; kind, flags, status and advice; link; sequence; received; delivered;
//! credit; tag; count; payload. Names in braces stand for what is random.

use std::time::Duration;

use netio_core::{ErrorKind, Event};

use crate::rig::{self, DIALED, Head, OUR_ID, Rig, URL, proof, word};
use crate::{NOW, accepted, dialed, listening, outcome};

const HELLO: &str = "
    4e54494f 01000000 0000000000000000 {dialer} 0000000000000000 0000000000000000
    0000000000000000 0000000000000000 00000000 00000000
    0100 0100 0000 0900 {dialer} 00080000 00000100 88130000 0000 0000 {nonce}
    05 00090000 00";
const WELCOME: &str = "
    4e54494f 02000000 {dialer} {listener} 0000000000000000 0000000000000000
    0000000000000000 0000000000000000 00000000 00000000
    0100 0100 0000 0100 {listener} 00080000 00000100 88130000 0000 0000 {nonce}";
/// What a dialer with an extension gets instead.
const EXTENDED_WELCOME: &str = "
    4e54494f 02000000 {dialer} {listener} 0000000000000000 0000000000000000
    0000000000000000 0000000000000000 00000000 00000000
    0100 0100 0000 0900 {listener} 00080000 00000100 88130000 0000 0000 {nonce}
    05 00090000 00";
/// Eight units of credit, for frames of up to two.
const SIZED_ATTACHED: &str = "
    4e54494f 04000001 {dialer} {listener} 0000000000000000 0000000000000000
    0800000000000000 0100000000000000 00000000 00000000
    {proof}";
const ATTACH: &str = "
    4e54494f 03000000 {listener} {dialer} 0000000000000000 0000000000000000
    0000000000000000 0100000000000000 00000000 00000000
    {proof} 00";
const ATTACHED: &str = "
    4e54494f 04000000 {dialer} {listener} 0000000000000000 0000000000000000
    0400000000000000 0100000000000000 00000000 00000000
    {proof}";
/// "ab" with tag 7; "c" with tag 7; "" with tag 0x0102 and status 9; "de" with status 0.
const MESSAGES: &str = "
    4e54494f 10000000 {to} 0000000000000000 0000000000000000 0000000000000000
    0400000000000000 0000000000000000 04000000 05000000
    6162 63 6465
    00 02000040   09 0201000000000000 000000c0   01000000   0700000000000000 02000080";
/// "ab" and "cd", both with tag 7 and status 9.
const ALIKE: &str = "
    4e54494f 10000900 {to} 0000000000000000 0000000000000000 0000000000000000
    0400000000000000 0700000000000000 02000000 04000000
    6162 6364";
/// 1024 bytes and then 2, of one message with tag 7 and status 9.
const PIECES: [&str; 2] = [
    "4e54494f 11000900 {to} 0000000000000000 0000000000000000 0000000000000000
     0400000000000000 0700000000000000 02040000 00040000 {page}",
    "4e54494f 11000900 {to} 0100000000000000 0000000000000000 0000000000000000
     0400000000000000 0700000000000000 02040000 02000000 5555",
];
const FINAL: &str = "
    4e54494f 06080000 {to} 0000000000000000 0000000000000000 0000000000000000
    0400000000000000 0000000000000000 00000000 00000000";
const FINAL_DONE: &str = "
    4e54494f 06180000 {to} 0000000000000000 0000000000000000 0000000000000000
    0400000000000000 0000000000000000 00000000 00000000";
const FINAL_DONE_SEEN: &str = "
    4e54494f 06380000 {to} 0000000000000000 0000000000000000 0000000000000000
    0400000000000000 0000000000000000 00000000 00000000";
const UNKNOWN_LINK: &str = "
    4e54494f 05000200 {to} {from} 0000000000000000 0000000000000000
    0000000000000000 0000000000000000 00000000 00000000";

pub fn bytes(text: &str, names: &[(&str, &[u8])]) -> Vec<u8> {
    let group = |group: &str| match group.strip_prefix('{') {
        Some(name) => names.iter().find(|it| name == format!("{}}}", it.0)).unwrap().1.to_vec(),
        None => (0..group.len() / 2)
            .map(|at| u8::from_str_radix(&group[2 * at..][..2], 16).unwrap())
            .collect(),
    };
    text.split_whitespace().flat_map(group).collect()
}

fn addressed(text: &str, to: u64) -> Vec<u8> {
    bytes(text, &[("to", &to.to_le_bytes()), ("page", &[0x55; 1024])])
}

/// When to ask for a prompt acknowledgement is not part of the format.
pub fn sent(rig: &mut Rig, kind: u8) -> Vec<u8> {
    let mut frame = rig.take(kind).expect("a frame of that kind");
    frame[5] &= !1;
    frame
}

#[test]
fn a_handshake_has_these_bytes() {
    let ((mut listener, _port), mut dialer) = (listening(), Rig::new());
    let _sender = dialer.reactor.connect(URL, dialer.handler()).unwrap();
    dialer.connection = DIALED;
    let pass = |from: &mut Rig, kind, to: &Rig| {
        let frame = sent(from, kind);
        to.put(frame.clone());
        frame
    };
    let hello = pass(&mut dialer, rig::HELLO, &listener);
    let welcome = pass(&mut listener, rig::WELCOME, &dialer);
    let attach = pass(&mut dialer, rig::ATTACH, &listener);
    let attached = pass(&mut listener, rig::ATTACHED, &dialer);

    let ids = [("dialer", &hello[16..24]), ("listener", &welcome[16..24])];
    let with = |text, name, value: &[u8]| bytes(text, &[ids[0], ids[1], (name, value)]);
    let proof = |kind| proof(kind, 1, &hello[64..], &welcome[64..]);
    assert_eq!(hello, with(HELLO, "nonce", &hello[96..112]));
    assert_eq!(welcome, with(EXTENDED_WELCOME, "nonce", &welcome[96..112]));
    assert_eq!(attach, with(ATTACH, "proof", &proof(rig::ATTACH)));
    assert_eq!(attached, with(SIZED_ATTACHED, "proof", &proof(rig::ATTACHED)));
    assert_ne!(hello[96..112], welcome[96..112]);
    for mut end in [dialer, listener] {
        end.run(NOW);
        assert!(matches!(end.events.try_recv(), Ok(Event::Connected(_))));
    }
}

#[test]
fn the_answers_to_a_dialer_with_no_extension_have_these_bytes() {
    let ((mut rig, _port), ours) = (listening(), rig::greeting(0, b""));
    rig.put(Head { sequence: OUR_ID, ..rig.head(rig::HELLO) }.with(&ours));
    let welcome = sent(&mut rig, rig::WELCOME);
    let proof = |kind| proof(kind, 1, &ours, &welcome[64..]);
    let ids = [("dialer", &OUR_ID.to_le_bytes()[..]), ("listener", &welcome[16..24])];
    let with = |text, name, value: &[u8]| bytes(text, &[ids[0], ids[1], (name, value)]);
    assert_eq!(welcome, with(WELCOME, "nonce", &welcome[96..112]));
    rig.put(with(ATTACH, "proof", &proof(rig::ATTACH)));
    assert_eq!(sent(&mut rig, rig::ATTACHED), with(ATTACHED, "proof", &proof(rig::ATTACHED)));
}

#[test]
fn messages_have_these_bytes() {
    check_messages(&[(7, 0, "ab"), (7, 0, "c"), (0x0102, 9, ""), (0x0102, 0, "de")], MESSAGES);
}

#[test]
fn messages_of_one_length_and_label_have_these_bytes() {
    check_messages(&[(7, 9, "ab"), (7, 9, "cd")], ALIKE);
}

fn check_messages(messages: &[(u64, u8, &str)], frame: &str) {
    let owned = |&(tag, status, data): &(u64, u8, &str)| (tag, status, data.as_bytes().to_vec());
    let messages = Vec::from_iter(messages.iter().map(owned));
    let (mut dialer, mut sender) = dialed();
    for (tag, status, data) in &messages {
        sender.try_send((*tag, *status), data).unwrap();
    }
    sender.flush();
    assert_eq!(sent(&mut dialer, rig::MESSAGES), addressed(frame, OUR_ID));

    let (mut listener, _port) = accepted();
    listener.put(addressed(frame, listener.link));
    assert_eq!(outcome(&mut listener).0, messages);
    listener.run(Duration::from_millis(10));
    let status = listener.line().outgoing.pop_back().unwrap();
    let counts = [24, 32, 40].map(|at| word(&status, at));
    assert_eq!((status[4], counts), (rig::STATUS, [1, 1, 5]));
}

#[test]
fn a_large_message_has_these_bytes() {
    let (mut dialer, mut sender) = dialed();
    let (mut listener, _port) = accepted();
    sender.try_send((7, 9), &[0x55; 1026]).unwrap();
    for piece in PIECES {
        assert_eq!(sent(&mut dialer, rig::PIECE), addressed(piece, OUR_ID));
        listener.put(addressed(piece, listener.link));
    }
    assert_eq!(outcome(&mut listener).0, [(7, 9, vec![0x55; 1026])]);
}

#[test]
fn a_close_has_these_bytes() {
    let ((mut dialer, sender), (mut listener, _port)) = (dialed(), accepted());
    dialer.line().outgoing.clear();
    listener.line().outgoing.clear();
    drop(sender);
    assert_eq!(sent(&mut dialer, rig::STATUS), addressed(FINAL, OUR_ID));
    listener.put(addressed(FINAL, listener.link));
    assert_eq!(sent(&mut listener, rig::STATUS), addressed(FINAL_DONE, OUR_ID));
    dialer.put(addressed(FINAL_DONE, dialer.link));
    assert_eq!(sent(&mut dialer, rig::STATUS), addressed(FINAL_DONE_SEEN, OUR_ID));
    listener.put(addressed(FINAL_DONE_SEEN, listener.link));
    for mut end in [dialer, listener] {
        end.run(NOW);
        assert!(matches!(end.events.try_iter().last(), Some(Event::Closed(..))));
    }
}

#[test]
fn the_answer_to_an_unknown_link_has_these_bytes() {
    let ((mut dialer, _sender), (mut restarted, _port)) = (dialed(), listening());
    let ids = [dialer.link, OUR_ID].map(u64::to_le_bytes);
    restarted
        .put(bytes(ATTACH, &[("dialer", &ids[0]), ("listener", &ids[1]), ("proof", &[0; 32])]));
    let refusal = sent(&mut restarted, rig::REFUSE);
    assert_eq!(refusal, bytes(UNKNOWN_LINK, &[("to", &ids[0]), ("from", &ids[1])]));
    dialer.put(refusal);
    assert_eq!(outcome(&mut dialer).1.unwrap().kind(), ErrorKind::PeerLost);
}
