//! One native class for each kind of endpoint. The classes that users see wrap these.

pub mod claim;
pub mod events;
pub mod metrics;
pub mod outlet;
pub mod publisher;
pub mod receiver;
pub mod rpc;
pub mod sender;
pub mod subscriber;
pub mod work;
