//! The ring against a plain model. A peer here is the frame bodies that it has not finished with.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::memory::Body;

const PEERS: usize = 4;

#[derive(Clone, Debug)]
enum Step {
    Fill(usize),
    /// Sends the next bytes to the peers in a mask, in a frame of their own or in their last one.
    Send {
        len: usize,
        to: u8,
        joins: bool,
    },
    Advance(usize),
    /// Sends, and advances by as much.
    Take {
        len: usize,
        to: u8,
        joins: bool,
    },
    Complete {
        peer: usize,
        frame: usize,
    },
    Lose(usize),
    /// Gives a peer a range that starts so far from one before the released position.
    Keep {
        from: u64,
        len: u64,
        peer: usize,
    },
    Split,
}

fn step() -> impl Strategy<Value = Step> {
    let sending = || (0..40usize, 0..1u8 << PEERS, any::<bool>());
    prop_oneof![
        4 => (0..80usize).prop_map(Step::Fill),
        1 => sending().prop_map(|(len, to, joins)| Step::Send { len, to, joins }),
        1 => (0..40usize).prop_map(Step::Advance),
        4 => sending().prop_map(|(len, to, joins)| Step::Take { len, to, joins }),
        8 => (0..PEERS, 0..8usize).prop_map(|(peer, frame)| Step::Complete { peer, frame }),
        1 => (0..PEERS).prop_map(Step::Lose),
        2 => (0..60u64, 0..40u64, 0..PEERS).prop_map(|(from, len, peer)| Step::Keep { from, len, peer }),
    ]
}

/// Never 0xff, which is what released bytes become.
fn byte_at(position: u64) -> u8 {
    (position % 251) as u8
}

struct Frame {
    body: Body,
    /// The positions that it holds.
    parts: Vec<Range<u64>>,
}

struct World {
    ring: Ring,
    producer: Option<RingProducer>,
    filled: u64,
    taken: u64,
    released: u64,
    peers: [Vec<Frame>; PEERS],
}

impl World {
    fn space(&mut self) -> (&mut [u8], &mut [u8]) {
        match &mut self.producer {
            Some(producer) => producer.space().unwrap(),
            None => self.ring.space().unwrap(),
        }
    }

    fn keep(&mut self, from: u64, len: u64, peer: usize) {
        let start = (self.released + from).saturating_sub(1);
        let views = self.ring.keep(start..start + len);
        assert_eq!(views.is_ok(), start >= self.released && start + len <= self.filled);
        let (Ok(views), mut body) = (views, Body::new()) else { return };
        views.iter().for_each(|view| body.edit().push_span(view.span(..).unwrap()));
        self.peers[peer].push(Frame { body, parts: std::iter::once(start..start + len).collect() });
    }

    fn fill(&mut self, len: usize) {
        let fits = self.filled + len as u64 <= self.released + self.ring.capacity() as u64;
        if fits {
            let (filled, (before, after)) = (self.filled, self.space());
            let bytes = before.iter_mut().chain(after).take(len);
            bytes.zip(filled..).for_each(|(byte, position)| *byte = byte_at(position));
            self.filled += len as u64;
        }
        let filled = match &mut self.producer {
            Some(producer) => producer.fill(len),
            None => self.ring.fill(len),
        };
        assert_eq!(filled.is_ok(), fits);
    }

    fn send(&mut self, len: usize, to: u8, joins: bool) {
        let (part, spans) = (self.taken..self.taken + len as u64, self.ring.peek(len));
        assert_eq!(spans.is_ok(), part.end <= self.filled);
        let mut copy = vec![0; len / 2];
        assert_eq!(self.ring.peek_into(len - len / 2, &mut copy).is_ok(), spans.is_ok());
        let Ok(spans) = spans else { return };
        assert!(copy.into_iter().eq((part.end - len as u64 / 2..part.end).map(byte_at)));
        for (_, frames) in self.peers.iter_mut().enumerate().filter(|(peer, _)| to >> peer & 1 == 1)
        {
            if !joins || frames.is_empty() {
                frames.push(Frame { body: Body::new(), parts: Vec::new() });
            }
            let frame = frames.last_mut().unwrap();
            spans.iter().for_each(|span| frame.body.edit().push_span(*span));
            frame.parts.push(part.clone());
        }
    }

