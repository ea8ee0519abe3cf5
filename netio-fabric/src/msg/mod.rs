//! The backend on connected (MSG) endpoints. A channel is one connection.

mod backend;
mod connections;
mod direct_access;
mod domain;
mod group;
mod pulling;
mod setup;

pub(crate) use connections::MsgBackend;
