//! Work distribution.

mod failures;

use std::sync::mpsc;
use std::thread;

use netio::work::{
    Dispatcher, DispatcherEvent, DispatcherOptions, Item, MAX_RUN_INFO, Worker, WorkerEvent,
    WorkerOptions,
};
use netio::{ErrorKind, Handle, Region, SendError, ToAddress};

use crate::harness::*;

fn dispatcher(
    on: &Scheme,
    net: &Handle,
    change: impl FnOnce(&mut DispatcherOptions),
) -> (Dispatcher, mpsc::Receiver<DispatcherEvent>) {
    let (mut options, (feed, events)) = (DispatcherOptions::default(), mpsc::channel());
    change(&mut options);
    (net.dispatcher(on.url(), &options, move |event| drop(feed.send(event))).unwrap(), events)
}

/// A worker that takes its items singly.
fn worker(net: &Handle, address: impl ToAddress, depth: usize) -> Worker {
    let mut options = WorkerOptions::new(depth);
    options.singly = true;
    net.worker(address, &options).unwrap()
}

#[track_caller]
fn next_item(worker: &Worker) -> Item {
    match worker.recv(patience()).unwrap() {
        WorkerEvent::Item(item) => item,
        other => panic!("{other:?} is no item"),
    }
}

/// Offers items whose tag is their id.
fn offer(dispatcher: &mut Dispatcher, ids: std::ops::Range<u64>) {
    for id in ids {
        assert_eq!(dispatcher.offer(id, payload(id, 100), patience()).unwrap(), id);
    }
    dispatcher.flush();
}

fn size_of_item(id: u64) -> usize {
    if id % 1000 == 999 { 600 * KIB } else { (id * 37 % 3000) as usize }
}

#[test]
fn workers_share_the_items_and_each_is_done_once(on: &Scheme) {
    let (near, far, count) = (on.start(config()), on.start(config()), volume(6000) as u64);
    let (mut dispatcher, _events) = dispatcher(on, &near, |options| options.memory = 1 << 20);
    let work = |depth| {
        let worker = far.worker(dispatcher.address(), &WorkerOptions::new(depth)).unwrap();
        thread::spawn(move || {
            let mut ids = Vec::new();
            while let WorkerEvent::Items(items) = worker.recv(patience()).unwrap() {
                for item in items.iter() {
                    assert_eq!((item.tag, item.status), (3 * item.id, item.id as u8));
                    assert!(
                        item.data == payload(item.id, size_of_item(item.id)) && !item.is_repeat
                    );
                    ids.push(item.id);
                }
                items.done();
            }
            assert!(worker.peer().error().is_none());
            ids
        })
    };
    let workers = [1, 30, 5000].map(work);
    dispatcher.wait_workers(3, patience()).unwrap();
    for id in 0..count {
        dispatcher.offer((3 * id, id as u8), payload(id, size_of_item(id)), patience()).unwrap();
    }
    let (ledger, counts) = (dispatcher.ledger(), dispatcher.close(patience()).unwrap());
    assert_eq!((counts.done, counts.repeated, counts.workers_lost), (count, 0, 0));
    assert_eq!(ledger.counts(), counts);
    let shares = workers.map(|worker| worker.join().unwrap());
    assert!(shares.iter().all(|share| !share.is_empty()));
    let mut ids = shares.concat();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..count));
}

#[test]
fn a_worker_can_hold_its_depth_beyond_the_window_and_gets_no_more(on: &Scheme) {
    let (near, far) = (on.start(narrow()), on.start(narrow()));
    let (mut dispatcher, _events) = dispatcher(on, &near, |_| {});
    let slow = far.worker(dispatcher.address(), &WorkerOptions::new(40)).unwrap();
    for id in 0..100 {
        dispatcher.try_offer(id, payload(id, 9 * KIB + id as usize * 250)).unwrap();
    }
    let mut held = Vec::new();
    while held.len() < 40 {
        let WorkerEvent::Items(mut items) = slow.recv(patience()).unwrap() else { panic!() };
        held.extend(std::iter::from_fn(|| items.pop_front()));
    }
    let fast = worker(&far, dispatcher.address(), 1);
    (0..60).for_each(|_| next_item(&fast).done());
    assert!(slow.try_recv().is_none() && held.len() == 40);
    thread::scope(|scope| {
        for (id, item) in held.into_iter().enumerate().rev() {
            assert!(*item == *payload(id as u64, 9 * KIB + id * 250));
            scope.spawn(|| item.done());
        }
    });
    assert_eq!(dispatcher.close(patience()).unwrap().done, 100);
}

