//! Sending by address.
