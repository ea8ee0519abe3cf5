//! What a peer can make us hold or send.

use std::time::Duration;

use netio_core::remote::Access;
use netio_core::{ErrorKind, Event, Region};

use crate::rig::{HELLO, Head, MESSAGES, OUR_ID, Rig, STATUS, URL, WELCOME, greeting};
use crate::{NOW, accepted, dialed, listening};

const REMOTE: u8 = 20;

#[test]
fn a_reader_with_endless_credit_gets_only_a_window_of_copies() {
    let (mut rig, _port) = accepted();
    let exposed = rig.reactor.expose(Region::new(1 << 20).unwrap(), Access::ReadWrite).unwrap();
    let (key, numbers) = (exposed.handle().to_bytes(), [0, 1 << 20, 0].map(u64::to_le_bytes));
    let read = [&[1, 0, 0, 0, 0, 0, 0, 0], &key[16..], numbers.as_flattened()].concat();
    rig.put(Head { credit: u64::MAX, payload: 48, ..rig.head(REMOTE) }.with(&read));
    let answers = |rig: &mut Rig| std::iter::from_fn(|| rig.take(REMOTE)).count();
    assert_eq!(answers(&mut rig), 4);
    rig.put(Head { sequence: 1, received: 3, ..rig.head(STATUS) }.with(b""));
    assert_eq!(answers(&mut rig), 3);
}

#[test]
fn nothing_is_accepted_for_a_peer_that_only_sends() {
    let mut dialer = Rig::new();
    let _sender = dialer.reactor.sender(URL).unwrap();
    let hello = dialer.take(HELLO).unwrap();
    let mut greeting = greeting(0, b"");
    // Without the flag of the extension, which our greeting does not have.
    greeting[6] = hello[64 + 6] & !8;
    assert_eq!(greeting[6], 1 | 4);

    let (mut rig, _port) = listening();
    rig.dial(&greeting, b"");
    let Ok(Event::Connected(peer)) = rig.events.try_recv() else { panic!("no link") };
    assert_eq!(peer.sender().unwrap_err().kind(), ErrorKind::InvalidInput);
    let exposed = rig.reactor.expose(Region::new(8).unwrap(), Access::ReadWrite).unwrap();
    let mut read = peer.read(&exposed.handle(), 0, Region::new(8).unwrap(), ..);
    rig.run(NOW);
    let refusal = read.try_take().expect("an outcome").0.into_result().unwrap_err();
    assert!(refusal.cause().contains("only sends"), "{refusal}");
}

/// Puts a frame each millisecond for a second, and counts the frames of `kind` that this brings.
fn answers_to(rig: &mut Rig, kind: u8, mut frame: impl FnMut(&mut Rig, u64) -> Vec<u8>) -> usize {
    for number in 0..1000 {
        let frame = frame(rig, number);
        rig.put(frame);
        rig.run(Duration::from_millis(1));
    }
    rig.line().outgoing.iter().filter(|frame| frame[4] == kind).count()
}

#[test]
fn requests_to_resend_are_answered_less_and_less_often() {
    let (mut rig, mut sender) = dialed();
    sender.try_send(0, b"again").unwrap();
    sender.flush();
    rig.take(MESSAGES).unwrap();
    let request = Head { flags: 2, ..rig.head(STATUS) }.with(b"");
    let resends = answers_to(&mut rig, MESSAGES, |_, _| request.clone());
    assert!((8..=14).contains(&resends), "{resends} resends");
}

#[test]
fn a_flood_of_hellos_gets_few_answers() {
    // From how many ids the hellos come, by how many ways, and the most answers that they may get.
    for (ids, ways, most) in [(1, 1, 100), (1, 1000, 100), (1000, 1000, 20)] {
        let mut rig = Rig::with(|config| config.max_handshakes = 20);
        let _port = rig.reactor.listen(URL, rig.handler()).unwrap();
        let answers = answers_to(&mut rig, WELCOME, |rig, number| {
            let (mut greeting, sequence) = (greeting(0, b""), OUR_ID + number % ids);
            greeting[8..16].copy_from_slice(&sequence.to_le_bytes());
            rig.connection = number % ways;
            Head { kind: HELLO, sequence, ..Head::default() }.with(&greeting)
        });
        assert!((most / 2..=most).contains(&answers), "{ids} ids, {ways} ways: {answers} answers");
    }
}
