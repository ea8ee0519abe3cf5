//! What is sent is what arrives, in order.

use std::thread;

use netio::{Config, ErrorKind, Event, SendError};

use crate::harness::*;

#[test]
fn a_stream_crosses_between_processes(on: &Scheme) {
    let net = on.start(config());
    let receiver = net.receiver(on.url()).unwrap();
    let child = on.spawn(receiver.address(), |on, address| {
        let net = on.start(config());
        send_stream(&mut net.sender(address).unwrap(), 20_000, |number| number as usize % 999);
    });
    assert_eq!(check_stream(&receiver, |number| number as usize % 999), 20_000);
    child.finish();
}

/// Sends each size in frames of its own.
fn pass_each(link: &mut Pair, ways: &[Way], sizes: impl IntoIterator<Item = usize>) {
    let mut number = 0;
    for len in sizes {
        for way in ways {
            way.send(&mut link.sender, number, len);
            link.sender.flush();
            check_messages(&link.receiver, number, 1, |_| len);
            number += 1;
        }
    }
    assert_eq!(link.sender.close(patience()).unwrap().delivered, number);
}

#[test]
fn sizes_on_both_sides_of_every_threshold_arrive_intact(on: &Scheme) {
    // Providers inject up to 64, 128, 192, 256 or 4096 bytes, and rxm changes its protocol at
    // 16 and 128 KiB. They count the frame, which is 76 bytes longer than a lone message.
    let thresholds = [128, 192, 256, 512, 4 * KIB, 16 * KIB, 32 * KIB, 128 * KIB, 256 * KIB];
    let around = |size: usize| (size - 78..=size - 74).chain(size - 1..=size + 1);
    let sizes = [0, 1, 2, 63, 64, 65].into_iter().chain(thresholds.into_iter().flat_map(around));
    pass_each(&mut on.pair(config()), &Way::ALL, sizes);
}

#[test]
fn messages_larger_than_the_window_arrive_contiguous(on: &Scheme) {
    let sizes = [512 * KIB, MIB - 1, 8 * MIB + 1];
    pass_each(&mut on.pair(config()), &Way::ALL, sizes);
}

#[test]
fn pages_larger_than_a_provider_carries_are_cut_to_fit(on: &Scheme) {
    let config = config_with(|config| (config.page_size, config.window) = (9 * MIB, 2));
    let sizes = [8 * MIB - 76, 8 * MIB + 1];
    pass_each(&mut on.pair(config), &[Way::Copied, Way::ZeroCopy], sizes);
}

#[test]
fn the_largest_message_crosses_with_default_settings(on: &Scheme) {
    let mut link = on.pair(config());
    let parts: Vec<_> = (0..64).map(|part| payload(part, MIB)).collect();
    assert_eq!(Config::default().max_message, parts.len() * MIB);
    link.sender.send(7, &parts.concat(), patience()).unwrap();
    let page = next_page(&link.receiver);
    assert_eq!(page.len(), 1);
    assert!(page.iter().next().unwrap().data.chunks(MIB).eq(parts));
}

/// Streams `count` messages, each of the size and by the way that `plan` gives.
fn stream(mut link: Pair, count: u64, plan: impl Fn(u64) -> (Way, usize) + Sync) {
    thread::scope(|scope| {
        let receiving = scope.spawn(|| check_stream(&link.receiver, |number| plan(number).1));
        for number in 0..count {
            let (way, len) = plan(number);
            way.send(&mut link.sender, number, len);
        }
        assert_eq!(link.sender.close(patience()).unwrap().delivered, count);
        assert_eq!(receiving.join().unwrap(), count);
    });
    let bytes: usize = (0..count).map(|number| plan(number).1).sum();
    assert_eq!(link.sender.peer().counters().delivered_bytes, bytes as u64);
    assert_eq!(link.peer.counters().received_bytes, bytes as u64);
}

#[test]
fn small_and_large_buffered_and_zero_copy_keep_their_order(on: &Scheme) {
    stream(on.pair(config()), volume(120) as u64, |number| {
        (Way::ALL[number as usize % 3], if number % 2 == 0 { 64 } else { MIB })
    });
}

#[test]
fn a_random_mix_keeps_its_order_through_the_smallest_window(on: &Scheme) {
    for (page_size, count) in [(KIB, 600), (40 * KIB + 1, 600)] {
        let config = config_with(|config| (config.page_size, config.window) = (page_size, 2));
        stream(on.pair(config), volume(count) as u64, |number| {
            let mut random = fastrand::Rng::with_seed(number);
            let longest = [0, 100, page_size / 4, page_size, 3 * page_size][random.usize(..5)];
            (Way::ALL[random.usize(..3)], random.usize(..=longest))
        });
    }
}

