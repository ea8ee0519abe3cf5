//! Event building.

mod failures;
mod scale;

use std::sync::mpsc;

use netio::events::{
    AddError, Builder, BuilderEvent, BuilderOptions, BuiltEvent, Coordinator, CoordinatorEvent,
    CoordinatorOptions, Source, SourceOptions,
};
use netio::{ErrorKind, Handle, Region, Ring};

use crate::harness::*;

fn coordinator(
    on: &Scheme,
    net: &Handle,
    sources: u32,
    change: impl FnOnce(&mut CoordinatorOptions),
) -> (Coordinator, mpsc::Receiver<CoordinatorEvent>) {
    let (mut options, (feed, events)) = (CoordinatorOptions::new(sources), mpsc::channel());
    options.timeout = patience();
    change(&mut options);
    (net.coordinator(on.url(), &options, move |event| drop(feed.send(event))).unwrap(), events)
}

fn source(on: &Scheme, net: &Handle, coordinator: &Coordinator, number: u32) -> Source {
    net.event_source(on.url(), coordinator.address(), &SourceOptions::new(number), drop).unwrap()
}

fn builder(net: &Handle, coordinator: &Coordinator) -> Builder {
    net.event_builder(coordinator.address(), &BuilderOptions::default()).unwrap()
}

#[track_caller]
fn next_built(builder: &Builder) -> BuiltEvent {
    match builder.recv(patience()).unwrap() {
        BuilderEvent::Event(event) => event,
        other => panic!("{other:?} is no built event"),
    }
}

/// Does the next event. Returns its number, the sources of its fragments, and the missing ones.
#[track_caller]
fn do_next(builder: &Builder) -> (u64, Vec<u32>, Vec<u32>) {
    let event = next_built(builder);
    let present = event.fragments().map(|fragment| fragment.source).collect();
    let seen = (event.number(), present, Vec::from_iter(event.missing()));
    assert_eq!(event.is_complete(), seen.2.is_empty());
    event.done();
    seen
}

fn add(source: &mut Source, events: impl IntoIterator<Item = u64>) {
    events
        .into_iter()
        .for_each(|event| source.add(event, payload(event, 100), patience()).unwrap());
}

#[test]
fn events_with_gaps_and_absent_fragments_are_complete(on: &Scheme) {
    let (near, far) = (on.start(narrow()), on.start(narrow()));
    let (coordinator, _events) = coordinator(on, &near, 3, |_| {});
    let numbers = Vec::from_iter((0..volume(900) as u64).map(|n| n + ((n / 7) << 40)));
    // Source 0's part of a range is many windows long.
    let size = |source: u32, event: u64| match (source, event % 5) {
        (0, _) => Some(if event % 100 == 1 { 70 * KIB } else { 3000 }),
        (1, 0) => Some(0),
        (2, 1..) => Some(event as usize % 200),
        _ => None,
    };
    let mut sources = [0, 1, 2].map(|number| source(on, &near, &coordinator, number));
    for (number, source) in (0..).zip(&mut sources) {
        for (&event, size) in
            numbers.iter().filter_map(|event| Some((event, size(number, *event)?)))
        {
            source.add((event, number as u8), payload(event, size), patience()).unwrap();
        }
        source.start_close(patience());
    }
    let builder = builder(&far, &coordinator);
    for &number in &numbers {
        let event = next_built(&builder);
        assert!(event.number() == number && event.is_complete() && !event.is_repeat());
        for source in 0..4 {
            let expected = size(source, number).map(|size| (source as u8, payload(number, size)));
            assert!(event.fragment(source).map(|it| (it.status, it.data)) == expected);
        }
        event.done();
    }
    assert!(matches!(builder.recv(patience()).unwrap(), BuilderEvent::EndOfRun));
    assert!(matches!(builder.recv(patience()).unwrap(), BuilderEvent::Closed));
    let counts = coordinator.close(patience()).unwrap();
    let released = sources.iter_mut().map(|source| source.close(patience()).unwrap().released);
    assert_eq!((counts.events, counts.complete), (numbers.len() as u64, numbers.len() as u64));
    assert_eq!((counts.fragments, counts.sources_lost), (released.sum(), 0));
    assert_eq!(coordinator.ledger().counts(), counts);
}

#[test]
fn a_ring_is_released_only_when_its_events_are_done(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (coordinator, _events) = coordinator(on, &near, 2, |_| {});
    let [mut busy, mut idle] = [0, 1].map(|number| source(on, &near, &coordinator, number));
    let (mut ring, builder) =
        (Ring::new(Region::new(64 * KIB).unwrap()).unwrap(), builder(&far, &coordinator));
    for event in 0..5 {
        let (data, (before, after)) = (payload(event, 40 * KIB), ring.space().unwrap());
        before.iter_mut().chain(after).zip(data).for_each(|(to, from)| *to = *from);
        ring.fill(data.len()).unwrap();
        busy.try_add_spans(event, &[], &ring.peek(data.len()).unwrap(), event).unwrap();
        ring.advance(data.len()).unwrap();
        idle.skip_to(event + 1);
        next_built(&builder).fail();
        let built = next_built(&builder);
        assert!(
            built.is_repeat() && built.is_complete() && built.fragment(0).unwrap().data == data
        );
        assert_eq!(ring.released(), event * data.len() as u64);
        built.done();
        eventually("the ring is released", || ring.released() == ring.taken());
    }
}

#[test]
fn a_sources_mistakes_are_errors_for_it_alone(on: &Scheme) {
    let (near, far) = (on.start(config_with(|it| it.max_message = MIB)), on.start(config()));
    let (coordinator, events) = coordinator(on, &near, 1, |_| {});
    let mut good = source(on, &near, &coordinator, 0);
    assert!(matches!(events.recv_timeout(patience()), Ok(CoordinatorEvent::SourceJoined(0, _))));
    for (number, why) in [(0, "joined already"), (1, "not in this run")] {
        let mut wrong = source(on, &far, &coordinator, number);
        let _ = wrong.try_add(3, b"wrong");
        let error = wrong.close(patience()).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
    add(&mut good, [5]);
    assert_eq!(good.try_add(5, &[]), Err(AddError::OutOfOrder { event: 5, least: 6 }));
    check_error(&good.add(4, &[], patience()).unwrap_err(), ErrorKind::InvalidInput, &["event 4"]);
    assert!(good.try_add(u64::MAX, &[]).is_err());
    assert_eq!(
        good.add(6, payload(0, MIB + 1), patience()).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    add(&mut good, [6]);
    good.start_close(patience());
    let builder = builder(&far, &coordinator);
    assert_eq!([(); 2].map(|()| do_next(&builder).0), [5, 6]);
    let counts = coordinator.close(patience()).unwrap();
    assert_eq!((counts.events, counts.complete, counts.sources_lost), (2, 2, 0));
}

#[test]
fn builders_that_leave_cleanly_cause_no_repeats(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (coordinator, _events) = coordinator(on, &near, 1, |options| options.range_events = 7);
    let mut source = source(on, &near, &coordinator, 0);
    add(&mut source, 0..100);
    source.start_close(patience());
    let mut numbers = Vec::new();
    for _ in 0..10 {
        let builder = builder(&far, &coordinator);
        numbers.extend((0..10).map(|_| do_next(&builder).0));
        builder.close(patience()).unwrap();
    }
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..100));
    let counts = coordinator.close(patience()).unwrap();
    assert_eq!((counts.complete, counts.repeated, counts.builders_lost), (100, 0, 0));
}
