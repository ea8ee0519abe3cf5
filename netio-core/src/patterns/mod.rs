//! Ways of talking that stand on links. They use only what a user's own pattern could.

pub mod group;
pub mod pubsub;
pub mod rpc;
