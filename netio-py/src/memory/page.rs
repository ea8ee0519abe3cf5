//! Received messages, as read-only buffers that keep their memory alive.

use std::ffi::c_int;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use netio::pattern::DetachedMessage;
use pyo3::exceptions::PyIndexError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use super::loan::release_returned;
use crate::base::peer::Peer;

/// A message's label, and its place in the payload.
#[derive(Clone, Copy)]
pub struct Entry {
    pub tag: u64,
    pub start: usize,
    pub len: u32,
    pub status: u8,
}

pub enum Payload {
    /// With a clone of its endpoint's `Keeper::borrowed`.
    Borrowed(netio::Page, Arc<()>),
    Large(DetachedMessage, netio::Peer),
    Copied(Vec<u8>),
}

impl Payload {
    fn bytes(&self) -> &[u8] {
        match self {
            Payload::Borrowed(page, _) => page.payload(),
            Payload::Large(bytes, _) => bytes,
            Payload::Copied(bytes) => bytes,
        }
    }
}

/// Frees nothing in a forked child, where that could wait for a lock of the parent's.
pub struct SharedPayload(pub Payload);

impl Drop for SharedPayload {
    fn drop(&mut self) {
        match mem::replace(&mut self.0, Payload::Copied(Vec::new())) {
            Payload::Large(bytes, peer) if peer.is_inherited() => mem::forget(bytes),
            // This may be the last user of the array that it lies in.
            Payload::Borrowed(page, _) if page.slot().is_some() => {
                drop(page);
                Python::try_attach(release_returned);
            }
            _ => {}
        }
    }
}

/// Turns one endpoint's pages into Python's.
///
/// A link waits while its pages are kept, and a Python program keeps them without meaning to, in any
/// list of arrays. So it borrows only a few at a time, and gets copies of further ones.
pub struct Keeper {
    borrowed: Arc<()>,
    most_borrowed: usize,
}

impl Keeper {
    /// `window` is that of the endpoint's links.
    pub fn new(window: usize) -> Keeper {
        Keeper { borrowed: Arc::default(), most_borrowed: window.saturating_sub(1).min(3) }
    }

    pub fn keep(&self, mut page: netio::Page) -> Page {
        // The user's slots are meant to hold the link back while they are kept.
        if page.slot().is_some() {
            return Page::borrowing(page, Arc::default());
        }
        if Arc::strong_count(&self.borrowed) <= self.most_borrowed {
            return Page::borrowing(page, self.borrowed.clone());
        }
        let (peer, entries) = (page.peer().clone(), entries_of(&page).into());
        let payload = match page.detach_large() {
            Some(bytes) => Payload::Large(bytes, peer.clone()),
            None => Payload::Copied(page.payload().to_vec()),
        };
        Page { payload: Arc::new(SharedPayload(payload)), entries, peer }
    }
}

fn entries_of(page: &netio::Page) -> Vec<Entry> {
    let (mut entries, mut start) = (Vec::with_capacity(page.len()), 0);
    for netio::Message { tag, status, data, .. } in page {
        entries.push(Entry { tag, start, len: data.len() as u32, status });
        start += data.len();
    }
    entries
}

/// Messages that came together from one peer, in order.
///
/// Iterate or index it for each `Message`, or use the arrays, which have one entry for each.
#[pyclass(frozen, sequence, module = "netio")]
pub struct Page {
    payload: Arc<SharedPayload>,
    entries: OnceLock<Vec<Entry>>,
    peer: netio::Peer,
}

impl Page {
    /// Keeping this holds back its link.
    pub fn borrowing(page: netio::Page, token: Arc<()>) -> Page {
        let peer = page.peer().clone();
        let payload = Arc::new(SharedPayload(Payload::Borrowed(page, token)));
        Page { payload, entries: OnceLock::new(), peer }
    }

    pub fn entries(&self) -> &[Entry] {
        self.entries.get_or_init(|| match &self.payload.0 {
            Payload::Borrowed(page, _) => entries_of(page),
            _ => Vec::new(),
        })
    }

    pub fn bytes(&self) -> &[u8] {
        self.payload.0.bytes()
    }

    fn message(&self, index: usize) -> Option<Message> {
        Some(Message {
            entry: *self.entries().get(index)?,
            payload: self.payload.clone(),
            time_ns: 0,
        })
    }

    fn column<'py, const N: usize>(
        &self,
        py: Python<'py>,
        dtype: &str,
        field: impl Fn(&Entry) -> [u8; N],
    ) -> PyResult<Bound<'py, PyAny>> {
        let entries = self.entries();
        let bytes = PyBytes::new_with(py, entries.len() * N, |bytes| {
            let places = bytes.as_chunks_mut().0.iter_mut();
            places.zip(entries).for_each(|(place, entry)| *place = field(entry));
            Ok(())
        })?;
        py.import(pyo3::intern!(py, "numpy"))?.call_method1("frombuffer", (bytes, dtype))
    }
}

