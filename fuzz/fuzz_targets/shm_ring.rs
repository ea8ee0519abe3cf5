//! The records in a `shm://` ring, and the status words beside it.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    netio_shm::fuzz::ring(bytes);
});
