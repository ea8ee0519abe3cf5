//! Workers that die, hang, fail their items or break the protocol.

use netio::Event;
use netio::pattern::{LinkOptions, Service};
use netio::work::{FailedItem, FailureCause};

use super::*;

fn failures(events: &mpsc::Receiver<DispatcherEvent>) -> Vec<FailedItem> {
    let failed = |event| if let DispatcherEvent::Failed(item) = event { Some(item) } else { None };
    events.iter().filter_map(failed).collect()
}

#[test]
fn a_killed_workers_items_go_to_another_as_repeats(on: &Scheme) {
    let (near, far) = (on.start(impatient()), on.start(config()));
    let (mut dispatcher, _events) = dispatcher(on, &near, |_| {});
    offer(&mut dispatcher, 0..50);
    let doomed = on.spawn(dispatcher.address(), |on, address| {
        let net = on.start(config());
        let worker = worker(&net, address, 20);
        let _held = Vec::from_iter((0..20).map(|_| next_item(&worker)));
        say("holding");
        hear();
    });
    doomed.hear();
    doomed.kill();
    let survivor = worker(&far, dispatcher.address(), 7);
    for _ in 0..50 {
        let item = next_item(&survivor);
        assert_eq!(item.view().is_repeat, item.view().id < 20);
        assert!(*item == *payload(item.view().id, 100));
        item.done();
    }
    let counts = dispatcher.close(patience()).unwrap();
    assert_eq!((counts.done, counts.repeated, counts.workers_lost), (50, 20, 1));
}

#[test]
fn an_item_that_kills_its_workers_fails_and_its_neighbours_do_not(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, events) = dispatcher(on, &near, |_| {});
    offer(&mut dispatcher, 0..60);
    dispatcher.start_close(patience());
    let mut deaths = 0;
    'farm: loop {
        let worker = far.worker(dispatcher.address(), &WorkerOptions::new(50)).unwrap();
        loop {
            let WorkerEvent::Items(items) = worker.recv(patience()).unwrap() else { break 'farm };
            if items.iter().any(|item| item.id == 13) {
                worker.peer().abort(netio::Error::new(ErrorKind::Io, "poisoned"));
                deaths += 1;
                break;
            }
            items.done();
        }
    }
    let counts = dispatcher.close(patience()).unwrap();
    assert_eq!((deaths, counts.done, counts.failed), (3, 59, 1));
    let [failed] = &failures(&events)[..] else { panic!("one item fails") };
    assert_eq!((failed.id, failed.tag, failed.cause), (13, 13, FailureCause::WorkerLost));
    assert_eq!(failed.data, payload(13, 100));
}

#[test]
fn an_item_that_fails_or_is_too_large_comes_back(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config_with(|it| it.max_message = 500)));
    let (mut dispatcher, events) = dispatcher(on, &near, |options| options.attempts = 2);
    let worker = worker(&far, dispatcher.address(), 4);
    dispatcher.try_offer(0, payload(0, 501)).unwrap();
    offer(&mut dispatcher, 1..2);
    (0..2).for_each(|_| next_item(&worker).fail());
    assert_eq!(dispatcher.close(patience()).unwrap().failed, 2);
    let causes = Vec::from_iter(failures(&events).iter().map(|item| (item.id, item.cause)));
    assert_eq!(causes, [(0, FailureCause::TooLarge), (1, FailureCause::Rejected)]);
}

#[test]
fn workers_that_reject_everything_do_not_use_up_the_attempts(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, _events) = dispatcher(on, &near, |_| {});
    let [sound, broken @ ..] = [1, 20, 20].map(|depth| worker(&far, dispatcher.address(), depth));
    eventually("all have joined", || dispatcher.counts().workers == 3);
    offer(&mut dispatcher, 0..100);
    dispatcher.start_close(patience());
    std::thread::scope(|scope| {
        for worker in broken {
            scope.spawn(move || while let Ok(WorkerEvent::Item(_)) = worker.recv(patience()) {});
        }
        while let WorkerEvent::Item(item) = sound.recv(patience()).unwrap() {
            item.done();
        }
    });
    let counts = dispatcher.close(patience()).unwrap();
    assert_eq!((counts.done, counts.failed), (100, 0));
}

#[test]
fn a_deadline_takes_items_from_a_worker_that_hangs(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, _events) = dispatcher(on, &near, |it| it.deadline = Some(millis(400)));
    let hung = worker(&far, dispatcher.address(), 10);
    offer(&mut dispatcher, 0..1);
    let held = next_item(&hung);
    let other = worker(&far, dispatcher.address(), 1);
    let repeat = next_item(&other);
    assert!(repeat.view().is_repeat);
    repeat.done();
    offer(&mut dispatcher, 1..4);
    (1..4).for_each(|_| next_item(&other).done());
    assert!(hung.try_recv().is_none());
    // Its late word is no error, and is not counted.
    held.done();
    hung.close(patience()).unwrap();
    let counts = dispatcher.close(patience()).unwrap();
    assert_eq!((counts.done, counts.workers_lost), (4, 0));
}

