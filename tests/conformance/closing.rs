//! Every link ends in an event, with counts that add up.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use netio::{ErrorKind, Event, SendError, Totals};

use crate::harness::*;

fn counts(totals: Totals) -> (u64, u64, u64) {
    (totals.accepted, totals.delivered, totals.unconfirmed)
}

#[test]
fn what_senders_closed_before_exiting_reaches_a_slow_receiver(on: &Scheme) {
    let net = on.start(narrow());
    let receiver = net.receiver(on.url()).unwrap();
    for _ in 0..volume(2) {
        let senders = [(); 3].map(|()| {
            on.spawn(receiver.address(), |on, address| {
                let net = on.start(config());
                send_stream(&mut net.sender(address).unwrap(), 1000, |_| 500);
                std::process::exit(0);
            })
        });
        let (mut next, mut ended) = (HashMap::new(), 0);
        while ended < 3 {
            match receiver.next_event() {
                Event::Page(page) => {
                    check_page(&page, next.entry(page.peer().id()).or_default(), |_| 500);
                    thread::sleep(Duration::from_millis(1));
                }
                Event::Closed(peer, totals) => {
                    assert_eq!((next[&peer.id()], totals.received), (1000, 1000));
                    ended += 1;
                }
                event => assert!(!matches!(event, Event::Lost(..)), "{event:?}"),
            }
        }
        senders.into_iter().for_each(Child::finish);
    }
}

#[test]
fn closing_towards_a_frozen_receiver_keeps_the_deadline(on: &Scheme) {
    let (net, (sink, address)) = (on.start(config()), on.spawn_sink(on.url()));
    let (mut sender, events) = connect(&net, &address);
    (0..10).for_each(|number| Way::Copied.send(&mut sender, number, 64));
    await_delivered(&sender, 10);
    sink.freeze();
    let accepted = Way::Copied.fill(&mut sender, 10, 10 * KIB);

    let start = Instant::now();
    let error = sender.close(millis(300)).unwrap_err();
    assert!(start.elapsed() >= millis(300));
    check_within(start, millis(300));
    let unconfirmed = format!("{} of {accepted}", accepted - 10);
    check_error(&error, ErrorKind::TimedOut, &[&address.to_string(), &unconfirmed]);
    let (totals, error) = until_end(&events, drop);
    assert_eq!(counts(totals), (accepted, 10, accepted - 10));
    assert_eq!((sender.peer().totals(), error.is_some()), (Some(totals), true));
}

#[test]
fn closing_from_a_callback_keeps_the_deadline(on: &Scheme) {
    let mut link = on.pair(narrow());
    let accepted = Way::Copied.fill(&mut link.sender, 0, KIB);
    let (peer, start) = (link.sender.peer().clone(), Instant::now());
    link.near.after(Duration::ZERO, move || peer.start_close(millis(100))).detach();
    let (totals, error) = until_end(&link.events, drop);
    check_within(start, millis(100));
    assert_eq!(counts(totals), (accepted, 0, accepted));
    assert_eq!(error.unwrap().kind(), ErrorKind::TimedOut);
    // The receiver is told at once, and can tell this from a clean end.
    let (_, error) = until_end(&link.receiver, drop);
    check_error(&error.unwrap(), ErrorKind::PeerLost, &["gave up"]);
}

#[test]
fn closing_towards_a_peer_that_never_came_has_nothing_to_lose(on: &Scheme) {
    let net = on.start(config());
    let mut sender = net.sender(on.vacant_address()).unwrap();
    for way in Way::ALL {
        assert_eq!(way.try_send(&mut sender, 0, 64), Err(SendError::NotConnected));
    }
    let start = Instant::now();
    assert_eq!(counts(sender.close(millis(100)).unwrap()), (0, 0, 0));
    check_within(start, millis(100));
}

#[test]
fn a_clean_end_differs_from_a_loss_and_the_peer_count_agrees(on: &Scheme) {
    let net = on.start(impatient());
    let receiver = net.receiver(on.url()).unwrap();
    let [first, second, doomed, _stays] = [(); 4].map(|()| on.spawn_source(receiver.address()));
    (0..4).for_each(|_| check_messages(&receiver, 0, 1, |_| 64));
    assert_eq!((net.counters().peers, net.peers().len()), (4, 4));

    for child in [first, second] {
        child.finish();
        assert!(until_end(&receiver, drop).1.is_none());
    }
    doomed.kill();
    let start = Instant::now();
    let (totals, error) = until_end(&receiver, drop);
    check_within(start, net.config().peer_timeout);
    assert_eq!((totals.received, error.unwrap().kind()), (1, ErrorKind::PeerLost));
    let counters = net.counters();
    assert_eq!((counters.peers, counters.peers_closed, counters.peers_lost), (1, 2, 1));
    assert!(net.peers()[0].is_open());
    check_quiet(&receiver);
    let _ = net.shutdown(Duration::ZERO);
}

