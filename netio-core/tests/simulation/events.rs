//! The workload of event building: host 0 coordinates, each other host is a source, and every host
//! has a builder. Builders come, go, fail events, hang and die, and sources stall and die.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::time::Duration;

use netio_core::events::{
    AddError, Builder, BuilderEvent, BuilderOptions, BuiltEvent, Coordinator, CoordinatorEvent,
    CoordinatorOptions, EventCounts, Source, SourceEvent, SourceOptions,
};
use netio_core::{Error, ErrorKind, Reactor, Region, SendError};

use crate::backend::url;
use crate::ledger::{Record, scatter};
use crate::weather::{one_in, pick};
use crate::work::{mishap, next_look, overwrite};
use crate::world::{Stage, Workload};
use crate::{NEVER, Nanos};

#[derive(Debug, Default)]
struct Book {
    /// What each source is to add, by event.
    planned: Vec<BTreeMap<u64, Record>>,
    /// The events that some builder has seen with no repeat flag, and that one has done.
    first_seen: BTreeSet<u64>,
    complete: BTreeSet<u64>,
    incomplete: BTreeSet<u64>,
    failed: BTreeSet<u64>,
    /// Something has happened that may cost fragments. A builder's death is no such thing.
    has_excuse: bool,
    links: usize,
    /// No builder or source should start any more.
    is_over: bool,
}

impl Book {
    fn is_settled(&self, event: &u64) -> bool {
        [&self.complete, &self.incomplete, &self.failed].iter().any(|set| set.contains(event))
    }

    fn check(&self, event: &BuiltEvent) {
        for (source, planned) in (0..).zip(&self.planned) {
            let expected = planned.get(&event.number()).map(|it| (it.label.status, it.bytes()));
            let is_missing = event.missing().any(|missing| missing == source);
            let fragment = event.fragment(source).map(|it| (it.status, it.data));
            assert!(fragment == expected.filter(|_| !is_missing), "source {source} of {event:?}");
        }
    }

    fn coordinator_url(&mut self) -> String {
        self.links += 1;
        url(0, self.links)
    }
}

#[derive(Debug, Default)]
struct Building {
    builder: Option<Builder>,
    held: Vec<BuiltEvent>,
    is_leaving: bool,
    hangs_until: Nanos,
}

impl Building {
    fn step(&mut self, stage: &mut Stage, host: usize, book: &mut Book, reactor: &Reactor) {
        if self.builder.is_none() && !book.is_over {
            let mut options = BuilderOptions::default();
            options.depth = pick(&mut stage.rng, &[1, 4]);
            options.fetch_bytes = pick(&mut stage.rng, &[1, 1 << 20]);
            options.timeout = Duration::from_nanos(10 * stage.weather.timeout);
            self.builder = Some(reactor.event_builder(book.coordinator_url(), &options).unwrap());
        }
        let Some(builder) = self.builder.as_ref().filter(|_| stage.now >= self.hangs_until) else {
            return;
        };
        while let Some(event) = builder.try_recv() {
            match event {
                BuilderEvent::Event(event) => {
                    let is_first = event.is_repeat() || book.first_seen.insert(event.number());
                    assert!(is_first, "an unflagged repeat");
                    self.held.push(event);
                }
                BuilderEvent::EndOfRun => book.is_over = true,
                _ => return *self = Building::default(),
            }
        }
        if !self.held.is_empty() && mishap(stage, host, 15, "death") {
            builder.peer().abort(Error::new(ErrorKind::Io, "killed"));
            return *self = Building::default();
        } else if mishap(stage, host, 60, "hang") {
            self.hangs_until = stage.now + stage.rng.u64(..2 * stage.weather.timeout);
        }
        while !self.held.is_empty() && !one_in(&mut stage.rng, 10) {
            let event = self.held.swap_remove(stage.rng.usize(..self.held.len()));
            book.check(&event);
            if !one_in(&mut stage.rng, 20) {
                let set =
                    if event.is_complete() { &mut book.complete } else { &mut book.incomplete };
                set.insert(event.number());
                event.done();
            }
        }
        // In fair weather no link may be lost, as that of a builder that comes too late would be.
        if !self.is_leaving && builder.peer().is_open() && mishap(stage, host, 50, "leave") {
            builder.start_close(Duration::MAX);
            self.is_leaving = true;
        }
    }
}

