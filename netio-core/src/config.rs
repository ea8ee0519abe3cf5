//! A reactor's settings.

#[cfg(feature = "serde")]
mod deserialize;
#[cfg(feature = "serde")]
pub mod units;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};

pub(crate) const PAGE_SIZES: RangeInclusive<usize> = 1 << 10..=16 << 20;
/// The longest name of an endpoint, in bytes.
pub(crate) const MAX_NAME: usize = 63;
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
/// config.key = Some(Key::from_file("netio.key")?);
/// # Ok::<(), netio_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Key(pub(crate) Vec<u8>);

impl Key {
    /// Reads a key file, as the `netio` command does. If it is UTF-8 text, its byte-order mark and
    /// the blanks around it are ignored, so that an editor cannot change the key.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Key> {
        const LONGEST: u64 = 1 << 20;
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let invalid = |cause: &dyn fmt::Display| Error::new(ErrorKind::InvalidConfig, cause);
        let key = match File::open(path)
            .and_then(|file| file.take(LONGEST + 1).read_to_end(&mut bytes))
        {
            Err(cause) => Err(invalid(&cause)),
            Ok(len) if len as u64 > LONGEST => Err(invalid(&"it is over 1 MiB long")),
            Ok(_) => match str::from_utf8(&bytes) {
                Ok(text) => Key::new(text.trim_start_matches('\u{feff}').trim_ascii()),
                Err(_) => Key::new(bytes),
            },
        };
        key.map_err(|error| error.during("read the key file", format_args!("{path:?}")))
    }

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
    /// The most that one link may have in flight in each direction, in whole pages, from 2 to 4096.
    /// Smaller frames count as parts of a page. Default 16.
    pub window: usize,
    /// The most memory that all pages may take. It is mapped as it is needed. Default 1 GiB.
    pub pool_size: usize,
    /// The largest message, under 4 GiB. Two ends agree on the smaller. Default 64 MiB.
    pub max_message: usize,
    /// The memory for received messages larger than a page. No link waits while one such message
    /// from each peer fits in this. Messages that are read ahead can take as much again. One
    /// message is always allowed. Default 256 MiB.
    pub large_budget: usize,
    /// The most links that listeners admit. Default 4096.
    pub max_peers: usize,
    /// The most unfinished handshakes. Past it, newcomers wait for one to end or to grow stale.
    /// Default 1024.
    pub max_handshakes: usize,
    /// How long a message may wait for its page to fill. Default 1 ms. A reactor with so many busy
    /// links that flushing takes a third of its time flushes those less often, down to every
    /// 100 ms.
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
    /// Frames carry a CRC-32C, if either end asks for it. A damaged frame is counted and sent again.
    pub checksum: bool,
    /// What peers call this end, up to 63 bytes. Default empty.
    pub name: String,
    /// The folder in which the two ends of `shm://` meet. Default `/dev/shm`.
    pub shm_directory: PathBuf,
    /// The number of a group whose members may link with this reactor's `shm://` listeners. By
    /// default only the same user may.
    pub shm_group: Option<u32>,
    /// Lets busy senders skip a lock, at the price of a rare `membarrier` call, which interrupts
    /// every core that runs a thread of the process. Default true.
    pub membarrier: bool,
    /// Allows libfabric providers that are known to end the process when a peer dies, such as psm3.
    pub risky_providers: bool,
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
            max_peers: 4096,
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
            checksum: false,
            name: String::new(),
            shm_directory: "/dev/shm".into(),
            shm_group: None,
            membarrier: true,
            risky_providers: false,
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
        within("the length of name", self.name.len(), 0..=MAX_NAME)?;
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
