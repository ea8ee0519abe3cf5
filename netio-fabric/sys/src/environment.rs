//! Settings that libfabric takes only from the environment.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

/// What [`getenv`] falls back on, each `NAME=value`.
pub(crate) static LASTING: OnceLock<Vec<&'static CStr>> = OnceLock::new();

/// Stands in for libfabric's import of `getenv`, since it reads some variables anew for each
/// endpoint, long after [`with_defaults`] has returned.
///
/// # Safety
/// `name` is a C string.
pub(crate) unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller's promise.
    let (value, name) = unsafe { (libc::getenv(name), CStr::from_ptr(name).to_bytes()) };
    if !value.is_null() {
        return value;
    }
    let value_in =
        |entry: &&'static CStr| entry.to_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"=");
    LASTING
        .get()
        .into_iter()
        .flatten()
        .find_map(value_in)
        .map_or(std::ptr::null(), |value| value.as_ptr().cast())
}

/// Runs `work` with `defaults` (each `NAME=value`) behind the process's own variables, which win.
///
/// `setenv` may free the list while another thread is in `getenv`. This swaps in a longer copy
/// that is never freed, so readers are safe, and swaps back, so later children inherit nothing.
pub(crate) fn with_defaults<T>(defaults: &[&'static CStr], work: impl FnOnce() -> T) -> T {
    // SAFETY: `environ` is an aligned pointer that lives as long as the process.
    let current = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let original = current.load(Ordering::Acquire);
    let mut list = Vec::new();
    // SAFETY: the list is null or ends in a null entry. Whoever changes the environment must
    // already ensure that no other thread reads it.
    unsafe {
        while !original.is_null() && !(*original.add(list.len())).is_null() {
            list.push(*original.add(list.len()));
        }
    }
    list.extend(defaults.iter().map(|entry| entry.as_ptr()));
    list.push(std::ptr::null());
    let extended = list.leak().as_mut_ptr();
    // Keeps the copy reachable, so that leak checkers stay quiet.
    static KEPT: AtomicPtr<*const c_char> = AtomicPtr::new(std::ptr::null_mut());
    KEPT.store(extended, Ordering::Relaxed);

    current.store(extended, Ordering::Release);
    let result = work();
    // If `work` set a variable, the list has moved on and the original may have been freed.
    let _ = current.compare_exchange(extended, original, Ordering::AcqRel, Ordering::Relaxed);
    result
}

/// Held by a test that calls `with_defaults`, as only one call may run at a time.
#[cfg(test)]
pub(crate) static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());

#[cfg(test)]
mod tests {
    use std::env::var;

    #[test]
    fn defaults_yield_to_the_user_and_are_gone_afterwards() {
        let _turn = super::TURN.lock();
        let path = var("PATH").unwrap();
        super::with_defaults(&[c"PATH=other", c"NETIO_A_DEFAULT=1"], || {
            assert_eq!(var("PATH").unwrap(), path);
            assert_eq!(var("NETIO_A_DEFAULT").unwrap(), "1");
        });
        assert!(var("NETIO_A_DEFAULT").is_err());
    }
}