#[derive(Debug, Default)]
struct Supplying {
    source: Option<(Source, mpsc::Receiver<SourceEvent>)>,
    /// The least event that it has not added.
    next: u64,
    lent: BTreeMap<u64, Vec<Region>>,
    is_full: bool,
    stalls_until: Nanos,
    has_closed: bool,
}

impl Supplying {
    fn take_events(&mut self, book: &mut Book) {
        let Some((_, events)) = &self.source else { return };
        for event in Vec::from_iter(events.try_iter()) {
            match event {
                SourceEvent::Writable => assert!(std::mem::take(&mut self.is_full)),
                SourceEvent::Returned { key, released, .. } => {
                    assert!(!released || book.has_excuse || book.is_settled(&key));
                    overwrite(self.lent.remove(&key));
                }
                SourceEvent::Closed { counts, error, .. } => {
                    assert!(self.lent.is_empty() && (counts.unsettled == 0 || error.is_some()));
                    assert!(error.is_none() || book.has_excuse, "{error:?}");
                    (self.source, self.has_closed) = (None, true);
                }
                _ => {}
            }
        }
    }

    fn step(&mut self, stage: &mut Stage, host: usize, book: &mut Book, reactor: &Reactor) {
        self.has_closed |= self.source.is_none() && book.is_over;
        if self.source.is_none() && !self.has_closed {
            let (mut options, (feed, events)) =
                (SourceOptions::new(host as u32 - 1), mpsc::channel());
            options.memory = pick(&mut stage.rng, &[3000, 1 << 20]);
            let (own, coordinator) = (url(host, 0), book.coordinator_url());
            let source =
                reactor.event_source(own, coordinator, &options, move |it| _ = feed.send(it));
            self.source = Some((source.unwrap(), events));
        }
        self.take_events(book);
        let Some((source, _)) = &mut self.source else { return };
        if stage.now >= self.stalls_until && mishap(stage, host, 300, "stall") {
            (self.stalls_until, book.has_excuse) = (stage.now + 8 * stage.weather.timeout, true);
        }
        while stage.now >= self.stalls_until && !self.is_full && !one_in(&mut stage.rng, 10) {
            let Some((&event, record)) = book.planned[host - 1].range(self.next..).next() else {
                return source.start_close(Duration::MAX);
            };
            if one_in(&mut stage.rng, 4) {
                source.skip_to(event);
            }
            let regions = stage.rng.bool().then(|| scatter(&mut stage.rng, record.bytes()));
            let spans = Vec::from_iter(regions.iter().flatten().map(|it| it.span(..).unwrap()));
            let result = match regions {
                Some(_) => source.try_add_spans(record.label, &[], &spans, event),
                None => source.try_add(record.label, record.bytes()),
            };
            match result {
                Ok(()) => self.lent.extend(regions.map(|regions| (event, regions))),
                Err(AddError::Refused(SendError::Full)) => {
                    stage.count(host, "full");
                    return self.is_full = true;
                }
                Err(AddError::Refused(SendError::Closed)) => return,
                Err(AddError::Refused(SendError::TooLarge { .. })) => {
                    book.planned[host - 1].remove(&event);
                }
                Err(error) => panic!("{error}"),
            }
            self.next = event + 1;
        }
    }
}

#[derive(Debug)]
pub struct Events {
    book: Book,
    coordinator: Option<(Coordinator, mpsc::Receiver<CoordinatorEvent>)>,
    closed: Option<EventCounts>,
    builders: Vec<Building>,
    sources: Vec<Supplying>,
    longest: usize,
}

impl Events {
    fn take_events(&mut self, stage: &mut Stage) {
        let Some((_, events)) = &self.coordinator else { return };
        for event in Vec::from_iter(events.try_iter()) {
            match event {
                CoordinatorEvent::Failed { event, .. } => assert!(self.book.failed.insert(event)),
                CoordinatorEvent::Closed(counts) => {
                    let EventCounts { repeated, failed, late, sources_lost, incomplete, .. } =
                        counts;
                    let names = ["repeat", "failed", "late", "lost source", "incomplete"];
                    let seen = [repeated, failed, late, sources_lost, incomplete - failed];
                    names
                        .iter()
                        .zip(seen)
                        .filter(|it| it.1 > 0)
                        .for_each(|it| stage.count(0, it.0));
                    (self.closed, self.coordinator, self.book.is_over) = (Some(counts), None, true);
                }
                _ => {}
            }
        }
    }

