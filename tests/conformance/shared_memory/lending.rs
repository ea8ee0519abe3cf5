//! Spans of shared regions between two ends.

use std::thread;
use std::time::Duration;

use netio::pubsub::{Mode, PublisherEvent, SubscriberEvent};
use netio::{ErrorKind, Event, Region, Ring, Settings, Slots};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{lend, mappings, next_returned, only_native, shared};
use crate::harness::*;

#[test]
fn one_program_serves_every_scheme_and_only_shm_borrows(on: &Scheme) {
    const LENS: [usize; 7] = [MIB + 1, 64, 4095, 4096, 100 * KIB, 5000, 3 * MIB];
    let len = |number| LENS[number as usize % LENS.len()];
    let Pair { mut sender, events, receiver, peer, near: _near, far: _far } = on.pair(config());
    let regions = Vec::from_iter((0..21).map(|number| shared(number, len(number))));
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(check_stream(&receiver, len), 21));
        for (number, region) in (0..).zip(&regions) {
            match number {
                0..7 => lend(&mut sender, number, region),
                // With a header, the bytes must be joined.
                7..14 => {
                    let (header, rest) = (&region.as_slice()[..9], region.span(9..).unwrap());
                    sender.send_spans(number, header, &[rest], number, patience()).unwrap();
                }
                _ if number % 2 == 0 => lend(&mut sender, number, region),
                _ => Way::ZeroCopy.send(&mut sender, number, len(number)),
            }
        }
        sender.close(patience()).unwrap();
    });
    let mut keys = Vec::from_iter((0..21).map(|_| next_returned(&events)));
    keys.sort();
    assert_eq!(keys, Vec::from_iter((0..21).map(|key| (key, true))));
    eventually("no region is lent", || !regions.iter().any(Region::is_lent));
    let lent = (0..7).chain([14, 16, 18, 20]).map(len).filter(|len| *len >= 4096);
    let lent = if on.name() == "shm" { lent.sum::<usize>() } else { 0 };
    assert_eq!(peer.counters().borrowed_bytes, lent as u64);
}

#[test]
fn a_kept_page_keeps_its_key_and_holds_up_nothing_else(on: &Scheme) {
    only_native(on);
    let mut link = on.pair(config());
    let (mut first, mut other) = (shared(0, MIB), Region::shared(MIB).unwrap());
    lend(&mut link.sender, 0, &first);
    let kept = next_page(&link.receiver);
    // More than the window, and than the ring of returned loans.
    for number in 1..1200 {
        other.as_mut_slice().unwrap()[..8].copy_from_slice(&u64::to_le_bytes(number));
        lend(&mut link.sender, number, &other);
        assert_eq!(next_page(&link.receiver).payload()[..8], number.to_le_bytes());
        assert_eq!(next_returned(&link.events), (number, true));
        eventually("the region is free", || !other.is_lent());
    }
    assert_eq!(link.sender.close(patience()).unwrap().delivered, 1200);
    check_error(&first.as_mut_slice().unwrap_err(), ErrorKind::InUse, &[]);
    check_page(&kept, &mut 0, |_| MIB);
    drop(kept);
    assert_eq!(next_returned(&link.events), (0, true));
    eventually("the region is free", || !first.is_lent());
}

#[test]
fn a_loan_that_was_never_read_returns_although_an_earlier_page_is_kept(on: &Scheme) {
    only_native(on);
    let (near, mut far, mut region) = (on.start(config()), on.reactor(config()), shared(0, MIB));
    let (receiver, second) = (far.receiver(on.url()).unwrap(), region.split_off(MIB / 2).unwrap());
    let mut sender = near.sender(receiver.address()).unwrap();
    let kept = loop {
        far.poll(millis(1));
        if sender.peer().is_open() && !region.is_lent() {
            lend(&mut sender, 0, &region);
        }
        if let Some(Event::Page(page)) = receiver.try_recv() {
            break page;
        }
    };
    lend(&mut sender, 1, &second);
    eventually("the loan has left", || sender.peer().counters().frames_sent == 2);
    // A reactor that is dropped in a panic reads nothing more.
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || {
        let _far = far;
        std::panic::resume_unwind(Box::new(()));
    }));
    eventually("the unread loan returns", || !second.is_lent());
    assert!(region.is_lent());
    drop(kept);
    eventually("the other loan returns", || !region.is_lent());
}

