//! The reactor, its settings, log and timers, and its links and their counters.

pub(crate) mod address;
pub(crate) mod config;
pub(crate) mod counters;
pub(crate) mod ledger;
pub(crate) mod logging;
pub(crate) mod options;
pub(crate) mod peer;
pub(crate) mod reactor;
pub(crate) mod report;
pub(crate) mod room;
pub(crate) mod watch;
