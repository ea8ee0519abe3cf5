//! `netio sub` as a recorder: directories, several publishers, many runs and rotation.

use std::fs;
use std::process::Command;
use std::time::Duration;

use netio::pubsub::Tags;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;
use crate::pubsub::{publish, subscribe};
use crate::transfer::records;

const PATIENCE: Duration = Duration::from_secs(60);

/// The names and contents of the files in a folder, in the order of their names.
fn files(folder: &str) -> Vec<(String, Vec<u8>)> {
    let read = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
    };
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().flatten().map(read));
    files.sort();
    files
}

fn texts(folder: &str) -> Vec<String> {
    let text = |(name, bytes)| format!("{name}: {}", String::from_utf8(bytes).unwrap());
    files(folder).into_iter().map(text).collect()
}

/// Records of 100 bytes, each of which tells its tag, run and number.
fn readout(tag: u8, run: u8) -> Vec<u8> {
    (0..200).flat_map(|number| [tag, run, number, 0].repeat(25)).collect()
}

#[test]
fn a_recorder_that_knows_only_a_directory_has_every_record_of_three_runs_once(scheme: &str) {
    let [scratch, directory, out] = [(); 3].map(|()| Scratch::new());
    let (directory, template) = (directory.path(""), out.path("run{run}-{part}.cap"));
    let recorder = netio(&[
        "sub",
        "--directory",
        &directory,
        "--tags=1-3",
        "--runs=3",
        "--rotate=16k",
        "--json",
        "--format=capture",
        "--connect-timeout=60s",
        "--out",
        &template,
    ]);
    // Two publishers are programs that keep their links. The third starts anew for each run.
    let net = netio::start(netio::Config::default()).unwrap();
    let mut lasting = [1, 2].map(|tag| {
        let publisher = net.publisher(any_url(scheme), drop).unwrap();
        publisher.announce(netio::pubsub::Folder::new(&directory), Tags::from(tag)).unwrap();
        publisher
    });
    for run in 7..10 {
        for (tag, publisher) in (1..).zip(&mut lasting) {
            publisher.wait_subscribers(1, PATIENCE).unwrap();
            publisher.begin_run(run.into(), b"", PATIENCE).unwrap();
            for record in readout(tag, run).chunks(100) {
                publisher.publish(u64::from(tag), record, PATIENCE).unwrap();
            }
            publisher.end_run(run.into(), PATIENCE).unwrap();
        }
        let (input, run) = (scratch.file("input", readout(3, run)), run.to_string());
        let flags = [&input, "--size=100", "--tag=3", "--offer=3", "--directory", &directory];
        publish(&any_url(scheme), &[&flags[..], &["--run", &run]].concat()).0.success();
    }
    let recorded = recorder.success();
    assert_eq!(["runs", "messages", "gaps"].map(|key| recorded.count(key)), [3, 1800, 0]);
    assert!(!recorded.stderr.contains("warn"), "{}", recorded.stderr);

    let files = files(&out.path(""));
    assert_eq!(files.len() as u64, recorded.count("files"));
    assert!(files.iter().all(|(_, bytes)| bytes.len() <= 16 << 10));
    for run in 7..10 {
        let parts = files.iter().filter(|(name, _)| name.starts_with(&format!("run{run}-")));
        let names = (0..5).map(|part| format!("run{run}-{part:08}.cap"));
        assert!(parts.clone().map(|(name, _)| name.clone()).eq(names));
        for tag in 1..=3 {
            let all = parts.clone().flat_map(|(_, bytes)| records(bytes));
            let payloads = all.filter(|record| record.0 == u64::from(tag)).map(|record| record.3);
            assert!(payloads.flatten().eq(&readout(tag, run)), "tag {tag} of run {run} differs");
        }
    }
}

#[test]
fn a_run_ends_when_it_has_ended_at_every_publisher() {
    let out = Scratch::new();
    let [(mut quick, first), (mut slow, second)] =
        [(); 2].map(|()| publish(&any_url("tcp"), &["--size=1", "--run=1"]));
    let flags = [&*second, "--runs=all", "--json", "--out", &out.path("{run}")];
    let recorder = subscribe(&first, "all", &flags);
    quick.feed(b"a");
    quick.success();
    // It is in its next run while the other is still in the first.
    let (mut quick, _) = publish(&first, &["--run=2"]);
    quick.feed(b"c");
    quick.success();
    slow.feed(b"b");
    slow.success();
    recorder.signal(Signal::TERM);
    let recorded = recorder.success();
    assert_eq!((recorded.count("runs"), recorded.count("gaps")), (1, 0));
    assert_eq!(texts(&out.path("")), ["1: ab", "2: c"]);
}

#[test]
fn a_recorder_keeps_the_other_publishers_when_one_dies() {
    let [(mut lasting, first), (mut dying, second)] =
        [(); 2].map(|()| publish(&any_url("tcp"), &["--size=1"]));
    let flags = [&*second, "--peer-timeout=2s", "--connect-timeout=2s"];
    let mut recorder = subscribe(&first, "all", &flags);
    dying.feed(b"a");
    recorder.expect_output(b"a");
    drop(dying);
    assert!(
        recorder.line("warn: ").contains(&second)
            && recorder.line("warn: ").contains("cannot reach")
    );
    lasting.feed(b"b");
    lasting.success();
    assert_eq!(recorder.exit(1).stdout, b"b");
}

