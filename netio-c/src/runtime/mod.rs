//! The reactor, its settings, log and timers, and its links and their counters.

pub(crate) mod config;
pub(crate) mod counters;
pub(crate) mod logging;
pub(crate) mod peer;
pub(crate) mod reactor;
pub(crate) mod watch;
