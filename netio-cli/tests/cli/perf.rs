//! `netio perf` runs every job and reports it whole. No test here asserts a speed.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Ended, Scratch, any_url, netio};

/// Spinning would take the cores from the tests beside this one.
fn perf(job: &str, url: &str, flags: &str) -> crate::harness::Process {
    let common = ["perf", job, url, "--duration", "500ms", "--wait", "sleep", "--json"];
    netio(&[&common[..], &Vec::from_iter(flags.split_whitespace())].concat())
}

#[track_caller]
fn check_rates(ended: &Ended, scheme: &str, size: u64) {
    let report = ended.json();
    let figure = |key: &str| report[key].as_f64().unwrap_or_else(|| panic!("no {key} in {report}"));
    assert_eq!((ended.count("size"), report["provider"].as_str()), (size, Some(scheme)));
    let (messages, rate) = (ended.count("messages") as f64, figure("messages_per_s"));
    assert!((rate * figure("seconds") / messages - 1.0).abs() < 1e-6, "{report}");
    assert!((figure("bytes_per_s") / rate / size as f64 - 1.0).abs() < 1e-6, "{report}");
}

#[test]
fn every_job_reports_consistent_figures(scheme: &str) {
    let jobs = [
        ("stream", 64, "", false),
        ("stream", 1024, "--links 5", false),
        ("stream", 65536, "--zero-copy --worker", false),
        ("stream", 300_000, "--defaults", false),
        ("pingpong", 64, "", true),
        ("pubsub", 64, "", false),
        ("rpc", 64, "--depth 1", true),
        ("rpc", 64, "--depth 64", false),
        ("work", 1024, "", false),
        ("work", 65536, "--zero-copy --depth 8", false),
        ("build", 1024, "--links 3", false),
        ("read", 65536, "", false),
        ("write", 65536, "", false),
    ];
    for (job, size, flags, has_trips) in jobs {
        let flags = format!("--local --size {size} {flags}");
        let ended = perf(job, &any_url(scheme), &flags).success();
        check_rates(&ended, scheme, size);
        let trips = ["p50", "p99", "p999"].map(|key| ended.json()["rtt_us"][key].as_f64());
        assert_eq!(trips[0].is_some(), has_trips, "{job} {flags}");
        assert!(trips.is_sorted(), "{trips:?}");
    }
}

#[test]
fn mixed_sizes_and_tags_are_checked_and_counted_at_their_mean() {
    for (job, flags) in [("stream", "--links 3"), ("pubsub", "--tags 100")] {
        let flags = format!("--local --size 40 --max-size 400 {flags}");
        let report = perf(job, &any_url("tcp"), &flags).success().json();
        let [bytes, messages] =
            ["bytes_per_s", "messages_per_s"].map(|key| report[key].as_f64().unwrap());
        assert_eq!(((bytes / messages).round(), report["max_size"].as_u64()), (220.0, Some(400)));
    }
}

#[test]
fn a_paced_stream_sends_no_message_early_and_reports_latency() {
    let ended = perf("stream", &any_url("tcp"), "--local --rate 1000").success();
    assert!(ended.count("messages") <= 501, "{}", ended.json());
    let times = ["p50", "p99", "p999"].map(|key| ended.json()["latency_us"][key].as_f64().unwrap());
    assert!(times[0] > 0.0 && times.is_sorted(), "{times:?}");
    perf("pingpong", &any_url("tcp"), "--local --rate 1000").exit(2).says(&["only for stream"]);
}

#[test]
fn one_server_takes_job_after_job() {
    let (server, url) = netio(&["perf", "serve", &any_url("tcp")]).listening();
    for job in ["stream", "pingpong", "stream"] {
        check_rates(&perf(job, &url, "--size 1k").success(), "tcp", 1024);
    }
    server.signal(Signal::TERM);
    server.exit(0);
}

#[test]
fn a_sweep_writes_a_row_for_each_size_and_a_plot() {
    let scratch = Scratch::new();
    let (csv, plot) = (scratch.path("sweep.csv"), scratch.path("sweep.svg"));
    let flags = format!("--local --sizes 64,64k --csv {csv} --plot {plot}");
    let ended = perf("sweep", &any_url("tcp"), &flags).success();
    assert_eq!(ended.json()["rows"].as_array().unwrap().len(), 2);
    let table = fs::read_to_string(csv).unwrap();
    let starts = Vec::from_iter(table.lines().map(|line| line.split(',').nth(1).unwrap()));
    assert_eq!(starts, ["size", "64", "65536"]);
    let picture = fs::read_to_string(plot).unwrap();
    assert!(picture.starts_with("<svg") && picture.contains("tcp"));
}

#[test]
fn an_impossible_load_is_bad_usage() {
    for (flags, named) in [
        ("--size 7", "--size"),
        ("--links 0", "--links"),
        ("--max-size 63", "--max-size"),
        ("--rate 0", "--rate"),
        ("--duration 0s", "--duration"),
        ("--cpus 0", "--cpus"),
        ("--cpus 99999,0", "CPU 99999"),
    ] {
        perf("stream", &any_url("tcp"), &format!("--local {flags}")).exit(2).says(&[named]);
    }
}