    fn advance(&mut self, len: usize) {
        let fits = self.taken + len as u64 <= self.filled;
        assert_eq!(self.ring.advance(len).is_ok(), fits);
        self.taken += if fits { len as u64 } else { 0 };
    }

    fn apply(&mut self, step: Step) {
        match step {
            Step::Fill(len) => self.fill(len),
            Step::Send { len, to, joins } => self.send(len, to, joins),
            Step::Advance(len) => self.advance(len),
            Step::Take { len, to, joins } => {
                self.send(len, to, joins);
                self.advance(len);
            }
            Step::Complete { peer, frame } => {
                let frames = &mut self.peers[peer];
                if !frames.is_empty() {
                    frames.remove(frame % frames.len());
                }
            }
            Step::Lose(peer) => self.peers[peer].clear(),
            Step::Keep { from, len, peer } => self.keep(from, len, peer),
            Step::Split => self.producer = Some(self.ring.producer().unwrap()),
        }
    }

    fn check(&mut self) {
        let oldest_of = |frames: &Vec<Frame>| {
            frames.iter().flat_map(|frame| &frame.parts).map(|part| part.start).min()
        };
        let expected = self.peers.iter().filter_map(oldest_of).fold(self.taken, u64::min);
        assert!(expected >= self.released);
        self.released = expected;
        let (before, after) = self.space();
        before.fill(0xff);
        after.fill(0xff);
        let (free, ring) = (before.len() + after.len(), &mut self.ring);
        assert_eq!(
            (ring.released(), ring.taken(), ring.filled(), ring.free()),
            (expected, self.taken, self.filled, free)
        );

        for frame in self.peers.iter().flatten() {
            let bytes = frame.body.pieces().flat_map(|piece| piece.bytes).copied();
            assert!(bytes.eq(frame.parts.iter().cloned().flatten().map(byte_at)));
        }

        let lease = ring.oldest_lease();
        assert!(lease.is_some() || expected == self.taken);
        if let Some(lease) = lease {
            let holds = |frames: &&Vec<Frame>| frames.iter().any(|frame| frame.body.holds(&lease));
            let mut holders = self.peers.iter().filter(holds).peekable();
            assert!(holders.peek().is_some());
            assert!(holders.all(|frames| oldest_of(frames) == Some(expected)));
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn exactly_the_finished_prefix_is_released(capacity in 1..200usize, mut steps in vec(step(), 0..300), split in 0..300usize) {
        if split < steps.len() {
            steps.insert(split, Step::Split);
        }
        let ring = Ring::new(Region::new(capacity).unwrap()).unwrap();
        let mut world = World { ring, producer: None, filled: 0, taken: 0, released: 0, peers: Default::default() };
        for step in steps.into_iter().chain((0..PEERS).map(Step::Lose)) {
            world.apply(step);
            world.check();
        }
        prop_assert_eq!(world.ring.released(), world.taken);
    }
}

#[test]
fn a_region_that_is_lent_or_empty_makes_no_ring() {
    let (mut region, mut body) = (Region::new(8).unwrap(), Body::new());
    let empty = region.split_off(8).unwrap();
    body.edit().push_span(region.span(..).unwrap());
    assert_eq!(Ring::new(region).unwrap_err().kind(), ErrorKind::InUse);
    assert_eq!(Ring::new(empty).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn ranges_that_were_kept_briefly_do_not_pile_up_behind_one_that_is_kept_for_long() {
    let mut ring = Ring::new(Region::new(8).unwrap()).unwrap();
    ring.fill(8).unwrap();
    let _long = ring.keep(0..1).unwrap();
    let leases = (0..1000).map(|_| Arc::as_ptr(&ring.keep(4..8).unwrap()[0].lease));
    assert!(leases.collect::<std::collections::HashSet<_>>().len() < 16);
    assert!(ring.filling.with_releases(|releases| releases.count_kept()) < 16);
}
