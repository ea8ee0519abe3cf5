//! The patterns. Each file has its handles, its calls, and a `Describe` for its events.

pub(crate) mod builder;
pub(crate) mod coordinator;
pub(crate) mod directory;
pub(crate) mod dispatcher;
pub(crate) mod group;
pub(crate) mod observer;
pub(crate) mod publisher;
pub(crate) mod remote;
pub(crate) mod rpc_client;
pub(crate) mod rpc_server;
pub(crate) mod source;
pub(crate) mod subscriber;
pub(crate) mod worker;
