//! Messaging for data-acquisition readout, over libfabric and TCP, with every message accounted for.
//!
//! ```
//! use std::time::Duration;
//! use netio::{Config, Event};
//!
//! let patience = Duration::from_secs(10);
//! let net = netio::start(Config::default())?;
//! let receiver = net.receiver("tcp://127.0.0.1:0")?; // or ofi+verbs+msg://, shm://, ...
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
//! [`Listener`], a [`Receiver`] or a table of [`Destinations`]. What happens on a link arrives as an [`Event`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `prometheus` | `netio::metrics`, which renders the counters as Prometheus text |
//! | `serde` | `Deserialize` for [`Config`], and `netio::units`, which reads sizes and times |
//!
//! # Compatibility
//!
//! A program that uses what these pages document keeps working with every later release. Hidden
//! items, and the crates behind this one (`netio-core` and the backends), are internal.
//! Skip an event that you do not know, and tell errors apart by [`ErrorKind`], never by their text.

#![forbid(unsafe_code)]

#[cfg(feature = "prometheus")]
pub mod metrics;

// By name, so that nothing becomes frozen just because our other crates need it from the core.
pub use netio_core::{
    Address, Config, Counters, Destination, DestinationEvent, DestinationOptions, Destinations,
    Error, ErrorKind, Event, Feed, Handle, Handler, Inbox, Key, Label, Listener, Message, Messages,
    Page, Peer, PeerCounters, PeerId, PoolCounters, Reactor, ReactorThread, Receiver, Region,
    Reservation, Result, Ring, RingProducer, Room, SendError, SendMode, Sender, Settings, Signal,
    Skipped, Slots, Span, Spans, TagCounters, Threshold, ToAddress, Totals, Wait, Watch, backend,
    events, group, pattern, pubsub, remote, rpc, work,
};

/// Sizes and times as people write them, and as the settings file and the `netio` command read them.
/// An error is a sentence that quotes the text.
#[cfg(feature = "serde")]
pub mod units {
    pub use netio_core::units::{parse_size, parse_time};
}

use netio_core::backend::{Backend, Context};

/// Starts a reactor on a thread of its own.
pub fn start(config: Config) -> Result<ReactorThread> {
    netio_core::support::preload::set(preload);
    ReactorThread::with_opener(config, Box::new(open_backend))
}

/// Makes a reactor that the calling thread runs.
///
/// ```
/// # use std::time::Duration;
/// let mut reactor = netio::reactor(netio::Config::default())?;
/// let handle = reactor.handle();
/// reactor.after(Duration::from_millis(1), move || handle.stop()).detach();
/// reactor.run();
/// # Ok::<(), netio::Error>(())
/// ```
pub fn reactor(config: Config) -> Result<Reactor> {
    netio_core::support::preload::set(preload);
    Reactor::with_opener(config, Box::new(open_backend))
}

fn preload(scheme: &str) {
    if scheme.starts_with("ofi+") {
        let _ = netio_fabric::version();
    }
}

/// Opens the built-in backend for a scheme. An [`Opener`](backend::Opener) that adds schemes of
/// its own passes the others here.
pub fn open_backend(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    match context.scheme {
        "tcp" => netio_tcp::open(context),
        "shm" => netio_shm::open(context),
        scheme if scheme.starts_with("ofi+") => netio_fabric::open(context),
        scheme => Err(Error::new(
            ErrorKind::InvalidAddress,
            format_args!("the scheme {scheme:?} is unknown"),
        )
        .with_remedy("use tcp://, shm:// or ofi+PROVIDER://; `netio info` lists them")),
    }
}

/// A URL scheme, and whether this host can use it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scheme {
    /// What comes before `://`.
    pub name: String,
    /// What serves it, in words, or why nothing does.
    pub provider: Result<String>,
}

/// Each built-in scheme. This loads libfabric.
///
/// ```
/// let usable = netio::schemes().into_iter().filter(|scheme| scheme.provider.is_ok());
/// assert!(usable.map(|scheme| scheme.name).any(|name| name == "tcp"));
/// ```
pub fn schemes() -> Vec<Scheme> {
    let tcp = ("tcp".into(), Ok("kernel TCP".into()));
    let shm = ("shm".into(), Ok("shared memory".into()));
    let all = [tcp, shm].into_iter().chain(netio_fabric::schemes());
    all.map(|(name, provider)| Scheme { name, provider }).collect()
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
#[doc = include_str!("../docs/sending.md")]
struct SendingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/memory.md")]
struct MemoryPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/pubsub.md")]
struct PubsubPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/shared-memory.md")]
struct SharedMemoryPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/rpc.md")]
struct RpcPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/work.md")]
struct WorkPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/groups.md")]
struct GroupsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/patterns.md")]
struct PatternsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/remote-memory.md")]
struct RemoteMemoryPage;
