//! The ways to wait for a queue.
