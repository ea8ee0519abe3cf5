//! The room that is left for a publisher, and the settings of each end.

use netio::pubsub::{Directory, Folder, SubscriberOptions};
use netio::{ErrorKind, Room, Settings, Threshold};

use super::*;

#[test]
fn a_publisher_that_obeys_its_room_is_never_full(on: &Scheme) {
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let _monitor = subscriber(&far, Mode::Lossy, publisher.address(), ..);
    assert_eq!(publisher.room(), Room::UNLIMITED);
    let handlers = [(); 2].map(|()| subscriber(&far, Mode::Lossless, publisher.address(), ..));
    let (mut next, len) = (0, 16 * KIB);
    while let buffers @ 1.. = publisher.room().buffers as u64 {
        (next..next + buffers).for_each(|n| publisher.try_publish(n, payload(n, len)).unwrap());
        next += buffers;
    }
    publisher.end_run(0, patience()).unwrap();
    assert_eq!(check_run(&handlers[0], |_| len), next);
    assert_eq!(publisher.room().buffers, 0);
    assert_eq!(check_run(&handlers[1], |_| len), next);

    let observer = publisher.observer();
    let is_done = |it: &netio::pubsub::SubscriberStatus| it.peer.counters().delivered == next;
    eventually("all is confirmed", || observer.status().subscribers[1..].iter().all(is_done));
    let room = publisher.room();
    assert!(room.buffers > 0 && room.lowest_buffers == 0, "{room:?}");
    publisher.start_close(millis(0));
    assert_eq!(publisher.room(), Room::default());
}

#[test]
fn room_is_low_from_the_first_slow_subscriber_until_the_last_has_caught_up_or_left(on: &Scheme) {
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, news) = publisher(&net, on.url());
    let _monitor = subscriber(&far, Mode::Lossy, publisher.address(), ..);
    let older = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    publisher.set_room_threshold(Some(Threshold::new(1, 3).unwrap()));
    let younger = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    let next_change = || {
        news.find(|event| match event {
            PublisherEvent::RoomLow { .. } => Some("low"),
            PublisherEvent::RoomRestored => Some("restored"),
            PublisherEvent::Left { .. } => Some("left"),
            _ => None,
        })
    };
    fill(&mut publisher, 0, 16 * KIB);
    publisher.end_run(0, patience()).unwrap();
    assert_eq!(next_change(), "low");
    check_run(&older, |_| 16 * KIB);
    let peer = publisher.subscribers().remove(1);
    eventually("the older one has room", || peer.room().buffers >= 3);
    // The confirmation shows that the reactor has handled all that came before it.
    older.subscribe(publisher.address(), 0).unwrap();
    older.wait_confirmed(patience()).unwrap();
    assert!(!news.0.try_iter().any(|event| matches!(event, PublisherEvent::RoomRestored)));
    drop(younger);
    // A link that ends frees its pages, which may be noticed just before its end is.
    let changes = [next_change(), next_change()];
    assert!(changes.contains(&"left") && changes.contains(&"restored"), "{changes:?}");

    fill(&mut publisher, 0, 16 * KIB);
    publisher.end_run(0, patience()).unwrap();
    assert_eq!(next_change(), "low");
    check_run(&older, |_| 16 * KIB);
    assert_eq!(next_change(), "restored");
}

#[test]
fn each_end_has_settings_of_its_own(on: &Scheme) {
    let (net, folder) = (on.start(config()), tempfile::tempdir().unwrap());
    let mut settings = Settings::default();
    settings.name = Some("readout".into());
    let publisher = net.publisher_with(on.url(), &settings, |_| {}).unwrap();
    publisher.announce(Folder::new(folder.path()), ..).unwrap();
    assert_eq!(Folder::new(folder.path()).list().unwrap()[0].name, "readout");

    let mut options = SubscriberOptions::new(Mode::Lossless);
    (options.settings.name, options.settings.page_size) = (Some("disk".into()), Some(4 * KIB));
    options.replace = true;
    let handler = net.subscriber_with(&options).unwrap();
    handler.subscribe(publisher.address(), ..).unwrap();
    let far_end = find(&handler, |event| match event {
        SubscriberEvent::Confirmed { publisher, .. } => Some(publisher),
        _ => None,
    });
    let near_end = publisher.subscribers().remove(0);
    assert_eq!((far_end.name(), near_end.name()), ("readout", "disk"));
    assert_eq!(near_end.counters().page_size, 4 * KIB as u64);

    (settings.window, options.settings.window) = (Some(0), Some(0));
    let refused = net.publisher_with(on.url(), &settings, |_| {}).unwrap_err();
    for error in [refused, net.subscriber_with(&options).unwrap_err()] {
        check_error(&error, ErrorKind::InvalidConfig, &["window"]);
    }
}
