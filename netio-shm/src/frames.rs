//! How frames are laid out in records. A long frame takes several, so any ring carries any frame.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The kinds of record.
pub mod kind {
    /// Starts a frame, whose length is the value.
    pub const FRAME: u8 = 1;
    /// Continues it.
    pub const MORE: u8 = 2;
    /// The records after this one are in the ring that was offered on the socket.
    pub const MOVE: u8 = 3;
    /// A `LoanPlace`, and then the header of the frame whose payload lies there.
    pub const LOAN: u8 = 4;
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LoanPlace {
    pub offset: U64,
    pub len: U32,
    /// The number under which the region was offered.
    pub region: U16,
    /// What the borrower gives back.
    pub number: U16,
}
