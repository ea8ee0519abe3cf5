//! Who gets what, and in which order.

use std::time::Duration;
use std::{fs, thread};

use netio::ErrorKind;
use netio::pubsub::Received;

use super::*;

const ALICE: &str = "alice-its-12-links.raw";

/// Each packet with its link number.
fn alice_packets() -> Vec<(u64, Vec<u8>)> {
    let file = fs::read(data_file(ALICE)).unwrap();
    let (mut rest, mut packets) = (&file[..], Vec::new());
    while !rest.is_empty() {
        let packet;
        (packet, rest) = rest.split_at(u16::from_le_bytes([rest[8], rest[9]]).into());
        packets.push((packet[12].into(), packet.to_vec()));
    }
    packets
}

#[test]
fn three_subscribers_get_exactly_their_packets_of_a_detector_file(on: &Scheme) {
    let packets = alice_packets();
    let net = on.start(config());
    let (mut publisher, _news) = publisher(&net, on.url());
    let children = ["all", "0-3,8", "3,9,11"].map(|tags| {
        on.spawn(format_args!("{} {tags}", publisher.address()), |on, argument| {
            let (address, tags) = argument.split_once(' ').unwrap();
            let (net, tags) = (on.start(config()), tags.parse::<Tags>().unwrap());
            let subscriber = subscriber(&net, Mode::Lossless, address, tags.clone());
            let (mut expected, mut got) = (alice_packets(), Vec::new());
            expected.retain(|(tag, _)| tags.contains(*tag));
            take_run(&subscriber, |page| {
                got.extend(page.iter().map(|message| (message.tag, message.data.to_vec())));
            });
            assert!(got == expected, "the packets of {tags} differ");
            say(got.len());
        })
    });
    publisher.wait_subscribers(3, patience()).unwrap();
    for (number, (tag, packet)) in packets.iter().enumerate() {
        let region = region_of(packet);
        match number % 2 {
            0 => publisher.publish(*tag, packet, patience()),
            _ => publisher.publish_spans(*tag, &[], &[region.span(..).unwrap()], 0, patience()),
        }
        .unwrap();
    }
    publisher.end_run(1, patience()).unwrap();
    publisher.close(patience()).unwrap();
    assert_eq!(children.each_ref().map(Child::hear), ["78", "32", "20"]);
    children.into_iter().for_each(Child::finish);
}

#[test]
fn a_retry_after_full_duplicates_nothing(on: &Scheme) {
    // In a page, in a page for one subscriber and in pieces for the other, and in pieces.
    let len = |number: u64| [100, 6 * KIB, 40 * KIB][number as usize % 3];
    let (net, count) = (on.start(narrow()), volume(600) as u64);
    let (mut publisher, news) = publisher(&net, on.url());
    let far = [on.start(config()), on.start(config_with(|it| it.page_size = 4 * KIB))];
    let [quick, slow] =
        [0, 1].map(|i| subscriber(&far[i], Mode::Lossless, publisher.address(), ..));
    let quick = thread::spawn(move || check_run(&quick, len));
    let (start, started) = mpsc::channel();
    let slow = thread::spawn(move || started.recv().map(|()| check_run(&slow, len)));
    let mut next = 0;
    while next < count {
        let published = match next % 2 {
            0 => publisher.try_publish(next, payload(next, len(next))),
            _ => publisher.try_publish_spans(next, &[], &[payload_span(next, len(next))], next),
        };
        if let Err(refusal) = published {
            assert_eq!(refusal, SendError::Full);
            let _ = start.send(());
            news.next_writable();
        } else {
            next += 1;
        }
    }
    publisher.end_run(0, patience()).unwrap();
    assert_eq!((quick.join().unwrap(), slow.join().unwrap()), (count, Ok(count)));
}

