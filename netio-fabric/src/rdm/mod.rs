//! The backend on connectionless (RDM) endpoints.
//!
//! A channel is an entry in an endpoint's address vector. The provider connects and reconnects by
//! itself and seldom reports a failure, so frames that fail are just dropped: the link resends.

mod backend;
mod direct_access;
mod endpoint;
mod naming;
mod pulling;
mod recovery;
mod routes;

pub(crate) use routes::RdmBackend;
