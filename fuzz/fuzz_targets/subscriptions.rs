//! Lists of tags, and a subscriber's requests, against a plain model.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netio_core::fuzz::pubsub(bytes));
