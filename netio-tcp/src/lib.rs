//! The netio backend for kernel TCP.
