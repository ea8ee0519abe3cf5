//! Turns the arguments of a C call into checked Rust values.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::time::Duration;

use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::NETIO_INVALID_INPUT;

/// Unwraps a pointer argument, or returns an error that names it.
macro_rules! non_null {
    ($pointer:ident) => {
        $pointer.ok_or_else(|| $crate::base::failure::Failure::null(stringify!($pointer)))?
    };
}
pub(crate) use non_null;

#[inline]
pub(crate) fn duration(nanoseconds: u64) -> Duration {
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

/// Text for people, in which bytes that are not UTF-8 are replaced.
///
/// # Safety
/// As for [`string`].
pub(crate) unsafe fn any_text<'a>(text: *const c_char, name: &str) -> Result<Cow<'a, str>> {
    if text.is_null() {
        return Err(Failure::null(name));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy())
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

/// # Safety
/// `start` is null, or points to `count` items that nothing else uses for `'a`.
pub(crate) unsafe fn array_mut<'a, T>(
    start: *mut T,
    count: usize,
    name: &str,
) -> Result<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    check_extent(start, count, name)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts_mut(start, count) })
}

/// Refuses a null pointer, and a count so large that it was probably a negative number in C.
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
