//! Spans, and the keys that say when their memory may change.

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use netio::{ErrorKind, Event, Inbox, ReactorThread, Region, SendError, Sender};

use crate::harness::*;

const SIZE: usize = 200 * KIB;

/// Sends each message from a region of its own, from number 0 on, until the link is full. `first`
/// runs once the regions have been made, which takes a while.
fn lend_until_full(sender: &mut Sender, first: impl FnOnce()) -> Vec<Region> {
    // The last message that is taken may end beyond the window.
    let most = (config().window * config().page_size).div_ceil(SIZE) as u64;
    let stock: Vec<_> = (0..=most).map(|key| region_of(payload(key, SIZE))).collect();
    let mut regions = Vec::new();
    first();
    for (key, region) in (0..).zip(stock) {
        match sender.try_send_spans(key, &[], &[region.span(..).unwrap()], key) {
            Ok(()) => regions.push(region),
            Err(refusal) => {
                assert_eq!((refusal, region.is_lent()), (SendError::Full, false));
                return regions;
            }
        }
    }
    panic!("the link took more than its window");
}

/// The next key to return, and whether its message was delivered.
fn next_key(events: &Inbox) -> (u64, bool) {
    loop {
        if let Event::Returned { key, delivered, .. } = events.next_event() {
            return (key, delivered);
        }
    }
}

/// Takes every key in order, and overwrites its memory at once. Returns how many were delivered.
fn overwrite_on_return(events: &Inbox, regions: &mut [Region]) -> u64 {
    let mut confirmed = 0;
    for (next, region) in (0..).zip(regions) {
        let (key, delivered) = next_key(events);
        assert_eq!(key, next);
        assert!(!delivered || confirmed == key, "the delivered are not a prefix");
        region.as_mut_slice().unwrap().fill(0xee);
        confirmed += u64::from(delivered);
    }
    confirmed
}

fn check_no_more_keys(net: ReactorThread, events: &Inbox) {
    let _ = net.shutdown(patience());
    while let Some(event) = events.try_recv() {
        assert!(!matches!(event, Event::Returned { .. }), "{event:?} came twice");
    }
}