#[test]
fn more_loans_than_a_link_can_have_out_still_arrive(on: &Scheme) {
    only_native(on);
    let (mut link, region) = (on.pair(config()), shared(0, 8 * KIB));
    let mut kept = Vec::new();
    for _ in 0..600 {
        lend(&mut link.sender, 0, &region);
        kept.push(next_page(&link.receiver));
    }
    kept.iter().for_each(|page| check_page(page, &mut 0, |_| 8 * KIB));
    drop(kept);
    eventually("the region is free", || !region.is_lent());
    link.sender.close(patience()).unwrap();
    until_end(&link.receiver, drop);
    assert_eq!(link.peer.counters().borrowed_bytes, 512 * 8 * KIB as u64);
}

#[test]
fn a_loan_outlasts_the_lenders_reactor(on: &Scheme) {
    only_native(on);
    let (mut link, region) = (on.pair(config()), shared(0, MIB));
    lend(&mut link.sender, 0, &region);
    let kept = next_page(&link.receiver);
    let _ = link.near.shutdown(Duration::ZERO);
    assert!(region.is_lent());
    check_page(&kept, &mut 0, |_| MIB);
    drop(kept);
    eventually("the region is free", || !region.is_lent());
}

/// A process that says its address, and keeps the first page until it is told to drop it.
fn spawn_keeper(on: &Scheme) -> Child {
    on.spawn("", |on, _| {
        let net = on.start(config());
        let receiver = net.receiver(on.url()).unwrap();
        say(receiver.address());
        let page = next_page(&receiver);
        say(page.payload().as_ptr().addr());
        hear();
        check_page(&page, &mut 0, |_| MIB);
        drop(page);
        say("dropped");
        hear();
    })
}

#[test]
fn a_frozen_receiver_keeps_its_loan_past_the_timeout_until_it_dies(on: &Scheme) {
    only_native(on);
    let (keeper, net, region) = (spawn_keeper(on), on.start(impatient()), shared(0, MIB));
    let (mut sender, events) = connect(&net, &keeper.hear().parse().unwrap());
    lend(&mut sender, 0, &region);
    keeper.hear();
    keeper.freeze();
    loop {
        match events.next_event() {
            Event::Lost(..) => break,
            event => assert!(!matches!(event, Event::Returned { .. })),
        }
    }
    assert!(events.recv(millis(200)).is_err() && region.is_lent());
    keeper.kill();
    assert_eq!(next_returned(&events).0, 0);
    eventually("the region is free", || !region.is_lent());
}

#[test]
fn a_receiver_reads_in_place_and_unmaps_a_region_that_its_owner_has_dropped(on: &Scheme) {
    only_native(on);
    let (mut keeper, net, region) = (spawn_keeper(on), on.start(config()), shared(0, MIB));
    let (mut sender, _events) = connect(&net, &keeper.hear().parse().unwrap());
    lend(&mut sender, 0, &region);
    let start: usize = keeper.hear().parse().unwrap();
    assert_eq!(mappings(keeper.id(), "netio-region"), [(start..start + MIB, "r--s".into())]);
    drop(region);
    keeper.tell("drop");
    keeper.hear();
    eventually("the region is unmapped", || mappings(keeper.id(), "netio-region").is_empty());
    assert!(sender.peer().is_open());
}

#[test]
fn loans_wait_for_a_paused_receiver_on_the_same_connection(on: &Scheme) {
    only_native(on);
    let sink = on.spawn("", |on, _| serve_as_sink(&on.start(config()), &on.url()));
    let net = on.start(config_with(|config| config.peer_timeout = patience()));
    let (mut sender, events) = connect(&net, &sink.hear().parse().unwrap());
    let mut regions = [shared(0, MIB), shared(2, 8 * KIB)];
    lend(&mut sender, 0, &regions[0]);
    assert_eq!(next_returned(&events), (0, true));
    sink.freeze();
    eventually("the region is free", || !regions[0].is_lent());
    regions[0].as_mut_slice().unwrap().copy_from_slice(payload(1, MIB));
    lend(&mut sender, 1, &regions[0]);
    lend(&mut sender, 2, &regions[1]);
    // Several heartbeats, after which a dialer on another scheme would give its connection up.
    thread::sleep(millis(2500));
    sink.thaw();
    assert_eq!(sender.close(patience()).unwrap().delivered, 3);
    assert_eq!((sink.hear().as_str(), sender.peer().counters().resumes), ("closed 3", 0));
    eventually("no region is lent", || !regions.iter().any(Region::is_lent));
}

