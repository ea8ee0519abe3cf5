//! A completion queue, with the sends, receives, reads and writes that report to it.

mod exposed;
mod poll;
mod pull;
mod queue;
mod reads;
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
