//! Cut connections and partitions, in a private network namespace.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::faults::{NOTICE, PEER_TIMEOUT, time_until_ended};
use crate::harness::*;
use crate::namespace::Namespace;
use crate::stopping::FOREVER;

/// Sends about `megabytes`, and cuts every connection `cuts` times while the data flows.
pub fn cross_with_cuts(scheme: &str, megabytes: u64, cuts: u64) {
    only_over_tcp(scheme);
    let namespace = Namespace::new();
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let (repeat, total) = (megabytes.to_string(), megabytes * pattern.len() as u64);
    for mode in crate::transfer::MODES {
        let (mut receiver, url) = namespace.recv(scheme, &[]);
        let sender = namespace.send(&url, &[&[&*path, "--repeat", &repeat], mode].concat());
        // Reading goes on during a cut, but stops short of the next, and of the end.
        let (step, start) = (total / (cuts + 3), Instant::now());
        let (ask, asked) = mpsc::sync_channel(0);
        let (namespace, ids, mut peaks) = (&namespace, [sender.id, receiver.id], [0; 2]);
        let (written, made) = thread::scope(|scope| {
            let cut = move |_: &bool| until("there is a connection to cut", || namespace.cut());
            let cutter =
                scope.spawn(move || asked.iter().filter(|real| *real).inspect(cut).count());
            let (mut steps, peaks) = (0, &mut peaks);
            let written = receiver.expect_repeats(&pattern, move |so_far| {
                if steps <= cuts && so_far > (steps + 1) * step {
                    steps += 1;
                    *peaks = [0, 1].map(|end| memory(ids[end], "VmHWM").unwrap_or(0) / MIB);
                    ask.send(steps <= cuts).unwrap();
                }
            });
            (written, cutter.join().unwrap() as u64)
        });
        let sent = sender.success();
        receiver.success();
        let resumes = sent.count("resumes");
        let time = start.elapsed();
        println!("{scheme} {mode:?}: {made} cuts, {resumes} resumes, {peaks:?} MiB, {time:.1?}");
        assert!(peaks.iter().all(|peak| *peak < 128), "{scheme} grew to {peaks:?} MiB");
        assert_eq!((written, made, sent.balance()), (total, cuts, 0));
        // Two cuts can fall within one recovery.
        assert!(resumes >= cuts / 2, "{scheme} counted {resumes} resumes for {cuts} cuts");
    }
}

#[test]
fn cut_connections_lose_nothing(scheme: &str) {
    cross_with_cuts(scheme, 100, 8);
}

/// RDM providers reconnect by themselves, and here no frame is lost to show it.
#[test]
fn both_ends_count_the_cuts_of_a_quiet_link(scheme: &str) {
    only_over_tcp(scheme);
    let namespace = Namespace::new();
    let (mut receiver, url) = namespace.recv(scheme, &[]);
    let mut sender = namespace.send(&url, &["--size", "1"]);
    for byte in 0..4 {
        assert!(byte == 0 || namespace.cut());
        sender.feed(&[byte]);
        receiver.expect_output(&[byte]);
    }
    let resumes = sender.success().count("resumes");
    assert!((3..=6).contains(&resumes), "{scheme} counted {resumes} resumes for 3 cuts");
    assert!(!receiver.success().stderr.contains("resumes 0"));
}

#[test]
fn both_ends_notice_a_partition_on_idle_and_on_busy_links() {
    let namespace = Namespace::new();
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let (mut senders, mut receivers, mut readers) = (vec![], vec![], vec![]);
    for scheme in tcp_schemes() {
        let (mut idle, url) = namespace.recv(&scheme, &PEER_TIMEOUT);
        let mut quiet = namespace.send(&url, &[&["--size", "1"], &PEER_TIMEOUT[..]].concat());
        quiet.feed(b"x");
        idle.expect_output(b"x");
        let (mut busy, url) = namespace.recv(&scheme, &PEER_TIMEOUT);
        let loud = namespace.send(&url, &[&[&*path], &FOREVER[..], &PEER_TIMEOUT].concat());
        busy.expect_output(&pattern);
        readers.push(busy.stdout.take().unwrap());
        senders.extend([quiet, loud]);
        receivers.extend([idle, busy]);
    }
    thread::scope(|scope| {
        for output in readers {
            scope.spawn(|| expect_repeats(output, &pattern, |_| {}));
        }
        namespace.partition();
        let took = time_until_ended(&Vec::from_iter(senders.iter().chain(&receivers)));
        for sender in senders {
            sender.exit(1).balance();
        }
        for receiver in receivers {
            receiver.exit(1).says(&["peers lost 1"]);
        }
        assert!(took < NOTICE, "it took {took:?}");
    });
}

/// TCP's own retries come 3.0 s and 6.2 s after a loss, so waiting for them is not enough.
#[test]
fn a_partition_shorter_than_the_peer_timeout_loses_nothing() {
    let namespace = Namespace::new();
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let timeout = ["--peer-timeout", "6s"];
    let start = |scheme: &String| {
        let (mut receiver, url) = namespace.recv(scheme, &timeout);
        let sender = namespace.send(&url, &[&[&*path, "--repeat", "30"], &timeout[..]].concat());
        receiver.expect_output(&pattern);
        (sender, receiver)
    };
    let running: Vec<_> = tcp_schemes().iter().map(start).collect();
    namespace.partition();
    thread::scope(|scope| {
        for (sender, mut receiver) in running {
            let pattern = &pattern;
            scope.spawn(move || {
                let written = receiver.expect_repeats(pattern, |_| {});
                sender.success();
                receiver.success();
                assert_eq!(written, 29 * pattern.len() as u64);
            });
        }
        thread::sleep(Duration::from_millis(3600));
        namespace.heal();
    });
}
