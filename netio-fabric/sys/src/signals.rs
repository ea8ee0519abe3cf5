//! Undoes the signal handlers that libfabric and its dependencies install.

use std::ffi::{CStr, c_int};
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr};

/// Runs `work`, then puts back each signal action that libfabric replaced meanwhile.
///
/// A handler that another thread of the program installs during `work` is left alone.
pub fn keeping_signal_actions<T>(work: impl FnOnce() -> T) -> T {
    // Otherwise one caller could save a handler that another is about to remove.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

    let before: Vec<_> = (1..32).map(|signal| (signal, action(signal))).collect();
    let result = work();
    for (signal, saved) in before {
        let handler = action(signal).sa_sigaction;
        if handler != saved.sa_sigaction && belongs_to_libfabric(handler) {
            // SAFETY: `saved` is what the kernel reported for this signal.
            unsafe { libc::sigaction(signal, &saved, ptr::null_mut()) };
        }
    }
    result
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn belongs_to_libfabric(handler: libc::sighandler_t) -> bool {
    // SAFETY: `dladdr` takes any address, and on success gives a C string or null.
    let path = unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        if libc::dladdr(handler as *const _, &mut found) == 0 || found.dli_fname.is_null() {
            return false;
        }
        CStr::from_ptr(found.dli_fname).to_string_lossy()
    };
    let file = path.rsplit('/').next().unwrap_or_default();
    let family = ["libfabric", "libinfinipath", "libpsm", "libucs"];
    family.iter().any(|name| file.starts_with(name)) || file.ends_with("-fi.so")
}
