//! Real reactors over a simulated network, on virtual time.
//!
//! A seed decides everything: the settings, the traffic and the faults. `NETIO_SEED=N` replays one
//! and prints every frame, and `NETIO_SEEDS=A..B` runs another range.

mod backend;
mod end;
mod events;
mod ledger;
mod messages;
mod network;
mod pubsub;
mod remote;
mod weather;
mod work;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;
use std::{env, thread};

use events::Events;
use messages::Messages;
use pubsub::PubSub;
use work::Work;
use world::{Report, Workload, World};

type Nanos = u64;
const NEVER: Nanos = Nanos::MAX;
const MICROSECOND: Nanos = 1000;
const MILLISECOND: Nanos = 1000 * MICROSECOND;
const SECOND: Nanos = 1000 * MILLISECOND;

fn chosen_seeds() -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    if let Ok(seed) = env::var("NETIO_SEED") {
        return Some(number(&seed)..number(&seed) + 1);
    }
    let range = env::var("NETIO_SEEDS").ok()?;
    let (first, end) = range.split_once("..").expect("NETIO_SEEDS is FIRST..END");
    Some(number(first)..number(end))
}

/// Runs the seeds on every core. The usual ones must between them bring about all of `expected`.
fn explore<W: Workload>(usual: Range<u64>, expected: &[&str]) {
    let seeds = chosen_seeds().unwrap_or(usual.clone());
    let traced = env::var_os("NETIO_SEED").is_some();
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let share = |first| {
        let run = |seed| catch_unwind(|| World::run::<W>(seed, traced)).map_err(|_| seed);
        seeds.clone().skip(first).step_by(threads).map(run).collect::<Vec<_>>()
    };
    let outcomes: Vec<Result<Report, u64>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(failed.is_empty(), "{} seeds failed; replay with NETIO_SEED: {failed:?}", failed.len());

    let mut seen = BTreeMap::<_, u64>::new();
    for (what, count) in outcomes.iter().flatten().flat_map(|report| &report.seen) {
        *seen.entry(*what).or_default() += count;
    }
    println!("seeds {seeds:?}: {seen:#?}");
    for what in expected.iter().filter(|_| seeds == usual) {
        assert!(seen.contains_key(what), "no seed brought about: {what}");
    }
}

#[test]
fn messages_keep_their_order_and_are_accounted_for() {
    let faults = ["loss", "duplicate", "delay", "reset", "wedge", "partition", "pause", "crash"];
    let outcomes = ["closed", "lost", "resumed", "full", "stall", "large", "unconfirmed key"];
    explore::<Messages>(
        0..2000,
        &[&faults[..], &outcomes, &["remote done", "remote failed"]].concat(),
    );
}

#[test]
fn subscribers_get_what_was_published_or_are_told_of_it() {
    explore::<PubSub>(0..1000, &["reset", "crash", "stall", "full", "dropped", "gap"]);
}

#[test]
fn every_item_is_settled_once_although_workers_die() {
    explore::<Work>(0..120, &["crash", "death", "hang", "leave", "full", "repeat", "failed"]);
}

#[test]
fn every_event_is_settled_once_although_builders_and_sources_die() {
    let faults = ["crash", "death", "hang", "leave", "stall", "lost source"];
    let outcomes = ["full", "repeat", "failed", "incomplete", "late"];
    explore::<Events>(0..120, &[&faults[..], &outcomes].concat());
}

#[test]
fn a_seed_replays_exactly() {
    for run in
        [World::run::<Messages>, World::run::<PubSub>, World::run::<Work>, World::run::<Events>]
    {
        let digests = || (0..20).map(|seed| run(seed, false).digest).collect::<Vec<_>>();
        let first = digests();
        assert_eq!(first, digests());
        assert!(first.windows(2).all(|pair| pair[0] != pair[1]));
    }
}
