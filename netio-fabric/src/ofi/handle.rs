//! The owning pointer that every wrapper is built on.

use std::os::fd::RawFd;
use std::ptr::{self, NonNull};

use libfabric_sys::{FI_ENABLE, FI_GETWAIT, FI_WAIT_NONE, call, fi_cq_attr, fid, fid_cq};

use super::error::{Error, Result, check};

/// An open object that starts with a `fid`, closed on drop.
pub(super) struct Handle<T> {
    raw: NonNull<T>,
    pub closed: bool,
}

impl<T> Handle<T> {
    /// # Safety
    /// `T` starts with a `fid`, and `open` stores a new object unless it returns an error.
    pub(super) unsafe fn open(
        call: &'static str,
        open: impl FnOnce(*mut *mut T) -> isize,
    ) -> Result<Self> {
        let mut object = ptr::null_mut();
        check(call, open(&mut object)).map_err(Error::or_out_of_descriptors)?;
        let raw = NonNull::new(object).ok_or(Error { call, code: libc::EINVAL })?;
        Ok(Handle { raw, closed: false })
    }

    #[inline]
    pub(super) fn raw(&self) -> *mut T {
        self.raw.as_ptr()
    }

    pub(super) fn fid(&self) -> *mut fid {
        self.raw().cast()
    }

    /// The caller must keep `other` open for as long as `self`.
    pub(super) fn bind<U>(&self, other: &Handle<U>, flags: u64) -> Result<()> {
        // SAFETY: both are open.
        check("fi_bind", unsafe { call!(self.fid(), ops.bind(self.fid(), other.fid(), flags)) })
            .map(drop)
    }

    pub(super) fn enable(&self) -> Result<()> {
        let command = FI_ENABLE as _;
        // SAFETY: the object is open, and this command takes no argument.
        let status =
            unsafe { call!(self.fid(), ops.control(self.fid(), command, ptr::null_mut())) };
        check("fi_enable", status).map(drop)
    }

    /// For a queue that was opened with `FI_WAIT_FD`.
    pub(super) fn wait_descriptor(&self) -> Result<RawFd> {
        let (raw, mut descriptor) = (self.fid(), -1);
        // SAFETY: the queue was opened with FI_WAIT_FD, so its wait object is one int.
        let status =
            unsafe { call!(raw, ops.control(raw, FI_GETWAIT as _, (&raw mut descriptor).cast())) };
        check("fi_control", status).map(|_| descriptor)
    }

    /// Only the first call does anything. The owner must be about to drop the handle.
    pub(super) fn close(&mut self) -> Result<()> {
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

/// The size to give a completion queue: `size`, or as much of it as the card allows. libfabric does
/// not tell that limit, so `open` is tried with ever smaller sizes. Those trials have no wait
/// object, since verbs leaks its descriptors when it fails.
///
/// # Safety
/// `open` is `fi_cq_open` on an open domain.
pub(super) unsafe fn fit_queue(
    mut size: usize,
    open: impl Fn(*mut fi_cq_attr, *mut *mut fid_cq) -> isize,
) -> usize {
    /// Every card takes so many entries.
    const ALWAYS_FITS: usize = 4096;
    while size > ALWAYS_FITS {
        let mut attributes = fi_cq_attr { size, wait_obj: FI_WAIT_NONE, ..Default::default() };
        // SAFETY: the caller's promise.
        match unsafe { Handle::open("fi_cq_open", |out| open(&mut attributes, out)) } {
            Err(error) if error.code == libc::EINVAL => size /= 2,
            _ => break,
        }
    }
    size
}

/// Leaks the memory and objects that were `given` to an object which failed to close, since the
/// provider may go on using them.
#[cold]
pub(super) fn leak(what: &str, error: Error, given: impl Sized) {
    log::warn!("{what} cannot be closed, so its memory stays in use: {error}");
    std::mem::forget(given);
}
