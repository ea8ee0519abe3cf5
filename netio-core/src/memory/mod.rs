//! The shared buffer manager, pages, regions and rings. All of the core's unsafe code is here.

#![allow(unsafe_code)]

mod body;
mod buddy;
mod budget;
mod buffer;
mod classes;
mod copy;
mod frame_buffers;
mod large;
mod lease;
mod mapping;
#[cfg(doctest)]
mod misuse;
#[cfg(all(test, loom))]
mod models;
mod pool;
mod quota;
mod received;
mod region;
mod ring;
mod shared;
mod shared_file;
mod slots;
mod writer;

pub use body::{Body, Piece};
pub(crate) use budget::{Budget, Shortage, Stream, Ticket};
pub use buffer::Buffer;
pub(crate) use buffer::BufferRef;
pub(crate) use classes::SizeClasses;
pub use copy::prefetch;
pub use frame_buffers::FrameBuffers;
pub(crate) use large::Large;
pub(crate) use lease::Lease;
pub use mapping::Memory;
pub(crate) use pool::FRAME_OVERHEAD;
pub use pool::{Pool, PoolCounters};
pub(crate) use quota::Claim;
pub use quota::Quota;
pub(crate) use received::{Creditor, Place, Received, SpareLoans};
pub(crate) use region::locate;
pub use region::{Region, Span};
pub use ring::{Ring, RingProducer, Spans};
pub use shared::{Borrowed, Lender, LentRegion};
pub use shared_file::{SharedFile, Token};
pub(crate) use slots::SlotTaker;
pub use slots::Slots;
pub(crate) use writer::Writer;