#[test]
fn a_key_returns_only_once_the_application_has_the_message(on: &Scheme) {
    let mut link = on.pair(config());
    let mut region = region_of(payload(0, SIZE));
    link.near.register(&region).unwrap();
    link.sender.try_send_spans(0, &[], &[region.span(..).unwrap()], 77).unwrap();
    eventually("the message is in the inbox", || link.peer.counters().received == 1);
    assert_eq!(link.events.recv(millis(50)).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(region.as_mut_slice().unwrap_err().kind(), ErrorKind::InUse);
    assert_eq!(region.split_off(1).unwrap_err().kind(), ErrorKind::InUse);

    let _kept = next_page(&link.receiver);
    let Event::Returned { peer, key, delivered, .. } = link.events.next_event() else {
        panic!("expected a key");
    };
    assert_eq!((peer, key, delivered), (link.sender.peer().id(), 77, true));
    assert!(region.as_mut_slice().is_ok());
}

#[test]
fn a_header_and_any_list_of_spans_arrive_as_one_message(on: &Scheme) {
    let mut link = on.pair(config());
    let mut random = fastrand::Rng::with_seed(5);
    for key in 0..volume(60) as u64 {
        let header = payload(key, [0, 8, 5000][random.usize(..3)]);
        let (most, longest) = [(0, 0), (3, 100 * KIB), (100, 8 * KIB), (300, 9)][key as usize % 4];
        let spans: Vec<_> = (0..random.usize(..=most))
            .map(|_| payload_span(random.u64(..), random.usize(..=longest)))
            .collect();
        link.sender.send_spans(key, header, &spans, key, patience()).unwrap();
        link.sender.flush();
        let mut expected = header.to_vec();
        spans.iter().for_each(|span| expected.extend_from_slice(span));
        let page = next_page(&link.receiver);
        assert!(page.len() == 1 && page.payload() == expected, "message {key} differs");
    }
}

#[test]
fn a_header_over_a_page_is_refused(on: &Scheme) {
    let mut link = on.pair(narrow());
    let refusal = link.sender.try_send_spans(0, payload(0, 16 * KIB + 1), &[], 0);
    assert_eq!(refusal, Err(SendError::TooLarge { size: 16 * KIB + 1, limit: 16 * KIB }));
    pass_one(&mut link.sender, &link.receiver, 0);
}

#[test]
fn parts_of_a_region_are_refilled_as_their_keys_return(on: &Scheme) {
    let (net, (sink, address)) = (on.start(config()), on.spawn_sink(on.url()));
    let (mut sender, events) = connect(&net, &address);
    let mut whole = Region::new(8 * SIZE).unwrap();
    let mut parts: Vec<_> = (0..8).rev().map(|at| whole.split_off(at * SIZE).unwrap()).collect();
    let count = volume(200) as u64;
    for key in 0..count {
        if key >= 8 {
            assert_eq!(next_key(&events), (key - 8, true));
        }
        let (part, len) = (&mut parts[key as usize % 8], [64, SIZE][key as usize % 3 % 2]);
        part.as_mut_slice().unwrap()[..len].copy_from_slice(payload(key, len));
        sender.send_spans(key, &[], &[part.span(..len).unwrap()], key, patience()).unwrap();
    }
    sender.close(patience()).unwrap();
    assert_eq!(sink.hear(), format!("closed {count}"));
}

#[test]
fn keys_return_once_when_the_peer_is_killed(on: &Scheme) {
    let (net, (sink, address)) = (on.start(impatient()), on.spawn_sink(on.url()));
    let (mut sender, events) = connect(&net, &address);
    let mut regions = lend_until_full(&mut sender, || sink.freeze());
    sink.kill();
    assert_eq!(overwrite_on_return(&events, &mut regions), 0);
    check_no_more_keys(net, &events);
    assert_eq!(sender.peer().totals().unwrap().unconfirmed, regions.len() as u64);
}

#[test]
fn keys_return_once_when_the_sender_or_its_reactor_is_dropped(on: &Scheme) {
    for drops_reactor in [false, true] {
        let Pair { near, far: _far, receiver, mut sender, events, .. } = on.pair(config());
        let mut regions = lend_until_full(&mut sender, || {});
        let count = regions.len() as u64;
        if drops_reactor {
            let _ = near.shutdown(Duration::ZERO);
            assert_eq!(overwrite_on_return(&events, &mut regions), 0);
            assert!(
                !std::iter::from_fn(|| events.try_recv())
                    .any(|event| matches!(event, Event::Returned { .. }))
            );
        } else {
            drop(sender);
            assert_eq!(check_stream(&receiver, |_| SIZE), count);
            assert_eq!(overwrite_on_return(&events, &mut regions), count);
            check_no_more_keys(near, &events);
        }
    }
}

#[test]
fn memory_overwritten_after_a_failed_close_never_reaches_the_receiver(on: &Scheme) {
    let (net, (sink, address)) = (on.start(config()), on.spawn_sink(on.url()));
    let (mut sender, events) = connect(&net, &address);
    let mut regions = lend_until_full(&mut sender, || sink.freeze());
    assert_eq!(sender.close(millis(200)).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(overwrite_on_return(&events, &mut regions), 0);
    // It checks every byte, and would die without a word.
    sink.thaw();
    assert!(sink.hear().starts_with("lost"));
    check_no_more_keys(net, &events);
}

#[test]
fn foreign_memory_and_a_mapped_file_outlive_their_dropped_regions(on: &Scheme) {
    let mut link = on.pair(config());
    let mut bytes = payload(0, SIZE).to_vec();
    let (start, alive) = (NonNull::new(bytes.as_mut_ptr()).unwrap(), Arc::new(()));
    // SAFETY: the region owns the vector, whose bytes do not move with it.
    let foreign = unsafe { Region::from_raw(start, SIZE, (bytes, alive.clone())) };
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, payload(1, SIZE)).unwrap();
    // SAFETY: the file has no name, and is not written again.
    let mut mapped = unsafe { Region::map_file(&file, false) }.unwrap();
    check_error(&mapped.as_mut_slice().unwrap_err(), ErrorKind::InvalidInput, &["read-only"]);

    for (key, region) in (0..).zip([foreign, mapped]) {
        link.sender.send_spans(key, &[], &[region.span(..).unwrap()], key, patience()).unwrap();
    }
    assert_eq!(Arc::strong_count(&alive), 2);
    check_messages(&link.receiver, 0, 2, |_| SIZE);
    eventually("the owner is dropped", || Arc::strong_count(&alive) == 1);
}