#[test]
fn a_wrong_acknowledgement_ends_that_worker_alone(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, _events) = dispatcher(on, &near, |options| options.attempts = 10);
    offer(&mut dispatcher, 0..10);
    let ack = |first: u64, outcome| [&first.to_le_bytes()[..], &[1, 0, 0, 0, outcome]].concat();
    for (acks, why) in [
        (ack(2, 1), "position 2"),
        ([ack(0, 1), ack(0, 1)].concat(), "position 0"),
        (ack(0, 9), "outcome 9"),
        (ack(u64::MAX, 1), "largest"),
        (vec![0; 5], "cut off"),
    ] {
        let (feed, inbox) = far.inbox();
        let options = LinkOptions::new(Service::WORK);
        let liar = far.connect_with(dispatcher.address(), &options, feed).unwrap();
        liar.peer().wait_connected(patience()).unwrap();
        liar.peer().send_note((2, 1), &[]).unwrap();
        while !matches!(inbox.recv(patience()).unwrap(), Event::Page(_)) {}
        liar.peer().send_note((0, 2), &acks).unwrap();
        eventually("the liar is lost", || liar.peer().error().is_some());
        assert!(liar.peer().error().unwrap().to_string().contains(why), "{why}");
    }
    let honest = worker(&far, dispatcher.address(), 3);
    (0..9).for_each(|_| next_item(&honest).done());
    assert_eq!(dispatcher.close(patience()).unwrap().done, 10);
}

#[test]
fn a_reactors_end_returns_the_keys_and_leaves_exact_counts(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (mut dispatcher, events) = dispatcher(on, &near, |options| options.attempts = 1);
    let (region, worker) = (Region::new(64 * KIB).unwrap(), worker(&far, dispatcher.address(), 1));
    for key in 0..3 {
        dispatcher.try_offer_spans(0, &[], &[region.span(..).unwrap()], key).unwrap();
    }
    next_item(&worker).done();
    let _held = next_item(&worker);
    drop(near);
    let keys = events.iter().filter_map(|event| match event {
        DispatcherEvent::Returned { key, done, .. } => Some((key, done)),
        _ => None,
    });
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    assert_eq!(keys, [(0, true), (1, false), (2, false)]);
    let counts = dispatcher.counts();
    assert!(counts.done == 1 && counts.failed + counts.unsettled == 2 && !region.is_lent());
    assert!(matches!(worker.recv(patience()).unwrap(), WorkerEvent::Closed));
}

#[test]
fn a_reactors_end_returns_no_key_of_bytes_that_a_worker_still_reads(on: &Scheme) {
    only_if(on.name() == "shm", "schemes that lend");
    let near = on.start(config_with(|config| config.close_timeout = millis(50)));
    let far = on.start(config());
    let (mut dispatcher, events) = dispatcher(on, &near, |_| {});
    let (region, worker) = (Region::shared(MIB).unwrap(), worker(&far, dispatcher.address(), 1));
    dispatcher.try_offer_spans(0, &[], &[region.span(..).unwrap()], 7).unwrap();
    let _held = next_item(&worker);
    drop(near);
    assert!(!events.iter().any(|event| matches!(event, DispatcherEvent::Returned { .. })));
    assert!(region.is_lent());
}

#[test]
fn a_wait_or_a_close_that_times_out_says_whom_it_waited_for(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config_with(|it| it.name = "node7".into())));
    let (mut alone, _events) = dispatcher(on, &near, |options| options.memory = 1);
    offer(&mut alone, 0..1);
    let timed_out = |error, words| check_error(&error, netio::ErrorKind::TimedOut, words);
    timed_out(alone.offer(1, &[], millis(1)).unwrap_err(), &["full", "there is no worker"]);
    timed_out(alone.close(millis(1)).unwrap_err(), &["1 of 1", "there is no worker"]);

    let (mut held_up, _events) = dispatcher(on, &near, |_| {});
    let (slow, lent) = (worker(&far, held_up.address(), 1), [payload_span(0, 100)]);
    assert_eq!(block_on(held_up.offer_spans_async(0, &[], &lent, 0)).unwrap(), 0);
    let _held = next_item(&slow);
    timed_out(held_up.wait_settled(millis(1)).unwrap_err(), &["worker node7 at", "not settled"]);
    timed_out(held_up.close(millis(1)).unwrap_err(), &["worker node7 at", "not settled"]);
}
