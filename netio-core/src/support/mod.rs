//! What the core and netio's own backends have in common. The `netio` library does not export it.

pub mod handshakes;
pub mod log_limiter;
pub mod name_lock;
pub mod pace;
pub mod preload;
pub mod receive_buffer;
pub mod sealed;
