//! Opens `libfabric.so.1` and finds its exported functions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use crate::abi::API_VERSION;
use crate::bindings::{fi_fabric_attr, fi_info, fid_fabric};
use crate::signals::keeping_signal_actions;
use crate::{environment, import_patch};

/// The functions that libfabric exports, at the ABI of version 1.17. See their manual pages.
#[allow(missing_docs)]
pub struct Library {
    /// The major and minor version of the library that was loaded.
    pub version: (u32, u32),
    /// Whether it has our default settings and close-on-exec descriptors.
    pub patch: Patch,
    pub fi_getinfo: unsafe extern "C" fn(
        version: u32,
        node: *const c_char,
        service: *const c_char,
        flags: u64,
        hints: *const fi_info,
        info: *mut *mut fi_info,
    ) -> c_int,
    pub fi_dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub fi_freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fi_fabric:
        unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    pub fi_strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// What became of the redirection of libfabric's imports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Patch {
    /// It has been made.
    Applied,
    /// The program had loaded libfabric already, so the library is not ours to change.
    LoadedByProgram,
    /// The caller did not want it.
    Declined,
    /// It was tried, and has not been made in full, for this reason.
    Failed(String),
}

/// Why libfabric cannot be used in this process.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The dynamic loader's message.
    #[error("libfabric cannot be loaded: {0}")]
    Missing(String),
    /// The major and minor version that was found.
    #[error("libfabric {0}.{1} is older than 1.17")]
    TooOld(u32, u32),
}

/// Loads and initialises libfabric on the first call. It stays loaded.
///
/// If that call has `defaults` (each `NAME=value`) and is the one to load libfabric, they stand in
/// for the `FI_*` variables that the user has not set, and descriptors become close-on-exec.
pub fn library(defaults: Option<&[&'static CStr]>) -> Result<&'static Library, LoadError> {
    const FILE: &CStr = c"libfabric.so.1";
    static LIBRARY: OnceLock<Result<Library, LoadError>> = OnceLock::new();
    let loaded = LIBRARY.get_or_init(|| {
        keeping_signal_actions(|| {
            let mut library = load(FILE)?;
            match defaults.filter(|_| library.patch != Patch::LoadedByProgram) {
                None => initialise(&library),
                Some(defaults) => {
                    environment::DEFAULTS.get_or_init(|| defaults.to_vec());
                    let first = import_patch::redirect_imports();
                    initialise(&library);
                    // Initialising may have loaded providers from files of their own.
                    let both = first.and_then(|()| import_patch::redirect_imports());
                    library.patch = both.map_or_else(Patch::Failed, |()| Patch::Applied);
                }
            }
            Ok(library)
        })
    });
    loaded.as_ref().map_err(Clone::clone)
}

fn load(file: &CStr) -> Result<Library, LoadError> {
    // SAFETY: may run libfabric's constructors, which we trust as we trust the rest of it.
    let open = |flags| unsafe { libc::dlopen(file.as_ptr(), flags | libc::RTLD_LOCAL) };
    let (handle, patch) = match open(libc::RTLD_LAZY | libc::RTLD_NOLOAD) {
        handle if handle.is_null() => (open(libc::RTLD_NOW), Patch::Declined),
        handle => (handle, Patch::LoadedByProgram),
    };
    if handle.is_null() {
        return Err(loader_error());
    }
    // SAFETY: each type is the symbol's prototype at that symbol version. Plain `dlsym` would
    // give the newest version, whose structures differ on 2.x.
    unsafe {
        let version =
            symbol::<unsafe extern "C" fn() -> u32>(handle, c"fi_version", c"FABRIC_1.0")?();
        let (major, minor) = (version >> 16, version & 0xffff);
        if version < API_VERSION {
            return Err(LoadError::TooOld(major, minor));
        }
        Ok(Library {
            version: (major, minor),
            patch,
            fi_getinfo: symbol(handle, c"fi_getinfo", c"FABRIC_1.3")?,
            fi_dupinfo: symbol(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
            fi_freeinfo: symbol(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
            fi_fabric: symbol(handle, c"fi_fabric", c"FABRIC_1.1")?,
            fi_strerror: symbol(handle, c"fi_strerror", c"FABRIC_1.0")?,
        })
    }
}

/// The first `fi_getinfo` starts every provider. One that asks for a version from the future
/// does so and returns without probing any hardware.
fn initialise(library: &Library) {
    let mut list = ptr::null_mut();
    // SAFETY: node, service and hints may be null, and so may the list given to `fi_freeinfo`.
    unsafe {
        (library.fi_getinfo)(0x7fff << 16, ptr::null(), ptr::null(), 0, ptr::null(), &mut list);
        (library.fi_freeinfo)(list);
    }
}

/// # Safety
/// `handle` is from `dlopen`, and `F` is a pointer to a function of the symbol's type.
unsafe fn symbol<F>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F, LoadError> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
        if address.is_null() {
            return Err(loader_error());
        }
        Ok(mem::transmute_copy(&address))
    }
}

fn loader_error() -> LoadError {
    // SAFETY: `dlerror` gives null, or a C string that lasts until this thread's next call.
    let text = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text)) };
    LoadError::Missing(text.unwrap_or(c"no reason given").to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::time::Duration;
    use std::{env, thread};

    /// Counts the rounds of two threads, and ends the process if they stop: once the loader's locks
    /// are deadlocked, not even a failed test could exit.
    #[test]
    fn another_thread_may_load_a_library_while_imports_are_patched() {
        static ROUNDS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
        let unfinished = || ROUNDS.iter().any(|rounds| rounds.load(Relaxed) < 100);
        if let Err(error) = super::library(Some(&[])) {
            assert!(env::var_os("CI").is_none(), "{error}");
            return eprintln!("skipped: {error}");
        }
        let load_and_unload = || {
            // SAFETY: this part of the C library has no effects, and nothing of it is used.
            unsafe {
                let handle = libc::dlopen(c"libBrokenLocale.so.1".as_ptr(), libc::RTLD_NOW);
                assert!(!handle.is_null());
                libc::dlclose(handle);
            }
        };
        let works: [fn(); 2] =
            [|| super::import_patch::redirect_imports().unwrap(), load_and_unload];
        let threads = [0, 1].map(|which| {
            thread::spawn(move || {
                while unfinished() {
                    works[which]();
                    ROUNDS[which].fetch_add(1, Relaxed);
                }
            })
        });
        for _ in 0..6000 {
            if threads.iter().all(|thread| thread.is_finished()) {
                return threads.into_iter().for_each(|thread| thread.join().unwrap());
            }
            thread::sleep(Duration::from_millis(10));
        }
        std::process::abort();
    }

    #[test]
    fn a_missing_or_foreign_library_is_an_error_that_names_it() {
        for (file, named) in [(c"libabsent.so.1", "libabsent"), (c"libm.so.6", "fi_version")] {
            let error = super::load(file).err().unwrap().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
