//! A handle of the library that Python can close, share between threads and carry through a fork.

use std::sync::{Mutex, MutexGuard, PoisonError};

use netio::{Error, ErrorKind, Handle, Result};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Its lock is taken only with the GIL, and no Python code runs under it. So the lock is never
/// contended, never taken twice, and never held at a fork.
pub struct Slot<T> {
    pub handle: Handle,
    /// The error's text once it is empty.
    emptied: &'static str,
    value: Mutex<Option<T>>,
}

impl<T> Slot<T> {
    pub fn new(handle: &Handle, emptied: &'static str, value: T) -> Slot<T> {
        Slot { handle: handle.clone(), emptied, value: Mutex::new(Some(value)) }
    }

    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        check_process(&self.handle)?;
        work(lock(&self.value).as_mut().ok_or_else(|| self.closed())?)
    }

    pub fn take(&self) -> Result<T> {
        check_process(&self.handle)?;
        lock(&self.value).take().ok_or_else(|| self.closed())
    }

    pub fn closed(&self) -> Error {
        Error::new(ErrorKind::Closed, self.emptied)
    }
}

/// Fails in a forked child, where a lock may be held by a thread that is not there.
#[inline]
pub fn check_process(handle: &Handle) -> Result<()> {
    if handle.is_inherited() { handle.check_may_block() } else { Ok(()) }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        if self.handle.is_inherited() {
            std::mem::forget(lock(&self.value).take());
        }
    }
}
