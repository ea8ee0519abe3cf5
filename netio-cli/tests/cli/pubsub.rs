//! `netio pub` and `netio sub`.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;
use crate::transfer::{MODES, READOUTS};

pub fn publish(url: &str, flags: &[&str]) -> (Process, String) {
    netio(&[&["pub", url, "--json"], flags].concat()).listening()
}

pub fn subscribe(url: &str, tags: &str, flags: &[&str]) -> Process {
    netio(&[&["sub", url, "--tags", tags], flags].concat())
}

#[test]
fn three_subscribers_each_write_exactly_their_packets(scheme: &str) {
    let path = data_file(READOUTS[0].name);
    let (file, mut packets) = (fs::read(&path).unwrap(), Vec::new());
    let mut rest = &file[..];
    while !rest.is_empty() {
        let len = u16::from_le_bytes([rest[8], rest[9]]).into();
        packets.push(rest.split_off(..len).unwrap());
    }
    let sets: [(&str, &[u8]); 3] = [("0-3,8", &[0, 1, 2, 3, 8]), ("3,0xb", &[3, 11]), ("99", &[])];
    for mode in MODES {
        let flags = [&[&path, "--subscribers", "3"], READOUTS[0].flags, mode].concat();
        let ((publisher, url), scratch) = (publish(&any_url(scheme), &flags), Scratch::new());
        let subscribers =
            sets.map(|(tags, _)| subscribe(&url, tags, &["--out", &scratch.path(tags), "--json"]));
        for (subscriber, (tags, links)) in subscribers.into_iter().zip(sets) {
            let mut wanted = packets.clone();
            wanted.retain(|packet| links.contains(&packet[12]));
            let ended = subscriber.success();
            assert_eq!((ended.count("messages"), ended.count("dropped")), (wanted.len() as u64, 0));
            assert!(fs::read(scratch.path(tags)).unwrap() == wanted.concat(), "{tags} differ");
        }
        let ended = publisher.success();
        let keys = ["messages", "bytes", "delivered", "unconfirmed", "no_subscribers"];
        assert_eq!(keys.map(|key| ended.count(key)), [78, file.len() as u64, 32 + 14, 0, 38]);
    }
}

#[test]
fn a_frozen_monitor_misses_messages_that_both_ends_count(scheme: &str) {
    let (scratch, data) = (Scratch::new(), noise(1024));
    let patient = ["--peer-timeout", "120s", "--close-timeout", "60s", "--page-size", "4k"];
    let flags = [&["--size", "1k", "--subscribers", "2", "--zero-copy"][..], &patient].concat();
    let (mut publisher, url) = publish(&any_url(scheme), &flags);
    let out = scratch.path("out");
    let monitor =
        subscribe(&url, "all", &[&["--lossy", "--json", "-o", &out][..], &patient].concat());
    let mut handler = subscribe(&url, "all", &[]);
    for round in 0..21 {
        let burst = data.repeat(if round == 0 { 1 } else { 32 });
        publisher.feed(&burst);
        handler.expect_output(&burst);
        if round == 0 {
            monitor.signal(Signal::STOP);
        }
    }
    publisher.stdin = None;
    handler.success();
    monitor.signal(Signal::CONT);
    let (watched, published) = (monitor.success(), publisher.success());
    assert!(watched.count("dropped") > 0);
    assert_eq!(watched.count("dropped"), published.count("dropped"));
    assert_eq!(watched.count("messages") + watched.count("dropped"), 641);
    assert_eq!(published.count("delivered"), 641 + watched.count("messages"));
}

/// A publisher of single bytes from stdin, and a subscriber that has had the first.
fn under_way(scheme: &str, flags: &[&str]) -> (Process, Process, String) {
    let (mut publisher, url) = publish(&any_url(scheme), &["--size", "1", "--peer-timeout", "2s"]);
    let mut subscriber = subscribe(&url, "all", &[&["--peer-timeout", "2s"], flags].concat());
    publisher.feed(b"a");
    subscriber.expect_output(b"a");
    (publisher, subscriber, url)
}

