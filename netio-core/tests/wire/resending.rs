//! A resend counts as a resume only if its frame had been lost.

use std::time::Duration;

use netio_core::Event;

use crate::rig::{Head, MESSAGES, Rig, STATUS};
use crate::{NOW, accepted, dialed, outcome};

const RESEND: u8 = 2;
const REPEAT: u8 = 8;

/// Passes on a frame, as if the two reactors had made their link with each other.
fn relay(mut frame: Vec<u8>, to: &Rig) {
    frame[8..16].copy_from_slice(&to.link.to_le_bytes());
    to.put(frame);
}

/// The second of two frames overtakes the first, which is sent again.
fn resumes_if_the_first_is(late: bool) -> (u64, usize) {
    let ((mut near, mut sender), (mut far, _port)) = (dialed(), accepted());
    let [first, second] = [b"1", b"2"].map(|message| {
        sender.try_send(0, message).unwrap();
        sender.flush();
        near.take(MESSAGES).unwrap()
    });
    relay(second, &far);
    far.run(NOW);
    far.line().outgoing.clear();
    far.run(Duration::from_millis(20));
    let request = far.take(STATUS).unwrap();
    assert_eq!(request[5], RESEND);
    relay(request, &near);
    if late {
        relay(first, &far);
    }
    for mark in [REPEAT, 0] {
        let again = near.take(MESSAGES).unwrap();
        assert_eq!(again[5] & REPEAT, mark);
        relay(again, &far);
    }
    assert_eq!(outcome(&mut far).0.len(), 2);
    let answer = far.take(STATUS).unwrap();
    (0..2).for_each(|_| relay(answer.clone(), &near));
    near.run(NOW);
    let counters = sender.peer().counters();
    assert_eq!(counters.delivered, 2);
    let events = near.events.try_iter().filter(|event| matches!(event, Event::Resumed(_)));
    (counters.resumes, events.count())
}

#[test]
fn a_lost_frame_is_one_resume_and_a_late_one_is_none() {
    assert_eq!(resumes_if_the_first_is(false), (1, 1));
    assert_eq!(resumes_if_the_first_is(true), (0, 0));
}

#[test]
fn a_resume_that_comes_with_the_links_end_is_counted() {
    let (mut rig, sender) = dialed();
    sender.peer().start_close(Duration::from_secs(1));
    rig.run(NOW);
    rig.put(Head { flags: 8 | 16 | 32, tag: 1, ..rig.head(STATUS) }.with(b""));
    rig.run(NOW);
    assert!(matches!(rig.events.try_iter().last(), Some(Event::Closed(..))));
    assert_eq!(sender.peer().counters().resumes, 1);
}
