//! The pool and its pages under loom. `scripts/loom` runs these.
//!
//! Loom cannot see a page's bytes, so a cell stands for them. It reports any two accesses that
//! nothing puts in order.

use std::sync::Arc;

use loom::cell::Cell;
use loom::thread;

use super::{Pool, Writer};
use crate::config::Config;

fn pool() -> Pool {
    Pool::new(&Config { page_size: 1024, pool_size: 16 * 1024, ..Config::default() }).unwrap()
}

#[test]
fn a_page_is_reused_once_and_only_after_its_last_reader() {
    loom::model(|| {
        let (pool, bytes) = (pool(), Arc::new(Cell::new(1)));
        let writer = Writer::new(pool.take().unwrap(), 1024);
        let _others: Vec<_> = std::iter::from_fn(|| pool.take()).collect();
        let readers = [(); 2].map(|()| (writer.page().clone(), bytes.clone()));
        drop(writer);
        let readers = readers.map(|(page, bytes)| {
            thread::spawn(move || {
                assert_eq!(bytes.get(), 1);
                drop(page);
            })
        });
        let reused = pool.take().inspect(|_| bytes.set(2));
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        assert_eq!(pool.counters().free, usize::from(reused.is_none()));
    });
}

#[test]
fn a_reader_sees_whole_messages_and_all_their_bytes() {
    loom::model(|| {
        let mut writer = Writer::new(pool().take().unwrap(), 1024);
        let (page, bytes) = (writer.page().clone(), Arc::new([Cell::new(0), Cell::new(0)]));
        let written = bytes.clone();
        let sender = thread::spawn(move || {
            for message in written.iter() {
                message.set(7);
                writer.push_front(b"abc");
                writer.push_back([0; 4]);
                writer.publish();
            }
        });
        let gap = page.unpublished();
        let messages = gap.start / 3;
        assert_eq!(gap, 3 * messages..1024 - 4 * messages);
        assert!(bytes[..messages].iter().all(|message| message.get() == 7));
        sender.join().unwrap();
    });
}

#[test]
fn racing_quotas_never_promise_more_than_the_pool() {
    loom::model(|| {
        let pool = pool();
        let _backend = pool.reserve(5).unwrap();
        let racers = [2, 3].map(|guaranteed| {
            let pool = pool.clone();
            thread::spawn(move || {
                let mut quota = pool.reserve(guaranteed).ok()?;
                let aim = quota.adjust(16, 0);
                assert!((guaranteed..=quota.units()).contains(&aim));
                Some(quota)
            })
        });
        let quotas = racers.map(|racer| racer.join().unwrap());
        let promised = 5 + quotas.iter().flatten().map(|quota| quota.units()).sum::<usize>();
        assert!(promised <= 16 && promised == pool.counters().reserved);
        drop(quotas);
        assert_eq!(pool.counters().reserved, 5);
    });
}
