//! What a run waits for: required tags, named subscribers that stall, and their successors.

use std::thread;
use std::time::Duration;

use netio::pubsub::SubscriberOptions;
use netio::{Config, ErrorKind};

use super::*;

/// Dead peers are never found by their silence within a test.
fn named(name: &str) -> Config {
    config_with(|config| (config.name, config.peer_timeout) = (name.into(), 4 * patience()))
}

fn successor(net: &Handle, mode: Mode, at: impl ToAddress) -> Subscriber {
    let mut options = SubscriberOptions::new(mode);
    options.replace = true;
    let subscriber = net.subscriber_with(&options).unwrap();
    subscriber.subscribe(at, ..).unwrap();
    subscriber.wait_confirmed(patience()).unwrap();
    subscriber
}

#[test]
fn a_monitor_does_not_hide_a_missing_data_handler(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, news) = publisher(&net, on.url());
    let address = publisher.address().clone();
    publisher.require(0..10);
    let monitor = subscriber(&far, Mode::Lossy, &address, ..);
    let _half = subscriber(&far, Mode::Lossless, &address, 0..5);

    assert_eq!(publisher.missing_tags(), (5..10).into());
    assert_eq!(publisher.try_publish(7, b"physics"), Err(SendError::NotConnected));
    let lent = publisher.try_publish_spans(7, &[], &[payload_span(7, 100)], 1);
    assert_eq!(lent, Err(SendError::NotConnected));
    for refused in
        [publisher.publish(7, b"physics", millis(10)), publisher.wait_required(millis(10))]
    {
        check_error(&refused.unwrap_err(), ErrorKind::TimedOut, &["required tags 5-9"]);
    }
    assert!(publisher.status().waited_for_tags >= millis(20));
    publish_run(&mut publisher, [4, 10]);
    assert_eq!(tags_of_run(&monitor), [4, 10]);

    let handler = thread::scope(|scope| {
        let blocked = scope.spawn(|| publisher.publish(7, b"physics", patience()));
        let handler = subscriber(&far, Mode::Lossless, &address, 5..10);
        blocked.join().unwrap().unwrap();
        handler
    });
    news.next_writable();
    publisher.wait_required(Duration::ZERO).unwrap();
    publisher.end_run(0, patience()).unwrap();
    assert_eq!([tags_of_run(&handler), tags_of_run(&monitor)], [[7]; 2]);

    handler.unsubscribe(&address, 9).unwrap();
    handler.wait_confirmed(patience()).unwrap();
    assert_eq!(publisher.missing_tags(), 9.into());
    drop(handler);
    news.next_left(Mode::Lossless);
    assert_eq!(publisher.missing_tags(), (5..10).into());
    assert_eq!(publisher.try_publish(7, b"physics"), Err(SendError::NotConnected));
    publisher.require(0..5);
    news.next_writable();
    publisher.try_publish(7, b"physics").unwrap();

    publisher.require(..);
    publisher.start_close(patience());
    assert_eq!(publisher.try_publish(7, b"physics"), Err(SendError::Closed));
}

#[test]
fn a_successor_ends_the_link_of_a_killed_subscriber_at_once(on: &Scheme) {
    let (net, far) = (on.start(named("readout")), on.start(named("handler")));
    let (mut publisher, news) = publisher(&net, on.url());
    let killed = on.spawn(publisher.address(), |on, address| {
        let net = on.start(named("handler"));
        let _subscriber = subscriber(&net, Mode::Lossless, address, ..);
        say("subscribed");
        hear();
    });
    killed.hear();
    let accepted = fill(&mut publisher, 0, 10_000);
    // `shm://` sees a death at once, so only a frozen process leaves a link to replace.
    if on.name() == "shm" {
        killed.freeze();
    } else {
        killed.kill();
    }

    // Neither a monitor of that name nor a handler of another is a successor.
    let other = on.start(named("other"));
    let _monitor = successor(&far, Mode::Lossy, publisher.address());
    let stranger = successor(&other, Mode::Lossless, publisher.address());
    assert!(publisher.subscribers()[0].is_open());

    let handler = successor(&far, Mode::Lossless, publisher.address());
    let (old, totals, error) = news.next_left(Mode::Lossless);
    assert_eq!((old.name(), totals.accepted, totals.unconfirmed), ("handler", accepted, accepted));
    check_error(&error.unwrap(), ErrorKind::Refused, &["replaced"]);
    publish_run(&mut publisher, [1, 2]);
    assert_eq!([tags_of_run(&handler), tags_of_run(&stranger)], [[1, 2]; 2]);
}

