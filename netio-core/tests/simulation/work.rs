//! The workload of work distribution: host 0 dispatches, and workers on the others come, go, fail
//! items, hang and die. An item's tag is its id. Run `n` holds the ids from `n * RUN` on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::time::Duration;

use netio_core::work::{
    Dispatcher, DispatcherEvent, DispatcherOptions, Item, WorkCounts, Worker, WorkerEvent,
    WorkerOptions,
};
use netio_core::{Error, ErrorKind, Reactor, Region, SendError};

use crate::backend::url;
use crate::ledger::{Record, scatter};
use crate::weather::{one_in, pick};
use crate::world::{Stage, Workload};
use crate::{MILLISECOND, NEVER, Nanos};

const RUN: u64 = 25;

/// Overwrites memory whose key has returned, so that a later read of it shows.
pub fn overwrite(regions: Option<Vec<Region>>) {
    for mut region in regions.expect("a key returns once") {
        region.as_mut_slice().expect("it is not lent").fill(0xee);
    }
}

/// When an application that waits for other hosts looks again.
pub fn next_look(stage: &mut Stage) -> Nanos {
    stage.now + if stage.weather.fair { MILLISECOND } else { stage.weather.timeout / 8 }
}

/// True once in `odds`, while faults may strike.
pub fn mishap(stage: &mut Stage, host: usize, odds: u32, what: &'static str) -> bool {
    let is_stormy = !stage.weather.fair && stage.now < stage.weather.calm_from;
    let strikes = is_stormy && one_in(&mut stage.rng, odds);
    strikes.then(|| stage.count(host, what)).is_some()
}

#[derive(Debug, Default)]
struct Book {
    offered: Vec<Record>,
    /// The items that some worker has seen with no repeat flag, has done, and that have failed.
    first_seen: BTreeSet<u64>,
    done: BTreeSet<u64>,
    failed: BTreeSet<u64>,
    links: usize,
    /// No worker should start any more.
    is_over: bool,
}

impl Book {
    fn is_settled(&self, id: u64) -> bool {
        self.done.contains(&id) || self.failed.contains(&id)
    }
}

#[derive(Debug, Default)]
struct Working {
    worker: Option<Worker>,
    depth: usize,
    held: Vec<Item>,
    run: Option<u64>,
    is_leaving: bool,
    hangs_until: Nanos,
}

impl Working {
    fn step(&mut self, stage: &mut Stage, host: usize, book: &mut Book, reactor: &Reactor) {
        if self.worker.is_none() && !book.is_over {
            let mut options = WorkerOptions::new(pick(&mut stage.rng, &[1, 3, 50]));
            (options.singly, book.links) = (stage.rng.bool(), book.links + 1);
            let worker = Some(reactor.worker(url(0, book.links), &options).unwrap());
            *self = Working { worker, depth: options.depth, ..Working::default() };
        }
        if stage.now < self.hangs_until {
            return;
        }
        while let Some(event) = self.worker.as_ref().and_then(Worker::try_recv) {
            let before = self.held.len();
            match event {
                WorkerEvent::BeginOfRun(marker) => assert_eq!(self.run.replace(marker.run), None),
                WorkerEvent::EndOfRun(marker) => assert_eq!(self.run.take(), Some(marker.run)),
                WorkerEvent::Item(item) => self.held.push(item),
                WorkerEvent::Items(mut items) => {
                    self.held.extend(std::iter::from_fn(|| items.pop_front()));
                }
                _ => return *self = Working::default(),
            }
            assert!(self.held.len() <= self.depth);
            for item in self.held[before..].iter().map(Item::view) {
                let record = book.offered[item.id as usize];
                assert!(
                    record.label == (item.tag, item.status).into() && record.bytes() == item.data
                );
                assert!(item.is_repeat || book.first_seen.insert(item.id), "an unflagged repeat");
                assert!(self.is_leaving || self.run == Some(item.id / RUN));
            }
        }
        let Some(worker) = &self.worker else { return };
        if !self.held.is_empty() && mishap(stage, host, 15, "death") {
            worker.peer().abort(Error::new(ErrorKind::Io, "killed"));
            return *self = Working::default();
        } else if mishap(stage, host, 60, "hang") {
            self.hangs_until = stage.now + stage.rng.u64(..2 * stage.weather.timeout);
        }
        while !self.held.is_empty() && !one_in(&mut stage.rng, 6) {
            let item = self.held.swap_remove(stage.rng.usize(..self.held.len()));
            assert!(book.offered[item.view().id as usize].bytes() == &*item);
            if !one_in(&mut stage.rng, 12) {
                book.done.insert(item.view().id);
                item.done();
            }
        }
        // On a slow path, workers that never stop leaving would all go before a large item came.
        let is_restless = book.links < 50 && one_in(&mut stage.rng, 50);
        let may_leave = worker.peer().is_open() && (book.is_over || is_restless);
        if !self.is_leaving && may_leave {
            stage.count(host, "leave");
            worker.start_close(Duration::MAX);
            self.is_leaving = true;
        }
    }
}

#[derive(Debug)]
pub struct Work {
    book: Book,
    count: u64,
    dispatcher: Option<(Dispatcher, mpsc::Receiver<DispatcherEvent>)>,
    lent: BTreeMap<u64, Vec<Region>>,
    is_full: bool,
    runs: u64,
    crashed: bool,
    closed: Option<WorkCounts>,
    /// Two on each host but the first.
    workers: Vec<Working>,
}

