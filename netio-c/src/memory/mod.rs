//! Regions, rings, slots and spans, for sending and receiving without copies.

pub(crate) mod producer;
pub(crate) mod region;
pub(crate) mod region_handle;
pub(crate) mod ring;
pub(crate) mod slots;
pub(crate) mod span;
