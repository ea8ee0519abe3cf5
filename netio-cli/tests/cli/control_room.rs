//! Required tags, named subscribers, previews, and who holds up a run.

use std::fs;
use std::io::Read;

use rustix::process::Signal;

use crate::harness::*;
use crate::monitoring::{Terminal, get};
use crate::pubsub::{publish, subscribe};

#[test]
fn a_monitor_does_not_hide_a_missing_data_handler() {
    let (mut publisher, url) =
        publish(&any_url("tcp"), &["--size=1", "--tag=u8@0", "--require=1-2"]);
    let monitor = subscribe(&url, "all", &["--lossy"]);
    let mut first = subscribe(&url, "1", &[]);
    publisher.feed(&[1, 2]);
    assert!(publisher.line("warn: the run is waiting for a lossless subscriber").ends_with('2'));
    let mut second = subscribe(&url, "2", &[]);
    first.expect_output(&[1]);
    second.expect_output(&[2]);

    // The run is held again when a handler leaves.
    second.signal(Signal::TERM);
    second.success();
    publisher.feed(&[2, 1]);
    publisher.stdin = None;
    assert_eq!(subscribe(&url, "2", &[]).success().stdout, [2]);
    assert_eq!((first.success().stdout, monitor.success().stdout), (vec![1], vec![1, 2, 2, 1]));
    assert_eq!(publisher.success().count("no_subscribers"), 0);
}

#[test]
fn with_no_subscribers_asked_for_a_publisher_runs_freely() {
    let (mut publisher, _) = publish(&any_url("tcp"), &["--size=1", "--subscribers=0"]);
    publisher.feed(b"abc");
    assert_eq!(publisher.success().count("no_subscribers"), 3);
}

#[test]
fn a_restarted_handler_replaces_its_namesake_without_the_peer_timeout(scheme: &str) {
    let (mut publisher, url) = publish(&any_url(scheme), &["--size=1", "--peer-timeout=1h"]);
    let flags = ["--name=handler", "--peer-timeout=1h"];
    let mut killed = subscribe(&url, "all", &flags);
    publisher.feed(b"a");
    killed.expect_output(b"a");
    drop(killed);
    let mut successor = subscribe(&url, "all", &flags);
    successor.line("warn: run 0 had begun");
    publisher.feed(b"b");
    successor.expect_output(b"b");
    publisher.stdin = None;
    successor.success();
    let links = publisher.exit(1).says(&["handler"]).json()["subscribers"].clone();
    for link in [&links[0], &links[1]] {
        let sent = link["delivered"].as_u64().unwrap() + link["unconfirmed"].as_u64().unwrap();
        assert_eq!((link["name"].as_str(), sent), (Some("handler"), 1));
    }
}

#[test]
fn the_live_line_the_metrics_and_the_error_name_who_holds_up_the_run() {
    let scratch = Scratch::new();
    let csv = scratch.path("csv");
    let mut terminal = Terminal::run(&format!(
        "pub 127.0.0.1:0 /dev/zero --subscribers 2 --metrics 127.0.0.1:0 --close-timeout 200ms \
         --stats-csv {csv}"
    ));
    let (url, metrics) = (terminal.after("listening on ", "\r"), terminal.after("http://", "/"));
    terminal.after("waiting for subscribers (0 of 2", ")");
    // Nobody reads what these two write.
    let _display = subscribe(&url, "all", &["--name==display", "--lossy"]);
    let _writer = subscribe(&url, "all", &["--name=writer"]);
    terminal.after("waiting for lossless subscriber \"writer\"", " ");
    let text = get(&metrics, "/metrics").1;
    let held_up = |name: &str| {
        let is_wanted = |line: &&str| line.contains("held_up") && line.contains(name);
        let line = text.lines().find(is_wanted).unwrap_or_else(|| panic!("{text}"));
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    assert!(held_up("writer") > 0.0 && held_up("display") == 0.0, "{text}");
    terminal.0.feed(b"\x03");
    let error = terminal.after("error: ", "\r");
    assert!(error.contains("writer") && !error.contains("display"), "{error}");
    terminal.0.exit(1);
    let rows = fs::read_to_string(csv).unwrap();
    assert!(rows.contains(",writer,") && rows.contains(",'=display,"), "{rows}");
}

#[test]
fn a_slow_preview_gets_the_newest_message_of_each_tag() {
    let scratch = Scratch::new();
    let message = |number: u32| [number % 2, number].map(u32::to_le_bytes).concat().repeat(128);
    let input = scratch.file("input", Vec::from_iter((0..5000).flat_map(message)));
    let flags = [&*input, "--size=1k", "--tag=u32@0", "--subscribers=2", "--page-size=4k"];
    let (publisher, url) = publish(&any_url("tcp"), &flags);
    let (mut preview, mut shown) = (subscribe(&url, "all", &["--latest"]), Vec::new());
    // The preview's output is not read until the handler has had the whole run.
    subscribe(&url, "all", &["--out", "/dev/null"]).success();
    preview.stdout.take().unwrap().read_to_end(&mut shown).unwrap();
    preview.success();
    for newest in [4998, 4999] {
        assert!(shown.chunks(1024).any(|got| got == message(newest)), "{newest} is missing");
    }
    let dropped = publisher.success().count("dropped");
    assert!(dropped > 0 && dropped + shown.len() as u64 / 1024 == 5000);
}
