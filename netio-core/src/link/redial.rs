//! When a dialer replaces its channel.
//!
//! Every wait is drawn at random around its nominal length, so that links which were cut together
//! do not come back together. Each try that fails is given longer, so that a listener which is only
//! slow is not drowned in new connections.

use crate::time::{MILLISECOND, NEVER, Nanos};

/// No channel is given up sooner than this after it was opened.
const LEAST_PATIENCE: Nanos = 200 * MILLISECOND;

pub(super) struct Redial {
    random: fastrand::Rng,
    /// From 0 to 1, drawn for each try.
    jitter: f32,
    /// When the channel was opened, or its first `Attach` left.
    pub dialed: Nanos,
    /// When to open a channel, while there is none.
    pub due: Nanos,
    /// Since the link was last attached: the channels that broke, and those given up as silent.
    breaks: u32,
    silences: u32,
}

impl Redial {
    pub fn new(now: Nanos, seed: u64) -> Redial {
        let mut random = fastrand::Rng::with_seed(seed);
        Redial { jitter: random.f32(), random, dialed: now, due: NEVER, breaks: 0, silences: 0 }
    }

    /// From `least` to half as much again.
    pub fn jittered(&self, least: Nanos) -> Nanos {
        least + ((least / 2) as f32 * self.jitter) as Nanos
    }

    /// The channel is gone, so the next is opened soon.
    pub fn handle_break(&mut self, now: Nanos, heartbeat: Nanos) {
        self.wait(now, MILLISECOND, heartbeat.min(200 * MILLISECOND));
    }

    /// The listener is full, which takes longer to change.
    pub fn handle_lack_of_room(&mut self, now: Nanos) {
        self.wait(now, 100 * MILLISECOND, 1000 * MILLISECOND);
    }

    /// The wait for the next channel doubles from `first`, up to about `longest`.
    fn wait(&mut self, now: Nanos, first: Nanos, longest: Nanos) {
        if self.due == NEVER {
            let wait = (first << self.breaks.min(16)).min(longest * 2 / 3);
            (self.due, self.breaks) = (now + self.jittered(wait), self.breaks.saturating_add(1));
        }
    }

    /// A new channel is being opened, in place of a `silent` one or of none.
    pub fn handle_dial(&mut self, now: Nanos, silent: bool) {
        (self.dialed, self.due, self.jitter) = (now, NEVER, self.random.f32());
        self.silences = self.silences.saturating_add(silent.into());
    }

    pub fn handle_attached(&mut self) {
        (self.due, self.breaks, self.silences) = (NEVER, 0, 0);
    }

    /// When to give up a channel that seems dead from `suspect` on.
    ///
    /// From `urgent` on the link is about to be lost, so it is tried as often as makes sense.
    pub fn give_up_at(&self, suspect: Nanos, urgent: Nanos, heartbeat: Nanos) -> Nanos {
        let patience = self.jittered((heartbeat << (1 + self.silences.min(3))).max(LEAST_PATIENCE));
        let last_tries = urgent.max(self.dialed + (heartbeat / 2).max(LEAST_PATIENCE));
        suspect.max(self.dialed + patience).min(last_tries)
    }
}
