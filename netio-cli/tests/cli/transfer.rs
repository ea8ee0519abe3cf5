//! Data crosses unchanged, and is counted.

use std::collections::BTreeMap;
use std::fs;

use crate::harness::*;

pub struct Readout {
    pub name: &'static str,
    pub flags: &'static [&'static str],
    pub records: u64,
    lengths: (usize, usize),
    pub tags: &'static [u64],
}

pub const READOUTS: [Readout; 2] = [
    Readout {
        name: "alice-its-12-links.raw",
        flags: &["--length", "u16@8", "--tag", "u8@12"],
        records: 78,
        lengths: (80, 5152),
        tags: &[6, 6, 6, 6, 6, 6, 6, 6, 8, 6, 8, 8],
    },
    Readout {
        name: "lcls-timetool.xtc2",
        flags: &["--length", "u32@20+12"],
        records: 1326,
        lengths: (224, 26156),
        tags: &[1326],
    },
];

pub const MODES: [&[&str]; 2] = [&[], &["--zero-copy"]];

/// Tag, arrival time, status and payload. Written from the format's description alone.
type Record<'a> = (u64, u64, u8, &'a [u8]);

pub fn records(capture: &[u8]) -> Vec<Record<'_>> {
    let mut rest = capture.strip_prefix(b"NETIOCAP\x01\0\0\0\0\0\0\0").expect("a capture header");
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let mut found = Vec::new();
    while let Some((head, tail)) = rest.split_at_checked(24) {
        let payload;
        (payload, rest) = tail.split_at(number(&head[16..20]) as usize);
        assert_eq!(head[21..], [0; 3]);
        found.push((number(&head[..8]), number(&head[8..16]), head[20], payload));
    }
    assert!(rest.is_empty());
    found
}

/// Sends a file, checks both summaries, and returns what the receiver wrote.
fn cross(scheme: &str, format: &str, flags: &[&str], messages: u64) -> Vec<u8> {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let (receiver, url) = recv(scheme, &["--out", &out, "--format", format, "--json"]);
    let (sent, received) = (send(&url, flags).success(), receiver.success());
    assert_eq!((sent.count("messages"), sent.balance()), (messages, 0));
    assert_eq!(
        (received.count("messages"), received.count("bytes")),
        (messages, sent.count("bytes"))
    );
    assert_eq!((received.count("peers_closed"), received.count("peers_lost")), (1, 0));
    assert_eq!((sent.count("resumes"), received.count("resumes")), (0, 0));
    fs::read(out).unwrap()
}

#[test]
fn detector_files_cross_unchanged_directly_and_by_way_of_a_capture(scheme: &str) {
    for readout in &READOUTS {
        let path = data_file(readout.name);
        let (original, scratch) = (fs::read(&path).unwrap(), Scratch::new());
        for mode in MODES {
            let flags = [&[&*path], readout.flags, mode].concat();
            assert!(cross(scheme, "raw", &flags, readout.records) == original);

            let capture = cross(scheme, "capture", &flags, readout.records);
            let (records, mut tags) = (records(&capture), BTreeMap::new());
            records.iter().for_each(|record| *tags.entry(record.0).or_insert(0) += 1);
            assert_eq!(tags, (0..).zip(readout.tags.iter().copied()).collect());
            let lengths = || records.iter().map(|record| record.3.len());
            assert_eq!((lengths().min().unwrap(), lengths().max().unwrap()), readout.lengths);

            let file = scratch.file("capture", &capture);
            let flags = [&[&*file, "--format", "capture"], mode].concat();
            assert!(cross(scheme, "raw", &flags, readout.records) == original);
        }
    }
}

#[test]
fn the_golden_capture_replays_and_is_written_again_with_new_times(scheme: &str) {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/golden.cap");
    let golden = fs::read(path).unwrap();
    let expected: [Record<'_>; 3] = [
        (7, 1_700_000_000_123_456_789, 0, b"hello"),
        (u64::MAX, 0, 255, b""),
        (0x0102_0304_0506_0708, 1, 3, b"\x00\xff\r\n"),
    ];
    assert_eq!(records(&golden), expected);
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    for mode in MODES {
        let flags = [&[path, "--format", "capture", "--repeat", "2"], mode].concat();
        let (start, written) = (now(), cross(scheme, "capture", &flags, 6));
        for (got, wanted) in records(&written).into_iter().zip(expected.iter().cycle()) {
            assert_eq!((got.0, got.2, got.3), (wanted.0, wanted.2, wanted.3));
            assert!((start..=now()).contains(&got.1));
        }
    }
}

#[test]
fn a_message_of_64_mib_crosses_with_default_settings(scheme: &str) {
    let scratch = Scratch::new();
    let bytes = &noise(1_000_003).repeat(68)[..64 << 20];
    let path = scratch.file("large", bytes);
    for mode in MODES {
        assert!(cross(scheme, "raw", &[&[&*path, "--size", "64MiB"], mode].concat(), 1) == bytes);
    }
}

