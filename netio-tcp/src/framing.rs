//! How frames lie in the stream: each behind its length, a little-endian `u32`.

/// The bytes of length before each frame.
pub const PREFIX: usize = size_of::<u32>();
