//! Subscribing, unsubscribing and coming back.

use std::thread;

use netio::{Address, ErrorKind};

use super::*;

#[test]
fn the_first_message_after_a_confirmation_always_arrives(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let (address, mut subscriber) = (publisher.address().clone(), far.subscriber(Mode::Lossless));
    for round in 0..volume(1000) as u64 {
        // Some rounds start with a new link, and the rest add to an old one.
        if round % 20 == 19 {
            subscriber = far.subscriber(Mode::Lossless);
        }
        assert_eq!(publisher.try_publish(round, &[]), Err(SendError::NoSubscribers));
        subscriber.subscribe(&address, round).unwrap();
        subscriber.wait_confirmed(patience()).unwrap();
        publisher.try_publish(round, payload(round, 64)).unwrap();
        publisher.flush();
        let page = find(&subscriber, |event| match event {
            SubscriberEvent::Page(page) => Some(page),
            _ => None,
        });
        check_page(&page, &mut { round }, |_| 64);
    }
}

/// 10,000 tags, no two of them neighbours.
fn scattered() -> impl Iterator<Item = u64> {
    (0..10_000).map(|channel| channel << 20 | 5)
}

#[test]
fn all_tags_work_again_after_a_publisher_restarts_and_the_gap_is_reported(on: &Scheme) {
    let (address, net) = (on.vacant_address(), on.start(impatient()));
    let subscriber = net.subscriber(Mode::Lossless);
    subscriber.subscribe(&address, scattered().collect::<Tags>()).unwrap();
    for (life, is_killed) in [true, false, false].into_iter().enumerate() {
        let child = on.spawn(&address, |on, address| {
            let net = on.start(config());
            let (mut publisher, _news) = publisher(&net, address);
            publisher.wait_subscribers(1, patience()).unwrap();
            publish_run(&mut publisher, scattered().flat_map(|tag| [tag, tag + 1]));
            hear();
        });
        let first = find(&subscriber, |event| {
            (!matches!(event, SubscriberEvent::Unreachable { .. })).then_some(event)
        });
        match first {
            SubscriberEvent::Gap { publisher, duration, .. } if life > 0 => {
                assert!(*publisher.address() == address && !duration.is_zero());
            }
            SubscriberEvent::Confirmed { .. } if life == 0 => {}
            other => panic!("in life {life}: {other:?}"),
        }
        assert!(tags_of_run(&subscriber).into_iter().eq(scattered()));
        if is_killed {
            child.kill()
        } else {
            child.finish()
        }
        match subscriber.recv(patience()).unwrap() {
            SubscriberEvent::Left { error, .. } => assert_eq!(error.is_some(), is_killed),
            other => panic!("expected the link's end: {other:?}"),
        }
    }
}

#[test]
fn changes_take_effect_and_come_as_events(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, news) = publisher(&net, on.url());
    let address = publisher.address().clone();
    let subscriber = subscriber(&far, Mode::Lossless, &address, ..);
    let probes = [0, 4, 5, 9, 10, u64::MAX];
    assert_eq!(publish_run(&mut publisher, probes), probes);
    assert_eq!(tags_of_run(&subscriber), probes);

    subscriber.unsubscribe(&address, 5..=u64::MAX).unwrap();
    subscriber.subscribe(&address, 9).unwrap();
    subscriber.wait_confirmed(patience()).unwrap();
    assert_eq!(publish_run(&mut publisher, probes), [0, 4, 9]);
    assert_eq!(tags_of_run(&subscriber), [0, 4, 9]);

    subscriber.disconnect(&address, patience()).unwrap();
    let tell = |_| match news.find(Some) {
        PublisherEvent::Subscribed { tags, .. } => format!("+{tags}"),
        PublisherEvent::Unsubscribed { tags, .. } => format!("-{tags}"),
        other => panic!("expected a change: {other:?}"),
    };
    let (story, (_, totals, error)) = ([0; 3].map(tell), news.next_left(Mode::Lossless));
    assert_eq!(story, ["+all", &format!("-5-{}", u64::MAX), "+9"]);
    assert_eq!((totals.delivered, totals.unconfirmed, error.is_none()), (9, 0, true));
    assert!(publish_run(&mut publisher, probes).is_empty() && publisher.subscribers().is_empty());
    check_error(&subscriber.unsubscribe(&address, 9).unwrap_err(), ErrorKind::InvalidInput, &[]);
}

