//! Both ends of a remote-memory exchange, with and without direct access.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netio_core::fuzz::remote(bytes));
