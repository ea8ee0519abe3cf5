//! A completion queue, with the sends, receives, reads and writes that report to it.

mod poll;
mod queue;
mod receive;
mod send;
mod shares;
mod slots;
mod target;
mod transfer;
mod visit;

pub(crate) use queue::Operations;
pub(crate) use send::Destination;
pub(crate) use target::ReceiveTarget;
