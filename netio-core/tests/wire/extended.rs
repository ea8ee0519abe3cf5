//! What two ends with an extension in their greetings add to version 1: its bytes, written as in
//! `golden.rs`, and the frames that it makes impossible.
//!
//! Both ends have buffers of 2,304 bytes, so a unit of credit is 1,152 bytes.

use std::time::Duration;

use netio_core::{ErrorKind, Event, Listener, Sender};

use crate::golden::{bytes, sent};
use crate::rig::{
    self, ASKS_FOR_CHECKSUMS, DIALED, Head, OUR_ID, Rig, URL, extended_greeting, greeting, seal,
    word,
};
use crate::{NOW, outcome};

const RECALL: u8 = 4;

/// Asks for checksums, and is called "felix-7".
const NAMED_HELLO: &str = "
    4e54494f 01000000 0000000000000000 {from} 0000000000000000 0000000000000000
    0000000000000000 0000000000000000 00000000 00000000
    0100 0100 0000 1900 {from} 00080000 00000100 88130000 0000 0000 {nonce}
    0c 00090000 07 66656c69782d37";
/// A frame of one message of 1,500 bytes, with tag 7 and status 9, in frames of one unit.
const SEGMENTS: [&str; 2] = [
    "4e54494f 15000901 {to} 0000000000000000 0000000000000000 0000000000000000
     0800000000000000 0700000000000000 dc050000 40040000   01000000 dc050000 {1080}",
    "4e54494f 15000901 {to} 0100000000000000 0000000000000000 0000000000000000
     0800000000000000 0700000000000000 dc050000 ac010000   01000000 dc050000 {420}",
];
/// Spends six units.
const SKIP: &str = "
    4e54494f 13000001 {to} 0000000000000000 0000000000000000 0000000000000000
    0800000000000000 0000000000000000 06000000 00000000";
/// "ab" with tag 7. The checksum follows how far `delivered` is below `received`.
const CHECKED: &str = "
    4e54494f 10800001 {to} 0000000000000000 0000000000000000 00000000 b71e15cd
    0800000000000000 0700000000000000 01000000 02000000
    6162";
const NO_ROOM: &str = "
    4e54494f 05000400 {to} {from} 0000000000000000 0000000000000000
    0000000000000000 0000000000000000 00000000 00000000";

fn addressed(text: &str, to: u64) -> Vec<u8> {
    bytes(text, &[("to", &to.to_le_bytes()), ("1080", &[0x55; 1080]), ("420", &[0x55; 420])])
}

fn accepted(flags: u16) -> (Rig, Listener) {
    let (mut rig, listener) = crate::listening();
    rig.dial(&extended_greeting(0, b"", flags), b"");
    (rig, listener)
}

/// It has eight units of credit, for frames of one.
fn dialed(flags: u16) -> (Rig, Sender) {
    let mut rig = Rig::new();
    let sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    rig.answer(&extended_greeting(0, b"", flags), b"");
    (rig, sender)
}

fn hello(greeting: &[u8]) -> Vec<u8> {
    Head { kind: rig::HELLO, sequence: OUR_ID, ..Head::default() }.with(greeting)
}

/// The credit in the next Status.
fn credit(rig: &mut Rig) -> u64 {
    rig.line().outgoing.clear();
    rig.wait(Duration::from_millis(20));
    word(rig.line().outgoing.back().unwrap(), 40)
}

#[test]
fn a_name_and_a_request_for_checksums_have_these_bytes() {
    let mut rig = Rig::with(|config| (config.name, config.checksum) = ("felix-7".into(), true));
    let _sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    let hello = sent(&mut rig, rig::HELLO);
    assert_eq!(hello, bytes(NAMED_HELLO, &[("from", &hello[16..24]), ("nonce", &hello[96..112])]));

    let (mut rig, _port) = crate::listening();
    rig.dial(
        &bytes(NAMED_HELLO, &[("from", &OUR_ID.to_le_bytes()), ("nonce", &[1; 16])])[64..],
        b"",
    );
    let Ok(Event::Connected(peer)) = rig.events.try_recv() else { panic!("no link") };
    assert_eq!(peer.name(), "felix-7");
}

