//! Messaging for data-acquisition readout, over libfabric and TCP, with every message accounted for.
//!
//! ```
//! use std::time::Duration;
//! use netio::{Config, Event};
//!
//! let patience = Duration::from_secs(10);
//! let net = netio::start(Config::default())?;
//! let receiver = net.receiver("tcp://127.0.0.1:0")?; // or ofi+verbs://, ofi+shm://, ...
//! let mut sender = net.sender(receiver.address())?;
//! sender.send(7, b"fragment", patience)?;
//! sender.peer().start_close(patience);
//! loop {
//!     match receiver.recv(patience)? {
//!         Event::Page(page) => assert_eq!(page.iter().next().unwrap().data, b"fragment"),
//!         Event::Closed(..) => break,
//!         Event::Lost(_, _, error) => return Err(error),
//!         _ => {}
//!     }
//! }
//! assert_eq!(sender.close(patience)?.delivered, 1);
//! # Ok::<(), netio::Error>(())
//! ```
//!
//! Begin with [`start`] or [`reactor`]. Both give a [`Handle`], which opens a [`Sender`], a
//! [`Listener`] or a [`Receiver`]. What happens on a link arrives as an [`Event`].

#![forbid(unsafe_code)]

#[cfg(feature = "prometheus")]
pub mod metrics;

pub use netio_core::*;

use netio_core::backend::{Backend, Context};

/// Starts a reactor on a thread of its own.
pub fn start(config: Config) -> Result<ReactorThread> {
    ReactorThread::with_opener(config, Box::new(open_backend))
}

/// Makes a reactor that the calling thread runs.
pub fn reactor(config: Config) -> Result<Reactor> {
    Reactor::with_opener(config, Box::new(open_backend))
}

/// Opens the built-in backend for a scheme. An [`Opener`](backend::Opener) that adds schemes of
/// its own passes the others here.
pub fn open_backend(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    match context.scheme {
        "tcp" => netio_tcp::open(context),
        scheme if scheme.starts_with("ofi+") => netio_fabric::open(context),
        scheme => Err(Error::new(
            ErrorKind::InvalidAddress,
            format_args!("the scheme {scheme:?} is unknown"),
        )
        .with_remedy("use tcp:// or ofi+PROVIDER://; `netio info` lists them")),
    }
}

/// Each built-in scheme, with what serves it on this host, or why nothing does. This loads
/// libfabric.
pub fn schemes() -> Vec<(String, Result<String>)> {
    let tcp = ("tcp".into(), Ok("kernel TCP".into()));
    [tcp].into_iter().chain(netio_fabric::schemes()).collect()
}

/// The version of libfabric that this process loads, as in `1.17`, or why it cannot be loaded.
pub fn libfabric_version() -> Result<String> {
    netio_fabric::version()
}

/// Runs the README's sample as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/pubsub.md")]
struct PubsubPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/rpc.md")]
struct RpcPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/groups.md")]
struct GroupsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/remote-memory.md")]
struct RemoteMemoryPage;
