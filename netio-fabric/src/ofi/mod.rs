//! Owning wrappers for libfabric's objects.
//!
//! Each holds its parent and whatever is bound to it, which fixes the order of destruction.
//! Only posting an operation and registering memory are `unsafe`: the provider keeps the pointer.
//! The objects are not `Send`, since a domain is opened for one thread at a time.

mod domain;
mod endpoint;
mod info;
#[cfg(test)]
mod jammed;
#[cfg(test)]
mod pingpong;
mod queue;
mod rma;

use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::{fmt, io};

use libfabric_sys::{self as sys, Library, LoadError, call, fid};
use netio_core::backend::Refusal;

pub(crate) use domain::{AddressVector, Domain, Fabric, Registration};
pub(crate) use endpoint::{Endpoint, Gather, PassiveEndpoint, SharedReceive};
pub(crate) use info::{Hints, Info};
pub(crate) use queue::{CompletionQueue, Entry, Event, EventQueue, Request};
pub(crate) use rma::Rma;

pub(crate) fn library() -> std::result::Result<&'static Library, LoadError> {
    sys::library(crate::provider::ENVIRONMENT)
}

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

    /// Out of descriptors, tcp 2.x says only `EIO`, and verbs that it has no such card.
    fn or_shortage(self) -> Error {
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
fn check(call: &'static str, status: isize) -> Result<usize> {
    usize::try_from(status).map_err(|_| Error { call, code: -status as i32 })
}

/// An open object that starts with a `fid`, closed on drop.
struct Handle<T> {
    raw: NonNull<T>,
    closed: bool,
}

impl<T> Handle<T> {
    /// # Safety
    /// `T` starts with a `fid`, and `open` stores a new object unless it returns an error.
    unsafe fn open(call: &'static str, open: impl FnOnce(*mut *mut T) -> isize) -> Result<Self> {
        let mut object = ptr::null_mut();
        check(call, open(&mut object)).map_err(Error::or_shortage)?;
        let raw = NonNull::new(object).ok_or(Error { call, code: libc::EINVAL })?;
        Ok(Handle { raw, closed: false })
    }

    #[inline]
    fn raw(&self) -> *mut T {
        self.raw.as_ptr()
    }

    fn fid(&self) -> *mut fid {
        self.raw().cast()
    }

    /// The caller must keep `other` open for as long as `self`.
    fn bind<U>(&self, other: &Handle<U>, flags: u64) -> Result<()> {
        // SAFETY: both are open.
        check("fi_bind", unsafe { call!(self.fid(), ops.bind(self.fid(), other.fid(), flags)) })
            .map(drop)
    }

    fn enable(&self) -> Result<()> {
        let command = sys::FI_ENABLE as _;
        // SAFETY: the object is open, and this command takes no argument.
        let status =
            unsafe { call!(self.fid(), ops.control(self.fid(), command, ptr::null_mut())) };
        check("fi_enable", status).map(drop)
    }

    /// Only the first call does anything. The owner must be about to drop the handle.
    fn close(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.closed, true) {
            return Ok(());
        }
        // SAFETY: the object is open, and its children were dropped first.
        check("fi_close", unsafe { call!(self.fid(), ops.close(self.fid())) }).map(drop)
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::debug!("{}: {error}", std::any::type_name::<T>());
        }
    }
}

/// An object that would not close may go on using what it was given, so that is never let go.
#[cold]
fn leak(what: &str, error: Error, given: impl Sized) {
    log::warn!("{what} cannot be closed, so its memory stays in use: {error}");
    std::mem::forget(given);
}
