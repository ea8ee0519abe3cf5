//! One suite for every backend, through the public API. `harness` says how to write a test.

#![allow(
    unexpected_cfgs,
    reason = "`#[test]` uses inventory, which names systems unknown to rustc"
)]

#[macro_use]
extern crate netio_test;

mod harness;

mod addresses;
mod admission;
mod by_address;
mod callers;
mod cards;
mod checksums;
mod closing;
mod crowds;
mod data;
mod events;
mod fairness;
mod flushing;
mod forking;
mod group;
mod host_libfabric;
mod in_place;
mod isolated;
mod misuse;
mod names;
mod overload;
mod paths;
mod pattern;
mod process;
mod providers;
mod pubsub;
mod reactor;
mod recovery;
mod remote;
mod rpc;
mod settings;
mod shared_memory;
mod waiting;
mod work;
mod zero_copy;

fn main() -> std::process::ExitCode {
    harness::run(false)
}
