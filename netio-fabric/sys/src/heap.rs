//! The C library's heap.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// The trims that have been asked for since the thread that makes them last found none.
static WANTED: AtomicUsize = AtomicUsize::new(0);

/// Gives the system the free parts of the C library's heap, which providers allocate from.
///
/// This takes long in a program with a large heap, so a short-lived thread does it.
pub fn trim_heap() {
    if !cfg!(target_env = "gnu") || WANTED.fetch_add(1, Ordering::AcqRel) > 0 {
        return;
    }
    crate::import_patch::stay_loaded();
    if thread::Builder::new().name("netio-trim".into()).spawn(trim_while_wanted).is_err() {
        WANTED.store(0, Ordering::Release);
    }
}

fn trim_while_wanted() {
    loop {
        let served = WANTED.load(Ordering::Acquire);
        #[cfg(target_env = "gnu")]
        // SAFETY: takes no pointers, and frees nothing that is in use.
        unsafe {
            libc::malloc_trim(0);
        }
        if WANTED.fetch_sub(served, Ordering::AcqRel) == served {
            return;
        }
    }
}