#[test]
fn tags_and_statuses_arrive_and_are_counted(on: &Scheme) {
    let mut link = on.pair(config_with(|config| {
        (config.page_size, config.count_tags) = (4 * KIB, true);
    }));
    let tags = [0, 7, u64::MAX];
    let mut random = fastrand::Rng::with_seed(3);
    let mut pick = |choices| random.usize(..choices);
    let plan: Vec<_> = (0..volume(1000))
        .map(|_| (tags[pick(3)], [0, 255][pick(2)], [0, 9, 100, 5000][pick(4)]))
        .collect();
    let mut arrived = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            until_end(&link.receiver, |page| {
                arrived.extend(page.iter().map(|one| (one.tag, one.status, one.data.len())));
            })
        });
        for (key, &(tag, status, len)) in (0..).zip(&plan) {
            let (label, span) = ((tag, status), payload_span(0, len));
            match key % 2 {
                0 => link.sender.send(label, &span, patience()).unwrap(),
                _ => link.sender.send_spans(label, &[], &[span], key, patience()).unwrap(),
            }
        }
        link.sender.close(patience()).unwrap();
    });
    assert_eq!(arrived, plan);
    let (sent, received) = (link.sender.peer().tag_counters(), link.peer.tag_counters());
    for (place, tag) in tags.into_iter().enumerate() {
        let sizes = plan.iter().filter(|one| one.0 == tag).map(|one| one.2 as u64);
        let expected = (tag, sizes.clone().count() as u64, sizes.sum());
        let ((tag, sent), (same, received)) = (sent[place], received[place]);
        assert_eq!((tag, sent.submitted, sent.submitted_bytes), expected);
        assert_eq!((same, received.received, received.received_bytes), expected);
    }
}

#[test]
fn the_smaller_limit_holds_and_a_refusal_names_both_sizes(on: &Scheme) {
    let limited = |page_size, max_message| {
        config_with(|config| (config.page_size, config.max_message) = (page_size, max_message))
    };
    for (sending, receiving, limit) in [
        (limited(64 * KIB, 50_000), limited(4 * KIB, MIB), 50_000),
        (limited(8 * KIB, MIB), limited(64 * KIB, 1000), 1000),
    ] {
        let page_size = sending.page_size.min(receiving.page_size) as u64;
        let mut link = on.unlike_pair(sending, receiving);
        let size = limit + 1;
        for way in Way::ALL {
            let refusal = way.try_send(&mut link.sender, 0, size);
            assert_eq!(refusal, Err(SendError::TooLarge { size, limit }));
        }
        let error = link.sender.send(0, payload(0, size), patience()).unwrap_err();
        check_error(&error, ErrorKind::TooLarge, &[&size.to_string(), &limit.to_string()]);
        pass_each(&mut link, &Way::ALL, [limit - 1, limit]);
        for peer in [link.sender.peer(), &link.peer] {
            assert_eq!((peer.max_message(), peer.counters().page_size), (Some(limit), page_size));
        }
    }
}

#[test]
fn a_borrowed_page_sends_what_was_kept_of_it(on: &Scheme) {
    let mut link = on.pair(narrow());
    let sizes = [10, 16 * KIB, 0];
    for (number, len) in (0..).zip(sizes) {
        let mut page = link.sender.try_reserve_page().unwrap();
        assert_eq!(page.len(), 16 * KIB);
        page.copy_from_slice(payload(number, 16 * KIB));
        page.truncate(len);
        page.commit(number).unwrap();
    }
    check_messages(&link.receiver, 0, 3, |number| sizes[number as usize]);
}

#[test]
fn both_directions_stream_at_once(on: &Scheme) {
    let mut link = on.pair(narrow());
    let mut back = link.peer.sender().unwrap();
    let (count, len) = (volume(600) as u64, |number| number as usize * 131 % 20_000);
    thread::scope(|scope| {
        for sender in [&mut link.sender, &mut back] {
            scope.spawn(move || {
                (0..count).for_each(|n| Way::ALL[n as usize % 3].send(sender, n, len(n)));
            });
        }
        scope.spawn(|| check_messages(&link.events, 0, count, len));
        check_messages(&link.receiver, 0, count, len);
    });
    let totals = back.close(patience()).unwrap();
    assert_eq!((totals.delivered, totals.received), (count, count));
}

#[test]
fn a_page_names_its_sender(on: &Scheme) {
    let mut link = on.pair(config());
    let mut other = link.near.sender(link.receiver.address()).unwrap();
    let other_peer = next_connected(&link.receiver);
    assert_ne!(other_peer, link.peer);
    for (sender, peer) in [(&mut other, &other_peer), (&mut link.sender, &link.peer)] {
        sender.send(0, b"x", patience()).unwrap();
        assert!(matches!(link.receiver.next_event(), Event::Page(page) if page.peer() == peer));
    }
}
