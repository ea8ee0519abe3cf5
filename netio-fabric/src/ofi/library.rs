//! libfabric itself, loaded with netio's default settings.

use libfabric_sys::{Library, LoadError};

use crate::provider::ENVIRONMENT;

pub(crate) fn library() -> Result<&'static Library, LoadError> {
    libfabric_sys::library(ENVIRONMENT)
}
