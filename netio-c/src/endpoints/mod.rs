//! Listeners, receivers and senders.

pub(crate) mod listener;
pub(crate) mod sender;