#[pymethods]
impl Page {
    /// Who sent it.
    #[getter]
    fn peer(&self) -> Peer {
        Peer(self.peer.clone())
    }

    /// If this is one message that has landed in the endpoint's array, its row. Otherwise None.
    #[getter]
    fn slot(&self) -> Option<usize> {
        match &self.payload.0 {
            Payload::Borrowed(page, _) => page.slot(),
            _ => None,
        }
    }

    /// The bytes of all its messages, back to back: a read-only view that keeps the page.
    #[getter]
    fn data<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyMemoryView>> {
        PyMemoryView::from(this)
    }

    /// Each message's tag, as a numpy array of uint64.
    #[getter]
    fn tags<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.column(py, "u8", |entry| entry.tag.to_ne_bytes())
    }

    /// Each message's status, as a numpy array of uint8.
    #[getter]
    fn statuses<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.column(py, "u1", |entry| [entry.status])
    }

    /// Each message's length in bytes, as a numpy array of int64.
    #[getter]
    fn lengths<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.column(py, "i8", |entry| i64::from(entry.len).to_ne_bytes())
    }

    /// Where each message starts in `data`, as a numpy array of int64.
    #[getter]
    fn offsets<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.column(py, "i8", |entry| (entry.start as i64).to_ne_bytes())
    }

    fn __len__(&self) -> usize {
        match &self.payload.0 {
            Payload::Borrowed(page, _) => page.len(),
            _ => self.entries().len(),
        }
    }

    fn __getitem__(&self, index: isize) -> PyResult<Message> {
        let from_start =
            if index < 0 { self.__len__().checked_add_signed(index) } else { Some(index as usize) };
        let message = from_start.and_then(|index| self.message(index));
        message.ok_or_else(|| PyIndexError::new_err("the page has no such message"))
    }

    fn __iter__(this: Py<Page>) -> Messages {
        Messages { page: this, next: AtomicUsize::new(0) }
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: Python gives the view, and the frozen page keeps its bytes.
        unsafe { export(&this, this.get().bytes(), view, flags) }
    }

    fn __repr__(&self) -> String {
        let (count, bytes, from) = (self.__len__(), self.bytes().len(), self.peer.address());
        format!("<netio.Page of {count} messages, {bytes} bytes, from {from}>")
    }
}

#[pyclass(frozen, module = "netio._native")]
struct Messages {
    page: Py<Page>,
    next: AtomicUsize,
}

#[pymethods]
impl Messages {
    fn __iter__(this: Py<Messages>) -> Py<Messages> {
        this
    }

    fn __next__(&self) -> Option<Message> {
        // The GIL makes the two steps one.
        let index = self.next.load(Ordering::Relaxed);
        self.next.store(index + 1, Ordering::Relaxed);
        self.page.get().message(index)
    }
}

/// One message. It is a buffer of its own bytes, so it can be sent on as it is.
#[pyclass(frozen, module = "netio")]
pub struct Message {
    pub payload: Arc<SharedPayload>,
    pub entry: Entry,
    /// When a message of a capture arrived, in nanoseconds since the Unix epoch. Otherwise 0.
    #[pyo3(get)]
    pub time_ns: u64,
}

impl Message {
    fn bytes(&self) -> &[u8] {
        &self.payload.0.bytes()[self.entry.start..][..self.entry.len as usize]
    }
}

#[pymethods]
impl Message {
    /// The tag that it was sent with.
    #[getter]
    fn tag(&self) -> u64 {
        self.entry.tag
    }

    /// The status that it was sent with, from 0 to 255.
    #[getter]
    fn status(&self) -> u8 {
        self.entry.status
    }

    /// Its bytes: a read-only view that keeps the page. They have no particular alignment.
    #[getter]
    fn data<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyMemoryView>> {
        PyMemoryView::from(this)
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: Python gives the view, and the frozen message keeps its bytes.
        unsafe { export(&this, this.get().bytes(), view, flags) }
    }

    fn __repr__(&self) -> String {
        let Entry { tag, status, len, .. } = self.entry;
        format!("<netio.Message with tag {tag}, status {status}, {len} bytes>")
    }
}

/// # Safety
/// `view` is Python's, and `bytes` stay in place for as long as `owner` lives.
unsafe fn export(
    owner: &Bound<'_, PyAny>,
    bytes: &[u8],
    view: *mut ffi::Py_buffer,
    flags: c_int,
) -> PyResult<()> {
    let (start, len) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as ffi::Py_ssize_t);
    // SAFETY: the view takes a reference to `owner`, and a request to write is refused.
    match unsafe { ffi::PyBuffer_FillInfo(view, owner.as_ptr(), start, len, 1, flags) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(owner.py())),
    }
}
