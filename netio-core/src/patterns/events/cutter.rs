//! Learns the run's events from the sources' announcements, and cuts them into ranges.
//!
//! A source's *horizon* is the number below which it has announced all that it has. An event is
//! ready once every awaited source's horizon has passed it. So each source is either wholly there
//! for a range, or missing from it. Events get consecutive ids as they are cut, for the scheduler.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::types::CoordinatorOptions;
use super::wire::{
    Announcement, FINISHED, MAX_SOURCES, MOST_ANNOUNCED, MOST_CELLS, MOST_EVENTS, Share,
};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::work::wire::violation;

#[derive(Clone, Default)]
pub struct Progress {
    pub horizon: u64,
    /// What it has announced of the events that are not cut.
    announced: VecDeque<Announcement>,
    /// The run does not wait for it: it is silent or has gone.
    pub excused: bool,
}

impl Announcement {
    /// The part of its bytes that lies below `end`, if its fragments are alike.
    fn bytes_below(&self, end: u64) -> u64 {
        let Range { start, end: last } = self.events;
        (u128::from(self.bytes) * u128::from(end.min(last) - start) / u128::from(last - start))
            as u64
    }
}

impl Progress {
    fn bytes_below(&self, end: u64) -> u64 {
        let below = self.announced.iter().take_while(|run| run.events.start < end);
        below.fold(0, |bytes, run| bytes.saturating_add(run.bytes_below(end)))
    }

    fn take_share(&mut self, numbers: &Range<u64>) -> Share {
        if self.horizon <= numbers.start {
            return Share::Missing;
        }
        let (mut share, bytes) = (Share::Nothing, self.bytes_below(numbers.end));
        while let Some(run) =
            self.announced.front_mut().filter(|run| run.events.start < numbers.end)
        {
            share = Share::of(bytes);
            run.bytes -= run.bytes_below(numbers.end);
            run.events.start = numbers.end;
            if run.events.is_empty() {
                self.announced.pop_front();
            }
        }
        share
    }
}

/// Events that were cut together.
pub struct Cut {
    pub first_id: u64,
    pub events: Vec<u64>,
    pub shares: Vec<Share>,
    unsettled: u64,
}

impl Cut {
    fn end_id(&self) -> u64 {
        self.first_id + self.events.len() as u64
    }
}

pub struct Cutter {
    pub sources: Vec<Progress>,
    range_events: usize,
    range_bytes: u64,
    /// The events that are announced and not cut, as starts and ends of runs that do not touch.
    known: BTreeMap<u64, u64>,
    /// From the oldest that is not settled.
    cuts: VecDeque<Cut>,
    /// The number after the last event that was cut, and how many have been.
    cut_below: u64,
    cut_count: u64,
    pub events: u64,
    pub fragments: u64,
    pub late: u64,
}

impl Cutter {
    pub fn new(options: &CoordinatorOptions) -> Result<Cutter> {
        let CoordinatorOptions { sources, range_events, range_bytes, .. } = *options;
        for (name, value, most) in
            [("sources", sources, MAX_SOURCES), ("range_events", range_events, MOST_EVENTS)]
        {
            if !(1..=most).contains(&value) {
                let cause = format_args!("{name} is {value}, but must be from 1 to {most}");
                return Err(Error::new(ErrorKind::InvalidConfig, cause));
            }
        }
        Ok(Cutter {
            sources: vec![Progress::default(); sources as usize],
            range_events: range_events.min(MOST_CELLS / sources) as usize,
            range_bytes: range_bytes as u64,
            known: BTreeMap::new(),
            cuts: VecDeque::new(),
            cut_below: 0,
            cut_count: 0,
            events: 0,
            fragments: 0,
            late: 0,
        })
    }

    pub fn announce(&mut self, source: usize, mut run: Announcement) -> Result<()> {
        let progress = &mut self.sources[source];
        if run.events.start < progress.horizon {
            let (event, least) = (run.events.start, progress.horizon);
            return Err(violation(format_args!("its event numbers fell from {least} to {event}")));
        } else if progress.announced.len() >= MOST_ANNOUNCED && !run.events.is_empty() {
            return Err(violation("it has too many announcements that are not released"));
        }
        // A silent source is awaited again from its first word, or it might never catch up.
        (progress.horizon, progress.excused) = (run.events.end, false);
        self.fragments += run.events.end - run.events.start;
        if run.events.start < self.cut_below && !run.events.is_empty() {
            self.late += run.events.end.min(self.cut_below) - run.events.start;
            run.bytes -= run.bytes_below(self.cut_below);
            run.events.start = self.cut_below;
        }
        if !run.events.is_empty() {
            progress.announced.push_back(run.clone());
            self.learn(run.events);
        }
        Ok(())
    }