#[test]
fn only_what_the_application_took_counts_as_delivered(on: &Scheme) {
    let Pair { near: _near, far: _far, receiver, mut sender, events, peer } = on.pair(config());
    pass_one(&mut sender, &receiver, 0);
    (1..5).for_each(|number| Way::Copied.send(&mut sender, number, 64));
    eventually("the rest is in the inbox", || peer.counters().received == 5);
    await_delivered(&sender, 1);
    drop(receiver);
    let (totals, error) = until_end(&events, drop);
    assert_eq!(counts(totals), (5, 1, 4));
    check_error(&error.unwrap(), ErrorKind::PeerLost, &["stopped taking"]);
}

#[test]
fn a_closed_link_refuses_every_kind_of_send(on: &Scheme) {
    let mut link = on.pair(narrow());
    pass_one(&mut link.sender, &link.receiver, 0);
    let open = link.sender.try_reserve(8).unwrap();
    link.peer.close(patience()).unwrap();
    assert_eq!(open.commit(1), Err(SendError::Closed));
    for way in Way::ALL {
        for len in [0, 64, 20 * KIB] {
            assert_eq!(way.try_send(&mut link.sender, 1, len), Err(SendError::Closed));
        }
    }
    assert_eq!(link.sender.send(1, b"x", patience()).unwrap_err().kind(), ErrorKind::Closed);
    for _ in 0..2 {
        assert_eq!(counts(link.sender.close(patience()).unwrap()), (1, 1, 0));
    }
}

#[test]
fn a_close_that_races_with_sends_counts_exactly_those_accepted(on: &Scheme) {
    let link = on.pair(narrow());
    for round in 0..volume(30) {
        let (mut sender, _events) = connect(&link.near, link.receiver.address());
        let ends = [sender.peer().clone(), next_connected(&link.receiver)];
        let sending = thread::spawn(move || {
            let sent = |&n: &u64| sender.send(n, payload(n, 16), patience()).is_ok();
            ((0..).take_while(sent).count() as u64, sender.close(patience()).unwrap())
        });
        let mut next = 0;
        let (_, error) = until_end(&link.receiver, |page| {
            check_page(&page, &mut next, |_| 16);
            ends[round % 2].start_close(patience());
        });
        let (accepted, totals) = sending.join().unwrap();
        assert!(error.is_none(), "{error:?}");
        assert_eq!((next, counts(totals)), (accepted, (accepted, accepted, 0)));
    }
}

#[test]
fn closing_a_listener_drains_its_links_and_frees_its_address(on: &Scheme) {
    let (near, far, address) = (on.start(config()), on.start(config()), on.vacant_address());
    for _ in 0..2 {
        let (seen, received) = mpsc::channel();
        let listener = far.listen(&address, move |event| drop(seen.send(event))).unwrap();
        let (mut sender, events) = connect(&near, &address);
        (0..100).for_each(|number| Way::Copied.send(&mut sender, number, 64));
        listener.close(patience()).unwrap();
        assert_eq!(check_stream(&received, |_| 64), 100);
        let (totals, error) = until_end(&events, drop);
        assert_eq!((counts(totals), error.is_none()), ((100, 100, 0), true));
    }
}

#[test]
fn dropping_a_reactor_drains_it_and_later_calls_fail(on: &Scheme) {
    let (net, (sink, address)) = (on.start(config()), on.spawn_sink(on.url()));
    let (handle, (mut sender, events)) = (net.handle(), connect(&net, &address));
    (0..1000).for_each(|number| Way::Copied.send(&mut sender, number, KIB));
    drop(net);
    assert_eq!(sink.hear(), "closed 1000");
    assert_eq!(counts(until_end(&events, drop).0), (1000, 1000, 0));
    assert_eq!(events.recv(patience()).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(sender.try_send(0, b"x"), Err(SendError::Closed));
    assert_eq!(handle.sender(&address).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(handle.receiver(on.url()).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_shutdown_that_cannot_drain_keeps_its_deadline_and_says_so(on: &Scheme) {
    let mut link = on.pair(narrow());
    let accepted = Way::Copied.fill(&mut link.sender, 0, KIB);
    let start = Instant::now();
    assert_eq!(link.near.shutdown(millis(100)).unwrap_err().kind(), ErrorKind::PeerLost);
    check_within(start, millis(100));
    assert_eq!(counts(until_end(&link.events, drop).0), (accepted, 0, accepted));
}
