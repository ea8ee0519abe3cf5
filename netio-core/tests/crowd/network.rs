//! Connections from many hosts to one, which share a path of limited rate in equal parts.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use netio_core::backend::{Body, Buffer};

use crate::{Nanos, SECOND};

/// The host that listens. All others dial it.
pub const RECEIVER: usize = 0;
/// The least that a connection moves when its turn comes.
const PACKET: usize = 1460;

/// How a backend shows frames to the core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    /// As `tcp`: it reports part of a frame, and takes a buffer of the frame's size.
    Stream,
    /// As a provider: it shows only whole frames, in whole pages, and asks for a slow start.
    Frames,
}

/// One end of a connection. The dialer's has an even number, and the listener's the next.
#[derive(Default)]
pub struct End {
    pub host: usize,
    pub closed: bool,
    /// Frames that wait for the path, their bytes, and how much of the first has crossed.
    pub outgoing: VecDeque<(Vec<u8>, Option<Body>)>,
    pub queued: usize,
    crossed: usize,
    is_crossing: bool,
    pub was_refused: bool,

    /// What its backend has yet to report.
    pub arrived: VecDeque<Vec<u8>>,
    pub progress: usize,
    pub ready: bool,
    pub broken: bool,
    pub has_news: bool,
    /// The length of the frame that has partly arrived, and the buffer that a stream holds for it.
    pub partial_len: usize,
    pub partial: Option<Buffer>,
}

pub struct Network {
    pub transport: Transport,
    pub ends: Vec<End>,
    /// For each host, the ends that have something to report.
    pub news: Vec<VecDeque<usize>>,
    /// In bytes a second, for each direction.
    rate: usize,
    /// For each direction, the ends that have bytes to move, and the bytes that it may still move.
    crossing: [(VecDeque<usize>, isize); 2],
    /// Stands for the time, the connection and the length of every frame.
    pub digest: DefaultHasher,
}

#[derive(Clone)]
pub struct SharedNetwork(Arc<Mutex<Network>>);

impl SharedNetwork {
    pub fn new(transport: Transport, hosts: usize, rate: usize) -> SharedNetwork {
        let (ends, crossing, digest) = Default::default();
        let news = vec![VecDeque::new(); hosts];
        let network = Network { transport, ends, news, rate, crossing, digest };
        SharedNetwork(Arc::new(Mutex::new(network)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Network> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Network {
    /// Returns the dialer's end.
    pub fn connect(&mut self, host: usize) -> usize {
        self.ends.extend([host, RECEIVER].map(|host| End { host, ..End::default() }));
        self.ends.len() - 2
    }

    pub fn send(&mut self, end: usize, frame: Vec<u8>, body: Option<Body>) {
        let this = &mut self.ends[end];
        this.queued += frame.len();
        this.outgoing.push_back((frame, body));
        if !std::mem::replace(&mut this.is_crossing, true) {
            self.crossing[end % 2].0.push_back(end);
        }
    }

    /// Gives an end something to report.
    pub fn notify(&mut self, end: usize, change: impl FnOnce(&mut End)) {
        let this = &mut self.ends[end];
        if !this.closed {
            change(this);
            if !std::mem::replace(&mut this.has_news, true) {
                self.news[this.host].push_back(end);
            }
        }
    }

    /// What has not crossed yet is lost, and the other end finds the connection broken.
    pub fn close(&mut self, end: usize) {
        let this = &mut self.ends[end];
        (this.closed, this.partial) = (true, None);
        this.arrived.clear();
        self.reset(end);
    }

    pub fn reset(&mut self, end: usize) {
        for end in [end, end ^ 1] {
            self.ends[end].outgoing.clear();
            self.notify(end, |end| end.broken = true);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.crossing.iter().any(|(ends, _)| !ends.is_empty())
    }

    /// Moves the bytes that the path carries in the `tick` that ends `now`.
    pub fn carry(&mut self, now: Nanos, tick: Nanos) {
        let budget = (self.rate as u64 * tick / SECOND) as isize;
        for direction in 0..2 {
            let (ends, saved) = &self.crossing[direction];
            let share = (budget as usize / ends.len().max(1)).max(PACKET);
            let mut left = budget + saved.min(&0);
            while left > 0
                && let Some(end) = self.crossing[direction].0.pop_front()
            {
                left -= self.carry_from(end, share, now) as isize;
                self.ends[end].is_crossing = !self.ends[end].outgoing.is_empty();
                self.crossing[direction].0.extend(self.ends[end].is_crossing.then_some(end));
            }
            self.crossing[direction].1 = left;
        }
    }

    /// Moves up to `most` bytes, and returns how many.
    fn carry_from(&mut self, end: usize, most: usize, now: Nanos) -> usize {
        let mut moved = 0;
        while let Some(len) = self.ends[end].outgoing.front().map(|(frame, _)| frame.len()) {
            let this = &mut self.ends[end];
            let step = (len - this.crossed).min(most - moved);
            (this.crossed, moved) = (this.crossed + step, moved + step);
            if this.crossed < len {
                if self.transport == Transport::Stream && step > 0 {
                    self.notify(end ^ 1, |far| {
                        (far.progress, far.partial_len) = (far.progress + step, len)
                    });
                }
                break;
            }
            let (frame, body) = this.outgoing.pop_front().unwrap();
            (this.crossed, this.queued) = (0, this.queued - len);
            if std::mem::take(&mut this.was_refused) || body.is_some() {
                self.notify(end, |near| near.ready = true);
            }
            (now, end, len).hash(&mut self.digest);
            self.notify(end ^ 1, |far| {
                far.arrived.push_back(frame);
                (far.progress, far.partial_len) = (0, 0);
            });
        }
        moved
    }
}
