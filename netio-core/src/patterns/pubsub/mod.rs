//! Publishing by tag, to subscribers that lose nothing or that never slow the publisher.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use netio_core::pubsub::{Mode, SubscriberEvent};
//! # fn run(net: netio_core::Handle) -> netio_core::Result<()> {
//! let patience = Duration::from_secs(10);
//! let mut publisher = net.publisher("tcp://127.0.0.1:0", |_| {})?;
//! let subscriber = net.subscriber(Mode::Lossless);
//! subscriber.subscribe(publisher.address(), 0..48)?;
//! subscriber.wait_confirmed(patience)?;
//!
//! publisher.publish(7, b"fragment", patience)?;
//! publisher.end_run(1, patience)?;
//! loop {
//!     match subscriber.recv(patience)? {
//!         SubscriberEvent::Page(page) => println!("{} messages", page.len()),
//!         SubscriberEvent::EndOfRun { .. } => return Ok(()),
//!         _ => {}
//!     }
//! }
//! # }
//! ```

mod directory;
mod publisher;
mod subscriber;
mod tags;
pub(crate) mod wire;

use std::fmt;

pub use directory::folder::Folder;
pub use directory::{Directory, Entry};
pub use publisher::{Observer, Publisher, PublisherEvent, PublisherStatus, SubscriberStatus};
pub use subscriber::{Received, Subscriber, SubscriberEvent, SubscriberOptions};
pub use tags::Tags;

/// The most separate tags and ranges that one subscriber may hold at one publisher. Neighbouring
/// tags count as one range.
pub const MAX_RANGES: usize = 1 << 17;

/// The most bytes that the marker of a run carries.
pub const MAX_RUN_INFO: usize = 400;

/// What happens when a subscriber falls behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The publisher is told "full".
    Lossless,
    /// The publisher drops this subscriber's messages, and tells it how many.
    Lossy,
    /// As `Lossy`, but a new message replaces the one of its tag that still waits. This suits a
    /// live display, which gets up to 100 updates a second.
    Latest,
}

/// `lossless`, `lossy` or `latest`.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Mode::Lossless => "lossless",
            Mode::Lossy => "lossy",
            Mode::Latest => "latest",
        })
    }
}
