//! `netio push` and `netio pull`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};

use rustix::process::Signal;

use crate::harness::*;
use crate::transfer::{MODES, READOUTS};

fn push(scheme: &str, flags: &[&str]) -> (Process, String) {
    netio(&[&["push", &any_url(scheme), "--json"], flags].concat()).listening()
}

fn pull(url: &str, flags: &[&str]) -> Process {
    netio(&[&["pull", url], flags].concat())
}

/// Gives each whole XTC2 record to `count`. A killed worker's last one may be cut off.
fn read_records(from: impl Read, mut count: impl FnMut(&[u8])) {
    let (mut from, mut record) = (BufReader::new(from), vec![0; 24]);
    while from.read_exact(&mut record[..24]).is_ok() {
        record.resize(12 + u32::from_le_bytes(record[20..24].try_into().unwrap()) as usize, 0);
        if from.read_exact(&mut record[24..]).is_ok() {
            count(&record);
        }
    }
}

/// The LCLS file goes to four workers. Two are killed while they hold records, and two more join.
pub fn survive_two_deaths(scheme: &str, repeat: u64, flags: &[&str]) {
    let (readout, scratch) = (&READOUTS[1], Scratch::new());
    let (path, times) = (data_file(readout.name), repeat.to_string());
    let input = [&[&*path, "--repeat", &times, "--workers", "4"], readout.flags, flags].concat();
    let (pusher, url) = push(scheme, &input);
    let names = ["a", "b", "c", "d"].map(|name| scratch.path(name));
    let start = |name: &String| pull(&url, &["--out", name, "--json"]);
    // These write to pipes that we stop reading, so the run cannot end while they live.
    let mut doomed = [(); 2].map(|()| pull(&url, &[]));
    let mut workers = Vec::from_iter(names[..2].iter().map(start));
    let mut outputs = Vec::new();
    for worker in &mut doomed {
        let mut first = vec![0; 1000];
        worker.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
        outputs.push(first);
    }
    for name in &names[2..] {
        // The file is emptied when the link is up.
        fs::write(name, "old").unwrap();
        workers.push(start(name));
        until("the worker has joined", || fs::metadata(name).unwrap().len() != 3);
    }
    for (mut worker, output) in doomed.into_iter().zip(&mut outputs) {
        worker.signal(Signal::KILL);
        worker.stdout.take().unwrap().read_to_end(output).unwrap();
    }

    let (pushed, messages) = (pusher.success(), repeat * readout.records);
    let keys = ["messages", "done", "failed", "unsettled", "workers_lost"];
    assert_eq!(keys.map(|key| pushed.count(key)), [messages, messages, 0, 0, 2]);
    let repeats: u64 = workers.into_iter().map(|worker| worker.success().count("repeated")).sum();
    assert!(repeats > 0 && repeats <= pushed.count("repeated"));
    let mut missing = HashMap::<Vec<u8>, i64>::new();
    let expect = |record: &[u8]| *missing.entry(record.into()).or_default() += repeat as i64;
    read_records(File::open(path).unwrap(), expect);
    let mut found = |record: &[u8]| *missing.get_mut(record).expect("a record of the input") -= 1;
    outputs.iter().for_each(|output| read_records(&output[..], &mut found));
    names.iter().for_each(|name| read_records(File::open(name).unwrap(), &mut found));
    assert!(missing.values().all(|count| *count <= 0), "a record is in no output");
    assert!(-missing.values().sum::<i64>() <= pushed.count("repeated") as i64);
}

#[test]
fn every_record_is_written_though_two_workers_are_killed(scheme: &str) {
    survive_two_deaths(scheme, 3, &crate::faults::PEER_TIMEOUT);
}

#[test]
fn one_worker_gets_every_tag_status_and_byte_in_order(scheme: &str) {
    let (golden, scratch) = (crate::replay::GOLDEN, Scratch::new());
    let messages = |capture: &str| {
        let text = String::from_utf8(netio(&["inspect", capture, "--dump"]).success().stdout);
        let text = text.unwrap();
        Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once("tag ")?.1.to_owned())))
    };
    for mode in MODES {
        let (pusher, url) = push(scheme, &[&[golden, "--format", "capture"], mode].concat());
        let out = scratch.path("out");
        pull(&url, &["--format", "capture", "--out", &out, "--depth", "1"]).success();
        assert_eq!(pusher.success().count("done"), 3);
        assert_eq!(messages(&out), messages(golden));
    }
}

#[test]
fn a_worker_that_leaves_or_cannot_write_loses_nothing() {
    let (mut pusher, url) = push("tcp", &["--size", "1"]);
    let mut first = pull(&url, &[]);
    pusher.feed(b"a");
    first.expect_output(b"a");
    first.signal(Signal::TERM);
    first.success();
    pusher.feed(b"b");
    pull(&url, &["--out", "/dev/full"]).exit(1).says(&["No space"]);
    pusher.stdin = None;
    assert_eq!(pull(&url, &[]).success().stdout, b"b");
    let pushed = pusher.success();
    assert_eq!(["done", "repeated", "workers_lost"].map(|key| pushed.count(key)), [2, 1, 0]);
}

#[test]
fn a_message_that_nobody_does_fails_the_push_with_exact_counts() {
    let scratch = Scratch::new();
    let input = scratch.file("input", noise(3000));
    let (pusher, _) = push("tcp", &[&input, "--workers=0", "--close-timeout=200ms"]);
    assert_eq!(pusher.exit(1).says(&["1 of 1", "--close-timeout"]).count("unsettled"), 1);

    let (pusher, url) = push("tcp", &[&input, "--size", "2000"]);
    assert_eq!(pull(&url, &["--max-message", "1500"]).success().stdout, noise(3000)[2000..]);
    let pushed = pusher.exit(1).says(&["message 0"]);
    assert_eq!(["done", "failed", "unsettled"].map(|key| pushed.count(key)), [1, 1, 0]);
}
