use std::ffi::CStr;
pub(crate) const ENVIRONMENT: &[&CStr] = &[];
