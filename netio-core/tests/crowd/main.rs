//! Hundreds of links into one receiver, over a path of limited rate, on virtual time.
//!
//! Each test runs once for each kind of transport. A seed picks that kind, the sizes of messages and
//! the moments of joins and faults. `NETIO_SEED=N` replays one, and `NETIO_SEEDS=A..B` runs others.

mod backend;
mod network;
mod sink;
mod source;
mod world;

use std::env;
use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};

use fastrand::Rng;
use netio_core::Config;
use network::Transport;
use sink::Habit;
use source::Traffic;
use world::{Fault, HOSTS, Outcome, Scenario};

type Nanos = u64;
const NEVER: Nanos = Nanos::MAX;
const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;
/// In bytes a second.
const MBIT: usize = 125_000;

fn explore(test: impl Fn(&mut Rng, Transport) + RefUnwindSafe) {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    let seeds = match (env::var("NETIO_SEED"), env::var("NETIO_SEEDS")) {
        (Ok(seed), _) => number(&seed)..number(&seed) + 1,
        (_, Ok(range)) => {
            let (first, end) = range.split_once("..").expect("NETIO_SEEDS is FIRST..END");
            number(first)..number(end)
        }
        _ => 0..2,
    };
    let fails = |seed: &u64| {
        let transport = [Transport::Stream, Transport::Frames][*seed as usize % 2];
        catch_unwind(|| test(&mut Rng::with_seed(*seed), transport)).is_err()
    };
    let failed = Vec::from_iter(seeds.filter(fails));
    assert!(failed.is_empty(), "replay with NETIO_SEED: {failed:?}");
}

/// Links that join within 20 ms of `start`, and send messages of one size each as fast as they may.
fn busy(rng: &mut Rng, links: usize, start: Nanos, sizes: Range<usize>) -> Vec<Traffic> {
    let traffic = |_| Traffic {
        start: start + rng.u64(..20 * MILLISECOND),
        size: rng.usize(sizes.clone()),
        period: None,
        count: u64::MAX,
    };
    (0..links).map(traffic).collect()
}

/// Links that send a short message about twice a second.
fn light(rng: &mut Rng, links: usize, start: Nanos) -> Vec<Traffic> {
    let mut links = busy(rng, links, start, 8..500);
    links.iter_mut().for_each(|link| link.period = Some(rng.u64(400..600) * MILLISECOND));
    links
}

fn limited(links: Vec<Traffic>, count: u64) -> Vec<Traffic> {
    links.into_iter().map(|link| Traffic { count, ..link }).collect()
}

fn on_defaults(links: Vec<Traffic>, rate: usize, end: Nanos) -> Scenario {
    let (config, habit) = (Config::default(), Habit::DropsPages);
    Scenario { config, rate, links, habit, faults: Vec::new(), end }
}

/// Pages of 64 KiB divide as the default ones do, so a pool of few of them is a small model of the
/// default pool under many more links.
fn on_pool(pages: usize, links: Vec<Traffic>, rate: usize, end: Nanos) -> Scenario {
    let mut scenario = on_defaults(links, rate, end);
    (scenario.config.page_size, scenario.config.pool_size) = (64 << 10, pages << 16);
    scenario
}

#[track_caller]
fn assert_fair(bytes: &[usize]) {
    let (least, most) = (bytes.iter().min().unwrap(), bytes.iter().max().unwrap());
    assert!(*least > 0 && *most <= 2 * least, "the shares are from {least} to {most} bytes");
}

#[track_caller]
fn assert_path_is_used(outcome: &Outcome, rate: usize, time: Range<Nanos>) {
    let capacity = rate as f64 * (time.end - time.start) as f64 / SECOND as f64;
    let used = outcome.bytes(time).iter().sum::<usize>() as f64 / capacity;
    assert!(used >= 0.85, "messages took {used:.2} of the path's rate");
}

#[track_caller]
fn assert_all_move(bytes: &[usize]) {
    let still = bytes.iter().filter(|bytes| **bytes == 0).count();
    assert_eq!(still, 0, "so many of {} links stood still", bytes.len());
}

#[test]
fn a_thousand_newcomers_are_admitted_at_once_beside_busy_links() {
    explore(|rng, transport| {
        let links = [busy(rng, 20, 0, 4000..9000), light(rng, 1000, SECOND / 4)].concat();
        let outcome = on_defaults(links, 200 * MBIT, SECOND).play(transport);
        assert_all_move(&outcome.bytes(SECOND / 4..SECOND));
        assert_eq!((outcome.dials, outcome.stalls), (1020, 0));
    });
}

#[test]
fn busy_links_share_a_slow_path_and_fill_it() {
    explore(|rng, transport| {
        let links = limited(busy(rng, 300, 0, 4000..4100), 100);
        let outcome = on_defaults(links, 100 * MBIT, 20 * SECOND).play(transport);
        // A page is most of what a link sends here, so rates are taken over all its messages.
        let ends = Vec::from_iter(outcome.records.iter().map(|it| it.pages.last().unwrap().0));
        assert_fair(&Vec::from_iter(ends.iter().map(|end| (400_000 * SECOND / end) as usize)));
        assert_path_is_used(&outcome, 100 * MBIT, 0..ends.iter().max().unwrap() + 1);
        assert_eq!(outcome.dials, 300);
    });
}

#[test]
fn a_message_crosses_a_path_on_which_a_page_takes_longer_than_the_timeout() {
    explore(|rng, transport| {
        let (links, rate) = (limited(busy(rng, 1, 0, 1_000_000..1 << 20), 1), 3 * MBIT / 10);
        let outcome = on_defaults(links, rate, 60 * SECOND).play(transport);
        assert_path_is_used(&outcome, rate, 0..outcome.records[0].pages[0].0 + 1);
        assert_eq!(outcome.dials, 1);
    });
}

