//! Owning wrappers for libfabric's objects.
//!
//! Each holds its parent and whatever is bound to it, which fixes the order of destruction.
//! Only posting an operation and registering memory are `unsafe`: the provider keeps the pointer.
//! The objects are not `Send`, since a domain is opened for one thread at a time.

mod address;
#[cfg(test)]
mod close_fault;
mod completion_queue;
mod domain;
mod endpoint;
mod error;
mod event_queue;
mod handle;
mod info;
mod library;
mod overlay;
mod passive_endpoint;
#[cfg(test)]
mod pingpong;
mod read_guard;
mod receive;
mod registration;
mod replace_guard;
mod rma;
mod rxm_events;
mod rxm_guard;

pub(crate) use address::AddressVector;
pub(crate) use completion_queue::{CompletionQueue, Entry};
pub(crate) use domain::{Domain, Fabric};
pub(crate) use endpoint::{Endpoint, Gather};
pub(crate) use error::{Error, Result};
pub(crate) use event_queue::{Event, EventQueue, Request};
pub(crate) use info::{Hints, Info};
pub(crate) use library::{PATCH_SWITCH, defaults, library, setting, why_unpatched};
pub(crate) use passive_endpoint::PassiveEndpoint;
pub(crate) use receive::SharedReceive;
pub(crate) use registration::Registration;
pub(crate) use rma::Rma;
