//! Settings that libfabric takes only from the environment.
//!
//! `setenv` would race with other threads and reach child processes, and libfabric reads some
//! variables anew for each endpoint. So its import of `getenv` is pointed here.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

/// What [`getenv`] falls back on, each `NAME=value`.
pub(crate) static DEFAULTS: OnceLock<Vec<&'static CStr>> = OnceLock::new();

/// # Safety
/// `name` is a C string.
pub(crate) unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    look_up(name, DEFAULTS.get().map_or(&[], Vec::as_slice))
}

fn look_up(name: &CStr, defaults: &[&'static CStr]) -> *const c_char {
    // SAFETY: the name is a C string.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    if !value.is_null() {
        return value;
    }
    let value_in = |entry: &&'static CStr| {
        entry.to_bytes_with_nul().strip_prefix(name.to_bytes())?.strip_prefix(b"=")
    };
    defaults.iter().find_map(value_in).map_or(std::ptr::null(), |value| value.as_ptr().cast())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_yield_to_the_user_and_match_whole_names() {
        let value = |name| {
            let value = look_up(name, &[c"PATH=other", c"NETIO_A_DEFAULT=1"]);
            // SAFETY: it is null or a C string, and no test changes the environment.
            unsafe { value.as_ref().map(|value| CStr::from_ptr(value).to_str().unwrap()) }
        };
        assert_eq!(value(c"PATH"), std::env::var("PATH").ok().as_deref());
        assert_eq!(value(c"NETIO_A_DEFAULT"), Some("1"));
        assert_eq!(value(c"NETIO_A"), None);
    }
}
