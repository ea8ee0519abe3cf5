//! Listeners, receivers and senders.

pub(crate) mod destination;
pub(crate) mod destinations;
pub(crate) mod listener;
pub(crate) mod sender;
