//! The bytes of a Python object, through the buffer protocol.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;
use std::slice;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::base::failure::{Result, invalid};

/// Contiguous plain bytes. The object stays alive and cannot be resized until this is dropped,
/// which takes the GIL. It is boxed because an exporter may point into the struct itself.
pub struct Buffer(Box<ffi::Py_buffer>);

// SAFETY: the struct is only read, and its release takes the GIL.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn of(object: &Bound<'_, PyAny>) -> Result<Buffer> {
        // SAFETY: the object is alive, and we hold the GIL.
        if unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) } == 0 {
            let hint = if object.is_instance_of::<PyString>() { "; encode it first" } else { "" };
            let kind = object.get_type().name()?;
            let cause = format!("data must be bytes, an array or another buffer, not {kind}{hint}");
            return Err(PyTypeError::new_err(cause).into());
        }
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: as above, and `view` is writable.
        if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, ffi::PyBUF_FULL_RO) } != 0
        {
            return Err(PyErr::fetch(object.py()).into());
        }
        let buffer = Buffer(view);
        // SAFETY: the view has been filled.
        if unsafe { ffi::PyBuffer_IsContiguous(&*buffer.0, b'C' as c_char) } == 0 {
            let cause = "the array is not contiguous in C order";
            return Err(invalid(cause).with_remedy("use numpy.ascontiguousarray").into());
        }
        if buffer.holds_objects() {
            return Err(PyTypeError::new_err("the array holds Python objects, not data").into());
        }
        Ok(buffer)
    }

    /// The bytes of such an array are pointers, which mean nothing to a peer and must not be written.
    fn holds_objects(&self) -> bool {
        // SAFETY: a view's format is null or a C string.
        let format = (!self.0.format.is_null()).then(|| unsafe { CStr::from_ptr(self.0.format) });
        // The names of fields stand between colons.
        let parts = format.unwrap_or_default().to_bytes().split(|byte| *byte == b':');
        parts.step_by(2).any(|codes| codes.contains(&b'O'))
    }

    pub fn is_writable(&self) -> bool {
        self.0.readonly == 0
    }

    pub fn start(&self) -> NonNull<u8> {
        NonNull::new(self.0.buf.cast()).unwrap_or(NonNull::dangling())
    }

    pub fn size(&self) -> usize {
        self.0.len as usize
    }

    /// The GIL keeps Python code from writing them meanwhile.
    pub fn bytes<'a>(&'a self, _: Python<'a>) -> &'a [u8] {
        // SAFETY: the view is contiguous, and lasts as long as `self`.
        unsafe { slice::from_raw_parts(self.start().as_ptr(), self.size()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the view was filled, is released only here, and we hold the GIL.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// Lends an object's bytes to `work`. For `bytes` this allocates nothing.
#[inline]
pub fn with_bytes<T>(
    object: &Bound<'_, PyAny>,
    work: impl FnOnce(&[u8]) -> netio::Result<T>,
) -> Result<T> {
    match object.cast_exact::<PyBytes>() {
        Ok(bytes) => Ok(work(bytes.as_bytes())?),
        Err(_) => Ok(work(Buffer::of(object)?.bytes(object.py()))?),
    }
}

#[pyfunction]
pub fn size_of(data: &Bound<'_, PyAny>) -> Result<usize> {
    Ok(Buffer::of(data)?.size())
}
