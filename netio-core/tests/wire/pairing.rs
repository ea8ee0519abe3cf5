//! Where the transport prefers that, full pages leave two at a time, and none is left behind.

use netio_core::{Region, Sender};

use crate::NOW;
use crate::rig::{Head, MESSAGES, Rig, STATUS, URL, greeting};

const PROMPT: u8 = 1;

/// A link whose pages each hold one message of `region`'s size.
fn link() -> (Rig, Sender, Region) {
    let mut rig = Rig::with(|config| config.window = 16);
    rig.line().limits.prefers_pairs = true;
    let sender = rig.reactor.sender(URL).unwrap();
    rig.answer(&greeting(0, b""), &[]);
    rig.put(Head { credit: 16, ..rig.head(STATUS) }.with(&[]));
    rig.run(NOW);
    (rig, sender, Region::new(1024).unwrap())
}

/// For each page that has left since the last call, with no turn: whether it asks for an answer.
fn prompts(rig: &Rig) -> Vec<bool> {
    let mut line = rig.line();
    let pages = line.outgoing.drain(..).filter(|frame| frame[4] == MESSAGES);
    pages.map(|frame| frame[5] & PROMPT != 0).collect()
}

#[test]
fn two_pages_leave_together_and_only_the_second_asks_for_an_answer() {
    let (rig, mut sender, region) = link();
    let sent = [0, 1].map(|key| {
        sender.try_send_spans(0, &[], &[region.span(..).unwrap()], key).unwrap();
        prompts(&rig)
    });
    assert_eq!(sent, [vec![], vec![false, true]]);
}

#[test]
fn a_lone_page_leaves_at_a_flush_or_at_the_next_turn_and_asks_for_an_answer() {
    let (mut rig, mut sender, region) = link();
    sender.try_send_spans(0, &[], &[region.span(..).unwrap()], 0).unwrap();
    sender.flush();
    assert_eq!(prompts(&rig), [true]);

    rig.run(NOW);
    sender.try_send_spans(0, &[], &[region.span(..).unwrap()], 1).unwrap();
    assert_eq!((prompts(&rig), rig.reactor.next_due()), (vec![], 0));
    rig.run(NOW);
    assert_eq!(prompts(&rig), [true]);
}
