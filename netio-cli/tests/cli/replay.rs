//! Headers, filters and pacing, and `netio inspect`.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

pub const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/golden.cap");

/// Sends with `flags`, and returns how the sender ended and what arrived.
fn replay(flags: &[&str]) -> (Ended, Vec<u8>) {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let (receiver, url) = recv("tcp", &["--out", &out]);
    let sent = send(&url, flags).success();
    receiver.success();
    (sent, fs::read(out).unwrap())
}

fn messages_by_tag(report: &Value) -> Value {
    let tags = report["tags"].as_object().unwrap();
    tags.iter().map(|(tag, counts)| (tag.clone(), counts["messages"].clone())).collect()
}

#[test]
fn radio_frames_and_packet_dumps_are_cut_into_their_records() {
    for (name, flags, tags) in [
        (
            "evn-sample.vdif",
            "--length u32@8[23:0]*8 --tag u32@12[25:16]",
            (0..8).map(|tag| (tag.to_string(), 2)).collect(),
        ),
        (
            "ouster-lidar.pcap",
            "--header 24 --length u32@8+16 --tag u16be@52",
            json!({"0": 1, "7502": 8, "7503": 2}),
        ),
    ] {
        let (path, scratch) = (data_file(name), Scratch::new());
        let capture = scratch.path("capture");
        let (receiver, url) = recv("tcp", &["--out", &capture, "--format", "capture"]);
        send(&url, &Vec::from_iter(flags.split(' ').chain([&*path]))).success();
        receiver.success();
        let report = netio(&["inspect", &capture, "--json"]).success().json();
        assert_eq!(messages_by_tag(&report), tags);
        assert!(replay(&[&capture, "--format", "capture"]).1 == fs::read(path).unwrap());
    }
}

#[test]
fn a_header_is_a_message_of_each_pass_and_only_chooses_among_tags() {
    let scratch = Scratch::new();
    let input = scratch.file("input", b"HEAD\x13a\x24bc\x33d");
    let cut = [&*input, "--header", "4", "--length", "u8@0[3:0]-1", "--tag", "u8@0[7:4]"];
    let (sent, all) = replay(&[&cut[..], &["--repeat", "2", "--count-tags"]].concat());
    assert_eq!(all, fs::read(&input).unwrap().repeat(2));
    assert_eq!(messages_by_tag(&sent.json()), json!({"0": 2, "1": 2, "2": 2, "3": 2}));
    let (sent, some) = replay(&[&cut[..], &["--only", "1", "--only", "3-9"]].concat());
    assert_eq!((sent.count("messages"), &some[..]), (2, &b"\x13a\x33d"[..]));

    let (receiver, url) = recv("tcp", &[]);
    send(&url, &[&input, "--header", "12"]).exit(1).says(&["byte 0", "cut off", "12"]);
    assert_eq!(receiver.success().stdout, b"");
}

fn capture_at(milliseconds: &[u64]) -> Vec<u8> {
    let record = |time: &u64| {
        [&[0; 8][..], &(time * 1_000_000).to_le_bytes(), b"\x01\0\0\0\0\0\0\0x"].concat()
    };
    let records = milliseconds.iter().flat_map(record);
    b"NETIOCAP\x01\0\0\0\0\0\0\0".iter().copied().chain(records).collect()
}

#[test]
fn a_paced_replay_takes_its_time() {
    let scratch = Scratch::new();
    let input = scratch.file("capture", capture_at(&[9000, 9100, 0, 50, 9200]));
    for (rate, least) in [("20/s", 450), ("30B/s", 300), ("recorded", 400)] {
        let (sent, arrived) = replay(&[&input, "--format=capture", "--repeat=2", "--rate", rate]);
        assert_eq!(arrived, [b'x'; 10]);
        assert!(sent.json()["seconds"].as_f64().unwrap() * 1e3 >= f64::from(least), "{rate}");
    }
}

#[test]
fn a_signal_ends_a_pause_and_keeps_what_a_pipe_has_given() {
    let scratch = Scratch::new();
    for (input, rest) in [(&*scratch.file("input", "abc"), &b""[..]), ("-", b"bc")] {
        let (mut receiver, url) = recv("tcp", &[]);
        let mut sender = send(&url, &[input, "--size", "1", "--rate", "0.001/s"]);
        sender.feed(b"abc");
        receiver.expect_output(b"a");
        let start = Instant::now();
        sender.signal(Signal::TERM);
        assert!(sender.exit(0).at - start < Duration::from_secs(10));
        assert_eq!(receiver.success().stdout, rest);
    }
}

#[test]
fn a_capture_that_is_sent_as_raw_bytes_draws_one_warning() {
    let (sent, arrived) = replay(&[GOLDEN, "--size", "3", "--repeat", "2"]);
    assert_eq!(sent.stderr.matches("--format capture").count(), 1);
    assert_eq!(arrived, fs::read(GOLDEN).unwrap().repeat(2));
    assert!(!replay(&[GOLDEN, "--format", "capture"]).0.stderr.contains("warn"));
}

#[test]
fn inspect_counts_a_capture_and_lists_its_messages() {
    let scratch = Scratch::new();
    let timed = scratch.file("timed", capture_at(&[2000, 0, 500, 3000]));
    let expected = json!({
        "ok": true, "complete": true, "messages": 4, "bytes": 4, "seconds": 2.5,
        "tags": {"0": {"messages": 4, "bytes": 4}},
    });
    assert_eq!(netio(&["inspect", &timed, "--json", "--dump"]).success().json(), expected);
    let text = String::from_utf8(netio(&["inspect", GOLDEN, "--dump"]).success().stdout).unwrap();
    let first = "16 2023-11-14T22:13:20.123456789Z tag 7 status 0 length 5: 68 65 6c 6c 6f\n";
    assert!(text.starts_with(first) && text.contains("\n3 messages, 9 B"), "{text}");
}

#[test]
fn inspect_gives_the_counts_before_a_cut_wherever_it_is() {
    let (scratch, golden) = (Scratch::new(), fs::read(GOLDEN).unwrap());
    let absurd = [&golden[..61], &[255; 4], &golden[65..]].concat();
    for (bytes, messages, words) in [
        (&golden[..golden.len() - 1], 2, "byte 69 is cut off"),
        (&golden[..50], 1, "byte 45 is cut off"),
        (&absurd, 1, "byte 45 is cut off"),
        (&golden[..12], 0, "header is cut off at byte 12"),
        (b"", 0, "not a capture"),
    ] {
        let ended = netio(&["inspect", &scratch.file("cut", bytes), "--json"]).exit(1);
        assert_eq!((ended.count("messages"), &ended.json()["complete"]), (messages, &json!(false)));
        ended.says(&[words]);
    }
}
