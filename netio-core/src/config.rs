//! A reactor's settings.

#[cfg(feature = "serde")]
mod deserialize;
#[cfg(feature = "serde")]
pub mod units;

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};

pub(crate) const PAGE_SIZES: RangeInclusive<usize> = 1 << 10..=16 << 20;
pub(crate) const MAX_WINDOW: usize = 4096;
pub(crate) const MIN_PEER_TIMEOUT: Duration = Duration::from_millis(50);

/// How a reactor waits for work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// Never sleeps: the lowest latency, for a whole core.
    Spin,
    /// Sleeps as soon as there is nothing to do.
    Sleep,
    /// Spins briefly after each piece of work, then sleeps.
    #[default]
    Adaptive,
}

/// A secret that both ends of a link must hold. It is never printed.
///
/// ```no_run
/// # use netio_core::{Config, Key};
/// let mut config = Config::default();
/// config.key = Some(Key::new(std::fs::read("netio.key")?)?);
/// # Ok::<(), netio_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Key(pub(crate) Vec<u8>);

impl Key {
    /// Takes at least 16 bytes, which should be random.
    pub fn new(secret: impl Into<Vec<u8>>) -> Result<Key> {
        let secret = secret.into();
        if secret.len() < 16 {
            let cause = format!("a key of {} bytes is too short", secret.len());
            return Err(Error::new(ErrorKind::InvalidConfig, cause).with_remedy("use 16 or more"));
        }
        Ok(Key(secret))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// The settings of a reactor and of all its links. Sizes are in bytes.
///
/// ```
/// # use netio_core::Config;
/// let mut config = Config::default();
/// config.page_size = 1 << 20;
/// config.validate()?;
/// # Ok::<(), netio_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The payload that one page holds, from 1 KiB to 16 MiB. Two ends agree on the smaller.
    /// Default 256 KiB.
    pub page_size: usize,
    /// The most pages that one link may use in each direction, from 2 to 4096. Default 16.
    pub window: usize,
    /// The most memory that all pages may take. It is mapped as it is needed. Default 1 GiB.
    pub pool_size: usize,
    /// The largest message, under 4 GiB. Two ends agree on the smaller. Default 64 MiB.
    pub max_message: usize,
    /// The most memory that received messages larger than a page may take, over all peers. One
    /// such message is always allowed. Default 256 MiB.
    pub large_budget: usize,
    /// The most links that listeners admit. Default 1024.
    pub max_peers: usize,
    /// The most unfinished handshakes. Past it, the oldest is dropped. Default 1024.
    pub max_handshakes: usize,
    /// How long a message may wait for its page to fill. Default 1 ms.
    pub flush_interval: Duration,
    /// How long a sender tries to reach its peer. Default 10 s.
    pub connect_timeout: Duration,
    /// How long a peer may be silent before it is lost; 50 ms or more. Default 5 s.
    pub peer_timeout: Duration,
    /// How long a link may drain when its sender, listener or reactor is dropped. Default 10 s.
    pub close_timeout: Duration,
    /// How the reactor waits.
    pub wait: Wait,
    /// Takes the whole pool from the host's reserved huge pages, at the start.
    pub huge_pages: bool,
    /// Locks the whole pool into memory, at the start.
    pub lock_memory: bool,
    /// Pins the reactor's thread to this CPU, before the pool is touched.
    pub cpu: Option<usize>,
    /// Counts messages and bytes for each tag too.
    pub count_tags: bool,
    /// Admits and reaches only peers that hold this key. Data is neither encrypted nor signed.
    pub key: Option<Key>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            page_size: 256 << 10,
            window: 16,
            pool_size: 1 << 30,
            max_message: 64 << 20,
            large_budget: 256 << 20,
            max_peers: 1024,
            max_handshakes: 1024,
            flush_interval: Duration::from_millis(1),
            connect_timeout: Duration::from_secs(10),
            peer_timeout: Duration::from_secs(5),
            close_timeout: Duration::from_secs(10),
            wait: Wait::default(),
            huge_pages: false,
            lock_memory: false,
            cpu: None,
            count_tags: false,
            key: None,
        }
    }
}

impl Config {
    /// Names the first setting that is out of range. A reactor calls this when it starts.
    pub fn validate(&self) -> Result<()> {
        within("page_size", self.page_size, PAGE_SIZES)?;
        within("window", self.window, 2..=MAX_WINDOW)?;
        within("max_message", self.max_message, 1..=u32::MAX as usize)?;
        within("max_peers", self.max_peers, 1..=1 << 20)?;
        within("max_handshakes", self.max_handshakes, 1..=1 << 20)?;
        let day = Duration::from_secs(24 * 3600);
        within("peer_timeout", self.peer_timeout, MIN_PEER_TIMEOUT..=day)?;
        if self.pool_size / self.page_size < 16 {
            let (pool, page) = (self.pool_size, self.page_size);
            let cause = format!("pool_size {pool} holds fewer than 16 pages of page_size {page}");
            return Err(Error::new(ErrorKind::InvalidConfig, cause));
        }
        Ok(())
    }
}

fn within<T: PartialOrd + fmt::Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let cause =
        format!("{name} is {value:?}, but must be from {:?} to {:?}", range.start(), range.end());
    Err(Error::new(ErrorKind::InvalidConfig, cause))
}