#[test]
fn two_live_successors_of_one_name_do_not_take_turns(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(named("twin")));
    let (mut publisher, _news) = publisher(&net, on.url());
    let [first, second] = [(); 2].map(|()| successor(&far, Mode::Lossless, publisher.address()));
    find(&first, |event| matches!(event, SubscriberEvent::Gap { .. }).then_some(()));
    publish_run(&mut publisher, [1]);
    assert_eq!([tags_of_run(&first), tags_of_run(&second)], [[1]; 2]);

    let mut options = SubscriberOptions::new(Mode::Lossless);
    options.replace = true;
    check_error(&net.subscriber_with(&options).unwrap_err(), ErrorKind::InvalidConfig, &["name"]);
}

#[test]
fn of_two_stalled_subscribers_the_lossless_one_is_named(on: &Scheme) {
    let net = on.start(narrow());
    let [slow, quick, display] = ["disk \"3\"", "quick", "display"].map(|it| on.start(named(it)));
    let (mut publisher, news) = publisher(&net, on.url());
    let _display = subscriber(&display, Mode::Lossy, publisher.address(), ..);
    let _quick = subscriber(&quick, Mode::Lossless, publisher.address(), u64::MAX);
    let handler = subscriber(&slow, Mode::Lossless, publisher.address(), ..);
    let observer = publisher.observer();

    let mut messages = (0..).map(|n| publisher.publish(n, payload(n, 1000), millis(200)));
    let error = messages.find_map(Result::err).unwrap();
    check_error(&error, ErrorKind::TimedOut, &["lossless subscriber \"disk \"3\"\"", "held up"]);
    let subscribers = observer.status().subscribers;
    let seen = subscribers.iter().map(|it| (it.peer.name(), it.mode, it.holding_up.is_some()));
    let expected = [
        ("display", Mode::Lossy, false),
        ("quick", Mode::Lossless, false),
        ("disk \"3\"", Mode::Lossless, true),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    assert_eq!(subscribers[0].held_up + subscribers[1].held_up, Duration::ZERO);
    assert!(subscribers[2].held_up >= millis(190));

    #[cfg(feature = "prometheus")]
    {
        let text = netio::metrics::Report::new(&net).publisher(observer.status()).render();
        let seconds = |labels: &str| -> f64 {
            let lines = text.lines().filter(|it| it.starts_with("netio_subscriber_held_up"));
            let line = lines.into_iter().find(|line| line.contains(labels)).expect(&text);
            line.rsplit(' ').next().unwrap().parse().unwrap()
        };
        assert!(seconds(r#"name="disk \"3\"",mode="lossless""#) >= 0.19);
        assert_eq!(seconds(r#"name="display",mode="lossy""#), 0.0);
    }

    publisher.end_run(0, patience()).unwrap();
    check_run(&handler, |_| 1000);
    eventually("the hold-up ends", || observer.status().subscribers[2].holding_up.is_none());
    let total = observer.status().subscribers[2].held_up;
    drop(handler);
    let held_up = news.find(|event| match event {
        PublisherEvent::Left { held_up, .. } => Some(held_up),
        _ => None,
    });
    assert_eq!(held_up, total);
}

#[test]
fn a_close_that_fails_names_the_subscriber(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(named("asleep")));
    let (mut publisher, _news) = publisher(&net, on.url());
    let _asleep = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    publish_run(&mut publisher, [1]);
    let error = publisher.close(millis(50)).unwrap_err();
    check_error(&error, ErrorKind::TimedOut, &["lossless subscriber \"asleep\""]);
}
