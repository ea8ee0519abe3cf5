//! What a seed decides about the network and the hosts.

use std::time::Duration;

use fastrand::Rng;
use netio_core::{Config, Key};

use crate::{MICROSECOND, MILLISECOND, Nanos, SECOND};

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, odds: u32) -> bool {
    odds != 0 && rng.u32(..odds) == 0
}

/// Faults strike as frames are sent, so that they hit traffic. Each number of odds is "one frame
/// in so many", or 0 for never.
#[derive(Clone, Debug, Default)]
pub struct Weather {
    /// Nothing goes wrong, and heartbeats are too rare to cover for a missed wake-up.
    pub fair: bool,
    pub connected: bool,
    /// Without connections: each new channel of a dialer has a new reply address.
    pub roaming: bool,
    pub ordered: bool,
    pub latency: Nanos,
    /// How long a page occupies the line, and the longest that a host is busy between turns.
    pub pace: Nanos,
    pub sloth: Nanos,
    /// How many sends a channel takes at once, and how many pieces each may have.
    pub depth: usize,
    pub pieces: usize,
    pub slow_start: bool,
    /// The shortest peer timeout of any host.
    pub timeout: Nanos,
    pub calm_from: Nanos,

    pub loss: u32,
    pub duplicate: u32,
    pub delay: u32,
    pub reset: u32,
    /// A wedged channel, a partition or a paused process, too short to lose a link over.
    pub outage: u32,
    /// A crash, or a partition that outlasts the peer timeout.
    pub disaster: u32,
}

impl Weather {
    pub fn new(rng: &mut Rng) -> Weather {
        let fair = Weather {
            fair: true,
            connected: rng.bool(),
            roaming: rng.bool(),
            ordered: true,
            latency: 100 * MICROSECOND,
            depth: pick(rng, &[1, 4, 1000, 1000]),
            slow_start: rng.bool(),
            pieces: pick(rng, &[3, 4, 64]),
            timeout: 60 * SECOND,
            ..Weather::default()
        };
        if one_in(rng, 6) {
            return fair;
        }
        let timeout = pick(rng, &[2 * SECOND, 5 * SECOND]);
        let unreliable = u32::from(!fair.connected || one_in(rng, 4));
        Weather {
            fair: false,
            ordered: unreliable == 0 || one_in(rng, 3),
            latency: pick(rng, &[10 * MICROSECOND, MILLISECOND, 10 * MILLISECOND]),
            pace: pick(rng, &[0, 0, 0, timeout / 100]),
            sloth: pick(rng, &[0, MILLISECOND, 30 * MILLISECOND]),
            timeout,
            calm_from: 4 * timeout,
            loss: unreliable * pick(rng, &[0, 100, 12]),
            duplicate: unreliable * pick(rng, &[0, 50, 5]),
            delay: pick(rng, &[0, 200, 40]),
            reset: pick(rng, &[0, 200, 30]),
            outage: pick(rng, &[0, 100, 15]),
            disaster: pick(rng, &[0, 0, 300, 40, 10]),
            ..fair
        }
    }

    /// Settings for a host that must be able to guarantee `guaranteed` pages.
    pub fn config(&self, rng: &mut Rng, guaranteed: usize, keyed: bool) -> Config {
        let mut config = Config::default();
        config.page_size = pick(rng, &[1024, 1024, 3000, 16 << 10, 32 << 10]);
        config.window = pick(rng, &[2, 3, 4, 16]);
        config.pool_size = config.page_size * (guaranteed * pick(rng, &[3, 3, 20])).max(16);
        config.max_message = pick(rng, &[900, 20_000, 40_000, 40_000]);
        config.large_budget = if !self.fair && one_in(rng, 8) { 10_000 } else { 1 << 30 };
        config.flush_interval = Duration::from_micros(pick(rng, &[0, 100, 1000]));
        config.peer_timeout = Duration::from_nanos(self.timeout * pick(rng, &[2, 2, 3]) / 2);
        config.connect_timeout = Duration::from_nanos(20 * self.timeout);
        config.close_timeout = Duration::from_nanos(1000 * self.timeout);
        config.max_handshakes = if self.fair { 8 } else { pick(rng, &[2, 8]) };
        config.count_tags = one_in(rng, 4);
        config.checksum = one_in(rng, 6);
        config.key = keyed.then(|| Key::new([7; 16]).unwrap());
        config
    }
}
