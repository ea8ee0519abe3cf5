//! `netio perf mesh`.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;
use crate::namespace::Namespace;

const BRIEF: [&str; 5] = ["--json", "--duration", "200ms", "--connect-timeout", "60s"];

fn mesh<'a>(netio: &'a mut Command, url: &str, directory: &str) -> &'a mut Command {
    netio.args(["perf", "mesh", url, "--directory", directory]).args(BRIEF)
}

fn start_rank(url: &str, directory: &str, [rank, ranks]: [usize; 2], flags: &[&str]) -> Process {
    let place = [format!("--rank={rank}"), format!("--ranks={ranks}")];
    Process::start(mesh(&mut Command::new(NETIO), url, directory).args(place).args(flags))
}

#[track_caller]
fn check_report(report: &Value, ranks: u64) {
    let pairs = report["pairs"].as_array().unwrap();
    let ends = |pair: &Value| (pair["from"].as_u64().unwrap(), pair["to"].as_u64().unwrap());
    let all = (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to)));
    assert!(pairs.iter().map(ends).eq(all.filter(|(from, to)| from != to)), "{report}");
    let rates = || pairs.iter().map(|pair| pair["bytes_per_s"].as_f64().unwrap());
    let total = report["bytes_per_s"].as_f64().unwrap();
    assert!(rates().all(|rate| rate > 0.0) && (rates().sum::<f64>() / total - 1.0).abs() < 1e-9);
    let hosts = report["hosts"].as_array().unwrap();
    assert_eq!((report["ranks"].as_u64(), hosts.len() as u64), (Some(ranks), ranks));
    for host in hosts {
        assert_eq!(host["version"], env!("CARGO_PKG_VERSION"));
        assert!(host["provider"].is_string() && host["limits"]["descriptors"].is_u64(), "{host}");
    }
}

#[test]
fn three_ranks_measure_every_pair(scheme: &str) {
    let (scratch, url) = (Scratch::new(), any_url(scheme));
    let flags = ["--size", "300k", "--zero-copy"];
    let ranks = [2, 1, 0].map(|rank| start_rank(&url, &scratch.path("new"), [rank, 3], &flags));
    let [_, other, first] = ranks.map(Process::success);
    check_report(&first.json(), 3);
    assert_eq!(first.count("checked_bytes"), 6 * 4 * (300 << 10));
    assert_eq!((other.count("rank"), other.json().get("pairs")), (1, None));
    assert_eq!(fs::read_dir(scratch.path("new")).unwrap().count(), 0);
}

#[test]
fn mpirun_starts_four_ranks_and_one_reports() {
    if tool("mpirun").arg("--version").output().is_err() {
        skip("mpirun is missing; scripts/test-tools fetches it");
    }
    let (scratch, network) = (Scratch::new(), Namespace::new());
    let (mut mpirun, plot) = (network.enter("mpirun"), scratch.path("mesh.svg"));
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "4"]);
    mpirun.args(["--host", "localhost:4", "--mca", "oob_tcp_if_include", "lo"]);
    mpirun.args(["--mca", "btl_tcp_if_include", "lo", NETIO]).env("TMPDIR", scratch.path(""));
    // What a batch job's script would leave in the environment.
    mpirun.envs([("SLURM_PROCID", "0"), ("SLURM_NTASKS", "1")]);
    mesh(&mut mpirun, "127.0.0.1:0", &scratch.path("meet")).args(["--plot", &plot]);
    check_report(&Process::start(&mut mpirun).success().json(), 4);
    let picture = fs::read_to_string(plot).unwrap();
    assert!(picture.starts_with("<svg") && picture.contains("4 ranks"));
}

#[test]
fn four_ranks_reach_each_other_across_network_namespaces() {
    let (scratch, (_switch, hosts)) = (Scratch::new(), Namespace::switched());
    let start = |(rank, host): (usize, &Namespace)| {
        // Two launchers' variables, in turn.
        let [own, count] = [["SLURM_PROCID", "SLURM_NTASKS"], ["PMI_RANK", "PMI_SIZE"]][rank % 2];
        let mut netio = host.enter(NETIO);
        netio.env(own, rank.to_string()).env(count, "4");
        Process::start(mesh(&mut netio, &format!("{}:7000", host.host), &scratch.path("")))
    };
    let ranks = Vec::from_iter(hosts.iter().enumerate().map(start));
    let report = Vec::from_iter(ranks.into_iter().map(Process::success))[0].json();
    check_report(&report, 4);
    assert_eq!(report["hosts"][3]["address"], "tcp://10.7.0.4:7000");
}

#[test]
fn what_an_earlier_mesh_or_a_stranger_left_in_the_folder_is_passed_over() {
    let (receiver, other_program) = recv("tcp", &[]);
    for (left, warnings) in [(format!("{other_program}\n"), 0), ("x".repeat(5000), 1)] {
        let scratch = Scratch::new();
        scratch.file("mesh-rank-0.url", left);
        let start = |rank| start_rank("127.0.0.1:0", &scratch.path(""), [rank, 2], &[]);
        let (early, _) = start(1).listening();
        if warnings > 0 {
            early.line("warn: skipping");
        }
        check_report(&start(0).success().json(), 2);
        assert!(!early.success().stderr.contains("skipping"));
    }
    receiver.signal(Signal::TERM);
    assert_eq!(receiver.success().stdout, b"");
}

#[test]
fn a_rank_that_is_missing_miscounts_or_dies_is_named() {
    let scratch = Scratch::new();
    let start = |place, flags: &[&str]| start_rank("127.0.0.1:0", &scratch.path(""), place, flags);
    start([1, 2], &["--connect-timeout=200ms"]).exit(1).says(&["cannot find rank 0"]);
    start([0, 3], &["--connect-timeout=200ms"]).exit(1).says(&["rank 1, 2 to join"]);

    let csv = scratch.path("csv");
    let long = ["--duration=1h", "--peer-timeout=2s", "--stats-interval=20ms", "--stats-csv", &csv];
    let first = start([0, 3], &long);
    start([1, 4], &[]).exit(1).says(&["counts 3 ranks", "counts 4"]);
    let [second, third] = [1, 2].map(|rank| start([rank, 3], &long[..2]));
    let has_traffic = |row: &str| row.split(',').nth(9).is_some_and(|received| received.len() > 6);
    until("data flows", || fs::read_to_string(&csv).unwrap().lines().skip(1).any(has_traffic));
    drop(third);
    for survivor in [first, second] {
        survivor.exit(1).says(&["lost rank 2"]);
    }
}
