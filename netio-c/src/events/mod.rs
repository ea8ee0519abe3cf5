//! Events, and the callbacks and queues through which they reach C.

pub(crate) mod event;
pub(crate) mod forward;
pub(crate) mod handler;
pub(crate) mod inbox;
pub(crate) mod pending;
pub(crate) mod queue;
mod queued;
pub(crate) mod reference;
pub(crate) mod storage;
pub(crate) mod tags;
pub(crate) mod unsettled;
pub(crate) mod wakeup;
