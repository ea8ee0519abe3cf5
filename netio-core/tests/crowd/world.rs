//! Plays a scenario, and checks what must hold in all of them.

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use netio_core::{Config, Reactor};

use crate::backend::{POSTED, opener};
use crate::network::{RECEIVER, SharedNetwork, Transport};
use crate::sink::{Habit, Record, Sink};
use crate::source::{Sources, Traffic};
use crate::{MILLISECOND, NEVER, Nanos, SECOND};

/// The receiver, and the hosts that share the sources between them.
pub const HOSTS: usize = 4;
/// Time moves in these steps, and a frame takes at least one to cross.
const TICK: Nanos = MILLISECOND;
/// How long links may take to drain once their scenario has ended.
const DRAIN: Nanos = 120 * SECOND;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Every connection is reset.
    Cut,
    /// These hosts get no turn for so long.
    Pause(Range<usize>, Nanos),
}

pub struct Scenario {
    /// The settings of every host.
    pub config: Config,
    /// Of the path, in bytes a second.
    pub rate: usize,
    pub links: Vec<Traffic>,
    pub habit: Habit,
    /// In order of time.
    pub faults: Vec<(Nanos, Fault)>,
    /// When the sources close, and the receiver lets go of its pages.
    pub end: Nanos,
}

pub struct Outcome {
    pub records: Vec<Record>,
    /// How many connections were made.
    pub dials: usize,
    /// How many stalls the hosts reported.
    pub stalls: u64,
    pub digest: u64,
}

struct World<'a> {
    scenario: &'a Scenario,
    now: Nanos,
    network: SharedNetwork,
    sink: Sink,
    /// By host. The receiver has none.
    sources: Vec<Sources>,
    paused_until: [Nanos; HOSTS],
    reactors: Vec<Reactor>,
}

impl Scenario {
    /// Checks that every link is admitted and closes cleanly, that its messages arrive intact, once
    /// and in order, that buffers in use have a quota, and that all of them come back.
    pub fn play(&self, transport: Transport) -> Outcome {
        let clock = Arc::<AtomicU64>::default();
        let network = SharedNetwork::new(transport, HOSTS, self.rate);
        let reactor = |host| {
            let opener = opener(network.clone(), host);
            Reactor::simulated(self.config.clone(), opener, clock.clone()).unwrap()
        };
        let reactors = Vec::from_iter((0..HOSTS).map(reactor));
        let sources = |host| {
            let links = self.links.iter().copied().enumerate();
            Sources::new(links.filter(|(link, _)| 1 + link % (HOSTS - 1) == host), self.end)
        };
        let mut world = World {
            scenario: self,
            now: 0,
            sink: Sink::new(&reactors[RECEIVER], self.links.len()),
            sources: (0..HOSTS).map(sources).collect(),
            paused_until: [0; HOSTS],
            network,
            reactors,
        };
        let mut faults = self.faults.iter().peekable();
        while !world.is_over() {
            let planned = faults.peek().map_or(NEVER, |(time, _)| *time);
            let end = if world.now < self.end { self.end } else { NEVER };
            let next = world.next_due().min(planned).min(end).max(world.now + TICK);
            assert!(next < self.end + DRAIN, "only {} links have closed", world.sink.closed);
            world.now = next.next_multiple_of(TICK);
            clock.store(world.now, Ordering::Relaxed);
            if let Some((_, fault)) = faults.next_if(|(time, _)| *time <= world.now) {
                world.suffer(fault);
            }
            if world.now >= end {
                world.sink.drop_pages();
            }
            world.network.lock().carry(world.now, TICK);
            (0..HOSTS).for_each(|host| world.run(host));
        }
        world.finish()
    }
}

impl World<'_> {
    fn is_over(&self) -> bool {
        self.sink.closed == self.scenario.links.len()
            && self.reactors.iter().all(|reactor| reactor.next_due() == NEVER)
    }

    /// A host gets only the turns that it asks for, so a missed wake-up shows.
    fn due(&self, host: usize) -> Nanos {
        let news = if self.network.lock().news[host].is_empty() { NEVER } else { 0 };
        let due = news.min(self.reactors[host].next_due()).min(self.sources[host].due());
        due.max(self.paused_until[host])
    }

    fn next_due(&self) -> Nanos {
        if self.network.lock().is_busy() {
            return self.now;
        }
        (0..HOSTS).map(|host| self.due(host)).min().unwrap()
    }

    fn suffer(&mut self, fault: &Fault) {
        match fault {
            Fault::Cut => {
                let mut network = self.network.lock();
                (0..network.ends.len()).step_by(2).for_each(|end| network.reset(end));
            }
            Fault::Pause(hosts, time) => self.paused_until[hosts.clone()].fill(self.now + time),
        }
    }

    fn run(&mut self, host: usize) {
        let mut idle_turns = 0;
        while self.due(host) <= self.now {
            let reactor = &mut self.reactors[host];
            idle_turns = if reactor.poll(Duration::ZERO) { 0 } else { idle_turns + 1 };
            match host {
                RECEIVER => self.sink.step(self.now, self.scenario),
                _ => self.sources[host].step(self.now, reactor),
            }
            let pool = reactor.counters().pool;
            assert!(pool.pages - pool.free <= pool.reserved, "buffers without a quota: {pool:?}");
            assert!(idle_turns < 1000, "host {host} spins, or has no buffer for a frame: {pool:?}");
        }
    }

    fn finish(mut self) -> Outcome {
        self.sink.drop_pages();
        for (link, sent) in self.sources.into_iter().flat_map(Sources::finish) {
            assert_eq!(self.sink.records[link].messages, sent, "link {link}");
        }
        let posted = if self.network.lock().transport == Transport::Frames { POSTED } else { 0 };
        let mut stalls = 0;
        // A host with no link has no backend.
        for reactor in self.reactors.iter_mut().take(1 + self.scenario.links.len()) {
            reactor.poll(Duration::ZERO);
            let counters = reactor.counters();
            let pool = counters.pool;
            assert!(
                pool.pages - pool.free == posted && pool.reserved <= POSTED,
                "buffers leaked: {pool:?}"
            );
            assert_eq!((counters.peers, counters.peers_lost, counters.refused_frames), (0, 0, 0));
            stalls += counters.stalls;
        }
        let network = self.network.lock();
        let (dials, digest) = (network.ends.len() / 2, network.digest.finish());
        Outcome { records: self.sink.records, dials, stalls, digest }
    }
}

impl Outcome {
    /// The bytes that came on each link during `time`.
    pub fn bytes(&self, time: Range<Nanos>) -> Vec<usize> {
        let sum = |record: &Record| {
            record.pages.iter().filter(|(at, _)| time.contains(at)).map(|(_, bytes)| bytes).sum()
        };
        self.records.iter().map(sum).collect()
    }
}
