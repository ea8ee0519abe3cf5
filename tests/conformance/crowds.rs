//! Many links at once.
