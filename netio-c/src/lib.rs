//! The C ABI of netio. The comments on its items become those of `include/netio.h`.
//!
//! A C pointer arrives as an `Option` of a reference or a box, so most functions are safe code,
//! and none can forget the null check. What C promises in return is at the top of the header.

#![allow(non_camel_case_types)]

#[macro_use]
mod boundary;
mod status;

mod config;
mod logging;
mod reactor;

mod callback;
mod event;
mod parcel;
mod receive;

mod peer;
mod sender;
mod zero_copy;

mod ring;

mod publisher;
mod subscriber;

mod rpc_client;
mod rpc_server;

mod counters;
mod watch;