#[test]
fn a_malformed_extension_opens_no_link_and_a_longer_one_does() {
    let with = |extension: &[u8]| [&extended_greeting(0, b"", 0)[..48], extension].concat();
    let long_name = [&[69, 0, 9, 0, 0, 64][..], &[b'x'; 64]].concat();
    for extension in
        [&[][..], &[0], &[4, 0, 9, 0, 0], &[6, 0, 9, 0, 0, 0], &[5, 0, 9, 0, 0, 1], &long_name]
    {
        let (mut rig, _port) = crate::listening();
        rig.put(hello(&with(extension)));
        assert_eq!(rig.take(rig::WELCOME), None, "{extension:?}");
        assert_eq!(rig.reactor.counters().refused_frames, 1, "{extension:?}");
    }
    let (mut rig, _port) = crate::listening();
    rig.put(hello(&with(&[5, 0xff, 8, 0, 0, 0])));
    assert!(rig.take(rig::REFUSE).unwrap().ends_with(b"smaller than its pages"));

    let (mut rig, _port) = crate::listening();
    rig.dial(&with(&[7, 0xff, 0xff, 0xff, 0xff, 0, 1, 2]), b"");
    assert!(matches!(rig.events.try_recv(), Ok(Event::Connected(_))));
}

#[test]
fn a_frame_takes_the_credit_of_the_smallest_buffer_that_holds_it() {
    for (len, units) in [(1152 - 64, 1), (1152 - 63, 2)] {
        let (mut rig, mut sender) = dialed(0);
        let mut advice = Head { credit: 8, ..rig.head(rig::STATUS) }.with(b"");
        advice[7] = 1;
        rig.put(advice);
        let mut frames = 0;
        for _ in 0..12 {
            rig.run(NOW);
            sender.try_send(0, &vec![0; len]).unwrap();
            sender.flush();
            if rig.take(rig::MESSAGES).is_none() {
                break;
            }
            frames += 1;
            rig.put(
                Head { received: frames, delivered: frames, credit: 0, ..rig.head(rig::STATUS) }
                    .with(b""),
            );
        }
        assert_eq!(frames, 8 / units);

        let (mut rig, _port) = accepted(0);
        rig.put(
            Head { count: 1, payload: len as u32, ..rig.head(rig::MESSAGES) }.with(&vec![0; len]),
        );
        assert_eq!(outcome(&mut rig).0.len(), 1);
        assert_eq!(credit(&mut rig), 8 + units);
    }
}

#[test]
fn a_frame_that_is_longer_than_advised_has_these_bytes() {
    let ((mut dialer, mut sender), (mut listener, _port)) = (dialed(0), accepted(0));
    sender.try_send((7, 9), &[0x55; 1500]).unwrap();
    sender.flush();
    for segment in SEGMENTS {
        assert_eq!(sent(&mut dialer, rig::SEGMENT), addressed(segment, OUR_ID));
        listener.put(addressed(segment, listener.link));
    }
    assert_eq!(outcome(&mut listener).0, [(7, 9, vec![0x55; 1500])]);

    for (frames, messages) in [(1, 0), (2, 1)] {
        dialer.put(
            Head { received: frames, delivered: frames, ..dialer.head(rig::STATUS) }.with(b""),
        );
        dialer.run(NOW);
        assert_eq!(sender.peer().counters().delivered, messages);
    }
}

#[test]
fn the_answer_to_a_recall_has_these_bytes() {
    let ((mut dialer, _sender), (mut listener, _port)) = (dialed(0), accepted(0));
    dialer.put(Head { flags: RECALL, ..dialer.head(rig::STATUS) }.with(b""));
    assert_eq!(sent(&mut dialer, rig::SKIP), addressed(SKIP, OUR_ID));
    assert_eq!(dialer.take(rig::SKIP), None);
    listener.put(addressed(SKIP, listener.link));
    assert_eq!(credit(&mut listener), 8 + 6);
}

