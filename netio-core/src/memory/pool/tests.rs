//! Random use of a pool, checked against plain counting.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PAGES: usize = 32;
const HOLDERS: usize = 6;

#[derive(Clone, Copy, Debug)]
enum Step {
    Guarantee(usize),
    Waive(usize),
    Want(usize),
    Take(usize),
    Free(usize),
    Leave,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => (0..8usize).prop_map(Step::Guarantee),
        1 => (0..8usize).prop_map(Step::Waive),
        3 => (0..40usize).prop_map(Step::Want),
        4 => (1..20usize).prop_map(Step::Take),
        2 => (1..8usize).prop_map(Step::Free),
        1 => Just(Step::Leave),
    ]
}

/// Its pages go first when it is dropped.
struct Holder {
    pages: Vec<(Buffer, u64)>,
    guaranteed: usize,
    quota: Quota,
}

fn pool() -> Pool {
    Pool::new(&Config { page_size: 1024, pool_size: PAGES * 1024, ..Config::default() }).unwrap()
}

fn holder(pool: &Pool) -> Holder {
    Holder { pages: Vec::new(), guaranteed: 0, quota: pool.reserve(0).unwrap() }
}

fn stamp(pool: &Pool, serial: u64) -> Vec<u8> {
    serial.to_le_bytes().repeat(pool.buffer_size() / 8)
}

fn apply(pool: &Pool, it: &mut Holder, step: Step, serial: &mut u64) {
    match step {
        Step::Guarantee(more) => {
            let fits = pool.counters().reserved + more <= PAGES;
            assert_eq!(it.quota.guarantee(more).is_ok(), fits);
            it.guaranteed += if fits { more } else { 0 };
        }
        Step::Waive(less) => {
            it.quota.waive(less);
            it.guaranteed = it.guaranteed.saturating_sub(less);
        }
        Step::Want(wanted) => {
            let aim = it.quota.adjust(wanted, it.pages.len());
            assert!((it.guaranteed..=wanted.max(it.guaranteed)).contains(&aim));
            assert!((aim..=aim.max(it.pages.len())).contains(&it.quota.units()));
        }
        Step::Take(count) => {
            for _ in 0..count.min(it.quota.units() - it.pages.len()) {
                let mut buffer = pool.take().expect("a page stands behind every quota");
                *serial += 1;
                buffer.space().copy_from_slice(&stamp(pool, *serial));
                it.pages.push((buffer, *serial));
            }
        }
        Step::Free(count) => {
            for (mut buffer, serial) in it.pages.drain(..count.min(it.pages.len())) {
                assert!(buffer.space() == stamp(pool, serial), "two holders had one page");
            }
        }
        Step::Leave => *it = holder(pool),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn quotas_are_honoured_and_everything_comes_back(
        steps in prop::collection::vec((0..HOLDERS, step()), 0..150),
    ) {
        let pool = pool();
        let mut holders: Vec<_> = (0..HOLDERS).map(|_| holder(&pool)).collect();
        let (mut serial, mut low_water) = (0, PAGES);
        for (index, step) in steps {
            apply(&pool, &mut holders[index], step, &mut serial);
            let free = PAGES - holders.iter().map(|it| it.pages.len()).sum::<usize>();
            let reserved = holders.iter().map(|it| it.quota.units()).sum();
            low_water = low_water.min(free);
            assert_eq!(pool.counters(), PoolCounters { pages: PAGES, free, low_water, reserved });
            assert!(reserved <= PAGES);
            assert!(holders.iter().all(|it| it.quota.units() >= it.guaranteed.max(it.pages.len())));
        }
        drop(holders);
        assert_eq!((pool.counters().free, pool.counters().reserved), (PAGES, 0));
        assert_eq!(holder(&pool).quota.adjust(PAGES, 0), PAGES / 2);
    }
}

#[test]
fn a_buffer_outlives_its_pool_and_then_takes_the_stock_with_it() {
    let pool = pool();
    let (mut buffer, stock) = (pool.take().unwrap(), Arc::downgrade(&pool.stock));
    drop(pool);
    buffer.space().fill(7);
    assert!(buffer.memory().is_retired() && stock.strong_count() == 1);
    drop(buffer);
    assert_eq!(stock.strong_count(), 0);
}

#[test]
fn a_newcomer_gets_its_share_of_what_one_busy_holder_had_borrowed() {
    let pool = pool();
    let [mut first, mut second] = [(); 2].map(|()| pool.reserve(2).unwrap());
    assert_eq!(first.adjust(PAGES, 0), 2 + PAGES / 2);
    let rounds = (0..3).map(|_| [second.adjust(PAGES, 0), first.adjust(PAGES, 0)]);
    assert_eq!(rounds.collect::<Vec<_>>()[2], [2 + PAGES / 4; 2]);
}