#[test]
fn full_ends_when_the_subscriber_in_the_way_leaves_or_unsubscribes(on: &Scheme) {
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, _news) = publisher(&net, on.url());
    for leaves in [false, true] {
        let stalled = subscriber(&far, Mode::Lossless, publisher.address(), ..);
        while publisher.publish(0, &[0; KIB], millis(100)).is_ok() {}
        match leaves {
            true => stalled.start_close(Duration::ZERO),
            false => _ = stalled.unsubscribe(publisher.address(), ..).unwrap(),
        }
        // A subscriber that was only slow to acknowledge may leave room for a few more.
        let error = loop {
            if let Err(error) = publisher.publish(0, &[0; KIB], patience()) {
                break error;
            }
        };
        check_error(&error, ErrorKind::NoSubscribers, &["nobody"]);
    }
}

#[test]
fn runs_follow_each_other_on_one_link_with_their_markers_in_place(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let subscriber = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    let lengths = [3, 0, 500, 1];
    for (run, count) in (70..).zip(lengths) {
        (0..count).for_each(|n| publisher.publish(n, payload(n, 99), patience()).unwrap());
        publisher.end_run(run, patience()).unwrap();
    }
    for (run, count) in (70..).zip(lengths) {
        let mut next = 0;
        assert_eq!(take_run(&subscriber, |page| check_page(&page, &mut next, |_| 99)), run);
        assert_eq!(next, count);
    }
    publisher.close(patience()).unwrap();
    assert_eq!(publisher.try_publish(0, &[]), Err(SendError::Closed));
    assert_eq!(publisher.try_end_run(0), Err(SendError::Closed));
}

#[test]
fn markers_wait_for_a_stalled_lossless_subscriber(on: &Scheme) {
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let subscriber = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    let count = fill(&mut publisher, 0, KIB);
    let runs = (0..).find(|run| publisher.try_end_run(*run) == Err(SendError::Full)).unwrap();
    assert_eq!(check_run(&subscriber, |_| KIB), count);
    publisher.end_run(runs, patience()).unwrap();
    (1..=runs).for_each(|run| assert_eq!(take_run(&subscriber, |_| panic!()), run));
}

#[test]
fn messages_come_one_by_one_and_the_rest_by_the_page(on: &Scheme) {
    let len = |number| if number == 40 { 100 * KIB } else { number as usize };
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let mut subscriber = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    let address = publisher.address().clone();
    let publishing = thread::spawn(move || {
        (0..2000).for_each(|n| publisher.publish((n, 9), payload(n, len(n)), patience()).unwrap());
        publisher.end_run(0, patience()).and_then(|()| publisher.close(patience()))
    });
    for number in 0..1001 {
        let Received::Message(from, message) = subscriber.recv_message(patience()).unwrap() else {
            panic!("expected message {number}");
        };
        check(message, number, len(number));
        assert_eq!((from.address(), message.status), (&address, 9));
    }
    let mut next = 1001;
    take_run(&subscriber, |page| {
        assert_eq!(page.len(), page.iter().count());
        assert_eq!(page.payload().len(), page.iter().map(|it| it.data.len()).sum());
        check_page(&page, &mut next, len);
    });
    assert_eq!(next, 2000);
    publishing.join().unwrap().unwrap();
}

#[test]
fn a_key_returns_once_when_the_last_subscriber_is_done(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, news) = publisher(&net, on.url());
    let address = publisher.address().clone();
    let quick = subscriber(&far, Mode::Lossless, &address, [1, 2]);
    let stalled = subscriber(&far, Mode::Lossless, &address, 2);
    let _monitor = subscriber(&far, Mode::Lossy, &address, 1..=3);
    let region = region_of(payload(0, 8 * KIB));
    let mut publish =
        |tag, key| publisher.try_publish_spans(tag, b"h", &[region.span(..).unwrap()], key);
    assert_eq!(publish(4, 4), Err(SendError::NoSubscribers));
    for (tag, key) in [(2, 20), (1, 10), (1, u64::MAX), (3, 30)] {
        publish(tag, key).unwrap();
    }
    assert_eq!(news.next_returned(), (30, true));
    publisher.end_run(0, patience()).unwrap();
    assert_eq!(tags_of_run(&quick), [2, 1, 1]);
    assert_eq!([news.next_returned(), news.next_returned()], [(10, true), (u64::MAX, true)]);
    assert!(region.is_lent());
    stalled.start_close(Duration::ZERO);
    assert_eq!(news.next_returned(), (20, false));
    assert!(!region.is_lent());
    let _ = publisher.close(Duration::ZERO);
    assert!(!news.0.try_iter().any(|event| matches!(event, PublisherEvent::Returned { .. })));
}

