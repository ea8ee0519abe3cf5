//! Checks that a handle may cross threads as the header says, and the signal mask of our threads.

use std::{mem, ptr};

/// For a handle that many threads may use at once.
pub(crate) const fn assert_shared<T: Send + Sync>() {}

/// For a handle that any thread may use, but only one at a time.
pub(crate) const fn assert_movable<T: Send>() {}

/// While this lives, new threads start with signals blocked. Otherwise a thread of ours could
/// take the signal that should interrupt the program's own wait, or that it means to `sigwait` for.
pub(crate) struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    pub fn new() -> SignalsBlocked {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
        // SAFETY: all zeroes is a valid set, and the calls get valid pointers.
        unsafe {
            let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut blocked);
            // Crash handlers and profilers need to see every thread.
            for signal in [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP] {
                libc::sigdelset(&mut blocked, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            SignalsBlocked(before)
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: this is the set that the thread had before.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
