//! The counts of work distribution and of event building.

use netio::Address;
use netio::events::{EventCounts, SourceCounts};
use netio::work::{Ledger, WorkCounts};

use crate::base::args::{check_extent, non_null};
use crate::base::call::{free, guard, write_sized};
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_shared;
use crate::runtime::report::netio_report;

/// A dispatcher's ledger: offered = done + failed + unsettled. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_work_counts {
    /// The items that were accepted.
    offered: u64,
    /// Those that a worker has marked as done.
    done: u64,
    /// Those that have used up their attempts.
    failed: u64,
    /// Those that wait, or that a worker holds.
    unsettled: u64,
    /// How many times an item was given out as a repeat.
    repeated: u64,
    /// The workers that are there now.
    workers: u64,
    /// The workers that went without leaving cleanly.
    workers_lost: u64,
}

impl From<WorkCounts> for netio_work_counts {
    fn from(counts: WorkCounts) -> netio_work_counts {
        netio_work_counts {
            offered: counts.offered,
            done: counts.done,
            failed: counts.failed,
            unsettled: counts.unsettled,
            repeated: counts.repeated,
            workers: counts.workers,
            workers_lost: counts.workers_lost,
        }
    }
}

/// A coordinator's ledger: events = complete + incomplete + unsettled. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_event_counts {
    /// The numbers for which some source has announced a fragment in time.
    events: u64,
    /// The events that a builder has done with no source missing.
    complete: u64,
    /// Those that were done with a source missing, or that failed.
    incomplete: u64,
    /// Those that wait, or that a builder holds.
    unsettled: u64,
    /// Those among the incomplete that used up their attempts, so that no builder did them.
    failed: u64,
    /// How many times an event was given out as a repeat.
    repeated: u64,
    /// The fragments that the sources have announced, late ones included.
    fragments: u64,
    /// The fragments that came after the run had gone on without their source.
    late: u64,
    /// The sources that are there now.
    sources: u64,
    /// The sources that went before they had finished, or before their fragments were released.
    sources_lost: u64,
    /// The builders that are there now.
    builders: u64,
    /// The builders that went without leaving cleanly.
    builders_lost: u64,
}

impl From<EventCounts> for netio_event_counts {
    fn from(counts: EventCounts) -> netio_event_counts {
        netio_event_counts {
            events: counts.events,
            complete: counts.complete,
            incomplete: counts.incomplete,
            unsettled: counts.unsettled,
            failed: counts.failed,
            repeated: counts.repeated,
            fragments: counts.fragments,
            late: counts.late,
            sources: counts.sources,
            sources_lost: counts.sources_lost,
            builders: counts.builders,
            builders_lost: counts.builders_lost,
        }
    }
}

/// A source's ledger: added = released + unsettled. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_source_counts {
    /// The fragments that were accepted.
    added: u64,
    /// Those whose events the coordinator has reported as settled.
    released: u64,
    /// The others.
    unsettled: u64,
    /// Every event below this number is settled, as far as this source has been told.
    settled_below: u64,
}

impl From<SourceCounts> for netio_source_counts {
    fn from(counts: SourceCounts) -> netio_source_counts {
        netio_source_counts {
            added: counts.added,
            released: counts.released,
            unsettled: counts.unsettled,
            settled_below: counts.settled_below,
        }
    }
}

/// Reads the counts of a dispatcher, a coordinator or a source on any thread, also after its end.
/// What was accepted within the last flush interval may not be in them yet.
pub struct netio_ledger {
    pub(crate) address: Address,
    pub(crate) counts: AnyLedger,
}

const _: () = assert_shared::<netio_ledger>();

pub(crate) enum AnyLedger {
    Dispatcher(Ledger<WorkCounts>),
    Coordinator(Ledger<EventCounts>),
    Source(Ledger<SourceCounts>),
}

/// Reads the ledger of a dispatcher. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_ledger_get_work_counts(
    ledger: Option<&netio_ledger>,
    out: *mut netio_work_counts,
    size: usize,
) -> netio_status {
    guard(|| {
        check_extent(out.cast::<u8>(), size, "out")?;
        let AnyLedger::Dispatcher(ledger) = &non_null!(ledger).counts else {
            return Err(Failure::fixed(
                NETIO_INVALID_INPUT,
                c"this is not the ledger of a dispatcher",
            ));
        };
        // SAFETY: C passes `size` bytes.
        unsafe { write_sized(out, size, ledger.counts().into()) }
    })
}

/// Reads the ledger of a coordinator. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_ledger_get_event_counts(
    ledger: Option<&netio_ledger>,
    out: *mut netio_event_counts,
    size: usize,
) -> netio_status {
    guard(|| {
        check_extent(out.cast::<u8>(), size, "out")?;
        let AnyLedger::Coordinator(ledger) = &non_null!(ledger).counts else {
            return Err(Failure::fixed(
                NETIO_INVALID_INPUT,
                c"this is not the ledger of a coordinator",
            ));
        };
        // SAFETY: C passes `size` bytes.
        unsafe { write_sized(out, size, ledger.counts().into()) }
    })
}

/// Reads the ledger of a source. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_ledger_get_source_counts(
    ledger: Option<&netio_ledger>,
    out: *mut netio_source_counts,
    size: usize,
) -> netio_status {
    guard(|| {
        check_extent(out.cast::<u8>(), size, "out")?;
        let AnyLedger::Source(ledger) = &non_null!(ledger).counts else {
            return Err(Failure::fixed(NETIO_INVALID_INPUT, c"this is not the ledger of a source"));
        };
        // SAFETY: C passes `size` bytes.
        unsafe { write_sized(out, size, ledger.counts().into()) }
    })
}

/// Adds a ledger's counts, with the address of its endpoint.
#[unsafe(no_mangle)]
pub extern "C" fn netio_report_add_ledger(
    report: Option<&mut netio_report>,
    ledger: Option<&netio_ledger>,
) -> netio_status {
    guard(|| {
        let netio_ledger { address, counts } = non_null!(ledger);
        non_null!(report).add(|report| match counts {
            AnyLedger::Dispatcher(ledger) => report.dispatcher(address, ledger.counts()),
            AnyLedger::Coordinator(ledger) => report.coordinator(address, ledger.counts()),
            AnyLedger::Source(ledger) => report.source(address, ledger.counts()),
        })
    })
}

/// Frees a ledger.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ledger_free(ledger: Option<Box<netio_ledger>>) -> netio_status {
    free(ledger)
}