#[test]
fn a_link_that_had_the_path_to_itself_survives_a_crowd() {
    explore(|rng, transport| {
        let crowd = limited(busy(rng, 300, SECOND, 4000..4100), 80);
        let links = [busy(rng, 1, 0, 4000..4100), crowd].concat();
        let outcome = on_defaults(links, 100 * MBIT, 10 * SECOND).play(transport);
        assert_all_move(&outcome.bytes(2 * SECOND..10 * SECOND));
    });
}

#[test]
fn late_joiners_get_their_share_of_a_tight_pool() {
    explore(|rng, transport| {
        let links = [busy(rng, 10, 0, 2000..30_000), busy(rng, 90, SECOND / 4, 2000..30_000)];
        let outcome = on_pool(128, links.concat(), 400 * MBIT, 2 * SECOND).play(transport);
        assert_fair(&outcome.bytes(SECOND..2 * SECOND));
        assert_path_is_used(&outcome, 400 * MBIT, SECOND..2 * SECOND);
        assert_eq!(outcome.stalls, 0);
    });
}

#[test]
fn links_take_turns_when_the_pools_hold_fewer_pages_than_they_need() {
    explore(|rng, transport| {
        let links = busy(rng, 30, 0, 60_000..65_537);
        let outcome = on_pool(16, links, 400 * MBIT, 8 * SECOND).play(transport);
        assert_fair(&outcome.bytes(SECOND..8 * SECOND));
    });
}

#[test]
fn links_carry_on_when_all_connections_are_cut_twice() {
    explore(|rng, transport| {
        let links = [light(rng, 500, 0), limited(busy(rng, 20, 0, 4000..100_000), 100)].concat();
        let mut scenario = on_defaults(links, 200 * MBIT, 2 * SECOND);
        let first = rng.u64(600..900) * MILLISECOND;
        let second = first + rng.u64(2..8) * MILLISECOND;
        scenario.faults = vec![(first, Fault::Cut), (second, Fault::Cut)];
        let outcome = scenario.play(transport);
        assert_all_move(&outcome.bytes(second..2 * SECOND)[..500]);
        assert!((2 * 520..=3 * 520).contains(&outcome.dials), "{} dials", outcome.dials);
    });
}

#[test]
fn links_carry_on_after_a_pause_of_either_end_or_both() {
    explore(|rng, transport| {
        for (hosts, seconds) in [(0..1, 3), (1..HOSTS, 3), (0..HOSTS, 7)] {
            let links = [light(rng, 200, 0), busy(rng, 2, 0, 4000..9000)].concat();
            let from = rng.u64(500..1000) * MILLISECOND;
            let until = from + seconds * SECOND;
            let mut scenario = on_defaults(links, 40 * MBIT, until + SECOND);
            scenario.faults = vec![(from, Fault::Pause(hosts, until - from))];
            let outcome = scenario.play(transport);
            assert_all_move(&outcome.bytes(until..scenario.end));
            assert!(outcome.dials <= 2 * 202, "{} dials", outcome.dials);
        }
    });
}

#[test]
fn peers_whose_pages_are_kept_hold_up_no_other() {
    explore(|rng, transport| {
        let links = [busy(rng, 60, 0, 40_000..65_000), busy(rng, 10, SECOND, 40_000..65_000)];
        let mut scenario = on_pool(512, links.concat(), 400 * MBIT, 2 * SECOND);
        scenario.habit = Habit::Hoards(60);
        assert_fair(&scenario.play(transport).bytes(3 * SECOND / 2..2 * SECOND)[60..]);
    });
}

#[test]
fn an_application_may_keep_the_latest_page_of_each_peer() {
    explore(|rng, transport| {
        let links = [busy(rng, 8, 0, 2000..9000), busy(rng, 100, SECOND / 4, 2000..9000)];
        let mut scenario = on_pool(128, links.concat(), 200 * MBIT, 2 * SECOND);
        scenario.habit = Habit::KeepsLatest;
        assert_all_move(&scenario.play(transport).bytes(SECOND..2 * SECOND));
    });
}

/// One source starts a second after the others, which have run as far ahead as they may by then.
fn build_events(
    rng: &mut Rng,
    transport: Transport,
    links: usize,
    sizes: Range<usize>,
    count: u64,
) {
    let links = [busy(rng, links - 1, 0, sizes.clone()), busy(rng, 1, SECOND, sizes)].concat();
    let mut scenario = on_pool(512, limited(links, count), 800 * MBIT, 6 * SECOND);
    scenario.config.large_budget = 20 << 20;
    scenario.habit = Habit::BuildsEvents;
    let outcome = scenario.play(transport);
    let is_complete = |record: &sink::Record| {
        record.messages == count && record.pages.iter().all(|(at, _)| *at < scenario.end)
    };
    assert!(outcome.records.iter().all(is_complete), "the builder stood still");
}

#[test]
fn an_event_builder_waits_for_a_late_source_of_pages() {
    explore(|rng, transport| build_events(rng, transport, 94, 40_000..65_000, 12));
}

#[test]
fn an_event_builder_waits_for_a_late_source_of_large_messages() {
    explore(|rng, transport| build_events(rng, transport, 80, 200_000..256 << 10, 4));
}

#[test]
fn a_seed_replays_exactly() {
    let digest = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let links = [light(rng, 30, 0), busy(rng, 10, 0, 2000..100_000)].concat();
        let mut scenario = on_pool(32, links, 100 * MBIT, SECOND / 4);
        scenario.faults = vec![(SECOND / 8, Fault::Cut)];
        scenario.play(Transport::Stream).digest
    };
    assert_eq!(digest(1), digest(1));
    assert_ne!(digest(1), digest(2));
}
