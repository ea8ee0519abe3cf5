//! The settings, events and counts of event building.

use std::time::Duration;

use super::assembly::BuiltEvent;
use crate::endpoint::Settings;
use crate::error::{Error, ErrorKind, SendError};
use crate::patterns::work::scheduler::FailureCause;
use crate::peer::Peer;

/// What a [`Coordinator`](super::Coordinator) chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CoordinatorOptions {
    /// How many sources the run has, from 1 to [`MAX_SOURCES`](super::MAX_SOURCES). They are
    /// numbered from 0.
    pub sources: u32,
    /// How long the run waits for a silent source, before it goes on with incomplete events.
    /// Default 10 s.
    pub timeout: Duration,
    /// The most events in a range, from 1 to 4,096. Default 256.
    pub range_events: u32,
    /// The bytes that a range should stay within, unless it is one event. Default 16 MiB.
    pub range_bytes: usize,
    /// How often an event is tried before it counts as failed; 1 or more. Default 3.
    pub attempts: u32,
    /// How long a builder may hold a range before it goes to another. Default: for ever.
    pub deadline: Option<Duration>,
    /// What differs from the reactor's settings.
    pub settings: Settings,
}

impl CoordinatorOptions {
    /// The defaults, for a run with so many sources.
    pub fn new(sources: u32) -> CoordinatorOptions {
        CoordinatorOptions {
            sources,
            timeout: Duration::from_secs(10),
            range_events: 256,
            range_bytes: 16 << 20,
            attempts: 3,
            deadline: None,
            settings: Settings::default(),
        }
    }
}

/// What a [`Source`](super::Source) chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceOptions {
    /// Its number in the run.
    pub source: u32,
    /// Fragments are refused as full while those that are kept take this many bytes. Zero-copy
    /// fragments count too. Default 256 MiB.
    pub memory: usize,
    /// What differs from the reactor's settings.
    pub settings: Settings,
}

impl SourceOptions {
    /// The defaults, for the source with this number.
    pub fn new(source: u32) -> SourceOptions {
        SourceOptions { source, memory: 256 << 20, settings: Settings::default() }
    }
}

/// What a [`Builder`](super::Builder) chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuilderOptions {
    /// The most ranges that it holds: being fetched, queued or taken. Default 4.
    pub depth: usize,
    /// The most bytes that it has asked for and not yet received, unless that is one source's part
    /// of one range. Default 8 MiB.
    pub fetch_bytes: usize,
    /// How long it waits for a source that does not answer. Default 10 s.
    pub timeout: Duration,
    /// What differs from the reactor's settings.
    pub settings: Settings,
}

impl Default for BuilderOptions {
    fn default() -> BuilderOptions {
        BuilderOptions {
            depth: 4,
            fetch_bytes: 8 << 20,
            timeout: Duration::from_secs(10),
            settings: Settings::default(),
        }
    }
}

/// The ledger of a run: events = complete + incomplete + unsettled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventCounts {
    /// The numbers for which some source has announced a fragment in time.
    pub events: u64,
    /// The events that a builder has done with no source missing.
    pub complete: u64,
    /// Those that were done with a source missing, or that failed.
    pub incomplete: u64,
    /// Those that wait, or that a builder holds.
    pub unsettled: u64,
    /// Those among the incomplete that used up their attempts, so that no builder did them.
    pub failed: u64,
    /// How many times an event was given out as a repeat.
    pub repeated: u64,
    /// The fragments that the sources have announced, late ones included.
    pub fragments: u64,
    /// The fragments that came after the run had gone on without their source.
    pub late: u64,
    /// The sources that are there now.
    pub sources: u64,
    /// The sources that went before they had finished, or before their fragments were released.
    pub sources_lost: u64,
    /// The builders that are there now.
    pub builders: u64,
    /// The builders that went without leaving cleanly.
    pub builders_lost: u64,
}

/// A source's ledger: added = released + unsettled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceCounts {
    /// The fragments that were accepted.
    pub added: u64,
    /// Those whose events the coordinator has reported as settled.
    pub released: u64,
    /// The others.
    pub unsettled: u64,
    /// Every event below this number is settled, as far as this source has been told.
    pub settled_below: u64,
}

/// Something that happened at a [`Coordinator`](super::Coordinator).
#[derive(Debug)]
#[non_exhaustive]
pub enum CoordinatorEvent {
    /// The source with this number has joined.
    SourceJoined(u32, Peer),
    /// The run has waited for this source until the timeout. It is missing from events until it
    /// has caught up.
    SourceSilent(u32),
    /// A source has gone, and cannot join this run again.
    #[non_exhaustive]
    SourceLeft {
        /// Its number.
        source: u32,
        /// Why it was lost, unless it had finished and its fragments were released.
        error: Option<Error>,
    },
    /// A builder is ready for ranges.
    BuilderJoined(Peer),
    /// A builder has gone. What it held is built elsewhere.
    #[non_exhaustive]
    BuilderLeft {
        /// The builder.
        builder: Peer,
        /// Why it was lost, unless its link closed cleanly.
        error: Option<Error>,
    },
    /// An event has used up its attempts. Its fragments are released.
    #[non_exhaustive]
    Failed {
        /// Its number.
        event: u64,
        /// What ended its last attempt.
        cause: FailureCause,
    },
    /// The last event, with the final counts.
    Closed(EventCounts),
}

/// Something that happened at a [`Source`](super::Source).
#[derive(Debug)]
#[non_exhaustive]
pub enum SourceEvent {
    /// The source was full, and has room.
    Writable,
    /// A zero-copy fragment's memory may change. Keys return once each.
    #[non_exhaustive]
    Returned {
        /// The key that it was added with.
        key: u64,
        /// False if the source closed before its event was settled.
        released: bool,
    },
    /// The last event.
    #[non_exhaustive]
    Closed {
        /// The final counts.
        counts: SourceCounts,
        /// What went wrong, unless every fragment was released and we chose to close.
        error: Option<Error>,
    },
}

/// Something that reached a [`Builder`](super::Builder).
#[derive(Debug)]
#[non_exhaustive]
pub enum BuilderEvent {
    /// An event of the detector, complete or not.
    Event(BuiltEvent),
    /// Every source has finished or is lost, and every event is settled, at all builders.
    EndOfRun,
    /// The last event: the coordinator has closed, or this builder has left.
    Closed,
    /// The last event: the link to the coordinator ended in any other way, or never came up.
    Lost(Error),
}

/// Why a fragment was not accepted. The data stays with the caller, and the source stays usable
/// unless it has closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddError {
    /// The source is full or closed, or the fragment is too large.
    #[error(transparent)]
    Refused(#[from] SendError),
    /// Event numbers must rise, and stay below `u64::MAX`.
    #[error("event {event} is out of order: the next must be from {least} to 2^64 - 2")]
    OutOfOrder {
        /// The number that was given.
        event: u64,
        /// The least that is allowed now.
        least: u64,
    },
}

impl From<AddError> for Error {
    fn from(error: AddError) -> Error {
        match error {
            AddError::Refused(refusal) => refusal.into(),
            AddError::OutOfOrder { .. } => Error::new(ErrorKind::InvalidInput, error),
        }
    }
}