#[test]
fn records_of_any_length_cross_from_a_pipe_through_small_pages(scheme: &str) {
    let mut random = fastrand::Rng::with_seed(1);
    let lengths: Vec<_> = (0..120).map(|n| 4 + 4 * random.usize(..1 << (n % 19))).collect();
    let record = |&len: &usize| [&(len as u32 / 4).to_be_bytes(), &noise(len - 4)[..]].concat();
    let stream = lengths.iter().map(record).collect::<Vec<_>>().concat();
    for mode in MODES {
        let scratch = Scratch::new();
        let out = scratch.path("out");
        let flags = ["--out", &out, "--format", "capture", "--page-size", "16k", "--window", "4"];
        let (receiver, url) = recv(scheme, &flags);
        let mut sender = send(&url, &[&["--length", "u32be@0*4", "--tag", "0x1f"], mode].concat());
        sender.feed(&stream);
        sender.success();
        receiver.success();
        let written = fs::read(out).unwrap();
        let records = records(&written);
        let found: Vec<_> = records.iter().map(|record| (record.0, record.3.len())).collect();
        assert_eq!(found, lengths.iter().map(|len| (31, *len)).collect::<Vec<_>>());
        assert!(records.iter().map(|record| record.3).collect::<Vec<_>>().concat() == stream);
    }
}

#[test]
fn fixed_pieces_end_with_a_shorter_one_and_an_empty_input_is_no_message(scheme: &str) {
    let scratch = Scratch::new();
    let (some, none) = (scratch.file("some", "abcdefg"), scratch.file("none", ""));
    let written = cross(scheme, "capture", &[&some, "--size", "3", "--repeat", "2"], 6);
    let pieces: Vec<_> = records(&written).iter().map(|record| record.3).collect();
    assert_eq!(pieces, [&b"abc"[..], b"def", b"g", b"abc", b"def", b"g"]);
    assert_eq!(cross(scheme, "raw", &[&none, "--repeat", "99999999999"], 0), b"");
}

#[test]
fn a_bad_record_is_named_by_its_offset_and_those_before_it_arrive() {
    let golden = include_bytes!("golden.cap");
    let mut damaged = golden.to_vec();
    damaged[45 + 22] = 1;
    let length = ["--length", "u8@0", "--max-message", "100"];
    let capture = ["--format", "capture"];
    let check = |input: &[u8], flags: &[&str], arrives: &[u8], words: &[&str]| {
        let (receiver, url) = recv("tcp", &[]);
        let mut sender = send(&url, flags);
        sender.feed(input);
        sender.stdin = None;
        assert_eq!(sender.exit(1).says(words).balance(), 0);
        assert_eq!(receiver.success().stdout, arrives);
    };
    check(b"\x02a\x03bc\x05d", &length, b"\x02a\x03bc", &["stdin", "byte 5", "cut off"]);
    check(b"\x02a\x00rest", &length, b"\x02a", &["byte 2", "too short"]);
    check(b"\x02a\xf0rest", &length, b"\x02a", &["byte 2", "240", "100"]);
    check(&golden[..golden.len() - 1], &capture, b"hello", &["byte 69", "cut off"]);
    check(&damaged, &capture, b"hello", &["byte 45", "damaged"]);
    check(b"some other kind of file", &capture, b"", &["not a capture file"]);
    check(b"NETIOCAP\x02\0\0\0\0\0\0\0", &capture, b"", &["version 2"]);
}

#[test]
fn a_message_over_the_receivers_limit_is_refused_with_both_sizes(scheme: &str) {
    let scratch = Scratch::new();
    let path = scratch.file("input", noise(5000));
    let (receiver, url) = recv(scheme, &["--max-message", "4kB"]);
    send(&url, &[&path, "--size", "4001"]).exit(1).says(&["4001", "4000"]);
    assert_eq!(receiver.success().stdout, b"");
}

#[test]
fn only_a_sender_with_the_key_is_admitted_or_counted(scheme: &str) {
    let scratch = Scratch::new();
    let (input, wrong) =
        (scratch.file("input", "data"), scratch.file("wrong", "some other secret"));
    let key = scratch.file("key", "a well-kept secret\n");
    scratch.file("edited", "\u{feff}a well-kept secret\r\n");
    let settings = scratch.file("netio.toml", "key_file = 'edited'");
    let (receiver, url) = recv(scheme, &["--key-file", &key]);
    send(&url, &[&input]).exit(1).says(&["key"]);
    send(&url, &[&input, "--config", &settings, "--key-file", &wrong]).exit(1).says(&["key"]);
    send(&url, &[&input, "--config", &settings]).success();
    assert_eq!(receiver.success().stdout, b"data");
}

#[test]
fn a_program_and_the_command_read_one_key_file_alike() {
    let scratch = Scratch::new();
    let (key, mut config) = (scratch.file("key", "a well-kept secret\n"), netio::Config::default());
    config.key = Some(netio::Key::from_file(&key).unwrap());
    let net = netio::start(config).unwrap();
    let listener = net.listen(any_url("tcp"), drop).unwrap();
    let sent = send(&listener.address().to_string(), &[&key, "--key-file", &key]).success();
    assert_eq!(sent.count("delivered"), 1);
}
