//! What the tests of the suite share.
//!
//! ```ignore
//! #[test]
//! fn a_message_arrives(on: &Scheme) {
//!     let (near, far) = (on.start(config()), on.start(config()));
//!     let receiver = far.receiver(on.url()).unwrap();
//!     let mut sender = near.sender(receiver.address()).unwrap();
//!     sender.send(0, payload(0, 64), patience()).unwrap();
//!     assert_eq!(next_page(&receiver).len(), 1);
//! }
//! ```
//!
//! That is one test for each scheme, such as `data::a_message_arrives::tcp`. A test with no
//! parameter runs once. Each runs under a watchdog. This `#[test]` comes from `tests/runner`.
//!
//! A test never returns early, which would count as a pass. These calls, on the test's own thread,
//! end it as ignored:
//!
//! | Call | When |
//! |---|---|
//! | `only_if(on.is_shm(), "shared memory")` | The test does not apply to the scheme |
//! | `skip(why)` | The host lacks something. [`data_file`] and [`Scheme::require`] call it |
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `NETIO_TEST_SCHEMES` | The schemes, with commas. `shuffle` is `tcp` with delays and reordering. | `tcp,ofi+tcp,shm,shuffle` |
//! | `NETIO_TEST_HOST` | The address to listen on. | `127.0.0.1` |
//! | `NETIO_TEST_SCALE` | Divides volumes and multiplies timeouts, for slow machines. | 1 |
//! | `NETIO_DATA` | The directory of detector data. | `../shared/data` |
//! | `CI` | If set, what would be skipped fails. | |

mod child;
mod links;
mod raw;
mod shim;
mod shuffle;
mod tasks;
mod traffic;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

pub use child::{Child, hear, say, use_small_pages};
pub use links::*;
use netio::backend::Opener;
use netio::{Address, Config, ErrorKind, Reactor, ReactorThread};
pub use netio_test::{only_if, skip};
pub use raw::Raw;
pub use shim::shim;
pub use tasks::*;
pub use traffic::*;

fn setting(name: &str, default: &str) -> String {
    env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.into())
}

static SCALE: LazyLock<u32> = LazyLock::new(|| {
    let scale = setting("NETIO_TEST_SCALE", "1").parse().ok().filter(|scale| *scale > 0);
    scale.expect("NETIO_TEST_SCALE is a whole number from 1 up")
});

/// A count of messages, bytes or rounds, shrunk for a slow machine but never to zero.
pub fn volume(full: usize) -> usize {
    full.div_ceil(*SCALE as usize)
}

/// So many milliseconds, stretched for a slow machine.
pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count) * *SCALE
}

/// The timeout for something that must happen.
pub fn patience() -> Duration {
    millis(30_000)
}

/// How late a deadline may be kept on a loaded machine.
pub fn slack() -> Duration {
    millis(2000)
}

/// The default settings, with timeouts stretched for a slow machine.
pub fn config() -> Config {
    let mut config = Config::default();
    config.connect_timeout *= *SCALE;
    config.peer_timeout *= *SCALE;
    config.close_timeout *= *SCALE;
    config
}

/// [`config`], with some changes.
pub fn config_with(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = config();
    change(&mut config);
    config
}

/// [`config`] with a peer timeout that a test can wait out.
pub fn impatient() -> Config {
    config_with(|config| config.peer_timeout = millis(1000))
}

/// [`config`] with a window that is soon full: four pages of 16 KiB.
pub fn narrow() -> Config {
    config_with(|config| (config.page_size, config.window) = (16 * KIB, 4))
}

/// Checks a failure's kind, and that its text has each of `words`.
#[track_caller]
pub fn check_error(error: &netio::Error, kind: ErrorKind, words: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}

/// Checks that a deadline, `timeout` after `start`, has been kept.
#[track_caller]
pub fn check_within(start: Instant, timeout: Duration) {
    assert!(start.elapsed() < timeout + slack(), "{:?} for {timeout:?}", start.elapsed());
}

/// Waits for a state that has no event, such as a counter's value.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < patience(), "it never came true that {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A file of detector data. The test is skipped if it is missing.
pub fn data_file(name: &str) -> PathBuf {
    let default = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data");
    let path = PathBuf::from(setting("NETIO_DATA", default)).join(name);
    if !path.is_file() {
        skip(format_args!("{} is missing; set NETIO_DATA", path.display()));
    }
    path
}