#[test]
fn an_impossible_segment_or_skip_ends_its_link() {
    /// A segment of a frame of `whole` bytes, which says that it holds `count` messages.
    fn segment(head: Head, sequence: u64, whole: u32, count: u32, part: &[u8]) -> Vec<u8> {
        let rest = [&count.to_le_bytes(), &whole.to_le_bytes(), part].concat();
        Head { kind: rig::SEGMENT, sequence, count: whole, payload: rest.len() as u32, ..head }
            .with(&rest)
    }
    type Frames = fn(Head) -> Vec<Vec<u8>>;
    let cases: [Frames; 14] = [
        |head| vec![Head { kind: rig::SEGMENT, count: 9, payload: 7, ..head }.with(&[0; 7])],
        |head| vec![segment(head, 0, 0, 0, b"")],
        |head| vec![segment(head, 0, 1, 1, b"xy")],
        |head| vec![segment(head, 0, 2241, 1, b"xy")],
        |head| vec![segment(head, 0, u32::MAX, 1, b"xy")],
        |head| vec![segment(head, 0, 2, u32::MAX, b"xy")],
        |head| vec![[segment(head, 0, 3, 1, b"xy"), vec![0]].concat()],
        |head| vec![segment(head, 0, 3, 1, b"xy"), segment(head, 1, 3, 1, b"xy")],
        |head| vec![segment(head, 0, 3, 1, b"xy"), segment(head, 1, 4, 1, b"x")],
        |head| vec![segment(head, 0, 3, 2, b"xy"), segment(head, 1, 3, 2, b"x")],
        |head| {
            let piece = Head { kind: rig::PIECE, sequence: 1, count: 3, payload: 1, ..head };
            vec![segment(head, 0, 3, 1, b"xy"), piece.with(b"x")]
        },
        |skip| vec![Head { count: 9, ..skip }.with(b"")],
        |skip| vec![Head { count: u32::MAX, ..skip }.with(b"")],
        // Behind a gap, no credit comes back.
        |skip| [1, 2].map(|sequence| Head { sequence, count: 5, ..skip }.with(b"")).into(),
    ];
    let check = |(mut rig, _port): (Rig, Listener), frames: Frames, case| {
        frames(rig.head(rig::SKIP)).into_iter().for_each(|frame| rig.put(frame));
        let (messages, lost) = outcome(&mut rig);
        let kind = lost.map(|error| error.kind());
        assert_eq!((messages.len(), kind), (0, Some(ErrorKind::Protocol)), "case {case}");
        assert_eq!(rig.reactor.counters().refused_frames, 1, "case {case}");
    };
    cases.into_iter().enumerate().for_each(|(case, frames)| check(accepted(0), frames, case));
    // Only a peer with an extension may send even a sound segment.
    check(crate::accepted(), |head| vec![segment(head, 0, 2, 1, b"xy")], cases.len());
}

#[test]
fn a_checked_frame_has_these_bytes() {
    let (mut dialer, mut sender) = dialed(ASKS_FOR_CHECKSUMS);
    sender.try_send(7, b"ab").unwrap();
    sender.flush();
    assert_eq!(dialer.take(rig::MESSAGES).unwrap(), addressed(CHECKED, OUR_ID));
}

#[test]
fn a_damaged_frame_is_counted_and_asked_for_again() {
    let (mut rig, _port) = accepted(ASKS_FOR_CHECKSUMS);
    let plain = Head { count: 1, payload: 2, ..rig.head(rig::MESSAGES) }.with(b"ab");
    let sound = seal(plain.clone());
    rig.is_checked = false;
    rig.put(plain);
    for bit in 0..8 * sound.len() {
        let mut damaged = sound.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        rig.put(damaged);
        rig.run(NOW);
    }
    let (messages, lost) = outcome(&mut rig);
    assert!(messages.is_empty() && lost.is_none(), "{lost:?}");
    assert_eq!(rig.reactor.counters().corrupt_frames, 1 + 8 * sound.len() as u64);

    rig.put(seal(Head { sequence: 1, ..rig.head(rig::STATUS) }.with(b"")));
    rig.wait(Duration::from_millis(30));
    assert_eq!(rig.line().outgoing.back().unwrap()[5], 128 | 2);
    rig.put(sound);
    assert_eq!(outcome(&mut rig).0, [(0, 0, b"ab".to_vec())]);
}

