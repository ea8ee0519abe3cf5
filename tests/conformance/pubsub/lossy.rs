//! Subscribers that may miss messages, and must slow nobody.

use std::thread;
use std::time::Duration;

use netio::{Config, ErrorKind, Region, Ring};

use super::ring::publish_from;
use super::*;

/// Follows a numbered stream, in which every hole must be reported just where it is.
#[derive(Default)]
struct Tally {
    next: u64,
    dropped: u64,
}

impl Tally {
    /// Takes one event. True at the end of a run.
    #[track_caller]
    fn take(&mut self, subscriber: &Subscriber, len: usize) -> bool {
        match subscriber.recv(patience()).unwrap() {
            SubscriberEvent::Page(page) => check_page(&page, &mut self.next, |_| len),
            SubscriberEvent::Dropped { messages, .. } => {
                self.next += messages;
                self.dropped += messages;
            }
            SubscriberEvent::EndOfRun { .. } => return true,
            other => panic!("in mid-run: {other:?}"),
        }
        false
    }
}

/// Frozen peers are not taken for dead.
fn forbearing() -> Config {
    config_with(|config| (config.peer_timeout, config.page_size) = (4 * patience(), 64 * KIB))
}

const LEN: usize = 20_000;

#[test]
fn a_frozen_lossy_subscriber_holds_neither_the_run_nor_the_ring(on: &Scheme) {
    for thaws in [false, true] {
        let (net, far) = (on.start(forbearing()), on.start(config()));
        let (mut publisher, news) = publisher(&net, on.url());
        let monitor = on.spawn(publisher.address(), |on, address| {
            let (net, mut tally) = (on.start(forbearing()), Tally::default());
            let subscriber = subscriber(&net, Mode::Lossy, address, ..);
            say("subscribed");
            while !tally.take(&subscriber, LEN) {}
            say(format_args!("{} {}", tally.next, tally.dropped));
        });
        monitor.hear();
        monitor.freeze();
        let handler = subscriber(&far, Mode::Lossless, publisher.address(), ..);
        let handler = thread::spawn(move || check_run(&handler, |_| LEN));

        let mut ring = Ring::new(Region::new(256 * KIB).unwrap()).unwrap();
        let count = volume(1000).max(200) as u64;
        (0..count).for_each(|number| publish_from(&mut ring, &mut publisher, number, LEN));
        publisher.end_run(0, patience()).unwrap();
        assert_eq!(handler.join().unwrap(), count);
        eventually("the ring is released", || ring.released() == count * LEN as u64);

        if thaws {
            monitor.thaw();
        }
        eventually("the handler has left", || publisher.subscribers().len() < 2);
        publisher.close(if thaws { patience() } else { Duration::ZERO }).unwrap();
        let (peer, totals, error) = news.next_left(Mode::Lossy);
        let dropped = peer.counters().dropped;
        assert_eq!(totals.delivered + dropped + totals.unconfirmed, count);
        assert!(dropped > 0 && totals.accepted > 0);
        assert_eq!((totals.unconfirmed == 0, error.is_none()), (thaws, thaws));
        if thaws {
            assert_eq!(monitor.hear(), format!("{count} {dropped}"));
        }
    }
}

fn tiny() -> Config {
    config_with(|config| (config.page_size, config.window) = (KIB, 2))
}

#[test]
fn a_burst_into_a_tiny_queue_drops_data_but_never_the_marker(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(tiny()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let monitor = subscriber(&far, Mode::Lossy, publisher.address(), ..);
    // In pages, and in pieces.
    let lengths = [100, 5 * KIB, 100];
    for len in lengths {
        (0..2000).for_each(|n| publisher.try_publish(n, payload(n, len)).unwrap());
        publisher.try_end_run(0).unwrap();
    }
    publisher.start_close(patience());
    let mut dropped = 0;
    for len in lengths {
        let mut tally = Tally::default();
        while !tally.take(&monitor, len) {}
        assert_eq!(tally.next, 2000);
        dropped += tally.dropped;
    }
    assert!((1..6000).contains(&dropped), "{dropped} were dropped");
}

#[test]
fn drops_are_reported_in_place_even_if_nothing_follows_them(on: &Scheme) {
    let (net, far) = (on.start(tiny()), on.start(tiny()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let monitor = subscriber(&far, Mode::Lossy, publisher.address(), ..);
    let (mut tally, burst, count) = (Tally::default(), 1000, 1000 + volume(50_000) as u64);
    let mut publish = |n| publisher.try_publish(n, payload(n, 100)).unwrap();
    (0..burst).for_each(&mut publish);
    thread::scope(|scope| {
        scope.spawn(|| (burst..count).for_each(publish));
        while tally.next < count {
            tally.take(&monitor, 100);
        }
    });
    assert!(tally.dropped > 0 && tally.next == count);
    assert_eq!(publisher.subscribers()[0].counters().dropped, tally.dropped);
}

#[test]
fn a_reactor_that_shuts_down_reports_the_last_drops_first(on: &Scheme) {
    let (net, far) = (on.start(tiny()), on.start(tiny()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let monitor = subscriber(&far, Mode::Lossy, publisher.address(), ..);
    (0..1000).for_each(|n| publisher.try_publish(n, payload(n, 100)).unwrap());
    let (peer, mut tally) = (publisher.subscribers().remove(0), Tally::default());
    net.stop();
    eventually("the link starts to close", || !peer.is_open());
    assert_eq!(publisher.try_publish(0, &[]), Err(SendError::Closed));
    while tally.next < 1000 {
        tally.take(&monitor, 100);
    }
    assert!(tally.dropped > 0 && tally.dropped == peer.counters().dropped);
}

#[test]
fn a_lossy_subscriber_thousands_of_runs_behind_is_cut_off(on: &Scheme) {
    let net = on.start(forbearing());
    let (mut publisher, news) = publisher(&net, on.url());
    let monitor = on.spawn(publisher.address(), |on, at| idle_subscriber(on, Mode::Lossy, at));
    monitor.hear();
    monitor.freeze();
    (0..5000).for_each(|run| publisher.try_end_run(run).unwrap());
    let (_, _, error) = news.next_left(Mode::Lossy);
    check_error(&error.unwrap(), ErrorKind::OutOfResources, &["too far behind"]);
}
