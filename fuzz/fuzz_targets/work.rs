//! What workers say to a dispatcher. Each item must still be settled once.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netio_core::fuzz::work(bytes));
