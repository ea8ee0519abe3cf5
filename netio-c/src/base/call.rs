//! Runs the body of a C call: catches panics, records failures and writes results.

use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, ptr};

use crate::base::args::{array_mut, check_extent, non_null};
use crate::base::failure::{Failure, Result, c_string, record};
use crate::base::status::netio_status::{self, *};

/// Runs the body of a call, and turns its failure or panic into a status code.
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

/// Runs the body of a call and writes its result to `out`. After a failure, `out` is `blank`.
#[inline(always)]
pub(crate) fn output<T>(
    out: Option<&mut T>,
    blank: T,
    body: impl FnOnce() -> Result<T>,
) -> netio_status {
    guard(|| {
        let out = non_null!(out);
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
    output(out, ptr::null_mut(), || Ok(Box::into_raw(Box::new(body()?))))
}

/// Runs the body of a call whose result points into a handle, and so is not freed by C.
pub(crate) fn output_borrowed<'a, T: 'a>(
    out: Option<&mut *const T>,
    body: impl FnOnce() -> Result<&'a T>,
) -> netio_status {
    output(out, ptr::null(), || body().map(ptr::from_ref))
}

/// Runs the body of a call that makes a string.
pub(crate) fn create_string<T: fmt::Display>(
    out: Option<&mut *mut c_char>,
    body: impl FnOnce() -> Result<T>,
) -> netio_status {
    output(out, ptr::null_mut(), || Ok(c_string(body()?).into_raw()))
}

/// Frees a handle. A null one leaves the last failure as it is, because clean-up code frees
/// handles that were never made, and then reports why they were not.
pub(crate) fn free<T>(handle: Option<T>) -> netio_status {
    handle.map_or(NETIO_NULL_POINTER, |handle| {
        guard(|| {
            drop(handle);
            Ok(())
        })
    })
}

/// Fills the caller's struct, which may be from an older or a newer header than `T`.
///
/// # Safety
/// `out` is null, or points to `size` writable bytes.
pub(crate) unsafe fn write_sized<T: Copy>(out: *mut T, size: usize, value: T) -> Result {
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

/// Writes `items` to the caller's array, and returns their number. Fails if they do not all fit.
///
/// # Safety
/// `start` is null, or points to room for `capacity` items.
pub(crate) unsafe fn write_list<T>(
    start: *mut T,
    capacity: usize,
    name: &str,
    items: impl ExactSizeIterator<Item = T>,
) -> Result<usize> {
    // SAFETY: the caller's promise.
    let (room, count) = (unsafe { array_mut(start, capacity, name) }?, items.len());
    if count > capacity {
        let message = format!("{name} has room for {capacity}, but there are {count}");
        return Err(Failure::new(NETIO_TOO_LARGE, message));
    }
    room.iter_mut().zip(items).for_each(|(place, item)| *place = item);
    Ok(count)
}

/// Frees a string that a call gave as `char *`. Its length must not have been changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_string_free(string: *mut c_char) -> netio_status {
    // SAFETY: it came from `CString::into_raw`.
    free((!string.is_null()).then(|| unsafe { CString::from_raw(string) }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::failure::last_failure;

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
