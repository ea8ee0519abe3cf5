//! The gigabyte tests, which `scripts/soak` runs on a release build.

use std::fs;
use std::time::{Duration, Instant};

use crate::harness::*;
use crate::transfer::{MODES, READOUTS};

const GIB: u64 = 1 << 30;

#[test]
#[ignore = "run by scripts/soak"]
fn detector_files_repeated_to_a_gibibyte_cross_a_four_page_window(scheme: &str) {
    for readout in &READOUTS {
        let path = data_file(readout.name);
        let original = fs::read(&path).unwrap();
        let repeat = GIB.div_ceil(original.len() as u64);
        let times = repeat.to_string();
        for mode in MODES {
            let (mut receiver, url) = recv(scheme, &["--window", "4"]);
            let flags = [&*path, "--repeat", &times, "--window", "4", "--count-tags"];
            let sender = send(&url, &[&flags, readout.flags, mode].concat());
            assert_eq!(receiver.expect_repeats(&original, |_| {}), repeat * original.len() as u64);
            let (sent, messages) = (sender.success(), repeat * readout.records);
            assert_eq!((sent.count("messages"), sent.balance()), (messages, 0));
            for (tag, count) in readout.tags.iter().enumerate() {
                assert_eq!(sent.json()["tags"][tag.to_string()]["messages"], repeat * count);
            }
            receiver.success().says(&[&format!("received {messages} messages")]);
        }
    }
}

#[test]
#[ignore = "run by scripts/soak"]
fn a_gibibyte_with_its_connections_cut_100_times_arrives_identical(scheme: &str) {
    crate::network::cross_with_cuts(scheme, GIB.div_ceil(1_000_003), 100);
}

#[test]
#[ignore = "run by scripts/soak"]
fn both_commands_stay_under_128_mib_over_10_gib_and_with_the_output_blocked(scheme: &str) {
    outlive(Duration::from_secs(600));
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    for (size, mode) in [10 * GIB, GIB].into_iter().zip(MODES) {
        let repeat = size.div_ceil(pattern.len() as u64);
        let (mut receiver, url) = recv(scheme, &[]);
        let sender = send(&url, &[&[&*path, "--repeat", &repeat.to_string()], mode].concat());
        let (ids, start) = ([sender.id, receiver.id], Instant::now());
        let (mut peaks, mut next) = ([0; 2], 0);
        let written = receiver.expect_repeats(&pattern, |so_far| {
            if next == 0 {
                std::thread::sleep(Duration::from_secs(1));
            }
            if so_far >= next {
                next += 16 * MIB;
                peaks = [0, 1].map(|end| memory(ids[end], "VmHWM").unwrap_or(peaks[end]));
            }
        });
        sender.success();
        receiver.success();
        let [sending, receiving] = peaks.map(|peak| peak / MIB);
        let time = start.elapsed();
        println!("{scheme} {mode:?}: send {sending} MiB, recv {receiving} MiB, {time:.1?}");
        assert_eq!(written, repeat * pattern.len() as u64);
        assert!(peaks.iter().all(|peak| (1..128 * MIB).contains(peak)), "{scheme}: {peaks:?}");
    }
}

#[test]
#[ignore = "run by scripts/soak"]
fn fifty_senders_outlast_a_consumer_of_15_mb_a_second_on_default_settings() {
    crate::stopping::crowd_a_slow_consumer(50, 8 << 20, 15e6, &[]);
}

#[test]
#[ignore = "run by scripts/soak"]
fn a_gibibyte_is_worked_off_while_two_workers_are_killed_and_two_join(scheme: &str) {
    let len = fs::metadata(data_file(READOUTS[1].name)).unwrap().len();
    crate::work::survive_two_deaths(scheme, GIB.div_ceil(len), &[]);
}
