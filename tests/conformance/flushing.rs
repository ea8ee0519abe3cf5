//! When a page leaves. `netio-core/tests/wire/flushing.rs` checks the exact time.

use std::time::{Duration, Instant};

use netio::{Config, ErrorKind};

use crate::harness::*;

fn flushing_after(interval: Duration) -> Config {
    let mut config = narrow();
    config.flush_interval = interval;
    config
}

#[test]
fn a_lone_message_leaves_after_the_interval_though_its_thread_is_quiet(on: &Scheme) {
    let mut link = on.pair(flushing_after(millis(20)));
    for (number, way) in (0..).zip(Way::ALL) {
        let start = Instant::now();
        way.send(&mut link.sender, number, 64);
        check_messages(&link.receiver, number, 1, |_| 64);
        check_within(start, millis(20));
        // The timer stops once it finds nothing, and the next message must start it again.
        check_quiet(&link.receiver);
    }
}

#[test]
fn a_trickle_does_not_put_off_the_oldest_message(on: &Scheme) {
    let mut link = on.pair(config_with(|config| config.flush_interval = millis(100)));
    let start = Instant::now();
    for number in 0.. {
        Way::Copied.send(&mut link.sender, number, 1);
        check_within(start, millis(100));
        match link.receiver.recv(millis(2)) {
            Ok(netio::Event::Page(_)) => break,
            Ok(other) => panic!("{other:?}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
        }
    }
    assert!(start.elapsed() >= millis(100), "the messages did not wait to coalesce");
}

#[test]
fn messages_coalesce_until_a_flush_a_full_page_or_the_close(on: &Scheme) {
    let mut link = on.pair(flushing_after(Duration::MAX));
    (0..10).for_each(|number| Way::Copied.send(&mut link.sender, number, 100));
    check_quiet(&link.receiver);
    link.sender.flush();
    assert_eq!(next_page(&link.receiver).len(), 10);

    (10..13).for_each(|number| Way::Copied.send(&mut link.sender, number, 7 * KIB));
    assert_eq!(next_page(&link.receiver).len(), 2);
    check_quiet(&link.receiver);

    link.sender.peer().start_close(patience());
    check_messages(&link.receiver, 12, 1, |_| 7 * KIB);
    assert_eq!(link.sender.close(patience()).unwrap().delivered, 13);
    assert_eq!(link.sender.peer().counters().frames_sent, 3);
}

#[test]
fn a_timed_flush_leaves_an_open_reservation_alone(on: &Scheme) {
    let mut link = on.pair(flushing_after(millis(20)));
    Way::Copied.send(&mut link.sender, 0, 64);
    let mut open = link.sender.try_reserve(64).unwrap();
    open.fill(0xee);
    check_messages(&link.receiver, 0, 1, |_| 64);
    check_quiet(&link.receiver);
    open.copy_from_slice(payload(1, 64));
    open.commit(1).unwrap();
    check_messages(&link.receiver, 1, 1, |_| 64);
}

#[test]
fn no_message_is_stranded_by_a_race_with_the_timer(on: &Scheme) {
    for interval in [Duration::ZERO, Duration::from_micros(30)] {
        let mut link = on.pair(flushing_after(interval));
        for number in 0..volume(200) as u64 {
            Way::Copied.send(&mut link.sender, number, 8);
            check_messages(&link.receiver, number, 1, |_| 8);
        }
    }
}