#[test]
fn a_message_too_large_for_one_lossless_subscriber_reaches_none(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let modest = on.start(config_with(|config| config.max_message = 1000));
    let (mut publisher, _news) = publisher(&net, on.url());
    let address = publisher.address().clone();
    let generous = subscriber(&far, Mode::Lossless, &address, ..);
    let _strict = subscriber(&modest, Mode::Lossless, &address, 1);
    let monitor = subscriber(&modest, Mode::Lossy, &address, ..);
    let refusal = SendError::TooLarge { size: 1001, limit: 1000 };
    assert_eq!(publisher.try_publish(1, &[0; 1001]), Err(refusal));
    publisher.try_publish(2, &[0; 1001]).unwrap();
    publish_run(&mut publisher, [1]);
    assert_eq!(tags_of_run(&generous), [2, 1]);
    let dropped = monitor.recv(patience()).unwrap();
    assert!(matches!(dropped, SubscriberEvent::Dropped { messages: 1, .. }), "{dropped:?}");
    assert_eq!(tags_of_run(&monitor), [1]);
}

#[test]
fn both_ends_work_on_a_reactor_that_the_caller_drives(on: &Scheme) {
    let mut reactor = on.reactor(narrow());
    let (mut publisher, _news) = publisher(&reactor, on.url());
    let mut subscriber = reactor.subscriber(Mode::Lossless);
    subscriber.subscribe(publisher.address(), ..).unwrap();
    check_error(&subscriber.wait_confirmed(patience()).unwrap_err(), ErrorKind::WouldDeadlock, &[]);
    check_error(&publisher.publish(0, &[], patience()).unwrap_err(), ErrorKind::WouldDeadlock, &[]);
    let (count, mut sent, mut got) = (volume(1000) as u64, 0, 0);
    while got < count {
        while sent < count && publisher.try_publish(sent, payload(sent, 999)).is_ok() {
            sent += 1;
        }
        match subscriber.try_recv_message() {
            Some(Received::Message(_, message)) => {
                check(message, got, 999);
                got += 1;
            }
            Some(Received::Event(_)) => {}
            None => _ = reactor.poll(millis(10)),
        }
    }
}

#[test]
fn both_ends_learn_that_their_reactor_has_gone(on: &Scheme) {
    let net = on.start(config());
    let (mut publisher, _news) = publisher(&net, on.url());
    let subscriber = subscriber(&net, Mode::Lossless, publisher.address(), ..);
    publisher.flush();
    net.shutdown(patience()).unwrap();
    assert_eq!(publisher.try_publish(0, &[]), Err(SendError::Closed));
    assert!(matches!(subscriber.try_recv(), Some(SubscriberEvent::Left { error: None, .. })));
    check_error(&subscriber.recv(patience()).unwrap_err(), ErrorKind::Closed, &[]);
    check_error(&subscriber.subscribe(publisher.address(), 1).unwrap_err(), ErrorKind::Closed, &[]);
}

#[test]
fn a_slow_shutdown_does_not_make_a_publisher_seem_unreachable(on: &Scheme) {
    let mut link = on.pair(narrow());
    let (publisher, _news) = publisher(&link.near, on.url());
    let subscriber = subscriber(&link.near, Mode::Lossless, publisher.address(), ..);
    // This link cannot drain, so the subscriber has the time to redial.
    Way::Copied.fill(&mut link.sender, 0, KIB);
    link.near.shutdown(millis(500)).unwrap_err();
    assert!(matches!(subscriber.try_recv(), Some(SubscriberEvent::Left { error: None, .. })));
    check_error(&subscriber.recv(patience()).unwrap_err(), ErrorKind::Closed, &[]);
}
