//! The netio backend for libfabric, which serves every `ofi+...` scheme.
//!
//! libfabric is loaded on first use, so a program that includes this crate starts without it.
//! The crate is internal: programs reach it through the `netio` library.
//!
//! ```
//! for (scheme, provider) in netio_fabric::schemes() {
//!     match provider {
//!         Ok(provider) => println!("{scheme}: {provider}"),
//!         Err(error) => println!("{scheme}: {error}"),
//!     }
//! }
//! ```

mod card;
mod complaints;
mod diagnosis;
mod msg;
mod names;
mod ofi;
mod provider;
mod rdm;
mod retry;
mod scheme;
mod shm;
mod table;
mod traffic;
mod wait;
mod windows;

use netio_core::Result;
use netio_core::backend::{Backend, Context};

use scheme::Scheme;

/// Opens the backend for any `ofi+...` scheme. If its provider is missing, the error says what
/// this host has instead.
pub fn open(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    let scheme = Scheme::new(context.scheme)?;
    Ok(match (scheme.connected, scheme.traits.shared_memory) {
        (true, _) => Box::new(msg::Connected::new(scheme, context)?),
        (_, true) => Box::new(shm::SharedMemory::new(scheme, context)?),
        _ => Box::new(rdm::Connectionless::new(scheme, context)?),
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
        let provider = Scheme::new(&name).map(|scheme| scheme.describe());
        (name, provider)
    };
    let others = scheme::present().into_iter().filter_map(|name| provider::other_scheme(&name));
    provider::SCHEMES.map(String::from).into_iter().chain(others).map(describe).collect()
}
