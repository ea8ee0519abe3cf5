//! Memory that Python and the library share. The package's unsafe code is here.

#![allow(unsafe_code)]

pub mod buffer;
pub mod loan;
pub mod page;
