//! The shared buffer manager, pages, regions and rings. All of the core's unsafe code is here.

#![allow(unsafe_code)]

mod body;
mod budget;
mod buffer;
mod copy;
mod mapping;
#[cfg(doctest)]
mod misuse;
#[cfg(all(test, loom))]
mod models;
mod pool;
mod region;
mod ring;

pub use body::{Body, Piece};
pub(crate) use budget::{Budget, Large, Ticket};
pub use buffer::Buffer;
pub(crate) use buffer::{BufferRef, Writer};
pub use mapping::Memory;
pub(crate) use pool::FRAME_OVERHEAD;
pub use pool::{Pool, PoolCounters, Quota};
pub(crate) use region::Lease;
pub use region::{Region, Span};
pub use ring::{Ring, Spans};