#[test]
fn one_region_is_lent_to_every_subscriber_and_returns_after_the_last(on: &Scheme) {
    only_native(on);
    let (near, far, region) = (on.start(config()), on.start(config()), shared(0, 2 * MIB));
    let (report, returned) = std::sync::mpsc::channel();
    let handler = move |event| {
        if let PublisherEvent::Returned { key, delivered, .. } = event {
            let _ = report.send((key, delivered));
        }
    };
    let mut publisher = near.publisher(on.url(), handler).unwrap();
    let subscribers = [(); 12].map(|()| far.subscriber(Mode::Lossless));
    for subscriber in &subscribers {
        subscriber.subscribe(publisher.address(), 0).unwrap();
        subscriber.wait_confirmed(patience()).unwrap();
    }
    publisher.publish_spans(0, &[], &[region.span(..).unwrap()], 7, patience()).unwrap();
    let next_page = |subscriber: &netio::pubsub::Subscriber| loop {
        if let SubscriberEvent::Page(page) = subscriber.recv(patience()).unwrap() {
            break page;
        }
    };
    for page in subscribers.each_ref().map(next_page) {
        assert!(returned.recv_timeout(millis(5)).is_err());
        check_page(&page, &mut 0, |_| 2 * MIB);
        eventually("the loan is counted", || {
            page.peer().counters().borrowed_bytes == 2 * MIB as u64
        });
    }
    assert_eq!(returned.recv_timeout(patience()), Ok((7, true)));
}

#[test]
fn a_ring_on_a_shared_region_is_released_when_its_pages_are_dropped(on: &Scheme) {
    only_native(on);
    let (mut link, mut ring) = (on.pair(config()), Ring::new(shared(0, MIB)).unwrap());
    ring.fill(MIB).unwrap();
    link.sender.send_spans(0, &[], &ring.peek(MIB).unwrap(), 0, patience()).unwrap();
    ring.advance(MIB).unwrap();
    let page = next_page(&link.receiver);
    await_delivered(&link.sender, 1);
    assert_eq!(ring.released(), 0);
    drop(page);
    eventually("the ring is released", || ring.released() == MIB as u64);
}

#[test]
fn slots_and_checksums_get_copies_that_keep_no_loan(on: &Scheme) {
    only_native(on);
    for checksum in [false, true] {
        let (near, far) = (on.start(config_with(|it| it.checksum = checksum)), on.start(config()));
        let mut settings = Settings::default();
        settings.slots =
            (!checksum).then(|| Slots::new(Region::new(MIB).unwrap(), MIB, 1).unwrap());
        let (receiver, region) = (far.receiver_with(on.url(), &settings).unwrap(), shared(0, MIB));
        let (mut sender, events) = connect(&near, receiver.address());
        lend(&mut sender, 0, &region);
        let page = next_page(&receiver);
        assert_eq!(next_returned(&events), (0, true));
        assert_eq!(page.slot(), (!checksum).then_some(0));
        check_page(&page, &mut 0, |_| MIB);
    }
}

#[test]
fn a_receiver_that_is_short_of_descriptors_gets_copies(on: &Scheme) {
    only_native(on);
    let sink = on.spawn("", |on, _| {
        crate::isolated::record_warnings();
        let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, limit).unwrap();
        let net = on.start(config());
        let receiver = net.receiver(on.url()).unwrap();
        say(receiver.address());
        let peer = next_connected(&receiver);
        assert_eq!(check_stream(&receiver, |_| 300 * KIB), 80);
        assert!((1..32).contains(&(peer.counters().borrowed_bytes / (300 * KIB as u64))));
        assert!(crate::isolated::warnings_with("ulimit -n") > 0);
    });
    let net = on.start(config());
    let mut sender = net.sender(sink.hear()).unwrap();
    let regions = Vec::from_iter((0..80).map(|number| shared(number, 300 * KIB)));
    (0..).zip(&regions).for_each(|(number, region)| lend(&mut sender, number, region));
    sender.close(patience()).unwrap();
    sink.finish();
}

#[test]
fn a_shared_region_of_any_size_is_made_or_refused() {
    assert!(Region::shared(0).unwrap().is_empty());
    assert_eq!(Region::shared(3).unwrap().as_slice(), [0; 3]);
    for len in [1 << 50, usize::MAX] {
        check_error(
            &Region::shared(len).unwrap_err(),
            ErrorKind::OutOfResources,
            &["shared memory"],
        );
    }
}
