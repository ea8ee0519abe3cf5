//! Shares a receiver that cannot keep up equally among its links, whichever its transport prefers.
//!
//! A provider may serve one peer for as long as that has frames. The others then starve, and even
//! their heartbeats wait. So credit is granted in rounds. A round lasts until the backend has
//! nothing more to hand over and the handlers have little left to do. In it no link may get more
//! than one *ration* further than the foremost was. The preferred links use theirs up, and that lets
//! the others through.
//!
//! A receiver that keeps up ends a round after every few frames, so the ration does not hold it
//! back. For one that does not, the ration shrinks until a round takes under a fifth of a heartbeat.

use crate::config::Config;
use crate::time::{Nanos, nanos};

/// Less would make frames short, and the receiver slower still.
const LEAST_RATION: usize = 128 << 10;
/// With a ration of so many windows, the round trip that starts a round costs next to nothing.
const MOST_WINDOWS: usize = 8;
/// A link whose sender was late for some rounds may catch up by so many rations.
const MOST_OWED: u64 = 4;

/// With so many events still to handle, or frames to pull, an empty poll does not show that the receiver
/// keeps up. Links with large socket buffers or windows would gain from each round that it ended.
const LONG_BACKLOG: usize = 16;

/// In times the length that a round should have, which makes two peer timeouts. After that a round
/// ends and peers are judged, whatever still waits.
const LONGEST_BACKLOG: u64 = 100;

/// The rounds of one backend.
pub(super) struct Rounds {
    /// The position of the foremost link when this round began, and now.
    start: u64,
    lead: u64,
    /// In bytes.
    ration: usize,
    most_ration: usize,
    /// How long a round should take at most, and when the ration may next grow.
    target: Nanos,
    may_grow: Nanos,
    current: Option<Round>,
    /// Since when every poll has brought frames, of any kind.
    behind_since: Option<Nanos>,
    /// The slots of the links that wait for the next round.
    held_back: Vec<usize>,
}

struct Round {
    began: Nanos,
    /// When a link last spent credit, and when the ration is next halved.
    last_spent: Nanos,
    next_cut: Nanos,
}

/// One link's part in the rounds.
#[derive(Default)]
pub(super) struct Ration {
    /// The bytes of credit that it has spent, and those that it has forfeited by lagging.
    position: u64,
    /// The units that it had spent at the last look.
    spent: u64,
    /// The start of the round in which it was last held back.
    held_in: Option<u64>,
}

impl Rounds {
    pub fn new(config: &Config) -> Rounds {
        let ration = config.window.saturating_mul(config.page_size).max(LEAST_RATION);
        Rounds {
            start: 0,
            lead: 0,
            ration,
            most_ration: ration.saturating_mul(MOST_WINDOWS),
            target: nanos(config.peer_timeout) / 50,
            may_grow: 0,
            current: None,
            behind_since: None,
            held_back: Vec::new(),
        }
    }

    /// True if it matters whether the backend has more than one poll brings.
    pub fn awaits_empty_poll(&self, now: Nanos) -> bool {
        !self.held_back.is_empty() || self.backlog_age(now) >= self.target
    }

    /// For how long frames may have waited unread. That time is not their senders' silence.
    #[inline]
    pub fn backlog_age(&self, now: Nanos) -> Nanos {
        self.behind_since.map_or(0, |since| now.saturating_sub(since))
    }

    /// Call after each poll. `backlog` counts the events that wait for their handlers, and the frames
    /// that wait to be pulled. If the round ends, `release` is given the links that waited for that.
    #[inline]
    pub fn handle_poll(
        &mut self,
        now: Nanos,
        had_frames: bool,
        backlog: impl FnOnce() -> usize,
        release: impl FnMut(usize),
    ) {
        let (target, longest) = (self.target, LONGEST_BACKLOG * self.target);
        let behind_since = self.behind_since.filter(|since| now < since + longest);
        self.behind_since = had_frames.then(|| behind_since.unwrap_or(now));
        let Some(round) = &mut self.current else { return };
        if now >= round.began + target / 4 {
            self.may_grow = now + target;
        }
        if now >= round.next_cut {
            (self.ration, round.next_cut) = ((self.ration / 2).max(LEAST_RATION), now + target);
        }
        let is_behind = had_frames || backlog() >= LONG_BACKLOG;
        // Frames that take no credit, or ever new links, must not make a round endless.
        if is_behind && now < (round.last_spent + target).min(round.began + longest) {
            return;
        }
        if !self.held_back.is_empty() && now >= self.may_grow {
            self.ration = self.ration.saturating_mul(2).min(self.most_ration);
            self.may_grow = now + target;
        }
        (self.start, self.current) = (self.lead, None);
        self.held_back.drain(..).for_each(release);
    }

