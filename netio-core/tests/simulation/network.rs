//! The frames on their way, and what befalls them.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::hash::{DefaultHasher, Hash};

use fastrand::Rng;
use netio_core::backend::Body;

use crate::weather::{Weather, one_in};
use crate::{NEVER, Nanos};

/// What a host's backend finds when it polls. Numbers are places in `Network::paths`.
pub enum Item {
    /// A frame, and the path that it was sent on.
    Frame(usize, Vec<u8>),
    /// A send has completed: its body, and what that held when it was sent.
    Sent(usize, Option<(Body, Vec<u8>)>),
    Broken(usize),
    Reconnected(usize),
}

/// One channel.
#[derive(Default)]
pub struct Path {
    pub host: usize,
    pub far_host: usize,
    /// The other end of a connection. Without connections, the dialer's path that this answers.
    pub far: Option<usize>,
    /// What the workload calls the link.
    pub label: String,
    pub dialed: bool,
    /// The reactor has been given it, and has not disconnected it.
    pub held: bool,
    pub closed: bool,
    pub broken: bool,
    /// Nothing more arrives or completes, and nobody is told.
    pub wedged: bool,
    pub stuck: Vec<Item>,
    pub pending: usize,
    pub refused: bool,
    pub last_arrival: Nanos,
    pub busy_until: Nanos,
}

#[derive(Default)]
pub struct Station {
    pub queue: BTreeMap<(Nanos, u64), Item>,
    pub has_backend: bool,
    pub port: Option<u64>,
    /// Cut off from all others until then.
    pub cut_until: Nanos,
    pub paused_until: Nanos,
    /// The world is to end this process.
    pub doomed: bool,
    /// The latest moment at which its links had a good reason to be lost.
    pub harmed: Option<Nanos>,
}

pub struct Network {
    pub now: Nanos,
    pub rng: Rng,
    pub weather: Weather,
    pub stations: Vec<Station>,
    pub paths: Vec<Path>,
    pub seen: BTreeMap<&'static str, u64>,
    pub digest: DefaultHasher,
    traced: bool,
    serial: u64,
    /// Outages are kept apart, since two in a row would be a disaster.
    next_outage: Nanos,
}

impl Network {
    pub fn new(rng: Rng, weather: Weather, hosts: usize, traced: bool) -> Network {
        Network {
            now: 0,
            rng,
            weather,
            stations: (0..hosts).map(|_| Station::default()).collect(),
            paths: Vec::new(),
            seen: BTreeMap::new(),
            digest: DefaultHasher::new(),
            traced,
            serial: 0,
            next_outage: 0,
        }
    }

    pub fn trace(&self, host: usize, what: Arguments<'_>) {
        if self.traced {
            println!("{:12.3} ms  host {host}  {what}", self.now as f64 / 1e6);
        }
    }

