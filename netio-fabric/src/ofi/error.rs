//! Failed libfabric calls, and how they become netio's errors.

use std::ffi::CStr;
use std::{fmt, io};

use netio_core::backend::Refusal;

use super::library::library;

/// A failed libfabric call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Error {
    pub call: &'static str,
    /// An errno, or one of libfabric's own codes from 256 up.
    pub code: i32,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn is_again(&self) -> bool {
        self.code == libc::EAGAIN
    }

    /// Reports a lack of descriptors if that is the real cause. tcp 2.x then says only `EIO`, and
    /// verbs says that it has no such card.
    pub(super) fn or_out_of_descriptors(self) -> Error {
        if !matches!(self.code, libc::EIO | libc::ENODATA) {
            return self;
        }
        let cause = std::os::unix::net::UnixDatagram::unbound().err();
        match cause.and_then(|cause| cause.raw_os_error()) {
            Some(code @ (libc::EMFILE | libc::ENFILE)) => Error { code, ..self },
            _ => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: `fi_strerror` gives a C string for any code.
        let text =
            library().map(|library| unsafe { CStr::from_ptr((library.fi_strerror)(self.code)) });
        write!(f, "{}: {}", self.call, text.unwrap_or_default().to_string_lossy())
    }
}

impl std::error::Error for Error {}

impl From<Error> for netio_core::Error {
    fn from(error: Error) -> Self {
        // The kind and the remedy are those of the same code from the operating system.
        let like = netio_core::Error::from(io::Error::from_raw_os_error(error.code));
        like.remedy().into_iter().fold(Self::new(like.kind(), error), Self::with_remedy)
    }
}

impl From<Error> for Refusal {
    #[inline]
    fn from(error: Error) -> Refusal {
        if error.is_again() { Refusal::Busy } else { Refusal::Broken(error.into()) }
    }
}

#[inline]
pub(super) fn check(call: &'static str, status: isize) -> Result<usize> {
    usize::try_from(status).map_err(|_| Error { call, code: -status as i32 })
}
