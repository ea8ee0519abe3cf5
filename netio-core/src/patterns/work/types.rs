//! The settings, events and counts of work distribution.

use std::time::Duration;

use super::scheduler::FailureCause;
use crate::endpoint::Settings;
use crate::error::Error;
use crate::peer::Peer;

/// What a [`Dispatcher`](super::Dispatcher) chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DispatcherOptions {
    /// Offers are refused as full while the items that are kept take this many bytes. Zero-copy
    /// items count too. Default 256 MiB.
    pub memory: usize,
    /// How often an item is tried before it comes back as failed; 1 or more. Default 3.
    pub attempts: u32,
    /// How long a worker may hold an item before it goes to another. Default: for ever.
    pub deadline: Option<Duration>,
    /// What differs from the reactor's settings.
    pub settings: Settings,
}

impl Default for DispatcherOptions {
    fn default() -> DispatcherOptions {
        DispatcherOptions {
            memory: 256 << 20,
            attempts: 3,
            deadline: None,
            settings: Settings::default(),
        }
    }
}

/// What a [`Worker`](super::Worker) chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerOptions {
    /// The most items that it holds, queued or taken: 1 to [`MAX_DEPTH`](super::MAX_DEPTH).
    pub depth: usize,
    /// Items come one in each event, rather than by the page. Suits threads that share a worker.
    pub singly: bool,
    /// What differs from the reactor's settings.
    pub settings: Settings,
}

impl WorkerOptions {
    /// A worker that holds up to `depth` items, and takes them by the page.
    pub fn new(depth: usize) -> WorkerOptions {
        WorkerOptions { depth, singly: false, settings: Settings::default() }
    }
}

/// A dispatcher's ledger: offered = done + failed + unsettled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkCounts {
    /// The items that were accepted.
    pub offered: u64,
    /// Those that a worker has marked as done.
    pub done: u64,
    /// Those that have used up their attempts.
    pub failed: u64,
    /// Those that wait, or that a worker holds.
    pub unsettled: u64,
    /// How many times an item was given out as a repeat.
    pub repeated: u64,
    /// The workers that are there now.
    pub workers: u64,
    /// The workers that went without leaving cleanly.
    pub workers_lost: u64,
}

/// Something that happened at a [`Dispatcher`](super::Dispatcher).
#[derive(Debug)]
#[non_exhaustive]
pub enum DispatcherEvent {
    /// A worker is ready for items.
    Joined(Peer),
    /// A worker has gone. What it held goes to others.
    #[non_exhaustive]
    Left {
        /// The worker.
        worker: Peer,
        /// Why it was lost, unless its link closed cleanly.
        error: Option<Error>,
    },
    /// The dispatcher was full, and has room.
    Writable,
    /// A zero-copy item's memory may change. Keys return once each, in any order.
    #[non_exhaustive]
    Returned {
        /// The key that it was offered with.
        key: u64,
        /// False if the item failed, or was unsettled at the close.
        done: bool,
    },
    /// An item has used up its attempts.
    Failed(FailedItem),
    /// Every item of this run is settled, and the workers have been sent its end marker.
    EndOfRun(u64),
    /// The last event, with the final counts.
    Closed(WorkCounts),
}

/// An item that came back to its dispatcher.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailedItem {
    /// What offering it returned.
    pub id: u64,
    /// The tag that it was offered with.
    pub tag: u64,
    /// The status that it was offered with.
    pub status: u8,
    /// A copy of its bytes.
    pub data: Vec<u8>,
    /// What ended its last attempt.
    pub cause: FailureCause,
}

/// The beginning or the end of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marker {
    /// The run's number.
    pub run: u64,
    /// Up to [`MAX_RUN_INFO`](super::MAX_RUN_INFO) bytes from the dispatcher's application.
    pub info: Vec<u8>,
}
