//! The ways in to private parsers, for the targets in `fuzz/`. Each takes any bytes, and panics
//! only over a fault of ours.

pub use crate::patterns::events::fuzz::fuzz as events;
pub use crate::patterns::group::fuzz as group;
pub use crate::patterns::pubsub::wire::fuzz as pubsub;
pub use crate::patterns::rpc::fuzz as rpc;
pub use crate::patterns::work::fuzz::fuzz as work;
pub use crate::remote::fuzz::fuzz as remote;