/// The transport under test.
#[derive(Clone, Debug)]
pub struct Scheme(String);

impl Scheme {
    pub fn named(name: &str) -> Scheme {
        Scheme(name.into())
    }

    /// As in `NETIO_TEST_SCHEMES`.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// As in a URL.
    pub fn prefix(&self) -> &str {
        if self.0 == "shuffle" { "tcp" } else { &self.0 }
    }

    /// True if addresses are names, not hosts and ports.
    pub fn is_shm(&self) -> bool {
        self.0.ends_with("shm")
    }

    /// True if a listener is a TCP socket of the kernel.
    pub fn is_over_tcp(&self) -> bool {
        self.prefix().split('+').any(|part| part == "tcp")
    }

    /// True if the provider, not frames, moves the bytes of remote reads and writes. A receiver then
    /// reads long frames from their sender's memory too.
    pub fn is_direct(&self) -> bool {
        self.0.starts_with("ofi+") && !self.is_shm()
    }

    pub fn has_rxm(&self) -> bool {
        self.0 == "ofi+verbs" || self.0.ends_with("+rxm")
    }

    /// True if it needs an RDMA device.
    pub fn is_verbs(&self) -> bool {
        self.0.starts_with("ofi+verbs")
    }

    /// A fresh place to listen on.
    pub fn url(&self) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        if self.is_shm() {
            let number = NEXT.fetch_add(1, Ordering::Relaxed);
            return format!("{}://test-{}-{number}", self.0, std::process::id());
        }
        format!("{}://{}:0", self.prefix(), host())
    }

    /// A place where nothing listens, and where a listener can start later.
    ///
    /// Its port lies below those that the kernel hands out, so no other test is given it meanwhile.
    pub fn vacant_address(&self) -> Address {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        if self.is_shm() {
            return self.url().parse().unwrap();
        }
        loop {
            let offset = std::process::id() % 200 * 100 + NEXT.fetch_add(1, Ordering::Relaxed);
            let place = format!("{}:{}", host(), 12_000 + offset % 20_000);
            match std::net::TcpListener::bind(&place) {
                Ok(_) => return format!("{}://{place}", self.prefix()).parse().unwrap(),
                Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::AddrInUse),
            }
        }
    }

    pub fn opener(&self) -> Opener {
        if self.0 == "shuffle" { Box::new(shuffle::open) } else { Box::new(netio::open_backend) }
    }

    /// Stands for `netio::start`.
    pub fn start(&self, config: Config) -> ReactorThread {
        ReactorThread::with_opener(config, self.opener()).unwrap()
    }

    /// Stands for `netio::reactor`.
    pub fn reactor(&self, config: Config) -> Reactor {
        Reactor::with_opener(config, self.opener()).unwrap()
    }

    /// Skips the test if this host lacks the provider.
    pub fn require(&self) {
        static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());
        if KNOWN.lock().unwrap().contains(&self.0) {
            return;
        }
        match self.reactor(config()).listen(self.url(), |_| {}) {
            Ok(_) => KNOWN.lock().unwrap().push(self.0.clone()),
            Err(error) if error.kind() == ErrorKind::Unavailable => skip(error),
            Err(error) => panic!("{error}"),
        }
    }
}

/// The host part of test addresses.
pub fn host() -> String {
    setting("NETIO_TEST_HOST", "127.0.0.1")
}

/// Runs a test that has a parameter.
pub fn on_scheme(name: &str, test: fn(&Scheme)) {
    let scheme = Scheme::named(name);
    scheme.require();
    test(&scheme);
}

/// Runs the tests, one at a time if `serial`. In a [`Child`] it runs that child's role.
pub fn run(serial: bool) -> ExitCode {
    if let Ok(order) = env::var(child::ROLE) {
        child::enter(&order);
        return ExitCode::SUCCESS;
    }
    let schemes = netio_test::schemes("tcp,ofi+tcp,shm,shuffle");
    netio_test::Suite { schemes, watchdog: 4 * patience(), serial }.run()
}
