//! Counts the references to an event, and reuses its storage after the last.

use std::ptr;
use std::sync::{Arc, LazyLock};

use crossbeam_queue::ArrayQueue;

use crate::base::call::{guard, output};
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_NULL_POINTER};
use crate::events::event::netio_event;
use crate::events::storage::{Describe, EventStorage};

/// One counted reference to an event.
pub(crate) struct EventRef(Arc<EventStorage>);

/// Cleared storage that nothing else refers to, kept so that steady traffic allocates nothing.
static SPARES: LazyLock<ArrayQueue<EventRef>> = LazyLock::new(|| ArrayQueue::new(256));

impl EventRef {
    /// Writes `event` into `spare`, or else into storage from `SPARES` or the heap.
    pub fn new(spare: Option<EventRef>, event: impl Describe) -> EventRef {
        let spare = spare.or_else(|| SPARES.pop());
        let mut new = spare.unwrap_or_else(|| EventRef(Arc::new(EventStorage::new())));
        event.describe(Arc::get_mut(&mut new.0).expect("a spare is not shared"));
        new
    }

    /// Drops this reference. If it was the last, returns the cleared storage for reuse.
    pub fn into_spare(mut self) -> Option<EventRef> {
        Arc::get_mut(&mut self.0)?.clear();
        Some(self)
    }

    pub fn get(&self) -> &netio_event {
        &self.0.event
    }

    pub fn as_ptr(&self) -> *const netio_event {
        Arc::as_ptr(&self.0).cast()
    }

    /// Passes this reference to C, which ends it with `netio_event_free`.
    pub fn into_raw(self) -> *mut netio_event {
        Arc::into_raw(self.0).cast_mut().cast()
    }
}

/// Keeps an event, with its messages, beyond its callback: on any thread, for as long as you like.
/// Nothing is copied. A peer whose pages are all kept waits, and no other does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_keep(
    event: *const netio_event,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output(out, ptr::null_mut(), || {
        if event.is_null() {
            return Err(Failure::null("event"));
        }
        // SAFETY: every event is the start of a live `Arc<EventStorage>`.
        unsafe { Arc::increment_strong_count(event.cast::<EventStorage>()) };
        Ok(event.cast_mut())
    })
}

/// Frees an event that was received or kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_free(event: *mut netio_event) -> netio_status {
    if event.is_null() {
        return NETIO_NULL_POINTER;
    }
    // SAFETY: C gives up the reference that it got with this pointer.
    let reference = EventRef(unsafe { Arc::from_raw(event.cast_const().cast()) });
    guard(|| {
        drop(reference.into_spare().map(|spare| SPARES.push(spare)));
        Ok(())
    })
}
