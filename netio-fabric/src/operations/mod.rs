//! A completion queue, with the sends, receives, reads and writes that report to it.

mod connection;
mod credits;
mod exposed;
mod own_receives;
mod poll;
mod pull;
mod queue;
mod reads;
mod receive;
mod receive_buffers;
mod send;
mod shares;
mod slots;
mod target;
mod transfer;
mod visit;

pub(crate) use credits::RECEIVES;
pub(crate) use own_receives::{OwnReceives, SENDS};
pub(crate) use queue::Operations;
pub(crate) use send::Destination;
pub(crate) use target::ReceiveTarget;
