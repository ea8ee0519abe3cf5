//! Which run each publisher is in, and when a run has ended at all of them.
//!
//! Publishers are not in step: one may have been restarted for the next run while another is still
//! in this one. So runs are counted for each publisher, and the recorder's Nth run is over when
//! each has ended N. One that a directory shows on a new port takes over the count of the publisher
//! that had its tags.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use netio::pubsub::Tags;
use netio::{Address, Peer};

use crate::failure::Failure;
use crate::monitor::{describe, list_some, list_tags};
use crate::options::union;
use crate::output::series::RunNumber;

/// How long a run stays open for publishers that a directory may be about to show.
const LATECOMERS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Source {
    /// What a directory says that it offers, of the tags that we want.
    pub tags: Tags,
    pub link: Option<Peer>,
    /// Why its link broke off in mid-run, until it is back.
    pub outage: Option<Failure>,
    /// The run that it is in.
    pub run: Option<RunNumber>,
    /// Its latest run, and how many it had ended before that.
    latest: Option<(RunNumber, u64)>,
    pub ended: u64,
    pub was_unreachable: bool,
    pub is_withdrawn: bool,
}

impl Source {
    /// Linked, or expected back for the run that it is in.
    fn is_there(&self) -> bool {
        self.link.is_some() || self.run.is_some()
    }
}

/// What a run that has ended somewhere still lacks.
#[derive(Debug, PartialEq)]
pub enum Lack {
    Nothing,
    /// Publishers that have not ended it.
    Publishers(String),
    /// Tags that no publisher has ever offered.
    Offers(String),
}

pub struct Runs {
    pub sources: HashMap<Address, Source>,
    /// The tags that are looked for in a directory, if there is one.
    pub sought: Option<Tags>,
    limit: u64,
    pub completed: u64,
    patience: Duration,
    /// Since when the next run to complete has been over at every publisher that is there.
    quiet_since: Option<Instant>,
}

impl Runs {
    pub fn new(given: &[Address], sought: Option<Tags>, limit: u64, patience: Duration) -> Runs {
        let sources = given.iter().map(|address| (address.clone(), Source::default())).collect();
        Runs { sources, sought, limit, completed: 0, patience, quiet_since: None }
    }

    pub fn source(&mut self, address: &Address) -> &mut Source {
        let ended = self.completed;
        self.sources.entry(address.clone()).or_insert_with(|| Source { ended, ..Source::default() })
    }

    /// A publisher has left the directory. If it never had a run, no run will miss it.
    pub fn withdraw(&mut self, address: &Address) {
        let completed = self.completed;
        let source = self.source(address);
        source.is_withdrawn = true;
        if source.latest.is_none() && source.ended <= completed {
            self.sources.remove(address);
        }
    }

    pub fn is_over(&self) -> bool {
        self.completed >= self.limit
    }

    pub fn wants_more_from(&self, address: &Address) -> bool {
        self.sources.get(address).map_or(self.completed, |source| source.ended) < self.limit
    }

    pub fn is_anyone_in(&self, run: RunNumber) -> bool {
        self.sources.values().any(|source| source.run == Some(run))
    }

    /// The publishers without a link whose tags a newcomer at `address` offers.
    pub fn predecessors(&self, address: &Address) -> Vec<Address> {
        let Some(new) = self.sources.get(address).filter(|new| new.latest.is_none()) else {
            return Vec::new();
        };
        let is_replaced = |(other, old): &(&Address, &Source)| {
            *other != address && old.link.is_none() && !old.tags.intersection(&new.tags).is_empty()
        };
        self.sources.iter().filter(is_replaced).map(|(other, _)| other.clone()).collect()
    }

    /// How many runs came before the one in which a directory's newcomer starts.
    fn runs_before(&self, address: &Address, run: RunNumber) -> u64 {
        let (mut same, mut inherited) = (None, 0);
        for other in self.sources.values() {
            let Some((number, before)) = other.latest else { continue };
            let shares_tags = || !other.tags.intersection(&self.sources[address].tags).is_empty();
            // 0 is the default number, so it does not tell one run from the next.
            if number == run && run > Some(0) {
                same = same.max(Some(before));
            // The link of a publisher that was killed lasts until the peer timeout.
            } else if (other.link.is_none() || number < run) && shares_tags() {
                inherited = inherited.max(other.ended).max(before + 1);
            }
        }
        same.unwrap_or(inherited)
    }

    /// Puts a publisher that is in no run into `run`. False if it has given us all that we take.
    pub fn enter(&mut self, address: &Address, run: RunNumber) -> bool {
        let is_new = self.source(address).latest.is_none();
        if is_new && self.sought.is_some() {
            self.source(address).ended = self.runs_before(address, run).max(self.completed);
        }
        let is_wanted = self.wants_more_from(address);
        if let (true, source) = (is_wanted, self.source(address)) {
            (source.run, source.latest) = (Some(run), Some((run, source.ended)));
        }
        is_wanted
    }

    /// Counts one more run as ended at a publisher, and returns the run that it was in.
    pub fn leave(&mut self, address: &Address) -> Option<RunNumber> {
        let source = self.source(address);
        source.ended += 1;
        source.run.take()
    }

    fn behind(&self) -> impl Iterator<Item = (&Address, &Source)> {
        self.sources.iter().filter(|(_, source)| source.ended <= self.completed)
    }

    fn is_ended_somewhere(&self) -> bool {
        self.behind().count() < self.sources.len()
    }

