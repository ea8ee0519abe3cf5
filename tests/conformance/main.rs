//! One suite for every backend, through the public API. `harness` says how to choose the schemes.

mod harness;

mod closing;
mod data;
mod flushing;
mod providers;
mod zero_copy;
mod rpc;
