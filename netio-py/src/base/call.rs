//! Calls the package's Python code from Rust.
//!
//! Before 3.14, an interpreter that is exiting ends a daemon thread with `pthread_exit` when that
//! next asks for the GIL, which any bytecode may do. Unwinding through PyO3's frames would abort the
//! process, so such a thread is parked for good instead, as later interpreters do.

#![allow(unsafe_code)]

use std::{mem, ptr, thread};

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

// PyO3 declares it as a function that never unwinds.
unsafe extern "C-unwind" {
    fn PyObject_Call(f: *mut PyObject, args: *mut PyObject, named: *mut PyObject) -> *mut PyObject;
}

struct ParkOnUnwind;

impl Drop for ParkOnUnwind {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

/// Calls `module.name(*args, **named)`.
pub fn call<'py>(
    (module, name): (&str, &str),
    args: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let function = args.py().import(module)?.getattr(name)?;
    let (named, guard) = (named.map_or(ptr::null_mut(), Bound::as_ptr), ParkOnUnwind);
    // SAFETY: we hold the GIL, and the arguments are a callable, a tuple, and a dict or null.
    let result = unsafe { PyObject_Call(function.as_ptr(), args.as_ptr(), named) };
    mem::forget(guard);
    // SAFETY: the result is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(args.py(), result) }
}
