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
    filled: u64,
    taken: u64,
    released: u64,
    peers: [Vec<Frame>; PEERS],
}

impl World {
    fn fill(&mut self, len: usize) {
        let fits = self.filled + len as u64 <= self.released + self.ring.capacity() as u64;
        if fits {
            let (before, after) = self.ring.space().unwrap();
            let bytes = before.iter_mut().chain(after).take(len);
            bytes.zip(self.filled..).for_each(|(byte, position)| *byte = byte_at(position));
            self.filled += len as u64;
        }
        assert_eq!(self.ring.fill(len).is_ok(), fits);
    }

    fn send(&mut self, len: usize, to: u8, joins: bool) {
        let (part, spans) = (self.taken..self.taken + len as u64, self.ring.peek(len));
        assert_eq!(spans.is_ok(), part.end <= self.filled);
        let Ok(spans) = spans else { return };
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
        }
    }

    fn check(&mut self) {
        let oldest_of = |frames: &Vec<Frame>| {
            frames.iter().flat_map(|frame| &frame.parts).map(|part| part.start).min()
        };
        let expected = self.peers.iter().filter_map(oldest_of).fold(self.taken, u64::min);
        assert!(expected >= self.released);
        self.released = expected;
        let ring = &mut self.ring;
        assert_eq!(
            (ring.released(), ring.taken(), ring.filled()),
            (expected, self.taken, self.filled)
        );

        let (before, after) = ring.space().unwrap();
        before.fill(0xff);
        after.fill(0xff);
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
    fn exactly_the_finished_prefix_is_released(capacity in 1..200usize, steps in vec(step(), 0..300)) {
        let ring = Ring::new(Region::new(capacity).unwrap()).unwrap();
        let mut world = World { ring, filled: 0, taken: 0, released: 0, peers: Default::default() };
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
