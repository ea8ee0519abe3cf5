//! Tests of the `netio` binary, as separate processes.
//!
//! `NETIO_TEST_SCHEMES` (default: the four on TCP) and `NETIO_TEST_HOST` (default 127.0.0.1) say
//! where they run, and `NETIO_DATA` where the detector files are. A test that lacks something says
//! that it was skipped, and fails instead if `CI` is set; `scripts/test-tools` fetches the tools.
//! `scripts/soak` and `scripts/chaos` run the ignored tests.

mod chaos;
mod faults;
mod frozen;
mod harness;
mod monitoring;
mod namespace;
mod network;
mod perf;
mod pubsub;
mod soak;
mod starting;
mod stopping;
mod transfer;
mod usage;
