//! An RPC client's table of calls, against a plain model.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netio_core::fuzz::rpc(bytes));