    pub fn count(&mut self, host: usize, what: &'static str) {
        self.trace(host, format_args!("{what}"));
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn trace_frame(&self, host: usize, verb: &str, path: usize, frame: &[u8]) {
        if self.traced {
            let word = |at: usize| u64::from_le_bytes(frame[at..at + 8].try_into().unwrap());
            let (kind, flags, len) = (frame[4], frame[5], frame.len());
            let [number, received, delivered, credit] = [16, 24, 32, 40].map(word);
            // In the handshake this is a random id, which would differ between replays.
            let number = if kind < 6 { 0 } else { number };
            let counts = format!("#{number} r{received} d{delivered} c{credit} {len} B");
            let label = &self.paths[path].label;
            self.trace(host, format_args!("{label} {verb} {path}: kind {kind}/{flags} {counts}"));
        }
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn due(&self, host: usize) -> Nanos {
        let Station { queue, has_backend, .. } = &self.stations[host];
        queue.keys().next().filter(|_| *has_backend).map_or(NEVER, |(due, _)| *due)
    }

    pub fn schedule(&mut self, host: usize, due: Nanos, item: Item) {
        let serial = self.serial();
        self.stations[host].queue.insert((due, serial), item);
    }

    pub fn soon(&mut self) -> Nanos {
        self.now + self.rng.u64(1..=self.weather.latency)
    }

    pub fn add_path(&mut self, path: Path) -> usize {
        self.paths.push(path);
        self.paths.len() - 1
    }

    fn strikes(&mut self, host: usize, odds: u32, what: &'static str) -> bool {
        let strikes = self.now < self.weather.calm_from && one_in(&mut self.rng, odds);
        if strikes {
            self.count(host, what);
        }
        strikes
    }

    /// Puts a frame on its way. Returns when its send completes.
    pub fn carry(&mut self, path: usize, frame: Vec<u8>) -> Nanos {
        let Path { host, far_host, .. } = self.paths[path];
        (self.now, path, frame[4], frame.len()).hash(&mut self.digest);
        self.trace_frame(host, "sends on", path, &frame);
        self.strike(path);
        let weather = self.weather.clone();
        let healed = self.stations[host].cut_until.max(self.stations[far_host].cut_until);
        let Path { wedged, broken, last_arrival, .. } = self.paths[path];
        let vanishes = wedged || broken || (healed > self.now && !weather.connected);
        if vanishes || self.strikes(host, weather.loss, "loss") {
            return self.soon();
        }
        let mut arrival = self.soon().max(healed);
        if frame.len() > 512 {
            let line = &mut self.paths[path].busy_until;
            *line = self.now.max(*line) + weather.pace;
            arrival = arrival.max(*line);
        }
        if self.strikes(host, weather.delay, "delay") {
            arrival += self.rng.u64(..weather.timeout / 20);
        }
        if weather.ordered {
            arrival = arrival.max(last_arrival);
        }
        self.paths[path].last_arrival = arrival.max(last_arrival);
        if self.strikes(host, weather.duplicate, "duplicate") {
            let lag = if self.rng.bool() { weather.latency } else { weather.timeout / 2 };
            let again = arrival + self.rng.u64(..lag);
            self.schedule(far_host, again, Item::Frame(path, frame.clone()));
        }
        self.schedule(far_host, arrival, Item::Frame(path, frame));
        // A completion may come long before the frame arrives, or after its acknowledgement.
        self.rng.u64(self.now..=arrival + 2 * weather.latency)
    }

    /// The faults that go beyond one frame.
    fn strike(&mut self, path: usize) {
        let Path { host, far_host, .. } = self.paths[path];
        let Weather { reset, outage, disaster, timeout, connected, .. } = self.weather;
        let far = self.paths[path].far.filter(|_| connected);
        if !connected && self.strikes(host, reset, "reconnection") {
            // The provider mends its own connection, and loses what was on the old one.
            let (due, queue) = (self.soon(), &mut self.stations[far_host].queue);
            queue.retain(|_, item| !matches!(item, Item::Frame(from, _) if *from == path));
            self.schedule(host, due, Item::Reconnected(path));
        }
        if self.strikes(host, reset, "reset") {
            for end in [path].into_iter().chain(far) {
                let due = self.soon();
                self.paths[end].broken = true;
                self.schedule(self.paths[end].host, due, Item::Broken(end));
            }
        }
        let victim = if self.rng.bool() { host } else { far_host };
        if self.now >= self.next_outage && self.strikes(victim, outage, "outage") {
            self.next_outage = self.now + 3 * timeout / 2;
            let until = self.now + self.rng.u64(..timeout / 2);
            match self.rng.u8(..3) {
                0 => self.cut(victim, until),
                1 => {
                    self.count(victim, "pause");
                    self.stations[victim].paused_until = until;
                }
                _ => {
                    self.count(host, "wedge");
                    let both = far.filter(|_| self.rng.bool());
                    [path].into_iter().chain(both).for_each(|end| self.paths[end].wedged = true);
                }
            }
        }
        if self.strikes(victim, disaster, "disaster") {
            self.weather.disaster *= 4;
            let crash = !one_in(&mut self.rng, 3);
            let until = self.now + if crash { 0 } else { self.rng.u64(timeout / 2..2 * timeout) };
            // What the links have been through may still be the last straw a little later.
            let harmed = Some(until + if crash { 0 } else { timeout });
            self.stations[victim].harmed = harmed.max(self.stations[victim].harmed);
            if crash { self.stations[victim].doomed = true } else { self.cut(victim, until) }
        }
    }

    fn cut(&mut self, host: usize, until: Nanos) {
        self.count(host, "partition");
        self.stations[host].cut_until = until.max(self.stations[host].cut_until);
    }

    /// Gives up a path. The other end of a connection hears of it after the last frame.
    pub fn close(&mut self, path: usize) {
        let soon = self.soon();
        let this = &mut self.paths[path];
        if std::mem::replace(&mut this.closed, true) {
            return;
        }
        this.held = false;
        let Path { host, far_host, far, wedged, last_arrival, .. } = *this;
        for item in std::mem::take(&mut this.stuck) {
            self.schedule(host, soon, item);
        }
        if let Some(far) = far.filter(|_| self.weather.connected && !wedged) {
            let healed = self.stations[host].cut_until.max(self.stations[far_host].cut_until);
            self.schedule(far_host, soon.max(last_arrival).max(healed), Item::Broken(far));
        }
    }
}
