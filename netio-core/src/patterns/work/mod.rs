//! Work distribution.