    fn coordinate(&mut self, stage: &mut Stage, reactor: &Reactor) {
        if self.coordinator.is_none() && !self.book.is_over {
            let (mut options, (feed, events)) =
                (CoordinatorOptions::new(self.sources.len() as u32), mpsc::channel());
            options.timeout = Duration::from_nanos(6 * stage.weather.timeout);
            options.range_events = pick(&mut stage.rng, &[1, 5, 32]);
            options.range_bytes = pick(&mut stage.rng, &[2000, 1 << 20]);
            options.attempts = pick(&mut stage.rng, &[1, 3, 100]);
            options.deadline =
                stage.rng.bool().then(|| Duration::from_nanos(stage.weather.timeout));
            let coordinator = reactor.coordinator(url(0, 0), &options, move |it| _ = feed.send(it));
            self.coordinator = Some((coordinator.unwrap(), events));
        }
        self.take_events(stage);
        // A source that died before it joined is awaited for as long as there is no event.
        if let Some((coordinator, _)) = &self.coordinator
            && self.sources.iter().all(|source| source.has_closed)
            && coordinator.counts().unsettled == 0
        {
            coordinator.start_close(Duration::from_nanos(3 * stage.weather.timeout));
        }
    }
}

impl Workload for Events {
    fn new(stage: &mut Stage) -> Events {
        let (rng, mut number) = (&mut stage.rng, 0);
        let limit = if !stage.weather.fair && one_in(rng, 3) { 19_999 } else { 899 };
        let mut planned = vec![BTreeMap::new(); stage.hosts - 1];
        for _ in 0..rng.usize(20..60) {
            number += pick(rng, &[1, 1, 1, 2, 1 << 40]);
            for fragments in &mut planned {
                let record = Record::new(rng, number, limit / 3, limit, 0);
                fragments.extend((!one_in(rng, 6)).then_some((number, record)));
            }
        }
        Events {
            longest: planned.iter().flat_map(BTreeMap::values).map(|it| it.len).max().unwrap_or(0),
            book: Book { planned, ..Book::default() },
            coordinator: None,
            closed: None,
            builders: (0..stage.hosts).map(|_| Building::default()).collect(),
            sources: (1..stage.hosts).map(|_| Supplying::default()).collect(),
        }
    }

    fn guaranteed(&self, _: usize) -> usize {
        80
    }

    fn step(&mut self, stage: &mut Stage, host: usize, reactor: &Reactor) -> Nanos {
        self.book.has_excuse |= self.longest > reactor.config().max_message
            || (0..stage.hosts).any(|host| stage.is_harmed([host; 2], 0));
        match host {
            0 => self.coordinate(stage, reactor),
            _ => self.sources[host - 1].step(stage, host, &mut self.book, reactor),
        }
        self.builders[host].step(stage, host, &mut self.book, reactor);
        if self.is_done() { NEVER } else { next_look(stage) }
    }

    fn stopped(&mut self, stage: &mut Stage, host: usize) {
        (self.builders[host], self.book.has_excuse) = (Building::default(), true);
        match host {
            0 => self.take_events(stage),
            _ => self.sources[host - 1].take_events(&mut self.book),
        }
    }

    fn is_done(&self) -> bool {
        self.closed.is_some()
            && self.builders.iter().all(|it| it.builder.is_none())
            && self.sources.iter().all(|it| it.has_closed)
    }

    fn conclude(&self) {
        let (counts, book) = (self.closed.unwrap(), &self.book);
        let events = BTreeSet::from_iter(book.planned.iter().flat_map(BTreeMap::keys));
        assert_eq!(counts.events, counts.complete + counts.incomplete + counts.unsettled);
        assert!(counts.events <= events.len() as u64 && counts.failed == book.failed.len() as u64);
        assert!(counts.complete <= book.complete.difference(&book.failed).count() as u64);
        assert!(counts.incomplete - counts.failed <= book.incomplete.len() as u64);
        if !book.has_excuse {
            let fragments = book.planned.iter().map(|planned| planned.len() as u64).sum();
            assert_eq!((counts.fragments, counts.late), (fragments, 0));
            assert_eq!(counts.complete + counts.failed, events.len() as u64, "{counts:?}");
            assert!(events.into_iter().all(|event| book.is_settled(event)));
        }
    }
}
