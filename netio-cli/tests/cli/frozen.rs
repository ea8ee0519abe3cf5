//! The names that scripts rely on. These lists may grow, but no name ever leaves them.

use std::fs;

use serde_json::Value;

use crate::harness::*;

const EVERYWHERE: &str = "config connect-timeout peer-timeout close-timeout flush-interval \
    page-size window pool-size max-message wait key-file json count-tags metrics stats-csv \
    stats-interval verbose name checksum max-peers";
const INPUT: &str = "size length tag format zero-copy repeat header only rate";
const MEASURE: &str = "local cpus size duration zero-copy links tags depth defaults worker";

#[test]
fn every_command_keeps_its_flags() {
    let check = |command: &str, flags: &[&str]| {
        let arguments: Vec<_> = command.split(' ').chain(["--help"]).collect();
        let help = String::from_utf8(netio(&arguments).success().stdout).unwrap();
        let listed = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let listed: Vec<_> =
            listed.filter_map(|line| line.split("--").nth(1)?.split([' ', '.']).next()).collect();
        for flag in flags.iter().chain([&EVERYWHERE]).flat_map(|list| list.split(' ')) {
            assert!(listed.contains(&flag), "`netio {command}` has lost --{flag}");
        }
    };
    check("send", &[INPUT]);
    check("pub", &[INPUT, "subscribers run require directory offer"]);
    check("recv", &["out format senders"]);
    check("sub", &["out format tags lossy latest directory runs rotate"]);
    check("push", &[INPUT, "workers"]);
    check("pull", &["out format depth"]);
    check("list", &[]);
    check("inspect", &["dump"]);
    check("perf mesh", &["directory rank ranks size duration zero-copy defaults plot"]);
    check("info", &[]);
    check("perf serve", &[]);
    check("perf sweep", &["local cpus sizes duration csv plot"]);
    for job in ["stream", "pingpong", "pubsub", "rpc", "read", "write"] {
        check(&format!("perf {job}"), &[MEASURE]);
    }
}

fn has(object: &Value, paths: &str) {
    for path in paths.split_whitespace() {
        assert!(object.pointer(&format!("/{path}")).is_some(), "{object} has lost {path}");
    }
}

#[test]
fn every_report_keeps_its_keys_and_columns() {
    let scratch = Scratch::new();
    let (input, out, csv) = (scratch.file("in", "data"), scratch.path("out"), scratch.path("csv"));
    let moved = |process: Process, own: &str| {
        has(
            &process.success().json(),
            &format!("ok messages bytes resumes corrupt_frames stalls copied_bytes seconds {own}"),
        )
    };

    let (receiver, url) = recv("tcp", &["--out", &out, "--json", "--stats-csv", &csv]);
    moved(
        send(&url, &[&input, "--json", "--count-tags"]),
        "delivered delivered_bytes unconfirmed tags/0/messages tags/0/bytes",
    );
    moved(receiver, "peers_closed peers_lost refused_frames");
    assert!(fs::read_to_string(csv).unwrap().starts_with(
        "time,peer,address,state,submitted,submitted_bytes,delivered,delivered_bytes,received,\
         received_bytes,dropped,resumes,blocked_on_credit_s,blocked_on_transport_s,page_fill,\
         pool_free,refused_frames,name,corrupt_frames,stalls"
    ));

    let (publisher, url) = netio(&["pub", &any_url("tcp"), &input, "--json"]).listening();
    moved(
        netio(&["sub", &url, "--tags", "all", "--out", &out, "--json"]),
        "dropped gaps runs aborted",
    );
    moved(
        publisher,
        "no_subscribers delivered unconfirmed unconfirmed_lossy dropped run subscribers/0/name subscribers/0/held_up_s",
    );

    let (pusher, url) = netio(&["push", &any_url("tcp"), &input, "--json"]).listening();
    moved(netio(&["pull", &url, "--out", &out, "--json"]), "repeated");
    moved(pusher, "done repeated failed unsettled workers_lost");

    has(
        &netio(&["info", "--json"]).success().json(),
        "version libfabric schemes/0/scheme schemes/0/usable schemes/0/provider \
         limits/locked_memory limits/descriptors limits/huge_pages limits/huge_pages_free \
         limits/huge_page_size",
    );
    has(&netio(&["send", "--json"]).exit(2).json(), "ok error");
}