#[test]
fn only_the_loss_of_a_lossless_subscriber_fails_the_publisher(scheme: &str) {
    let (publisher, handler, _) = under_way(scheme, &[]);
    drop(handler);
    assert_eq!(publisher.exit(1).says(&["error: cannot"]).stderr.matches("silent").count(), 1);
    let (publisher, monitor, _) = under_way(scheme, &["--lossy"]);
    drop(monitor);
    assert_eq!(publisher.success().says(&["warn: "]).count("unconfirmed"), 0);
}

#[test]
fn a_subscriber_comes_back_after_a_restart_and_owns_up_to_the_gap() {
    for (flags, code) in [(&[][..], 1), (&["--lossy"], 0)] {
        let (publisher, mut subscriber, url) = under_way("tcp", flags);
        drop(publisher);
        let (mut publisher, _) = publish(&url, &[]);
        publisher.feed(b"b");
        publisher.success();
        subscriber.expect_output(b"b");
        subscriber.exit(code).says(&["gap"]);
    }
}

#[test]
fn a_subscriber_gives_up_on_a_publisher_that_stays_away() {
    let (publisher, subscriber, url) = under_way("tcp", &["--connect-timeout", "2s"]);
    drop(publisher);
    subscriber.exit(1).says(&["cannot keep the link", "cannot reach", &url]);
}

#[test]
fn a_signal_ends_either_command_cleanly(scheme: &str) {
    let (publisher, subscriber, _) = under_way(scheme, &[]);
    publisher.signal(Signal::TERM);
    assert_eq!(publisher.exit(0).count("delivered"), 1);
    subscriber.success();

    let (publisher, subscriber, _) = under_way(scheme, &[]);
    subscriber.signal(Signal::INT);
    subscriber.success();
    assert_eq!(publisher.success().count("delivered"), 1);
    let (publisher, _) = publish(&any_url("tcp"), &[]);
    publisher.signal(Signal::TERM);
    publisher.exit(1).says(&["before enough subscribers"]);
}

#[test]
fn a_cut_off_record_aborts_the_run_and_the_subscriber_keeps_what_came() {
    let scratch = Scratch::new();
    let input = scratch.file("cut", b"\x03ab\x09cd");
    let (publisher, url) = publish(&any_url("tcp"), &[&input, "--length", "u8@0"]);
    let ended = subscribe(&url, "0", &[]).exit(1).says(&["error: run 0 was aborted", "byte 3"]);
    assert_eq!((ended.stderr.matches("aborted").count(), &ended.stdout[..]), (1, &b"\x03ab"[..]));
    assert_eq!(publisher.exit(1).says(&["byte 3"]).count("delivered"), 1);
}

#[test]
fn repeated_tags_add_up() {
    let (mut publisher, url) = publish(&any_url("tcp"), &["--size", "1", "--tag", "u8@0"]);
    let subscriber = subscribe(&url, "1", &["--tags", "2"]);
    publisher.feed(&[1, 2, 3]);
    publisher.success();
    assert_eq!(subscriber.success().stdout, [1, 2]);
}

#[test]
fn a_failed_write_is_not_counted_as_delivered() {
    let (mut publisher, url) = publish(&any_url("tcp"), &["--size", "1"]);
    publisher.feed(b"a");
    subscribe(&url, "all", &["--out", "/dev/full"]).exit(1).says(&["/dev/full"]);
    let ended = publisher.exit(1);
    assert_eq!((ended.count("delivered"), ended.count("unconfirmed")), (0, 1));
}

#[test]
fn bad_tags_and_the_wrong_kind_of_listener_are_named() {
    let (_receiver, url) = recv("tcp", &[]);
    subscribe(&url, "1,9-5", &[]).exit(2).says(&["9-5"]);
    subscribe(&url, "all", &["--json"]).exit(2).says(&["--out"]);
    subscribe(&url, "all", &[]).exit(1).says(&["publish/subscribe"]);
}

#[test]
fn perf_measures_a_publisher(scheme: &str) {
    for flags in [["--tags", "1000"], ["--zero-copy", "--size=64k"]] {
        let command = ["perf", "pubsub", &any_url(scheme), "--local", "--json"];
        let ended = netio(&[&command[..], &["--duration", "500ms"], &flags].concat()).success();
        assert!(ended.count("messages") > 0 && ended.json()["job"] == "pubsub");
    }
}
