//! The hosts, and the loop that gives each a turn only when it has asked for one.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use netio_core::{Config, Reactor};

use crate::backend::{Net, POSTED};
use crate::network::Network;
use crate::weather::{Weather, one_in};
use crate::{NEVER, Nanos};

/// The applications of all hosts, and what they know between them.
pub trait Workload: std::fmt::Debug {
    fn new(stage: &mut Stage) -> Self;
    /// The most pages that its links are guaranteed on one host.
    fn guaranteed(&self, host: usize) -> usize;
    /// Runs after each turn of the host's reactor. Returns when it next wants to.
    fn step(&mut self, stage: &mut Stage, host: usize, reactor: &Reactor) -> Nanos;
    /// The host's reactor has been dropped. Another may take its place.
    fn stopped(&mut self, stage: &mut Stage, host: usize);
    /// True once every link has ended, and every handle and page has been dropped.
    fn is_done(&self) -> bool;
    /// Checks what can only be checked at the very end.
    fn conclude(&self) {}
}

/// What a workload works with.
pub struct Stage {
    pub now: Nanos,
    pub rng: Rng,
    pub hosts: usize,
    pub weather: Weather,
    pub net: Net,
}

impl Stage {
    pub fn count(&self, host: usize, what: &'static str) {
        self.net.lock().count(host, what);
    }

    /// Whether a link between `hosts` that was dialed at `since` had a good reason to be lost.
    pub fn is_harmed(&self, hosts: [usize; 2], since: Nanos) -> bool {
        let net = self.net.lock();
        hosts.iter().any(|&host| net.stations[host].harmed >= Some(since))
    }
}

pub struct Report {
    /// Stands for the time, kind and length of every frame.
    pub digest: u64,
    pub seen: BTreeMap<&'static str, u64>,
}

struct Host {
    config: Config,
    reactor: Option<Reactor>,
    /// When its application next runs, or its process starts.
    due: Nanos,
}

pub struct World<W = ()> {
    clock: Arc<AtomicU64>,
    stage: Stage,
    workload: W,
    hosts: Vec<Host>,
}

impl World {
    pub fn run<W: Workload>(seed: u64, traced: bool) -> Report {
        let mut rng = Rng::with_seed(seed);
        let (weather, hosts, keyed) = (Weather::new(&mut rng), rng.usize(2..=3), rng.bool());
        let network = Network::new(rng.fork(), weather.clone(), hosts, traced);
        let net = Net(Arc::new(Mutex::new(network)));
        let mut stage = Stage { now: 0, rng, hosts, weather, net };
        let workload = W::new(&mut stage);
        let host = |host| {
            let Stage { weather, rng, net, .. } = &mut stage;
            let config = weather.config(rng, workload.guaranteed(host) + POSTED, keyed);
            net.lock().trace(host, format_args!("{config:?} in {weather:?}"));
            let is_late = !weather.fair && one_in(rng, 4);
            let due = if is_late { rng.u64(..weather.timeout) } else { 0 };
            Host { config, reactor: None, due }
        };
        let hosts = (0..hosts).map(host).collect();
        World { clock: Arc::default(), stage, workload, hosts }.play()
    }
}

impl<W: Workload> World<W> {
    fn play(mut self) -> Report {
        let (mut turns, mut turns_now) = (0, 0);
        let Weather { fair, timeout, .. } = self.stage.weather;
        let mut limit = if fair { timeout / 20 } else { 100 * timeout };
        while let Some((due, host)) = self.next() {
            turns_now = if due > self.stage.now { 0 } else { turns_now + 1 };
            turns += 1;
            assert!(turns_now < 1000 && turns < 200_000, "host {host} spins");
            if self.workload.is_done() {
                // Only timers that find nothing to do may be left.
                limit = 110 * timeout;
            }
            assert!(due <= limit, "no progress: {:#?}", self.workload);
            (self.stage.now, self.stage.net.lock().now) = (due, due);
            self.clock.store(due, Ordering::Relaxed);
            self.turn(host);
        }
        assert!(self.workload.is_done(), "all are asleep: {:#?}", self.workload);
        self.workload.conclude();
        self.check_rest();
        let mut net = self.stage.net.lock();
        net.seen.insert("turns", turns);
        Report { digest: net.digest.finish(), seen: std::mem::take(&mut net.seen) }
    }

    fn next(&self) -> Option<(Nanos, usize)> {
        let net = self.stage.net.lock();
        let due = |(index, host): (usize, &Host)| match (&host.reactor, &net.stations[index]) {
            (None, _) => host.due,
            (_, station) if station.doomed => 0,
            (Some(reactor), station) => {
                reactor.next_due().min(net.due(index)).min(host.due).max(station.paused_until)
            }
        };
        let dues = self.hosts.iter().enumerate().map(due).map(|due| due.max(self.stage.now));
        dues.zip(0..).min().filter(|(due, _)| *due != NEVER)
    }

    fn turn(&mut self, index: usize) {
        if std::mem::take(&mut self.stage.net.lock().stations[index].doomed) {
            return self.crash(index);
        }
        let (host, net) = (&mut self.hosts[index], &self.stage.net);
        let reactor = host.reactor.get_or_insert_with(|| {
            Reactor::simulated(host.config.clone(), net.opener(index), self.clock.clone()).unwrap()
        });
        reactor.poll(Duration::ZERO);
        host.due = self.workload.step(&mut self.stage, index, reactor);
        let busy_until = self.stage.now + self.stage.rng.u64(..=self.stage.weather.sloth);
        let station = &mut self.stage.net.lock().stations[index];
        station.paused_until = station.paused_until.max(busy_until);
        let pool = reactor.counters().pool;
        assert!(pool.pages - pool.free <= pool.reserved, "pages without a quota: {pool:?}");
        assert!(pool.reserved <= pool.pages, "{pool:?}");
    }

    /// Either the reactor is dropped and says what it can, or the host loses power.
    fn crash(&mut self, host: usize) {
        let Stage { rng, weather, net, now, .. } = &mut self.stage;
        let mut net = net.lock();
        net.count(host, "crash");
        if rng.bool() {
            net.paths
                .iter_mut()
                .filter(|path| path.host == host)
                .for_each(|path| path.wedged = true);
        }
        drop(net);
        let downtime = if rng.bool() { weather.latency } else { 2 * weather.timeout };
        (self.hosts[host].reactor, self.hosts[host].due) = (None, *now + rng.u64(1..downtime));
        self.workload.stopped(&mut self.stage, host);
    }

    /// When all is over, nothing may be left behind.
    fn check_rest(&self) {
        let net = self.stage.net.lock();
        assert_eq!(net.paths.iter().position(|path| path.held), None, "a channel leaked");
        assert!(net.stations.iter().all(|station| station.port.is_none()), "a port leaked");
        for reactor in self.hosts.iter().filter_map(|host| host.reactor.as_ref()) {
            let counters = reactor.counters();
            let pool = counters.pool;
            assert!(pool.free == pool.pages && pool.reserved <= POSTED, "pages leaked: {pool:?}");
            assert_eq!(counters.peers, 0);
            if self.stage.weather.fair {
                assert_eq!((counters.peers_lost, counters.refused_frames), (0, 0));
            }
        }
    }
}
