//! The library's errors as Python exceptions.

use netio::{Error, ErrorKind};
use pyo3::prelude::*;

use super::call::call;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Making an exception runs Python code, so an error stays as it is until every lock is released.
pub enum Failure {
    Library(Error),
    Python(PyErr),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Library(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        match failure {
            Failure::Python(error) => error,
            Failure::Library(error) => {
                Python::attach(|py| exception(py, &error).map_or_else(|e| e, PyErr::from_value))
            }
        }
    }
}

pub fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let details = (format!("{:?}", error.kind()), error.to_string(), error.remote_code());
    call(("netio._errors", "from_kind"), &details.into_pyobject(py)?, None)
}

pub fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}

/// For a wait that was given no time: `None` means "not yet", unless this is the `last` attempt.
pub fn unless_pending<T>(result: netio::Result<T>, last: bool) -> netio::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::TimedOut && !last => Ok(None),
        result => result.map(Some),
    }
}
