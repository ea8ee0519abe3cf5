//! Sources, builders and coordinators that are silent, or die.

use netio::Error;
use netio::work::FailureCause;

use super::*;

#[test]
fn a_silent_source_is_named_and_its_late_fragments_are_counted(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (coordinator, events) = coordinator(on, &near, 2, |options| options.timeout = millis(500));
    let [mut prompt, mut slow] = [0, 1].map(|number| source(on, &near, &coordinator, number));
    let builder = builder(&far, &coordinator);
    add(&mut slow, [0]);
    eventually("it has announced", || coordinator.counts().fragments == 1);
    add(&mut prompt, 0..3);
    assert_eq!(do_next(&builder), (0, vec![0, 1], vec![]));
    assert_eq!(do_next(&builder), (1, vec![0], vec![1]));
    assert_eq!(do_next(&builder), (2, vec![0], vec![1]));
    assert!(events.iter().any(|event| matches!(event, CoordinatorEvent::SourceSilent(1))));

    add(&mut slow, 1..4);
    eventually("it has caught up", || coordinator.counts().fragments == 7);
    add(&mut prompt, [3]);
    assert_eq!(do_next(&builder), (3, vec![0, 1], vec![]));
    assert_eq!([prompt, slow].map(|mut source| source.close(patience()).unwrap().released), [4, 4]);
    let counts = coordinator.close(patience()).unwrap();
    assert_eq!((counts.complete, counts.incomplete, counts.late), (2, 2, 2));
}

#[test]
fn a_source_that_waits_for_a_slow_builder_is_not_silent(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (coordinator, _events) = coordinator(on, &near, 2, |options| options.timeout = millis(500));
    let (mut options, builder) = (SourceOptions::new(0), builder(&far, &coordinator));
    options.memory = 1;
    let mut full = near.event_source(on.url(), coordinator.address(), &options, drop).unwrap();
    let mut ahead = source(on, &near, &coordinator, 1);
    add(&mut full, [0]);
    add(&mut ahead, 0..2);
    let held = next_built(&builder);
    check_error(&full.add(1, &[], millis(800)).unwrap_err(), ErrorKind::TimedOut, &["full"]);
    held.done();
    add(&mut full, [1]);
    assert_eq!(do_next(&builder), (1, vec![0, 1], vec![]));
    [full, ahead].iter_mut().for_each(|source| source.start_close(patience()));
}

#[test]
fn a_killed_source_is_missing_from_the_events_that_it_held(on: &Scheme) {
    let (near, far) = (on.start(impatient()), on.start(config()));
    let (coordinator, _events) = coordinator(on, &near, 2, |_| {});
    let doomed = on.spawn(coordinator.address(), |on, address| {
        let net = on.start(config());
        let mut source = net.event_source(on.url(), address, &SourceOptions::new(1), drop).unwrap();
        add(&mut source, [0, 1]);
        hear();
    });
    let mut survivor = source(on, &near, &coordinator, 0);
    add(&mut survivor, [0, 2]);
    survivor.start_close(patience());
    eventually("all is announced", || coordinator.counts().fragments == 4);
    doomed.kill();
    let builder = builder(&far, &coordinator);
    let mut built = [(); 3].map(|()| do_next(&builder));
    built.sort();
    assert_eq!(built, [(0, vec![0], vec![1]), (1, vec![], vec![1]), (2, vec![0], vec![1])]);
    let counts = coordinator.close(patience()).unwrap();
    assert_eq!((counts.events, counts.incomplete, counts.sources_lost), (3, 3, 1));
}

#[test]
fn an_event_that_kills_its_builders_fails_alone(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (coordinator, events) = coordinator(on, &near, 1, |_| {});
    let mut source = source(on, &near, &coordinator, 0);
    add(&mut source, 100..130);
    source.start_close(patience());
    'farm: loop {
        let builder = builder(&far, &coordinator);
        loop {
            match builder.recv(patience()).unwrap() {
                BuilderEvent::Event(event) if event.number() == 113 => {
                    break builder.peer().abort(Error::new(ErrorKind::Io, "poisoned"));
                }
                BuilderEvent::Event(event) => event.done(),
                _ => break 'farm,
            }
        }
    }
    let counts = coordinator.close(patience()).unwrap();
    assert_eq!((counts.complete, counts.incomplete, counts.failed), (29, 1, 1));
    let is_poison = |event| {
        matches!(
            event,
            CoordinatorEvent::Failed { event: 113, cause: FailureCause::WorkerLost, .. }
        )
    };
    assert!(events.iter().any(is_poison));
}

#[test]
fn a_builder_that_cannot_fetch_leaves_the_events_to_another(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config_with(|it| it.max_message = 99)));
    let (coordinator, _events) = coordinator(on, &near, 1, |_| {});
    let (mut source, unfit) = (source(on, &near, &coordinator, 0), builder(&far, &coordinator));
    coordinator.wait_builders(1, patience()).unwrap();
    let fit = builder(&near, &coordinator);
    coordinator.wait_builders(2, patience()).unwrap();
    add(&mut source, [0]);
    source.start_close(patience());
    assert_eq!(do_next(&fit), (0, vec![0], vec![]));
    assert_eq!(coordinator.close(patience()).unwrap().repeated, 1);
    assert!(matches!(unfit.recv(patience()).unwrap(), BuilderEvent::EndOfRun));
}

#[test]
fn a_killed_coordinator_leaves_exact_counts_at_the_sources(on: &Scheme) {
    let net = on.start(impatient());
    let doomed = on.spawn("", |on, _| {
        let net = on.start(config());
        let (coordinator, _events) = coordinator(on, &net, 1, |_| {});
        say(coordinator.address());
        hear();
    });
    let address = doomed.hear();
    let mut source = net.event_source(on.url(), &address, &SourceOptions::new(0), drop).unwrap();
    let builder = net.event_builder(&address, &BuilderOptions::default()).unwrap();
    add(&mut source, [10]);
    do_next(&builder);
    eventually("it is released", || source.counts().released == 1);
    add(&mut source, [20]);
    let _held = next_built(&builder);
    doomed.kill();
    assert!(matches!(builder.recv(patience()).unwrap(), BuilderEvent::Lost(_)));
    assert_eq!(source.close(patience()).unwrap_err().kind(), ErrorKind::PeerLost);
    let counts = source.counts();
    assert_eq!((counts.released, counts.unsettled, counts.settled_below), (1, 1, 11));
}

#[test]
fn a_close_that_times_out_names_the_sources_that_the_run_waited_for(on: &Scheme) {
    let net = on.start(config());
    let (coordinator, _events) = coordinator(on, &net, 12, |_| {});
    let [mut running, mut closing] = [1, 2].map(|number| source(on, &net, &coordinator, number));
    block_on(running.add_spans_async(5, &[], &[payload_span(5, 100)], 0)).unwrap();
    add(&mut closing, [5]);
    eventually("both have announced", || coordinator.counts().fragments == 2);
    let timed_out = |error, words| check_error(&error, ErrorKind::TimedOut, words);
    timed_out(closing.close(millis(1)).unwrap_err(), &["1 of 1", "no builder is fetching"]);
    eventually("one has left", || coordinator.counts().sources == 1);
    let words = [
        "sources 0, 3, 4, 5, 6, 7, 8, 9 and 2 more have not joined",
        "source 1 has not finished",
        "there is no builder",
    ];
    timed_out(coordinator.close(millis(1)).unwrap_err(), &words);
}
