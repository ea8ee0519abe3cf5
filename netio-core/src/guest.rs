//! Keeps the user's destructors out of the reactor's core.
//!
//! A handler, a callback or the owner of foreign memory may lose its last reference while the core
//! is borrowed and a link is locked. Its destructor may call back in, so it waits until then.

use std::any::Any;
use std::cell::{Cell, RefCell};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static OWED: Cell<bool> = const { Cell::new(false) };
    static WAITING: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work`, and then drops what it passed to [`dismiss`].
#[inline]
pub(crate) fn hold_back<T>(work: impl FnOnce() -> T) -> T {
    hold(true, work)
}

/// Runs `work`, and leaves what it passed to [`dismiss`] for the next [`hold_back`]. This is for a
/// send, whose sender a destructor could want too.
#[inline]
pub(crate) fn hold_over<T>(work: impl FnOnce() -> T) -> T {
    hold(false, work)
}

#[inline]
fn hold<T>(settles: bool, work: impl FnOnce() -> T) -> T {
    struct Leave {
        nested: bool,
        settles: bool,
    }

    impl Drop for Leave {
        #[inline]
        fn drop(&mut self) {
            INSIDE.set(self.nested);
            if self.settles && !self.nested && OWED.replace(false) {
                drop(WAITING.try_with(RefCell::take));
            }
        }
    }

    let _leave = Leave { nested: INSIDE.replace(true), settles };
    work()
}

/// Drops something of the user's, as soon as that is safe.
pub(crate) fn dismiss(guest: impl Any) {
    if INSIDE.get() {
        OWED.set(true);
        let _ = WAITING.try_with(|waiting| waiting.borrow_mut().push(Box::new(guest)));
    }
}
