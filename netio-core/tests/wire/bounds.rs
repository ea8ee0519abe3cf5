//! What a peer can make us hold.

use netio_core::remote::Access;
use netio_core::{ErrorKind, Event, Region};

use crate::rig::{HELLO, Head, Rig, STATUS, URL, greeting};
use crate::{NOW, accepted, listening};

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
