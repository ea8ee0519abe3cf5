//! The netio backend for libfabric.

// The backend that uses the wrappers comes next.
#[allow(dead_code, unused_imports)]
mod ofi;
mod provider;

use netio_core::backend::{Backend, Context};
use netio_core::{Error, ErrorKind, Result};

/// Opens the backend for any `ofi+...` scheme.
pub fn open(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    Err(not_implemented(context.scheme))
}

/// The version of libfabric that this process loads, as in "1.17", or why it cannot be loaded.
pub fn version() -> Result<String> {
    let library = ofi::library().map_err(|cause| Error::new(ErrorKind::Unavailable, cause))?;
    Ok(format!("{}.{}", library.version.0, library.version.1))
}

/// Each known scheme, with the provider that serves it on this host, or why none does.
pub fn schemes() -> Vec<(String, Result<String>)> {
    vec![("ofi+tcp".into(), Err(not_implemented("ofi+tcp")))]
}

fn not_implemented(scheme: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("{scheme} is not implemented yet"))
}