impl Work {
    fn take_events(&mut self, stage: &mut Stage) {
        let Some((_, events)) = &self.dispatcher else { return };
        for event in Vec::from_iter(events.try_iter()) {
            match event {
                DispatcherEvent::Writable => assert!(std::mem::take(&mut self.is_full)),
                DispatcherEvent::Returned { key, done, .. } => {
                    assert!(!done || self.book.done.contains(&key));
                    overwrite(self.lent.remove(&key));
                }
                DispatcherEvent::Failed(item) => {
                    stage.count(0, "failed");
                    assert!(item.data == self.book.offered[item.id as usize].bytes());
                    assert!(self.book.failed.insert(item.id));
                }
                DispatcherEvent::EndOfRun(run) => {
                    assert!((run * RUN..(run + 1) * RUN).all(|id| self.book.is_settled(id)));
                }
                DispatcherEvent::Closed(counts) => {
                    (counts.repeated > 0).then(|| stage.count(0, "repeat"));
                    (self.closed, self.dispatcher, self.book.is_over) = (Some(counts), None, true);
                }
                _ => {}
            }
        }
    }

    fn dispatch(&mut self, stage: &mut Stage, reactor: &Reactor) {
        if self.dispatcher.is_none() && !self.book.is_over {
            let (mut options, (feed, events)) = (DispatcherOptions::default(), mpsc::channel());
            options.memory = pick(&mut stage.rng, &[3000, 50_000, 1 << 20]);
            options.attempts = pick(&mut stage.rng, &[1, 2, 3, 100]);
            options.deadline =
                stage.rng.bool().then(|| Duration::from_nanos(stage.weather.timeout));
            let dispatcher = reactor.dispatcher(url(0, 0), &options, move |it| _ = feed.send(it));
            self.dispatcher = Some((dispatcher.unwrap(), events));
        }
        self.take_events(stage);
        let Some((dispatcher, _)) = &mut self.dispatcher else { return };
        let config = reactor.config();
        while let id = self.book.offered.len() as u64
            && (id < self.count && !self.is_full && !one_in(&mut stage.rng, 20))
        {
            if id / RUN == self.runs {
                dispatcher.begin_run(self.runs, &[]).unwrap();
                self.runs += 1;
            }
            let record = Record::new(&mut stage.rng, id, config.page_size, config.max_message, 0);
            let regions =
                one_in(&mut stage.rng, 3).then(|| scatter(&mut stage.rng, record.bytes()));
            let spans = Vec::from_iter(regions.iter().flatten().map(|it| it.span(..).unwrap()));
            let result = match regions {
                Some(_) => dispatcher.try_offer_spans(record.label, &[], &spans, id),
                None => dispatcher.try_offer(record.label, record.bytes()),
            };
            match result {
                Ok(given) => assert_eq!(given, id),
                Err(SendError::Full) => {
                    stage.count(0, "full");
                    self.is_full = true;
                    break;
                }
                Err(_) if record.len > config.max_message => continue,
                Err(refusal) => panic!("{refusal}"),
            }
            self.book.offered.push(record);
            self.lent.extend(regions.map(|regions| (id, regions)));
            if (id + 1) % RUN == 0 {
                dispatcher.end_run(&[]).unwrap();
            }
        }
        let counts = dispatcher.counts();
        assert!(counts.done <= self.book.done.len() as u64);
        self.book.is_over = counts.done + counts.failed == self.count;
        // In fair weather no link may be lost, as that of a worker that is still dialing would be.
        let is_dialed = stage.weather.fair && self.workers.iter().any(|it| it.worker.is_some());
        if self.book.is_over && !is_dialed {
            dispatcher.start_close(Duration::MAX);
        }
    }
}

impl Workload for Work {
    fn new(stage: &mut Stage) -> Work {
        Work {
            book: Book::default(),
            count: RUN * stage.rng.u64(1..=3),
            dispatcher: None,
            lent: BTreeMap::new(),
            is_full: false,
            runs: 0,
            crashed: false,
            closed: None,
            workers: (2..2 * stage.hosts).map(|_| Working::default()).collect(),
        }
    }

    fn guaranteed(&self, _: usize) -> usize {
        60
    }

    fn step(&mut self, stage: &mut Stage, host: usize, reactor: &Reactor) -> Nanos {
        match host {
            0 => self.dispatch(stage, reactor),
            _ => self.workers[2 * host - 2..][..2]
                .iter_mut()
                .for_each(|it| it.step(stage, host, &mut self.book, reactor)),
        }
        if self.is_done() { NEVER } else { next_look(stage) }
    }

    fn stopped(&mut self, stage: &mut Stage, host: usize) {
        match host {
            0 => {
                self.crashed = true;
                self.take_events(stage);
                assert!(self.dispatcher.is_none(), "a dispatcher's end has its event");
            }
            _ => self.workers[2 * host - 2..][..2].fill_with(Working::default),
        }
    }

    fn is_done(&self) -> bool {
        self.closed.is_some() && self.workers.iter().all(|it| it.worker.is_none())
    }

    fn conclude(&self) {
        let (counts, book) = (self.closed.unwrap(), &self.book);
        assert!(self.lent.is_empty(), "keys did not return");
        assert_eq!(
            (counts.offered, counts.failed),
            (book.offered.len() as u64, book.failed.len() as u64)
        );
        assert_eq!(counts.offered, counts.done + counts.failed + counts.unsettled);
        if !self.crashed {
            assert_eq!(counts.done, book.done.difference(&book.failed).count() as u64);
            assert!(counts.unsettled == 0 && (0..self.count).all(|id| book.is_settled(id)));
        }
    }
}
