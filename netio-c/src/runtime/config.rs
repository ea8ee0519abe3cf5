//! Settings by name, so that a new one needs no new function.

use std::ffi::{c_char, c_void};

use netio::{Config, Key};
use toml::{Table, Value};

use crate::base::args::{bytes, non_null, string};
use crate::base::call::{create, free, guard};
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_INVALID_CONFIG};
use crate::base::threads::assert_shared;

/// The settings of a reactor and of all its links.
#[derive(Default)]
pub struct netio_config {
    written: Table,
    pub(crate) config: Config,
}

const _: () = assert_shared::<netio_config>();

/// Makes the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn netio_config_new(out: Option<&mut *mut netio_config>) -> netio_status {
    create(out, || Ok(netio_config::default()))
}

/// Changes one setting, as in ("page_size", "64KiB"), ("peer_timeout", "1.5s"), ("wait", "spin")
/// or ("count_tags", "true"). Ranges are checked when a reactor is made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_config_set(
    config: Option<&mut netio_config>,
    name: *const c_char,
    value: *const c_char,
) -> netio_status {
    guard(|| {
        let settings = non_null!(config);
        // SAFETY: they are C strings or null.
        let (name, text) = unsafe { (string(name, "name")?, string(value, "value")?.trim()) };
        let value = text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Boolean));
        let mut written = settings.written.clone();
        // A name is text, even if it looks like a number.
        let value = value.ok().filter(|_| name != "name");
        written.insert(name.into(), value.unwrap_or_else(|| text.into()));
        let mut config: Config = written.clone().try_into().map_err(|error| {
            let message = format!("cannot set {name}: {}", error.message());
            Failure::new(NETIO_INVALID_CONFIG, message)
        })?;
        config.key = settings.config.key.take();
        *settings = netio_config { written, config };
        Ok(())
    })
}

/// Admits and reaches only peers that hold this secret, of 16 or more random bytes. Data is
/// neither encrypted nor signed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_config_set_key(
    config: Option<&mut netio_config>,
    key: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        let settings = non_null!(config);
        // SAFETY: C passes `size` bytes.
        settings.config.key = Some(Key::new(unsafe { bytes(key, size, "key") }?)?);
        Ok(())
    })
}

/// Frees settings. A reactor has its own copy.
#[unsafe(no_mangle)]
pub extern "C" fn netio_config_free(config: Option<Box<netio_config>>) -> netio_status {
    free(config)
}

/// As netio_config_set_key, with the secret from a file, which is read as the netio command does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_config_set_key_file(
    config: Option<&mut netio_config>,
    path: *const c_char,
) -> netio_status {
    guard(|| {
        let settings = non_null!(config);
        // SAFETY: it is a C string or null.
        settings.config.key = Some(Key::from_file(unsafe { string(path, "path") }?)?);
        Ok(())
    })
}
