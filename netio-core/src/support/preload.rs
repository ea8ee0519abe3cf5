//! Loads a transport's library on the thread that first asks for its scheme. That reads many files,
//! and would hold up the links that a reactor already has.

use std::sync::OnceLock;

use crate::process::thread_runs_reactor;

static PRELOAD: OnceLock<fn(&str)> = OnceLock::new();

/// Names the function that loads what a scheme needs. The backend reports a failure when it opens.
pub fn set(preload: fn(&str)) {
    let _ = PRELOAD.set(preload);
}

/// Call before a reactor is asked to use `scheme`.
pub(crate) fn run(scheme: &str) {
    if let Some(preload) = PRELOAD.get().filter(|_| !thread_runs_reactor()) {
        preload(scheme);
    }
}
