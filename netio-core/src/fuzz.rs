//! The ways in to private parsers, for the targets in `fuzz/`. Each takes any bytes, and panics
//! only over a fault of ours.

pub use crate::group::fuzz as group;
pub use crate::pubsub::wire::fuzz as pubsub;
pub use crate::remote::fuzz::fuzz as remote;
pub use crate::rpc::fuzz as rpc;