    fn lack(&self) -> Lack {
        let ahead = self.sources.values().filter(|source| source.ended > self.completed);
        let covered = union(ahead.map(|source| &source.tags));
        let is_needed = |(_, source): &(&Address, &Source)| {
            source.is_there()
                || self.sought.is_none()
                || !source.tags.difference(&covered).is_empty()
        };
        let name = |(address, source): (&Address, &Source)| {
            source.link.as_ref().map_or(address.to_string(), describe)
        };
        let publishers = list_some(self.behind().filter(is_needed).map(name));
        let listed = self.sought.as_ref().filter(|tags| **tags != Tags::all());
        match listed.map(|tags| tags.difference(&covered)) {
            _ if !publishers.is_empty() => Lack::Publishers(publishers),
            Some(tags) if !tags.is_empty() => Lack::Offers(list_tags(&tags)),
            _ => Lack::Nothing,
        }
    }

    /// Completes the next run if it is over, and says what it had to do without.
    pub fn complete(&mut self, now: Instant) -> Option<Lack> {
        if !self.is_ended_somewhere() || self.behind().any(|(_, source)| source.is_there()) {
            self.quiet_since = None;
            return None;
        }
        let is_unheard =
            |(_, source): (_, &Source)| source.latest.is_none() && !source.is_withdrawn;
        let lack = self.lack();
        let wait = match (&lack, &self.sought) {
            (Lack::Nothing, None) => Duration::ZERO,
            (Lack::Nothing, Some(tags)) if *tags == Tags::all() => LATECOMERS,
            (Lack::Nothing, _) if self.behind().any(is_unheard) => LATECOMERS,
            (Lack::Nothing, _) => Duration::ZERO,
            _ => self.patience,
        };
        if now.duration_since(*self.quiet_since.get_or_insert(now)) < wait {
            return None;
        }
        self.quiet_since = None;
        let completed = self.completed;
        self.sources.retain(|_, source| source.ended > completed || !source.is_withdrawn);
        self.completed += 1;
        self.sources.values_mut().for_each(|source| source.ended = source.ended.max(completed + 1));
        Some(lack)
    }

    /// For the live line, when nothing arrives.
    pub fn awaited(&self) -> String {
        let away = list_some(
            self.behind().filter(|(_, it)| it.link.is_none()).map(|(address, _)| address),
        );
        let offered = union(self.sources.values().filter(|it| !it.is_withdrawn).map(|it| &it.tags));
        let unoffered =
            self.sought.as_ref().map_or_else(Tags::default, |tags| match *tags == Tags::all() {
                true if !offered.is_empty() => Tags::default(),
                _ => tags.difference(&offered),
            });
        let run = self.sources.values().find_map(|source| source.run);
        match (self.lack(), run) {
            (Lack::Publishers(names), _) if self.is_ended_somewhere() => {
                format!("{names} to end the run")
            }
            _ if !unoffered.is_empty() => format!("a publisher of tags {}", list_tags(&unoffered)),
            _ if self.sought.is_none() && !away.is_empty() => format!("{away} to answer"),
            (_, Some(Some(number))) => format!("more of run {number}"),
            _ => "data".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(10);

    fn address(port: u16) -> Address {
        format!("127.0.0.1:{port}").parse().unwrap()
    }

    /// A publisher at `port` is found, makes a whole run and goes. False if it is refused.
    fn make_run(runs: &mut Runs, port: u16, tags: &str, number: u64) -> bool {
        runs.source(&address(port)).tags = tags.parse().unwrap();
        runs.enter(&address(port), Some(number)) && runs.leave(&address(port)).is_some()
    }

    #[test]
    fn a_restarted_publisher_may_be_runs_ahead_with_or_without_numbers() {
        for [first, second, third] in [[5, 6, 7], [0, 0, 0]] {
            let (mut runs, now) =
                (Runs::new(&[], Some((0..4).into()), 2, PATIENCE), Instant::now());
            assert!(make_run(&mut runs, 1, "0-1", first) && make_run(&mut runs, 2, "0-1", second));
            assert!(!make_run(&mut runs, 3, "0-1", third));
            for (port, number) in [(4, first), (5, second)] {
                assert_eq!(runs.complete(now), None);
                assert!(make_run(&mut runs, port, "2-3", number));
                assert_eq!(runs.complete(now), Some(Lack::Nothing));
            }
            assert!(runs.is_over());
        }
    }

    #[test]
    fn two_publishers_of_one_tag_share_a_numbered_run() {
        let (mut runs, now) = (Runs::new(&[], Some(Tags::all()), 1, PATIENCE), Instant::now());
        assert!(make_run(&mut runs, 1, "0", 9));
        assert_eq!(runs.complete(now), None);
        assert!(make_run(&mut runs, 2, "0", 9));
        // The entry of a dead publisher expires.
        runs.source(&address(3)).tags = 1.into();
        runs.withdraw(&address(3));
        assert_eq!(runs.complete(now + LATECOMERS), Some(Lack::Nothing));
    }

    #[test]
    fn a_run_does_without_what_stays_away_and_names_it() {
        let now = Instant::now();
        for (mut runs, lack) in [
            (
                Runs::new(&[address(1), address(2)], None, 1, PATIENCE),
                Lack::Publishers(address(2).to_string()),
            ),
            (Runs::new(&[], Some((0..4).into()), 1, PATIENCE), Lack::Offers("1-3".into())),
        ] {
            assert!(make_run(&mut runs, 1, "0", 1));
            assert_eq!((runs.complete(now), runs.complete(now + PATIENCE / 2)), (None, None));
            assert_eq!(runs.complete(now + PATIENCE), Some(lack));
        }
    }
}
