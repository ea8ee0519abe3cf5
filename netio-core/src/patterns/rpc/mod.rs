//! Calls to numbered methods, each with a deadline and exactly one outcome.
//!
//! ```no_run
//! # use std::time::Duration;
//! # fn both(net: netio_core::Handle) -> netio_core::Result<()> {
//! const ECHO: u16 = 1;
//! let server = net.rpc_server("tcp://127.0.0.1:0", |call| match call.method() {
//!     ECHO => {
//!         let payload = call.payload();
//!         call.reply(payload)
//!     }
//!     _ => call.unknown_method(),
//! })?;
//! let client = net.rpc_client(server.address(), 64)?;
//! assert_eq!(&*client.call(ECHO, b"hello", Duration::from_secs(5))?, b"hello");
//! # Ok(()) }
//! ```
//!
//! An outcome is a [`Reply`], or an error of one of these kinds:
//!
//! | [`ErrorKind`](crate::ErrorKind) | Meaning | Did the method run? |
//! |---|---|---|
//! | `Remote` | The server failed the call, dropped it, or had too large a reply. | yes |
//! | `UnknownMethod` | The server has no such method. | no |
//! | `TimedOut` | The deadline passed. A later reply is discarded. | perhaps, or later |
//! | `PeerLost` | The link ended first. | perhaps |

mod answers;
mod awaiting;
mod call;
mod client;
mod dialer;
mod future;
mod outcomes;
mod pipeline;
mod reply;
pub(super) mod server;
mod table;
mod wire;

pub use call::{Call, Responder};
pub use client::Client;
pub use dialer::{ClientEvent, ClientOptions};
pub use future::CallFuture;
pub use reply::{Completion, Reply, Ticket};
#[cfg(fuzzing)]
pub use table::fuzz;

use crate::endpoint::Settings;
use crate::endpoint::pattern::{LinkOptions, Service};

/// The most calls that one client may have in flight, and that a server keeps deferred for one.
const MOST_CALLS: usize = 1 << 16;

fn options(settings: &Settings) -> LinkOptions {
    let mut options = LinkOptions::new(Service::RPC);
    options.settings = settings.clone();
    options
}
