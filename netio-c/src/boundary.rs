//! What every call does on its way in and out: pointers, panics and the last error.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{fmt, ptr, slice};

use crate::status::netio_status::{self, *};

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// A code and its message. The refusals that come with steady traffic allocate nothing.
pub(crate) struct Failure {
    pub status: netio_status,
    pub message: Cow<'static, CStr>,
    pub remote_code: u16,
}

impl Failure {
    pub fn new(status: netio_status, message: impl fmt::Display) -> Failure {
        Failure { status, message: c_string(message).into(), remote_code: 0 }
    }

    pub const fn fixed(status: netio_status, message: &'static CStr) -> Failure {
        Failure { status, message: Cow::Borrowed(message), remote_code: 0 }
    }

    #[cold]
    pub fn null(name: &str) -> Failure {
        Failure::new(NETIO_NULL_POINTER, format_args!("{name} is NULL"))
    }
}

/// Unwraps a pointer argument, or returns an error that names it.
macro_rules! need {
    ($pointer:ident) => {
        $pointer.ok_or_else(|| $crate::boundary::Failure::null(stringify!($pointer)))?
    };
}

thread_local! {
    static LAST_FAILURE: RefCell<Failure> = const { RefCell::new(Failure::fixed(NETIO_OK, c"")) };
}

/// `None` in the destructors of C++ statics, which run after those of the thread's own variables.
pub(crate) fn last_failure<T>(read: impl FnOnce(&Failure) -> T) -> Option<T> {
    LAST_FAILURE.try_with(|last| read(&last.borrow())).ok()
}

/// Runs the body of a call.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result) -> netio_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => NETIO_OK,
        Ok(Err(failure)) => record(failure),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            record(Failure::new(NETIO_INTERNAL, format_args!("a fault in netio: {text}")))
        }
    }
}

#[cold]
fn record(failure: Failure) -> netio_status {
    let status = failure.status;
    let _ = LAST_FAILURE.try_with(|last| last.replace(failure));
    status
}

/// Runs the body of a call that has one result, which is `blank` after a failure.
#[inline(always)]
pub(crate) fn give<T>(
    out: Option<&mut T>,
    blank: T,
    body: impl FnOnce() -> Result<T>,
) -> netio_status {
    guard(|| {
        let out = need!(out);
        *out = blank;
        *out = body()?;
        Ok(())
    })
}

/// Runs the body of a call that makes a handle.
pub(crate) fn create<T>(
    out: Option<&mut *mut T>,
    body: impl FnOnce() -> Result<T>,
) -> netio_status {
    give(out, ptr::null_mut(), || Ok(Box::into_raw(Box::new(body()?))))
}

/// Runs the body of a call that lends a part of a handle.
pub(crate) fn lend<'a, T: 'a>(
    out: Option<&mut *const T>,
    body: impl FnOnce() -> Result<&'a T>,
) -> netio_status {
    give(out, ptr::null(), || body().map(ptr::from_ref))
}

/// Runs the body of a call that makes a string.
pub(crate) fn create_string<T: fmt::Display>(
    out: Option<&mut *mut c_char>,
    body: impl FnOnce() -> Result<T>,
) -> netio_status {
    give(out, ptr::null_mut(), || Ok(c_string(body()?).into_raw()))
}

/// Clean-up code frees handles that were never made, and must not lose the message that says why.
pub(crate) fn free<T>(handle: Option<T>) -> netio_status {
    handle.map_or(NETIO_NULL_POINTER, |handle| {
        guard(|| {
            drop(handle);
            Ok(())
        })
    })
}

pub(crate) fn c_string(text: impl fmt::Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

#[inline]
pub(crate) fn time(nanoseconds: u64) -> Duration {
    Duration::from_nanos(nanoseconds)
}

/// # Safety
/// `text` is null, or a C string that lasts for `'a`.
pub(crate) unsafe fn string<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    if text.is_null() {
        return Err(Failure::null(name));
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(text) }.to_str();
    text.map_err(|_| Failure::new(NETIO_INVALID_INPUT, format_args!("{name} is not UTF-8")))
}

/// # Safety
/// `start` is null, or points to `count` items that stay as they are for `'a`.
#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check_extent(start, count, name)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// # Safety
/// As for [`array`].
#[inline]
pub(crate) unsafe fn bytes<'a>(start: *const c_void, size: usize, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { array(start.cast(), size, name) }
}

/// Refuses null, and a negative number that has turned into a size.
#[inline]
pub(crate) fn check_extent<T>(start: *const T, count: usize, name: &str) -> Result {
    if start.is_null() {
        return Err(Failure::null(name));
    }
    if count > isize::MAX as usize / size_of::<T>() {
        let message = format!("the size of {name}, {count}, is impossible");
        return Err(Failure::new(NETIO_INVALID_INPUT, message));
    }
    Ok(())
}

/// Fills the caller's struct, which may be from an older or a newer header than `T`.
///
/// # Safety
/// `out` is null, or points to `size` writable bytes.
pub(crate) unsafe fn fill<T: Copy>(out: *mut T, size: usize, value: T) -> Result {
    let out = out.cast::<u8>();
    check_extent(out, size, "out")?;
    let shared = size.min(size_of::<T>());
    // SAFETY: both writes stay within `size` bytes, and the read within `value`.
    unsafe {
        out.copy_from_nonoverlapping(ptr::from_ref(&value).cast(), shared);
        out.add(shared).write_bytes(0, size - shared);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message() -> String {
        last_failure(|failure| failure.message.to_string_lossy().into_owned()).unwrap()
    }

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        let mut handle = ptr::dangling_mut::<u8>();
        assert_eq!(create(Some(&mut handle), || panic!("page {}\0", line!())), NETIO_INTERNAL);
        assert!(handle.is_null());
        assert!(message().starts_with("a fault in netio: page ") && message().ends_with("\\0"));
    }

    #[test]
    fn a_message_is_its_threads_own_and_outlasts_calls_that_succeed() {
        assert_eq!(guard(|| Err(Failure::null("sender"))), NETIO_NULL_POINTER);
        std::thread::spawn(|| guard(|| Err(Failure::null("other")))).join().unwrap();
        assert_eq!(guard(|| Ok(())), NETIO_OK);
        assert_eq!(free(None::<Box<u8>>), NETIO_NULL_POINTER);
        assert_eq!(message(), "sender is NULL");
    }
}
