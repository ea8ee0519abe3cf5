//! The backend on shared memory. A channel is a connection, with an RDM endpoint at each end.
//!
//! The provider trusts its peers to stay alive. One that is frozen or killed can leave a shared
//! endpoint locked or blocked for all the others, and removing its address can crash the process.
//! So no endpoint has more than one peer, and a connection ends by closing it. A Unix socket beside
//! it does what the provider cannot: it finds a listener, wakes a sleeping peer, and reports
//! that a peer has died.

mod active;
mod backend;
mod connections;
mod control;
mod deferred_close;
mod endpoint;
mod files;
mod greeting;
mod placing;
mod room;
mod setup;

pub(crate) use connections::ShmBackend;
