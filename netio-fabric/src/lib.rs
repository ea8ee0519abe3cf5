//! The netio backend for libfabric, which serves every `ofi+...` scheme.
//!
//! libfabric is loaded on first use, so a program that includes this crate starts without it.
//! The crate is internal: programs reach it through the `netio` library.
//!
//! From the top down, each row importing only those below it:
//!
//! | Modules | Job |
//! |---|---|
//! | `msg`, `rdm`, `shm` | One backend for each kind of endpoint |
//! | `skeleton` | The steps of connecting, polling and sleeping that they share |
//! | `operations` | A completion queue, with its posted sends, receives, reads and writes |
//! | `direct_access`, `registry` | Memory that is registered for peers, and for local operations |
//! | `scheme` | From a URL to a provider |
//! | `in_force`, `diagnosis` | The settings that libfabric runs with, and why a provider is missing |
//! | `ofi` | Owning wrappers for libfabric's objects |
//! | `provider` | The table of how providers differ |
//!
//! ```
//! for (scheme, provider) in netio_fabric::schemes() {
//!     match provider {
//!         Ok(provider) => println!("{scheme}: {provider}"),
//!         Err(error) => println!("{scheme}: {error}"),
//!     }
//! }
//! ```

#[cfg(test)]
mod close_tests;
mod diagnosis;
mod direct_access;
mod event_timer;
mod in_force;
mod msg;
mod ofi;
mod operations;
mod provider;
mod random;
mod rdm;
mod registry;
mod resources;
mod retry;
mod scheme;
mod shm;
mod skeleton;
mod sockaddr;
mod table;
mod wait;

use netio_core::Result;
use netio_core::backend::{Backend, Context};

use scheme::Scheme;

/// Opens the backend for any `ofi+...` scheme. If its provider is missing, the error says what
/// this host has instead.
pub fn open(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    let scheme = Scheme::new(context.scheme, context.config.risky_providers)?;
    Ok(match (scheme.connected, scheme.traits.shared_memory) {
        (true, _) => Box::new(msg::MsgBackend::new(scheme, context)?),
        (_, true) => Box::new(shm::ShmBackend::new(scheme, context)?),
        _ => Box::new(rdm::RdmBackend::new(scheme, context)?),
    })
}

/// The version of libfabric that this process loads, as in "1.17", or why it cannot be loaded.
pub fn version() -> Result<String> {
    let (major, minor) = scheme::library()?.version;
    Ok(format!("{major}.{minor}"))
}

/// Each known scheme, and one for each other provider that is present, with
/// the provider that serves it on this host, or why none does.
///
/// This only asks libfabric: it opens no endpoint and sends nothing.
pub fn schemes() -> Vec<(String, Result<String>)> {
    let describe = |name: String| {
        let provider = Scheme::new(&name, false).map(|scheme| scheme.describe());
        (name, provider)
    };
    let others = scheme::present().into_iter().filter_map(|name| provider::other_scheme(&name));
    provider::SCHEMES.map(String::from).into_iter().chain(others).map(describe).collect()
}
