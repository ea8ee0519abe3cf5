//! Slow, paused and faulty paths.
