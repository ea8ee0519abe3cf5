//! Regions, rings and spans, for zero-copy sends.

pub(crate) mod region;
pub(crate) mod region_handle;
pub(crate) mod ring;
pub(crate) mod span;