    fn learn(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&first, &last)) = self.known.range(..=end).next_back()
            && last >= start
        {
            if first <= start && end <= last {
                return;
            }
            self.known.remove(&first);
            self.events -= last - first;
            (start, end) = (start.min(first), end.max(last));
        }
        self.known.insert(start, end);
        self.events += end - start;
    }

    fn known_below(&self, end: u64) -> impl Iterator<Item = Range<u64>> {
        self.known.range(..end).map(move |(start, last)| *start..end.min(*last))
    }

    /// The id after the events that are cut or ready. It looks only some ranges ahead.
    pub fn ready_end(&self) -> u64 {
        let awaited = self.sources.iter().filter(|source| !source.excused);
        let horizon = awaited.map(|source| source.horizon).min().unwrap_or(FINISHED);
        let runs = self.known_below(horizon).take(MOST_EVENTS as usize);
        self.cut_count + runs.map(|run| run.end - run.start).sum::<u64>()
    }

    /// The cut that holds the first of `ids`, which are ready. It is made now if they are not cut.
    pub fn cut_for(&mut self, ids: &Range<u64>) -> &Cut {
        if ids.start == self.cut_count {
            self.cut(self.range_events.min((ids.end - ids.start) as usize));
        }
        &self.cuts[self.place(ids.start)]
    }

    fn cut(&mut self, most: usize) {
        let first = *self.known.first_key_value().expect("an event is ready").0;
        let horizons = self.sources.iter().map(|source| source.horizon);
        let horizon = horizons.filter(|horizon| *horizon > first).min().unwrap_or(FINISHED);
        let mut events = Vec::from_iter(self.known_below(horizon).flatten().take(most));
        let end = loop {
            let (count, end) = (events.len(), events[events.len() - 1] + 1);
            let sizes = self.sources.iter().map(|source| source.bytes_below(end));
            let bytes = sizes.fold(0, u64::saturating_add);
            if bytes <= self.range_bytes || count == 1 {
                break end;
            }
            let fitting = count as u128 * u128::from(self.range_bytes) / u128::from(bytes);
            events.truncate((fitting as usize).max(1));
        };
        while let Some(run) = self.known.first_entry().filter(|run| *run.key() < end) {
            let last = run.remove();
            if last > end {
                self.known.insert(end, last);
            }
        }
        let shares =
            self.sources.iter_mut().map(|source| source.take_share(&(first..end))).collect();
        let count = events.len() as u64;
        self.cuts.push_back(Cut { first_id: self.cut_count, events, shares, unsettled: count });
        (self.cut_below, self.cut_count) = (end, self.cut_count + count);
    }

    fn place(&self, id: u64) -> usize {
        self.cuts.partition_point(|cut| cut.end_id() <= id)
    }

    /// Settles events of one cut, and shows their numbers to `settled`.
    pub fn settle(&mut self, ids: Range<u64>, settled: impl FnOnce(&[u64])) {
        let place = self.place(ids.start);
        let cut = &mut self.cuts[place];
        settled(
            &cut.events[(ids.start - cut.first_id) as usize..(ids.end - cut.first_id) as usize],
        );
        cut.unsettled -= ids.end - ids.start;
        while self.cuts.front().is_some_and(|cut| cut.unsettled == 0) {
            self.cuts.pop_front();
        }
    }

    /// Every event below this number is settled.
    pub fn settled_below(&self) -> u64 {
        self.cuts.front().map_or(self.cut_below, |cut| cut.events[0])
    }

    /// The next event, if only sources that are behind keep the run from going on. While any range
    /// is unsettled, such a source may simply be full, which is not silence.
    pub fn held_up(&self) -> Option<u64> {
        let (next, _) = self.known.first_key_value().filter(|_| self.cuts.is_empty())?;
        (self.ready_end() == self.cut_count).then_some(*next)
    }
}
