//! Python's memory, lent to the library as a region.
//!
//! The library lets go of a region on any thread, but releasing a buffer takes the GIL. So returned
//! buffers wait on a list until Python next calls. The list has no lock that a fork could leave held.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use netio::{Region, Slots, Span};
use pyo3::prelude::*;

use super::buffer::Buffer;
use crate::base::failure::{Result, invalid};
use crate::base::mailbox::Mailbox;

static RETURNED: AtomicPtr<Returned> = AtomicPtr::new(ptr::null_mut());

/// The addresses that the library may write to. It is locked only under the GIL, so never at a fork.
static CLAIMED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

/// A buffer, and whether it is in `CLAIMED`. It is dropped under the GIL.
struct Lent(Buffer, bool);

impl Lent {
    fn addresses(buffer: &Buffer) -> Range<usize> {
        buffer.start().addr().get()..buffer.start().addr().get() + buffer.size()
    }

    /// `None` if any of the buffer is claimed already.
    fn claim(buffer: Buffer) -> Option<Lent> {
        let ours = Lent::addresses(&buffer);
        let mut claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
        let is_free =
            claimed.iter().all(|other| other.end <= ours.start || ours.end <= other.start);
        claimed.extend(is_free.then_some(ours));
        // Releasing a buffer can run Python code.
        drop(claimed);
        is_free.then(|| Lent(buffer, true))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.1 {
            let ours = Lent::addresses(&self.0);
            CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).retain(|other| *other != ours);
        }
    }
}

struct Returned {
    _buffer: Lent,
    next: *mut Returned,
}

/// Counts an endpoint's loans, and notifies its mailbox when one ends.
pub struct Loans {
    count: AtomicUsize,
    mailbox: Mailbox,
}

/// The flag says whether the library has accepted it. The end of a refused loan is no news, and
/// would wake the very sender that is about to wait for room.
struct Loan(Option<Lent>, Arc<Loans>, Arc<AtomicBool>);

impl Loans {
    pub fn new(mailbox: &Mailbox) -> Arc<Loans> {
        Arc::new(Loans { count: AtomicUsize::new(0), mailbox: mailbox.clone() })
    }

    /// How many have not returned. The others have been released.
    pub fn count(&self, py: Python<'_>) -> usize {
        let count = self.count.load(Ordering::Acquire);
        release_returned(py);
        count
    }

    /// Offers `buffer` to `send`, which gives `None` if it has no room.
    pub fn offer<T>(
        self: &Arc<Loans>,
        py: Python<'_>,
        buffer: Buffer,
        send: impl FnOnce(Span<'_>) -> netio::Result<Option<T>>,
    ) -> netio::Result<Option<T>> {
        let accepted = Arc::new(AtomicBool::new(false));
        let region = self.lend(py, Lent(buffer, false), accepted.clone());
        let sent = send(region.span(..)?)?;
        accepted.store(sent.is_some(), Ordering::Release);
        Ok(sent)
    }

    /// The caller has the library write to the region only if the buffer is writable and claimed.
    fn lend(self: &Arc<Loans>, py: Python<'_>, buffer: Lent, accepted: Arc<AtomicBool>) -> Region {
        release_returned(py);
        self.count.fetch_add(1, Ordering::Relaxed);
        let (start, size) = (buffer.0.start(), buffer.0.size());
        // SAFETY: the loan keeps the memory in place. Python code can still write to it, as a device
        // could: that tears the data, but the library takes no length or address from it.
        unsafe { Region::from_raw(start, size, Loan(Some(buffer), self.clone(), accepted)) }
    }
}

/// Cuts `array` into slots of `slot_size` bytes, for messages from `least_size` up.
pub fn slots(
    array: &Bound<'_, PyAny>,
    mailbox: &Mailbox,
    slot_size: usize,
    least_size: usize,
) -> Result<Slots> {
    let buffer = Buffer::of(array)?;
    if !buffer.is_writable() {
        return Err(invalid("the array to receive into is read-only").into());
    }
    release_returned(array.py());
    let buffer = Lent::claim(buffer).ok_or_else(|| {
        invalid("another endpoint, or a page that it received, is using this array")
            .with_remedy("give each endpoint an array, or rows, of its own")
    })?;
    Ok(Slots::new(
        Loans::new(mailbox).lend(array.py(), buffer, Arc::default()),
        slot_size,
        least_size,
    )?)
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(_buffer) = self.0.take() else { return };
        let node = Box::into_raw(Box::new(Returned { _buffer, next: ptr::null_mut() }));
        let _ = RETURNED.fetch_update(Ordering::Release, Ordering::Relaxed, |first| {
            // SAFETY: no other thread sees the node until the exchange succeeds.
            unsafe { (*node).next = first };
            Some(node)
        });
        self.1.count.fetch_sub(1, Ordering::Release);
        if self.2.load(Ordering::Acquire) {
            self.1.mailbox.notify();
        }
    }
}

/// Releases the buffers that the library has finished with. This can run Python code.
#[pyfunction]
pub fn release_returned(_py: Python<'_>) {
    let mut next = RETURNED.swap(ptr::null_mut(), Ordering::Acquire);
    while !next.is_null() {
        // SAFETY: each node came from a box, and the swap made the whole list ours.
        next = unsafe { Box::from_raw(next) }.next;
    }
}
