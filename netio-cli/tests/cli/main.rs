//! Tests of the `netio` binary, as separate processes.
//!
//! A test with a parameter, `fn name(scheme: &str)`, is one test for each scheme.
//! `NETIO_TEST_SCHEMES` (default: the four on TCP) and `NETIO_TEST_HOST` (default 127.0.0.1) say
//! where they run, and `NETIO_DATA` where the detector files are.
//!
//! A test never returns early, which would count as a pass. `only_if` ends it as ignored where it
//! does not apply. `skip` does so where the host lacks something, and fails instead if `CI` is set;
//! `scripts/test-tools` fetches the tools. `scripts/soak` and `scripts/chaos` run the `#[ignore]`d.

#![allow(
    unexpected_cfgs,
    reason = "`#[test]` uses inventory, which names systems unknown to rustc"
)]

#[macro_use]
extern crate netio_test;

mod chaos;
mod control_room;
mod faults;
mod frozen;
mod harness;
mod mesh;
mod monitoring;
mod namespace;
mod network;
mod perf;
mod pubsub;
mod recording;
mod replay;
mod soak;
mod starting;
mod stopping;
mod transfer;
mod usage;
mod work;

fn main() -> std::process::ExitCode {
    if let Ok(url) = std::env::var("NETIO_TEST_SERVE") {
        faults::serve_with_a_child(&url);
    }
    let schemes = netio_test::schemes(harness::TCP_SCHEMES);
    // Each process has a watchdog of its own.
    netio_test::Suite { schemes, watchdog: std::time::Duration::MAX, serial: false }.run()
}
