//! What every endpoint is made of.

pub mod call;
pub mod counts;
pub mod failure;
pub mod mailbox;
pub mod options;
pub mod peer;
pub mod slot;
pub mod task;
pub mod value;
