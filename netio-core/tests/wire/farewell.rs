//! The peer of a link that is given up learns why.

use std::time::Duration;

use netio_core::{Event, Listener};

use crate::growth::one_message;
use crate::rig::{ATTACH, Head, OUR_ID, REFUSE, Rig, STATUS, URL, greeting};
use crate::{NOW, accepted, dialed};

const PROMPT: u8 = 1;
const SECOND: Duration = Duration::from_secs(1);

/// A listener whose application stops taking messages, after `prepare` and an answer to a status.
fn giving_up(prepare: fn(&Rig)) -> (Rig, Listener) {
    let mut rig = Rig::new();
    let (feed, inbox) = rig.reactor.inbox();
    let port = rig.reactor.listen(URL, feed).unwrap();
    rig.dial(&greeting(0, b""), b"");
    prepare(&rig);
    rig.put(one_message(&rig));
    rig.put(Head { flags: PROMPT, sequence: 1, ..rig.head(STATUS) }.with(b""));
    rig.run(NOW);
    drop(inbox);
    rig.run(NOW);
    (rig, port)
}

#[track_caller]
fn assert_told(rig: &mut Rig) {
    let refusal = rig.take(REFUSE).expect("a refusal");
    assert!(refusal[6] == 3 && refusal.ends_with(b"has stopped taking messages"));
}

#[test]
fn a_refusal_waits_for_a_busy_backend_even_if_the_listener_closes() {
    for closes in [false, true] {
        let (mut rig, port) = giving_up(|rig| rig.line().busy = true);
        if closes {
            port.start_close(NOW);
        }
        rig.run(SECOND / 2);
        rig.line().busy = false;
        assert_told(&mut rig);
        assert_eq!(rig.line().hang_ups, u64::from(closes));
    }
}

#[test]
fn a_refusal_does_not_wait_for_a_pending_status() {
    assert_told(&mut giving_up(|rig| rig.line().pending = Some(Vec::new())).0);
}

#[test]
fn a_refusal_is_repeated_to_a_peer_that_carries_on() {
    let (mut rig, _port) = giving_up(|_| {});
    assert_told(&mut rig);
    let heartbeat = Head { sequence: 1, ..rig.head(STATUS) }.with(b"");
    rig.put(heartbeat.clone());
    assert_eq!(rig.take(REFUSE), None);
    rig.run(SECOND / 2);
    rig.put(heartbeat);
    assert_told(&mut rig);
}

#[test]
fn a_dialer_that_comes_back_later_is_told_too() {
    let (mut rig, _port) = giving_up(|rig| rig.line().busy = true);
    rig.run(SECOND);
    assert_eq!(rig.line().hang_ups, 1);
    rig.line().busy = false;
    rig.connection = 1;
    rig.put(Head { sequence: OUR_ID, tag: 2, ..rig.head(ATTACH) }.with(&[0; 33]));
    assert_told(&mut rig);
}

#[test]
fn a_refusal_does_not_hold_a_channel_past_a_close_deadline() {
    let (mut rig, sender) = dialed();
    rig.line().busy = true;
    sender.peer().start_close(SECOND / 10);
    rig.run(NOW);
    rig.run(SECOND / 10);
    assert!(matches!(rig.events.try_iter().last(), Some(Event::Lost(..))));
    assert_eq!(rig.line().hang_ups, 1);
}

#[test]
fn a_link_that_timed_out_is_just_unknown_so_that_a_handshake_can_start_again() {
    let (mut rig, _port) = accepted();
    rig.wait(5 * SECOND);
    assert_eq!(rig.take(REFUSE).unwrap()[6], 3);
    rig.connection = 1;
    rig.put(Head { sequence: OUR_ID, tag: 2, ..rig.head(ATTACH) }.with(&[0; 33]));
    assert_eq!(rig.take(REFUSE).unwrap()[6], 2);
}
