//! The room that is left.

use netio::{Event, Threshold};

use super::*;

#[test]
fn the_room_falls_to_none_as_a_link_fills_and_remembers_its_lowest(on: &Scheme) {
    let mut link = on.pair(narrow());
    let empty = link.sender.room();
    assert_eq!((empty.buffers, empty.bytes, empty.lowest_buffers), (4, 64 * KIB, 4));
    let count = Way::Copied.fill(&mut link.sender, 0, 16 * KIB);
    assert_eq!((count, link.sender.peer().room().buffers), (4, 0));
    check_messages(&link.receiver, 0, count, |_| 16 * KIB);
    await_delivered(&link.sender, count);
    let drained = link.sender.room();
    assert_eq!((drained.buffers, drained.lowest_buffers, drained.lowest_bytes), (4, 0, 0));
    assert_eq!(link.sender.room().lowest_buffers, 4);
    link.sender.close(patience()).unwrap();
    assert_eq!(link.sender.room().buffers, 0);
}

#[test]
fn producers_that_obey_the_free_count_never_see_full(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let receiver = far.receiver(on.url()).unwrap();
    let ((table, events), address) = (near.destinations_with_inbox(), receiver.address());
    open(
        &table,
        &events,
        address,
        &options_with(|options| {
            (options.settings.page_size, options.settings.window) = (Some(16 * KIB), Some(4))
        }),
    );
    let produce = |seed| {
        let (mut random, mut sent, mut stops) = (fastrand::Rng::with_seed(seed), 0, 0);
        while sent < volume(1000) || stops == 0 {
            let room = table.room(address).unwrap();
            let sizes = match random.u8(..8) {
                _ if room.buffers == 0 => vec![],
                0 => vec![room.bytes],
                _ => (0..room.buffers)
                    .map(|_| random.usize(..=16 * KIB).max(random.usize(..2) * 16 * KIB))
                    .collect(),
            };
            for &len in &sizes {
                match random.bool() {
                    true => table.try_send(address, 0, payload(0, len)).unwrap(),
                    false => {
                        table.try_send_spans(address, 0, &[], &[payload_span(0, len)], 0).unwrap()
                    }
                }
            }
            sent += sizes.len();
            if sizes.is_empty() {
                stops += 1;
                thread::sleep(millis(1) / 10);
            }
        }
        sent as u64
    };
    thread::scope(|scope| {
        let producers: Vec<_> = (0..4).map(|seed| scope.spawn(move || produce(seed))).collect();
        let received =
            scope.spawn(|| until_end(&receiver, |_| thread::sleep(millis(1) / 50)).0.received);
        let sent: u64 = producers.into_iter().map(|producer| producer.join().unwrap()).sum();
        assert_eq!(table.close(address, patience()).unwrap().delivered, sent);
        assert_eq!(received.join().unwrap(), sent);
    });
}

#[test]
fn the_free_count_holds_while_stalled_destinations_use_up_the_pool(on: &Scheme) {
    let small_pool =
        config_with(|config| (config.page_size, config.pool_size) = (16 * KIB, 16 * MIB));
    let (near, far) = (on.start(small_pool), on.start(config()));
    let (table, events) = near.destinations_with_inbox();
    let receivers: Vec<_> = (0..12).map(|_| far.receiver(on.url()).unwrap()).collect();
    // Each window is a quarter of the pool.
    let options = options_with(|options| options.settings.window = Some(256));
    for address in receivers.iter().map(|receiver| receiver.address()) {
        open(&table, &events, address, &options);
        assert_ne!(table.room(address).unwrap().buffers, 0);
        while table.room(address).unwrap().buffers > 0 {
            table.try_send(address, 0, payload(0, 16 * KIB)).unwrap();
        }
    }
    receivers.iter().for_each(|receiver| table.start_close(receiver.address(), millis(0)).unwrap());
}

#[test]
fn room_that_was_read_earlier_holds_after_other_links_have_taken_the_whole_pool(on: &Scheme) {
    let small_pool =
        config_with(|config| (config.page_size, config.pool_size) = (16 * KIB, 2 * MIB));
    let (near, far) = (on.start(small_pool), on.start(config()));
    let mut links = Vec::from_iter((0..12).map(|_| {
        let receiver = far.receiver(on.url()).unwrap();
        let sender = near.sender(receiver.address()).unwrap();
        sender.peer().wait_connected(patience()).unwrap();
        (sender, receiver)
    }));
    for _ in 0..2 {
        let promises = Vec::from_iter(links.iter().map(|(sender, _)| sender.room().buffers as u64));
        assert!(promises.iter().sum::<u64>() > near.counters().pool.pages as u64, "{promises:?}");
        for ((sender, _), count) in links.iter_mut().zip(&promises) {
            for number in 0..*count {
                sender.try_send(number, payload(number, 16 * KIB)).unwrap();
            }
        }
        let (last, _) = links.last_mut().unwrap();
        assert_eq!(last.room().buffers, 0);
        assert_eq!(last.try_send(0, payload(0, 16 * KIB)), Err(SendError::Full));
        for ((_, receiver), count) in links.iter().zip(promises) {
            check_messages(receiver, 0, count, |_| 16 * KIB);
        }
        eventually("every link has its room again", || {
            links.iter().all(|(sender, _)| sender.peer().room().buffers > 12)
        });
    }
}

#[test]
fn a_threshold_raises_busy_before_a_refusal_and_lowers_it_again(on: &Scheme) {
    check_error(&Threshold::new(3, 3).unwrap_err(), ErrorKind::InvalidConfig, &["low mark"]);
    let threshold = Some(Threshold::new(1, 3).unwrap());
    let mut link = on.pair(narrow());
    link.sender.peer().set_room_threshold(threshold);
    for first in [0, 3] {
        (first..first + 2).for_each(|number| Way::Copied.send(&mut link.sender, number, 16 * KIB));
        assert!(link.events.recv(millis(50)).is_err());
        Way::Copied.send(&mut link.sender, first + 2, 16 * KIB);
        assert!(matches!(link.events.next_event(), Event::RoomLow(_)));
        check_messages(&link.receiver, first, 1, |_| 16 * KIB);
        await_delivered(&link.sender, first + 1);
        assert!(link.events.recv(millis(50)).is_err());
        check_messages(&link.receiver, first + 1, 2, |_| 16 * KIB);
        assert!(matches!(link.events.next_event(), Event::RoomRestored(_)));
        await_delivered(&link.sender, first + 3);
    }

    let ((table, events), address) = (link.near.destinations_with_inbox(), link.receiver.address());
    open(&table, &events, address, &options_with(|options| options.threshold = threshold));
    (0..3).for_each(|number| table.try_send(address, number, payload(number, 16 * KIB)).unwrap());
    assert!(matches!(next(&events), DestinationEvent::RoomLow { .. }));
    check_messages(&link.receiver, 0, 3, |_| 16 * KIB);
    assert!(matches!(next(&events), DestinationEvent::RoomRestored { .. }));
}
