//! The file formats that the `netio` command, C and Python share. Not a stable API.

#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod capture;
pub mod settings;
