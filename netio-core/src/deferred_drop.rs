//! Keeps the user's destructors out of the reactor's core.
//!
//! A handler, a callback or the owner of foreign memory may lose its last reference while the core
//! is borrowed and a link is locked. Its destructor may call back in, so it waits until then.

use std::any::Any;
use std::cell::{Cell, RefCell};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static ANY_WAITING: Cell<bool> = const { Cell::new(false) };
    static WAITING: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work`, and then drops what it passed to [`drop_later`].
#[inline]
pub(crate) fn deferring<T>(work: impl FnOnce() -> T) -> T {
    defer_during(true, work)
}

/// Runs `work`, and leaves what it passed to [`drop_later`] for the next [`deferring`]. This is for a
/// send, whose sender a destructor could want too.
#[inline]
pub(crate) fn deferring_to_next<T>(work: impl FnOnce() -> T) -> T {
    defer_during(false, work)
}

#[inline]
fn defer_during<T>(drops_after: bool, work: impl FnOnce() -> T) -> T {
    struct Leave {
        nested: bool,
        drops_after: bool,
    }

    impl Drop for Leave {
        #[inline]
        fn drop(&mut self) {
            INSIDE.set(self.nested);
            if self.drops_after && !self.nested && ANY_WAITING.replace(false) {
                drop(WAITING.try_with(RefCell::take));
            }
        }
    }

    let _leave = Leave { nested: INSIDE.replace(true), drops_after };
    work()
}

/// Drops something of the user's, as soon as that is safe.
pub(crate) fn drop_later(value: impl Any) {
    if INSIDE.get() {
        ANY_WAITING.set(true);
        let _ = WAITING.try_with(|waiting| waiting.borrow_mut().push(Box::new(value)));
    }
}