#[test]
fn without_a_worker_items_wait_and_memory_is_bounded(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, events) = dispatcher(on, &near, |options| options.memory = 64 * KIB);
    let accepted =
        (0..).take_while(|id| dispatcher.try_offer(*id, payload(0, KIB)).is_ok()).count();
    assert!((60..=64).contains(&accepted), "{accepted}");
    assert_eq!(dispatcher.try_offer(0, &[]), Err(SendError::Full));
    check_error(&dispatcher.offer(0, &[], millis(10)).unwrap_err(), ErrorKind::TimedOut, &["full"]);
    assert_eq!(dispatcher.counts().unsettled, accepted as u64);

    let worker = worker(&far, dispatcher.address(), 8);
    (0..accepted).for_each(|_| next_item(&worker).done());
    dispatcher.wait_settled(patience()).unwrap();
    // Nothing flushes this one.
    dispatcher.try_offer(0, b"last").unwrap();
    next_item(&worker).done();
    dispatcher.close(patience()).unwrap();
    assert_eq!(events.iter().filter(|event| matches!(event, DispatcherEvent::Writable)).count(), 1);
    assert_eq!(dispatcher.try_offer(0, &[]), Err(SendError::Closed));
}

#[test]
fn a_zero_copy_item_stays_lent_until_it_is_done(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, events) = dispatcher(on, &near, |_| {});
    let worker = worker(&far, dispatcher.address(), 4);
    for (key, size) in [(7, 100), (8, 60 * KIB), (9, 900 * KIB)] {
        let mut region = Region::new(size).unwrap();
        region.as_mut_slice().unwrap().copy_from_slice(payload(key, size));
        let spans = [..10, ..size / 2, ..size].map(|part| region.span(part).unwrap());
        let expected = [b"head", &*spans[0], &*spans[1], &*spans[2]].concat();
        dispatcher.offer_spans(0, b"head", &spans, key, patience()).unwrap();
        drop(next_item(&worker));
        let again = next_item(&worker);
        assert!(again.view().is_repeat && *again == *expected && region.is_lent());
        again.done();
        let returned = events.iter().find_map(|event| match event {
            DispatcherEvent::Returned { key, done, .. } => Some((key, done)),
            _ => None,
        });
        assert!(returned == Some((key, true)) && !region.is_lent());
    }
}

#[test]
fn markers_frame_a_run_at_every_worker_even_a_late_one(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, events) = dispatcher(on, &near, |_| {});
    let next_marker = |worker: &Worker| match worker.recv(patience()).unwrap() {
        WorkerEvent::BeginOfRun(marker) => ("begin", marker.run, marker.info),
        WorkerEvent::EndOfRun(marker) => ("end", marker.run, marker.info),
        other => panic!("{other:?} is no marker"),
    };
    check_error(&dispatcher.end_run(&[]).unwrap_err(), ErrorKind::InvalidInput, &["no run"]);
    let too_long = dispatcher.begin_run(1, payload(0, MAX_RUN_INFO + 1)).unwrap_err();
    assert_eq!(too_long.kind(), ErrorKind::TooLarge);
    let early = worker(&far, dispatcher.address(), 1);
    dispatcher.wait_workers(1, patience()).unwrap();
    dispatcher.begin_run(41, b"cosmics").unwrap();
    check_error(&dispatcher.begin_run(42, &[]).unwrap_err(), ErrorKind::InvalidInput, &["41"]);
    offer(&mut dispatcher, 0..2);
    dispatcher.end_run(b"good").unwrap();
    dispatcher.begin_run(42, &[]).unwrap();
    offer(&mut dispatcher, 2..3);

    assert_eq!(next_marker(&early), ("begin", 41, b"cosmics".to_vec()));
    let held = next_item(&early);
    let late = worker(&far, dispatcher.address(), 5);
    assert_eq!(next_marker(&late), ("begin", 41, b"cosmics".to_vec()));
    next_item(&late).done();
    // The run is not over while a repeat can still come.
    drop(held);
    let repeat = next_item(&late);
    assert_eq!((repeat.view().id, repeat.view().is_repeat), (0, true));
    repeat.done();
    for worker in [&early, &late] {
        assert_eq!(next_marker(worker), ("end", 41, b"good".to_vec()));
        assert_eq!(next_marker(worker), ("begin", 42, Vec::new()));
    }
    assert!(events.iter().any(|event| matches!(event, DispatcherEvent::EndOfRun(41))));
    check_error(&dispatcher.close(millis(10)).unwrap_err(), ErrorKind::TimedOut, &["1 of 3"]);
}

#[test]
fn workers_that_leave_cleanly_cause_no_repeats(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, _events) = dispatcher(on, &near, |_| {});
    offer(&mut dispatcher, 0..500);
    for round in 0..10 {
        let worker = worker(&far, dispatcher.address(), 100);
        (0..9).for_each(|_| next_item(&worker).done());
        let held = next_item(&worker);
        worker.start_close(patience());
        held.done();
        if round % 2 == 0 {
            worker.close(patience()).unwrap();
        }
    }
    let last = worker(&far, dispatcher.address(), 100);
    (0..400).for_each(|_| next_item(&last).done());
    let counts = dispatcher.close(patience()).unwrap();
    assert_eq!((counts.done, counts.repeated, counts.workers_lost), (500, 0, 0));
}
