//! Compile-time checks that a handle may cross threads as the header says, since C checks nothing.

/// For a handle that many threads may use at once.
pub(crate) const fn assert_shared<T: Send + Sync>() {}

/// For a handle that any thread may use, but only one at a time.
pub(crate) const fn assert_movable<T: Send>() {}
