//! The duty to settle an item or a built event.
//!
//! Settling frees the library's memory, while a view of it may live on. So Python gets copies.

use netio::Handle;
use pyo3::prelude::*;

use crate::base::failure::Result;
use crate::base::slot::Slot;

/// Dropping it unsettled is the same as `fail`.
#[pyclass(frozen, module = "netio._native")]
pub struct Claim(Slot<Box<dyn FnOnce() + Send>>);

impl Claim {
    /// `done` owns the thing, and so dropping it uncalled fails the thing.
    pub fn new(handle: &Handle, done: impl FnOnce() + Send + 'static) -> Claim {
        Claim(Slot::new(handle, "it has been settled already", Box::new(done)))
    }
}

#[pymethods]
impl Claim {
    fn done(&self) -> Result<()> {
        self.0.take()?();
        Ok(())
    }

    fn fail(&self) -> Result<()> {
        Ok(self.0.take().map(drop)?)
    }

    #[getter]
    fn is_open(&self) -> bool {
        self.0.with(|_| Ok(())).is_ok()
    }
}
