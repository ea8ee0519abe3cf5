//! The C ABI of netio. The comments on its items become those of `include/netio.h`.
//!
//! A C pointer arrives as an `Option` of a reference or a box, so most functions are safe code,
//! and none can forget the null check. What C promises in return is at the top of the header.
//!
//! Each module below imports only from those above it. A new pattern is a file in `patterns`, and
//! its event kinds are added in `events::event`.

#![allow(non_camel_case_types)]

mod base;

mod runtime;

mod memory;

mod events;

mod endpoints;

mod patterns;
