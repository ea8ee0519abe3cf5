//! A loan that is passed on, through a process that then fails.

use netio::{Event, Region};

use super::{lend, mappings, next_returned, only_native, shared};
use crate::harness::*;

/// The first and the last of three stages are in this process. Message 0 has crossed, and is kept.
fn chain(on: &Scheme, upset: impl FnOnce(&mut Child, &netio::Inbox)) {
    only_native(on);
    let (first, last, region) = (on.start(impatient()), on.start(config()), shared(0, MIB));
    let receiver = last.receiver(on.url()).unwrap();
    let mut middle = on.spawn(receiver.address(), |on, address| {
        let net = on.start(config());
        let (receiver, mut onward) =
            (net.receiver(on.url()).unwrap(), net.sender(address).unwrap());
        say(receiver.address());
        until_end(&receiver, |page| {
            onward.send_spans(0, &[], &[page.span(..).unwrap()], 0, patience()).unwrap();
        });
        hear();
    });
    let (mut sender, events) = connect(&first, &middle.hear().parse().unwrap());
    lend(&mut sender, 0, &region);
    let page = next_page(&receiver);
    let start = page.payload().as_ptr().addr();
    assert!(mappings("self", "netio-region").contains(&(start..start + MIB, "r--s".into())));

    upset(&mut middle, &events);
    assert!(events.recv(millis(200)).is_err() && Region::is_lent(&region));
    check_page(&page, &mut 0, |_| MIB);
    drop(page);
    assert_eq!(next_returned(&events).0, 0);
    eventually("the region is free", || !region.is_lent());
}

fn await_loss(events: &netio::Inbox) {
    loop {
        match events.next_event() {
            Event::Lost(..) => return,
            event => assert!(!matches!(event, Event::Returned { .. })),
        }
    }
}

#[test]
fn a_loan_outlasts_the_death_of_the_stage_that_passed_it_on(on: &Scheme) {
    chain(on, |middle, events| {
        middle.kill_but_keep_input();
        await_loss(events);
    });
}

#[test]
fn a_loan_returns_through_a_stage_that_was_frozen_for_too_long(on: &Scheme) {
    chain(on, |middle, events| {
        middle.freeze();
        await_loss(events);
        middle.thaw();
    });
}
