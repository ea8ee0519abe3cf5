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

// A C pointer crosses threads unchecked, so this holds the handles to what the header allows.
// A reactor and an event say for themselves why they may.
const _: () = {
    const fn for_many_threads<T: Send + Sync>() {}
    const fn for_one_at_a_time<T: Send>() {}
    for_many_threads::<config::netio_config>();
    for_many_threads::<peer::netio_peer>();
    for_many_threads::<receive::netio_inbox>();
    for_many_threads::<receive::netio_listener>();
    for_many_threads::<receive::netio_receiver>();
    for_many_threads::<ring::netio_ring>();
    for_many_threads::<rpc_client::netio_rpc_client>();
    for_many_threads::<subscriber::netio_subscriber>();
    for_many_threads::<(netio::Handle, netio::Page, netio::Region, netio::rpc::Reply)>();
    for_one_at_a_time::<publisher::netio_publisher>();
    for_one_at_a_time::<rpc_server::netio_responder<'static>>();
    for_one_at_a_time::<watch::netio_watch>();
    for_one_at_a_time::<(netio::ReactorThread, netio::Reservation<'static>, netio::Sender)>();
};