#[test]
fn a_publisher_that_is_killed_in_mid_run_is_followed_to_its_new_port_and_the_run_fails() {
    let scratch = Scratch::new();
    let directory = scratch.path("");
    let start = |run| {
        publish(&any_url("tcp"), &["--size=1", run, "--offer=0", "--directory", &directory]).0
    };
    let mut killed = start("--run=5");
    let flags = ["--tags=0", "--runs=2", "--peer-timeout=2s", "--connect-timeout=2s"];
    let mut recorder = netio(&[&["sub", "--directory", &directory], &flags[..]].concat());
    killed.feed(b"a");
    recorder.expect_output(b"a");
    drop(killed);
    // The successor has made the next run before the old link is found dead.
    let mut successor = start("--run=6");
    successor.feed(b"b");
    successor.success();
    assert_eq!(recorder.exit(1).says(&["runs 2,", "silent"]).stdout, b"b");
}

#[test]
fn a_run_without_a_begin_marker_gets_its_number_at_its_end() {
    let (out, net) = (Scratch::new(), netio::start(netio::Config::default()).unwrap());
    let mut publisher = net.publisher(any_url("tcp"), drop).unwrap();
    let flags = ["--runs=2", "--out", &out.path("{run}.raw")];
    let recorder = subscribe(&publisher.address().to_string(), "all", &flags);
    publisher.wait_subscribers(1, PATIENCE).unwrap();
    for (run, data) in [(4, b"a"), (5, b"b")] {
        publisher.publish(0, data, PATIENCE).unwrap();
        publisher.end_run(run, PATIENCE).unwrap();
    }
    recorder.success();
    assert_eq!(texts(&out.path("")), ["4.raw: a", "5.raw: b"]);
}

#[test]
fn rotation_by_time_goes_on_after_the_parts_that_exist() {
    let out = Scratch::new();
    out.file("00000000", "old");
    let (mut publisher, url) = publish(&any_url("tcp"), &["--size=1"]);
    let recorder = subscribe(&url, "all", &["--rotate=50ms", "--out", &out.path("{part}")]);
    publisher.feed(b"a");
    until("it is written", || fs::read(out.path("00000001")).is_ok_and(|bytes| bytes == b"a"));
    std::thread::sleep(Duration::from_millis(50));
    publisher.feed(b"b");
    publisher.success();
    recorder.success().says(&["earlier parts exist"]);
    assert_eq!(texts(&out.path("")), ["00000000: old", "00000001: a", "00000002: b"]);

    let taken = out.file("run0", "old");
    let (_publisher, url) = publish(&any_url("tcp"), &[]);
    subscribe(&url, "all", &["--out", &out.path("run{run}")]).exit(1).says(&["not overwritten"]);
    assert_eq!(fs::read(taken).unwrap(), b"old");
}

#[test]
fn a_full_disk_leaves_whole_files_and_exact_counts() {
    let on_small_disk = "mount -t tmpfs -o size=1m none \"$DISK\" || exit 9
        \"$@\"; code=$?; cp \"$DISK\"/* \"$KEPT\"; exit $code";
    let under_a_limit = "ulimit -f 1000; \"$@\"; code=$?; cp \"$DISK\"/* \"$KEPT\"; exit $code";
    if !Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|end| end.success()) {
        skip("no private mounts");
    }
    // The disk fills within a file, or at the header of a new one.
    for (script, rotate, cause) in [
        (on_small_disk, "300k", "No space"),
        (on_small_disk, "4k", "No space"),
        (under_a_limit, "1GiB", "too large"),
    ] {
        let [scratch, disk, kept] = [(); 3].map(|()| Scratch::new());
        let input = scratch.file("input", noise(3_000_000));
        let (publisher, url) = publish(&any_url("tcp"), &[&input, "--size=1000"]);
        let mut command = Command::new("unshare");
        command.args(["-rm", "sh", "-c", script, "sh", NETIO, "sub", &url, "--tags=all", "--json"]);
        command.args(["--format=capture", "--rotate", rotate, "--out", &disk.path("{part}")]);
        command.env("DISK", disk.path("")).env("KEPT", kept.path(""));
        let recorded = Process::start(&mut command).exit(1).says(&[cause]);
        let files = files(&kept.path(""));
        let written = Vec::from_iter(files.iter().flat_map(|file| records(&file.1)).map(|it| it.3));
        assert_eq!(written.len() as u64, recorded.count("messages"));
        assert!(!written.is_empty() && noise(3_000_000).starts_with(&written.concat()));
        assert!(publisher.exit(1).count("delivered") <= recorded.count("messages"));
    }
}

#[test]
fn list_shows_who_is_there_and_passes_over_other_files() {
    let scratch = Scratch::new();
    let directory = scratch.path("");
    let flags = ["--directory", &directory, "--offer=1,5-9", "--offer=2", "--name=crate \x1b[2J"];
    let (publisher, url) = publish(&any_url("tcp"), &flags);
    scratch.file("half.json", "{\"address\": \"tcp://12");
    let listed = netio(&["list", &directory, "--json"]).success();
    let entry = json!({"address": url, "name": r"crate \u{1b}[2J", "tags": "1-2,5-9"});
    assert_eq!(listed.json()["publishers"], json!([entry]));
    assert_eq!(listed.stderr.matches("half.json").count(), 1);
    let text = String::from_utf8(netio(&["list", &directory]).success().stdout).unwrap();
    assert!(text.contains(&url) && !text.contains('\x1b'), "{text}");

    let other_tags = ["sub", "--directory", &directory, "--tags=3-4", "--connect-timeout=300ms"];
    netio(&other_tags).exit(1).says(&["no publisher", "tags 3-4"]);
    publisher.signal(Signal::TERM);
    publisher.exit(1);
    assert_eq!(netio(&["list", &directory, "--json"]).success().json()["publishers"], json!([]));
    netio(&["list", &scratch.path("missing")]).exit(1).says(&["missing"]);
}
