//! What the members of a peer group tell each other.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netio_core::fuzz::group(bytes));