#[test]
fn overlapping_subscriptions_of_several_subscribers_are_routed_exactly(on: &Scheme) {
    let (net, far, mut random) =
        (on.start(config()), on.start(config()), fastrand::Rng::with_seed(3));
    let (mut publisher, _news) = publisher(&net, on.url());
    let address = publisher.address().clone();
    let mut subscribers = [Mode::Lossy, Mode::Lossless, Mode::Lossy, Mode::Lossless]
        .map(|mode| (subscriber(&far, mode, &address, Tags::default()), [false; 64]));
    for _ in 0..volume(60) {
        let (subscriber, model) = &mut subscribers[random.usize(..4)];
        let (first, adds) = (random.usize(..64), random.u8(..3) > 0);
        let last = (first + random.usize(..16)).min(63);
        let change = if adds { Subscriber::subscribe } else { Subscriber::unsubscribe };
        change(subscriber, &address, first as u64..=last as u64).unwrap();
        subscriber.wait_confirmed(patience()).unwrap();
        model[first..=last].fill(adds);

        let mut tags: Vec<_> = (0..200).map(|_| random.u64(..64)).collect();
        let wanted = publish_run(&mut publisher, tags.clone());
        tags.retain(|tag| subscribers.iter().any(|(_, model)| model[*tag as usize]));
        assert_eq!(wanted, tags);
        for (subscriber, model) in &subscribers {
            let expected = tags.iter().filter(|tag| model[**tag as usize]);
            assert!(tags_of_run(subscriber).iter().eq(expected));
        }
    }
}

#[test]
fn one_subscriber_takes_different_tags_from_several_publishers(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let subscriber = far.subscriber(Mode::Lossless);
    let mut publishers = [0, 1, 2].map(|_| publisher(&net, on.url()).0);
    let addresses = publishers.each_ref().map(|publisher| publisher.address().clone());
    for (address, tag) in addresses.iter().zip(0..) {
        subscriber.subscribe(address, [tag, 7]).unwrap();
    }
    subscriber.wait_confirmed(patience()).unwrap();
    publishers.iter_mut().for_each(|publisher| _ = publish_run(publisher, 0..9));
    let mut got: [Vec<u64>; 3] = Default::default();
    let place = |from: &Address| addresses.iter().position(|address| address == from).unwrap();
    for _ in 0..3 {
        take_run(&subscriber, |page| {
            got[place(page.peer().address())].extend(page.iter().map(|message| message.tag));
        });
    }
    assert_eq!(got, [[0, 7], [1, 7], [2, 7]]);
}

#[test]
fn a_subscriber_outlasts_its_connect_timeout_and_says_so(on: &Scheme) {
    let far = on.start(config_with(|config| config.connect_timeout = millis(500)));
    let (address, subscriber) = (on.vacant_address(), far.subscriber(Mode::Lossless));
    subscriber.subscribe(&address, 1..4).unwrap();
    subscriber.unsubscribe(&address, 2).unwrap();
    let event = subscriber.recv(patience()).unwrap();
    assert!(matches!(event, SubscriberEvent::Unreachable { .. }), "{event:?}");
    let error = subscriber.wait_confirmed(millis(1)).unwrap_err();
    check_error(&error, ErrorKind::TimedOut, &[&address.to_string()]);

    let net = on.start(config());
    let (mut publisher, _news) = publisher(&net, &address);
    subscriber.wait_confirmed(patience()).unwrap();
    assert_eq!(publish_run(&mut publisher, 0..5), [1, 3]);
    find(&subscriber, |event| matches!(event, SubscriberEvent::EndOfRun { .. }).then_some(()));
}

#[test]
fn monitors_come_and_go_during_a_run_and_leave_nothing_behind(on: &Scheme) {
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let (address, handle) = (publisher.address().clone(), far.handle());
    let handler = subscriber(&far, Mode::Lossless, &address, ..);
    let handler = thread::spawn(move || check_run(&handler, |_| 200));
    let monitors = thread::spawn(move || {
        for _ in 0..volume(10) {
            let monitor = subscriber(&handle, Mode::Lossy, &address, ..);
            find(&monitor, |event| matches!(event, SubscriberEvent::Page(_)).then_some(()));
        }
    });
    let mut count = 0;
    while !monitors.is_finished() {
        publisher.publish(count, payload(count, 200), patience()).unwrap();
        count += 1;
    }
    monitors.join().unwrap();
    publisher.end_run(0, patience()).unwrap();
    assert_eq!(handler.join().unwrap(), count);
    eventually("all have left", || publisher.subscribers().is_empty() && far.peers().is_empty());
}
