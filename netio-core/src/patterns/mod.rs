//! The built-in patterns. They use only what a user's own pattern could, which
//! `tests/public_patterns.rs` proves by compiling them outside this crate.

pub mod events;
pub mod group;
mod open;
mod open_work;
pub mod pubsub;
pub mod rpc;
mod wait;
pub mod work;
