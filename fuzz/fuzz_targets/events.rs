//! The records of event building, and the cutting of ranges against a plain model.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netio_core::fuzz::events(bytes));