#[test]
fn checksums_are_refused_with_a_peer_that_has_no_extension() {
    let mut rig = Rig::with(|config| config.checksum = true);
    let _port = rig.reactor.listen(URL, rig.handler()).unwrap();
    rig.put(hello(&greeting(0, b"")));
    let refusal = rig.take(rig::REFUSE).unwrap();
    let text = str::from_utf8(&refusal[64..]).unwrap();
    assert!(text.contains("older netio") && text.contains("turn checksum off"), "{text}");
    assert_eq!((refusal[5], refusal[6], rig.reactor.counters().peers), (0, 1, 0));

    let mut rig = Rig::with(|config| config.checksum = true);
    let _sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    (rig.link, rig.connection) = (word(&rig.take(rig::HELLO).unwrap(), 16), DIALED);
    rig.put(Head { sequence: OUR_ID, ..rig.head(rig::WELCOME) }.with(&greeting(0, b"")));
    let error = outcome(&mut rig).1.unwrap();
    assert_eq!((error.kind(), error.cause()), (ErrorKind::Refused, text));
}

#[test]
fn a_full_listener_tells_only_a_dialer_with_an_extension_to_try_again() {
    for (mut newcomer, reason) in [(extended_greeting(0, b"", 0), 4), (greeting(0, b""), 1)] {
        let mut rig = Rig::with(|config| config.max_peers = 1);
        let _port = rig.reactor.listen(URL, rig.handler()).unwrap();
        rig.dial(&greeting(0, b""), b"");
        newcomer[8..16].fill(7);
        rig.connection = 1;
        rig.put(hello(&newcomer));
        let refusal = rig.take(rig::REFUSE).unwrap();
        let mut expected = bytes(NO_ROOM, &[("to", &[7; 8]), ("from", &refusal[16..24])]);
        expected[6] = reason;
        assert_eq!(refusal[..64], expected);
        assert!(refusal.ends_with(b"max_peers of 1"));
        assert_eq!(rig.reactor.counters().peers, 1);
    }
}

/// Refuses each hello for lack of room during `time`, and returns their flags.
fn refuse_for(rig: &mut Rig, time: Duration) -> Vec<u8> {
    let mut flags = Vec::new();
    for _ in 0..time.as_millis() / 10 {
        if let Some(hello) = rig.take(rig::HELLO) {
            let refusal = bytes(NO_ROOM, &[("to", &hello[16..24]), ("from", &[7; 8])]);
            let latest = DIALED + rig.line().dials - 1;
            rig.connection = latest;
            rig.put([&refusal[..], b"the inn is full"].concat());
            flags.push(hello[5]);
        }
        rig.run(Duration::from_millis(10));
    }
    flags
}

#[test]
fn a_refusal_for_lack_of_room_is_retried_until_the_connect_timeout() {
    let mut rig = Rig::new();
    let _sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    let flags = refuse_for(&mut rig, Duration::from_millis(9900));
    assert!((10..20).contains(&flags.len()), "{flags:?}");
    assert!(flags[0] == 0 && flags[1..].iter().all(|flags| *flags == 8), "{flags:?}");
    assert!(outcome(&mut rig).1.is_none());
    refuse_for(&mut rig, Duration::from_millis(200));
    let error = outcome(&mut rig).1.unwrap();
    assert!(error.kind() == ErrorKind::Refused && error.cause().contains("inn is full"), "{error}");
}

#[test]
fn a_dialer_gets_in_once_there_is_room() {
    let mut rig = Rig::new();
    let sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    assert_eq!(refuse_for(&mut rig, Duration::from_millis(50)), [0]);
    rig.wait(Duration::from_millis(120));
    rig.answer(&extended_greeting(0, b"", 0), b"");
    assert!(sender.peer().is_open());
}
