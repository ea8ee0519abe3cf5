//! The parsers of event building, and the cutter against a plain model.

use std::collections::BTreeSet;

use super::cutter::Cutter;
use super::types::CoordinatorOptions;
use super::wire::{Announcement, Order, Share, parse_address};
use crate::patterns::work::wire::take;

/// Reads `bytes` as each kind of record, and then plays them as what three sources announce.
pub fn fuzz(bytes: &[u8]) {
    let _ = parse_address(bytes);
    if let Ok(order) = Order::parse(bytes) {
        assert!(order.events.is_sorted_by(|one, next| one < next) && !order.numbers().is_empty());
        let mut again = Vec::new();
        order.write(&mut again);
        assert_eq!(Order::parse(&again).unwrap(), order);
    }
    let mut cutter = Cutter::new(&CoordinatorOptions::new(1)).unwrap();
    if let Ok(run) = Announcement::parse(bytes) {
        assert_eq!(run.to_bytes(), bytes[..20]);
        cutter.announce(0, run).unwrap();
        if cutter.ready_end() > 0 {
            assert!(!cutter.cut_for(&(0..cutter.ready_end())).events.is_empty());
        }
    }
    play(bytes);
}

fn play(mut bytes: &[u8]) {
    let options = CoordinatorOptions { range_bytes: 300, ..CoordinatorOptions::new(3) };
    let mut cutter = Cutter::new(&options).unwrap();
    // Each source's fragments that came in time, and the events that have been cut.
    let (mut held, mut cut) = ([(); 3].map(|()| BTreeSet::new()), Vec::<u64>::new());
    while let Ok([kind, gap, size]) = take(&mut bytes) {
        let (source, ids) = (usize::from(kind % 3), cut.len() as u64..cutter.ready_end());
        let horizons = Vec::from_iter(cutter.sources.iter().map(|source| source.horizon));
        match kind >> 5 {
            0 => cutter.sources[source].excused = true,
            1 | 2 if !ids.is_empty() => {
                let range = cutter.cut_for(&ids);
                let numbers = range.events[0]..=range.events[range.events.len() - 1];
                for ((share, held), horizon) in range.shares.iter().zip(&held).zip(horizons) {
                    assert_eq!(*share == Share::Missing, horizon <= *numbers.end());
                    let has_some = held.range(numbers.clone()).next().is_some();
                    assert_eq!(matches!(share, Share::Bytes(_)), has_some);
                }
                cut.extend(&range.events);
                cutter.settle(ids.start..cut.len() as u64, |_| {});
                assert_eq!(cutter.settled_below(), numbers.end() + 1);
            }
            _ => {
                let start = (horizons[source] + u64::from(gap % 8)).saturating_sub(1);
                let events = start..start + u64::from(gap >> 5);
                let run = Announcement { events: events.clone(), bytes: size.into() };
                if cutter.announce(source, run).is_ok() {
                    held[source].extend(events.filter(|event| Some(event) > cut.last()));
                } else {
                    assert!(start < horizons[source]);
                }
            }
        }
    }
    let events = BTreeSet::from_iter(held.iter().flatten());
    assert!(cutter.events == events.len() as u64 && events.into_iter().take(cut.len()).eq(&cut));
    assert_eq!(cutter.fragments - cutter.late, held.iter().map(|held| held.len() as u64).sum());
}

#[cfg(test)]
#[test]
fn ranges_cover_each_announced_event_once() {
    for seed in 0..300 {
        let mut bytes = [0; 600];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        fuzz(&bytes);
    }
}
