//! Settings by name, so that a new one needs no new function.

use std::ffi::{c_char, c_void};

use netio::Key;
use netio_files::settings::Settings;

use crate::base::args::{bytes, non_null, string};
use crate::base::call::{create, free, guard};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;

/// The settings of a reactor and of all its links.
#[derive(Default)]
pub struct netio_config(Settings);

impl std::ops::Deref for netio_config {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.0
    }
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
        let (name, text) = unsafe { (string(name, "name")?, string(value, "value")?) };
        Ok(settings.0.set(name, text)?)
    })
}

/// Applies a TOML file, as the netio command does for --config, and reads the key file that it
/// names. Settings that it leaves out stay as they are. A failure changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_config_load(
    config: Option<&mut netio_config>,
    path: *const c_char,
) -> netio_status {
    guard(|| {
        let settings = non_null!(config);
        // SAFETY: it is a C string or null.
        Ok(settings.0.load(unsafe { string(path, "path") }?.as_ref())?)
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
        settings.0.config.key = Some(Key::new(unsafe { bytes(key, size, "key") }?)?);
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
        settings.0.config.key = Some(Key::from_file(unsafe { string(path, "path") }?)?);
        Ok(())
    })
}
