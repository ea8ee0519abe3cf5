//! libfabric itself: loading it, and the settings that it sees.

use std::env;
use std::sync::LazyLock;

use libfabric_sys::{Library, LoadError, Patch};

use crate::provider::ENVIRONMENT;

/// With the value 0, a libfabric that netio loads is left as it is. This is not in `Config`, since
/// one libfabric serves all reactors, and may be loaded before there is any.
pub(crate) const PATCH_SWITCH: &str = "NETIO_PATCH_LIBFABRIC";

pub(crate) fn library() -> Result<&'static Library, LoadError> {
    static LOADED: LazyLock<Result<&'static Library, LoadError>> = LazyLock::new(load);
    LOADED.clone()
}

fn load() -> Result<&'static Library, LoadError> {
    let switch = env::var_os(PATCH_SWITCH).unwrap_or_default();
    if !matches!(switch.to_str(), Some("" | "0" | "1")) {
        return Err(LoadError::Missing(format!("{PATCH_SWITCH} is {switch:?}, not 0 or 1")));
    }
    let library = libfabric_sys::library((switch != "0").then_some(ENVIRONMENT))?;
    if let Some(why) = why_unpatched(library) {
        let failed = matches!(library.patch, Patch::Failed(_));
        log::log!(
            if failed { log::Level::Warn } else { log::Level::Info },
            "libfabric lacks netio's settings, and child processes may inherit its sockets: {why}"
        );
    }
    Ok(library)
}

/// Why libfabric does not have netio's default settings, if it does not.
pub(crate) fn why_unpatched(library: &Library) -> Option<String> {
    match &library.patch {
        Patch::Applied => None,
        Patch::LoadedByProgram => Some("the program loaded libfabric before netio did".into()),
        Patch::Declined => Some(format!("{PATCH_SWITCH} is 0")),
        Patch::Failed(cause) => Some(cause.clone()),
    }
}

/// Each of netio's default settings, as a name and a value.
pub(crate) fn defaults() -> impl Iterator<Item = (&'static str, &'static str)> {
    ENVIRONMENT.iter().filter_map(|setting| setting.to_str().ok()?.split_once('='))
}

/// What libfabric gets if it reads this variable now. It may have read another value as it started.
pub(crate) fn setting(library: &Library, name: &str) -> Option<String> {
    let default = || defaults().find(|default| default.0 == name).map(|default| default.1.into());
    env::var(name).ok().or_else(|| default().filter(|_| library.patch == Patch::Applied))
}
