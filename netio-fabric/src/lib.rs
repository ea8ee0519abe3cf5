//! The netio backend for libfabric.
