//! Measures the room that is left, and keeps what a reading promises.
//!
//! A reading lets its lane take that much, whatever the other lanes and links do meanwhile. So a
//! link may exceed its window by what its senders were last told.
//!
//! A promise sets nothing aside in the pool, since an idle sender would keep that for ever, and
//! starve the busy ones. If the pool has run out when a promise is used, the page comes from the
//! host instead. Later readings promise a link nothing more until it has drained.

use super::{OutboxState, Stage};
use crate::memory::{Buffer, Writer};
use crate::peer::room::{Room, Threshold};
use crate::wire::header::HEADER;
use crate::wire::index::MAX_ENTRY;

#[derive(Default)]
pub(super) struct Gauge {
    /// The fewest free buffers since the last reading, or since the link opened.
    lowest: Option<usize>,
    threshold: Option<Threshold>,
    is_low: bool,
}

impl OutboxState {
    /// The units of one whole page.
    pub(super) fn page_units(&self) -> usize {
        self.reactor.pool.classes().cost(self.terms.longest_frame())
    }

    /// The free buffers of an open link, and whether it has nothing in flight. Open pages are not
    /// counted, since an idle sender keeps its own for ever.
    fn measure(&self) -> (usize, bool) {
        let (mut sealed, mut open, mut large) = (0, 0, 0);
        for (_, lane) in &self.lanes {
            sealed += lane.sealed_units;
            open += lane.page.as_ref().map_or(0, |page| page.units());
            large += lane.large;
        }
        let page = self.page_units();
        let in_flight = sealed + large.div_ceil(self.terms.page_size) * page;
        let in_window = (self.window * page).saturating_sub(in_flight);
        let in_pool = self.quota.attainable_units().saturating_sub(sealed + open);
        match in_flight {
            _ if self.lacks_buffer => (0, false),
            // A lane with nothing in flight may always open one page.
            0 => ((in_window.min(in_pool) / page).max(1), true),
            _ => (in_window.min(in_pool) / page, false),
        }
    }

    /// Call when more is in flight.
    pub(super) fn note_lowest_room(&mut self) {
        if self.stage == Stage::Open {
            let (free, _) = self.measure();
            self.gauge.lowest = Some(self.gauge.lowest.map_or(free, |lowest| lowest.min(free)));
        }
    }

    /// Reads the room, and promises it to `lane`.
    pub fn read_room(&mut self, lane: Option<usize>) -> Room {
        if self.stage != Stage::Open {
            return Room::default();
        }
        self.free_confirmed_pages();
        let ((buffers, _), page_size) = (self.measure(), self.terms.page_size);
        let lowest_buffers = self.gauge.lowest.replace(buffers).unwrap_or(buffers).min(buffers);
        if let Some(lane) = lane {
            self.lanes[lane].promised = buffers * self.page_units();
        }
        let (bytes, lowest_bytes) = (buffers * page_size, lowest_buffers * page_size);
        Room { buffers, bytes, lowest_buffers, lowest_bytes }
    }

    /// A page for a message of `len` bytes that the pool has refused, if `lane` was promised one.
    pub(super) fn page_for_promise(&self, lane: usize, len: usize) -> Option<Writer> {
        let sizes = self.reactor.pool.classes();
        if self.lanes[lane].promised < sizes.cost(HEADER + len + MAX_ENTRY) {
            return None;
        }
        let frame = self.terms.longest_frame();
        Some(Writer::new(Buffer::outside_pool(sizes, frame)?, frame - HEADER))
    }

    pub fn set_threshold(&mut self, threshold: Option<Threshold>) {
        self.gauge.threshold = threshold;
        self.gauge.is_low &= threshold.is_some();
    }

    /// If the room has crossed the threshold: whether it is low now.
    pub fn poll_threshold(&mut self) -> Option<bool> {
        let Threshold { low, high } = self.gauge.threshold.filter(|_| self.stage == Stage::Open)?;
        let (free, is_idle) = self.measure();
        let is_low = !is_idle && if self.gauge.is_low { free < high } else { free <= low };
        (std::mem::replace(&mut self.gauge.is_low, is_low) != is_low).then_some(is_low)
    }
}
