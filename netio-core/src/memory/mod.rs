//! The shared buffer manager, pages, regions and rings. All of the core's unsafe code is here.

#![allow(unsafe_code)]

mod body;
mod buddy;
mod budget;
mod buffer;
mod classes;
mod copy;
mod mapping;
#[cfg(doctest)]
mod misuse;
#[cfg(all(test, loom))]
mod models;
mod pool;
mod quota;
mod region;
mod ring;
mod writer;

pub use body::{Body, Piece};
pub(crate) use budget::{Budget, Large, Shortage, Ticket};
pub use buffer::Buffer;
pub(crate) use buffer::BufferRef;
pub(crate) use classes::SizeClasses;
pub use mapping::Memory;
pub(crate) use pool::FRAME_OVERHEAD;
pub use pool::{Pool, PoolCounters};
pub(crate) use quota::Claim;
pub use quota::Quota;
pub(crate) use region::Lease;
pub use region::{Region, Span};
pub use ring::{Ring, Spans};
pub(crate) use writer::Writer;
