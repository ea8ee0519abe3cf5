//! The steps of connecting, polling and sleeping that the MSG, RDM and shm backends share.
//!
//! Each backend holds a [`Base`], implements [`Steps`] for what is its own, and has its `Backend`
//! methods call [`connect`], [`poll`] and [`sleep_limit`].

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use netio_core::backend::{Channel, Completion, Context};
use netio_core::support::log_limiter::LogLimiter;
use netio_core::support::pace::Pace;
use netio_core::{Address, Error, ErrorKind, Result, Wait};

use crate::resources::Resources;
use crate::retry::Retry;
use crate::scheme::Scheme;
use crate::table::unused_key;
use crate::wait::Sleep;

/// The state that every fabric backend has.
pub(crate) struct Base {
    pub retry: Retry,
    /// The completions that the next poll reports.
    pub pending: Vec<Completion>,
    /// The disconnected channels, oldest first, each with when it is to be removed.
    lingering: VecDeque<(Channel, Instant)>,
    failed_dials: u32,
    /// Only for a reactor that may spin for a while, over TCP.
    pace: Option<Pace>,
    pub warnings: LogLimiter,
    pub resources: Resources,
    pub scheme: Scheme,
}

impl Base {
    pub fn new(scheme: Scheme, context: &Context<'_>) -> Result<Base> {
        let resources = Resources::new(context, scheme.traits)?;
        let retry = Retry::new(resources.waiter.tick / 2);
        Ok(Base {
            retry,
            pending: Vec::new(),
            lingering: VecDeque::new(),
            warnings: LogLimiter::default(),
            failed_dials: 0,
            pace: (context.config.wait == Wait::Adaptive && scheme.traits.over_tcp)
                .then(Pace::default),
            resources,
            scheme,
        })
    }

    /// Keeps a disconnected channel for a tick, so that its last frames can leave.
    pub fn linger(&mut self, channel: Channel) {
        self.lingering.push_back((channel, Instant::now() + self.resources.waiter.tick));
    }

    /// The next channel that has lingered for long enough.
    pub fn pop_lingered(&mut self, now: Instant) -> Option<Channel> {
        self.lingering.front().filter(|(_, until)| *until <= now)?;
        self.lingering.pop_front().map(|(channel, _)| channel)
    }

    /// A provider that has no descriptor for a connection keeps trying, and reports nothing.
    fn check_descriptors(&mut self) {
        if let Err(cause) = self.resources.waiter.descriptor().try_clone_to_owned() {
            let (scheme, error) = (&self.scheme.name, Error::from(cause));
            self.warnings.warn(format_args!("{scheme} can make no new connection: {error}"));
        }
    }

    /// Answers `Backend::can_pull_into`, for memory that has been `pinned` or not.
    pub fn can_land(&mut self, pinned: Result<()>) -> bool {
        if let Err(error) = &pinned {
            self.warnings.warn(format_args!("large messages are copied on arrival: {error}"));
        }
        pinned.is_ok()
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.resources.waiter.descriptor())
    }
}

/// What differs between the backends.
pub(crate) trait Steps {
    fn base(&mut self) -> &mut Base;

    /// Starts to open a channel. An error of kind `Io` ends only this attempt.
    fn dial(&mut self, address: &Address) -> Result<Channel>;

    /// Reads the endpoints' completions and connection events. True if there were any.
    fn poll_endpoints(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool;

    /// Housekeeping, once in each period of `Waiter::tick`.
    fn tick(&mut self, now: Instant);

    /// True if something waits for a tick, so that the reactor must wake for it.
    fn has_chores(&self) -> bool;

    /// Whether the endpoints allow sleep. `None` if nothing is open that needs housekeeping.
    fn prepare_sleep(&mut self) -> Option<Sleep>;
}

pub(crate) fn connection_closed() -> Error {
    Error::new(ErrorKind::Io, "the connection was closed")
}

/// As `Backend::connect`. A failed attempt becomes a broken channel, so that its link dials again.
pub(crate) fn connect(backend: &mut impl Steps, address: &Address) -> Result<Channel> {
    match backend.dial(address) {
        Err(error) if error.kind() == ErrorKind::Io => {
            let base = backend.base();
            base.failed_dials = base.failed_dials.wrapping_add(1);
            let channel = Channel(unused_key(base.failed_dials));
            base.pending.push(Completion::Broken(channel, error));
            Ok(channel)
        }
        outcome => outcome,
    }
}

/// As `Backend::poll`.
#[inline]
pub(crate) fn poll(backend: &mut impl Steps, completions: &mut Vec<Completion>) -> bool {
    let (now, before) = (Instant::now(), completions.len());
    let worked = backend.poll_endpoints(now, completions);
    if worked && let Some(pace) = &mut backend.base().pace {
        let pulled = completions[before..].iter().map(|completion| match completion {
            Completion::Pulled(_, pull) => pull.body_len() as u64,
            _ => 0,
        });
        pace.count(pulled.sum(), || now);
    }
    backend.base().retry.poll(now, completions);
    if backend.base().resources.waiter.record_poll(now, worked) {
        backend.tick(now);
        if backend.base().scheme.traits.over_tcp {
            backend.base().check_descriptors();
        }
    }
    completions.append(&mut backend.base().pending);
    worked
}

/// As `Backend::sleep_limit`.
pub(crate) fn sleep_limit(backend: &mut impl Steps) -> Option<Duration> {
    let Base { pending, pace, .. } = backend.base();
    if !pending.is_empty() || pace.as_ref().is_some_and(|pace| pace.expects_more(Instant::now())) {
        return Some(Duration::ZERO);
    }
    let sleep = backend.prepare_sleep()?;
    let chores = backend.has_chores() || !backend.base().lingering.is_empty();
    let base = backend.base();
    Some(base.resources.waiter.limit(sleep, base.retry.due(), chores))
}