    /// For a link that has `spent` so many units of `unit` bytes: its ration in those, and the most
    /// credit that it may have been granted in all.
    pub fn allow(
        &mut self,
        now: Nanos,
        link: &mut Ration,
        spent: u64,
        unit: usize,
    ) -> (usize, u64) {
        let more = spent - std::mem::replace(&mut link.spent, spent);
        let ration = self.ration as u64;
        link.position =
            link.position.max(self.start.saturating_sub(MOST_OWED * ration)) + more * unit as u64;
        self.lead = self.lead.max(link.position);
        if more > 0 {
            let first = Round { began: now, last_spent: now, next_cut: now + self.target };
            self.current.get_or_insert(first).last_spent = now;
        }
        // Two frames, even for a peer that counts credit in whole pages.
        let ration = self.ration.max(2 * unit);
        let left = (self.start + ration as u64).saturating_sub(link.position);
        (ration / unit, spent + left / unit as u64)
    }

    /// The link in `slot` would have been granted more than `allow` said.
    pub fn hold_back(&mut self, link: &mut Ration, slot: usize) {
        // Any other has a whole ration left, and the next round would add nothing.
        if link.position > self.start && link.held_in.replace(self.start) != Some(self.start) {
            self.held_back.push(slot);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::MILLISECOND;

    const UNIT: usize = 4096;
    const WINDOW: u64 = 1024;

    /// Runs a receiver that takes a frame of 16 units every `pace`, always from the first link that
    /// has credit. Returns what each link has spent, and the longest round of the second half.
    fn run(links: usize, pace: Nanos, frames: u64) -> (Vec<u64>, Nanos) {
        let (mut rounds, mut longest) = (Rounds::new(&Config::default()), 0);
        let mut all = Vec::from_iter((0..links).map(|_| (Ration::default(), 0, 0)));
        let mut touched = Vec::from_iter(0..links);
        let (mut step, mut was_empty) = (0, false);
        while step < frames {
            let now = step * pace;
            for slot in touched.drain(..) {
                let (ration, spent, credit) = &mut all[slot];
                let (_, most) = rounds.allow(now, ration, *spent, UNIT);
                *credit = (*spent + WINDOW).min(most).max(*credit);
                if *spent + WINDOW > most {
                    rounds.hold_back(ration, slot);
                }
            }
            longest = longest.max(if step > frames / 2 { rounds.backlog_age(now) } else { 0 });
            let next = all.iter().position(|(_, spent, credit)| spent + 16 <= *credit);
            rounds.handle_poll(now, next.is_some(), || 0, |slot| touched.push(slot));
            next.into_iter().for_each(|slot| all[slot].1 += 16);
            touched.extend(next);
            assert!(!was_empty || next.is_some(), "the receiver was left idle");
            (step, was_empty) = (step + u64::from(next.is_some()), next.is_none());
        }
        (all.into_iter().map(|(_, spent, _)| spent).collect(), longest)
    }

    #[test]
    fn links_get_equal_shares_and_short_waits_from_a_transport_that_prefers_the_first() {
        for (links, pace) in [(2, 20_000), (2, 10 * MILLISECOND), (50, MILLISECOND / 2)] {
            let (spent, longest) = run(links, pace, 100_000);
            let (least, most) = (spent.iter().min().unwrap(), spent.iter().max().unwrap());
            assert!(10 * most <= 11 * least, "{spent:?}");
            assert!(longest <= 100 * MILLISECOND, "{links} links: {longest}");
        }
    }

    #[test]
    fn frames_that_take_no_credit_do_not_prolong_a_round() {
        let (mut rounds, mut link, mut released) =
            (Rounds::new(&Config::default()), Ration::default(), 0);
        rounds.allow(0, &mut link, 1, UNIT);
        rounds.hold_back(&mut link, 7);
        rounds.handle_poll(99 * MILLISECOND, true, || 0, |_| panic!("too early"));
        rounds.handle_poll(100 * MILLISECOND, true, || 0, |slot| released = slot);
        assert_eq!(released, 7);
    }

    #[test]
    fn an_empty_poll_ends_no_round_while_the_backlog_is_long() {
        let (mut rounds, mut link, mut released) =
            (Rounds::new(&Config::default()), Ration::default(), 0);
        rounds.allow(0, &mut link, 1, UNIT);
        rounds.hold_back(&mut link, 7);
        rounds.handle_poll(1, false, || LONG_BACKLOG, |_| panic!("too early"));
        rounds.handle_poll(2, false, || LONG_BACKLOG - 1, |slot| released = slot);
        assert_eq!(released, 7);
    }

    #[test]
    fn a_backlog_excuses_silence_for_two_peer_timeouts_at_most() {
        let mut rounds = Rounds::new(&Config::default());
        let mut age_after = |millis: u64, had_frames| {
            rounds.handle_poll(millis * MILLISECOND, had_frames, || 0, drop);
            rounds.backlog_age(millis * MILLISECOND) / MILLISECOND
        };
        let polls = [(0, true), (9999, true), (10_000, true), (10_500, true), (10_501, false)];
        assert_eq!(polls.map(|(at, had_frames)| age_after(at, had_frames)), [0, 9999, 0, 500, 0]);
    }
}
