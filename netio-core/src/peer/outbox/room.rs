//! Decides whether a sender may go on, and how large its next page is.
//!
//! A link's senders share its window equally. One that has nothing in flight may always send a
//! page or a large message, so a thread is never starved by busier ones.

use super::lane::{Need, SenderLane};
use super::{OutboxState, Stage};
use crate::error::SendError;
use crate::memory::{Claim, Writer};
use crate::peer::shared::FEW;
use crate::sync::Ordering;
use crate::time::NEVER;
use crate::wire::header::HEADER;
use crate::wire::index::MAX_ENTRY;

/// Notes need no page, so this is what bounds them.
const MOST_NOTES: usize = 4096;

/// The kernel moves TCP data in packets of a little more than this, on loopback and to a card.
const PACKET: usize = 65_000;

/// Shortens a `frame` that would end in a nearly empty packet, which costs as much as a full one.
fn in_whole_packets(frame: usize) -> usize {
    Some(frame % PACKET).filter(|tail| *tail < frame / 32).map_or(frame, |tail| frame - tail)
}

impl OutboxState {
    /// Gives a lane with no page a new one, with room for a message of `len` bytes.
    pub fn open_page(&mut self, lane: usize, len: usize) -> Result<Writer, SendError> {
        self.check_open()?;
        let taken = self.plan_page(lane, len).and_then(|frame| {
            let buffer = self.reactor.pool.take_for(frame);
            self.lacks_buffer |= buffer.is_none();
            Some(Writer::new(buffer?, frame - HEADER))
        });
        let taken = taken.or_else(|| self.page_for_promise(lane, len));
        let Some(writer) = taken else { return Err(self.refuse(lane, Need::Page(len))) };
        self.quota.leave_line();
        let units = self.window_units().min(self.quota.fair_units());
        self.depth = (units / writer.page().units()).min(self.window);
        self.lanes[lane].promised = self.lanes[lane].promised.saturating_sub(writer.page().units());
        let now = self.reactor.clock.now();
        self.lanes[lane].open(writer.page(), self.most_pieces, now);
        // The messages that set the timer have all left, unless another lane has some.
        if self.lanes.len() == 1 && self.flush_due != NEVER {
            self.last_cut = now;
            self.flush_due = self.next_flush(now);
        }
        Ok(writer)
    }

    pub fn admit_large(&mut self, lane: usize) -> Result<(), SendError> {
        self.check_open()?;
        let SenderLane { promised, large_admitted, .. } = self.lanes[lane];
        if !(large_admitted || promised > 0 || self.has_room_for_large(lane)) {
            return Err(self.refuse(lane, Need::Large));
        }
        self.lanes[lane].large_admitted = true;
        Ok(())
    }

    pub fn admit_note(&mut self) -> Result<(), SendError> {
        self.check_open()?;
        self.note_refused |= self.notes >= MOST_NOTES;
        if self.notes < MOST_NOTES { Ok(()) } else { Err(SendError::Full) }
    }

    fn refuse(&mut self, lane: usize, need: Need) -> SendError {
        self.lanes[lane].refused = Some(need);
        SendError::Full
    }

    /// Lets those try again that were refused and now have room. True if there are any.
    pub(super) fn clear_refusals(&mut self) -> bool {
        let mut cleared = self.note_refused && self.notes < MOST_NOTES;
        self.note_refused &= !cleared;
        self.lacks_buffer = false;
        self.quota.stop_waiting();
        if self.lanes.iter().all(|(_, lane)| lane.refused.is_none()) {
            return cleared;
        }
        for lane in 0..self.lanes.capacity() {
            let has_room = match self.lanes.get(lane).and_then(|lane| lane.refused) {
                None => continue,
                Some(Need::Large) => self.has_room_for_large(lane),
                Some(Need::Page(len)) => self.plan_page(lane, len).is_some_and(|frame| {
                    let is_there = self.reactor.pool.take_for(frame).is_some();
                    self.lacks_buffer |= !is_there;
                    is_there
                }),
            };
            if has_room {
                (self.lanes[lane].refused, cleared) = (None, true);
            }
        }
        cleared
    }

    /// True while a sender waits for the pool rather than for its own frames. Nothing wakes the link
    /// when that ends.
    pub fn lacks_buffer(&self) -> bool {
        self.lacks_buffer
    }

    fn window_units(&self) -> usize {
        self.window * self.page_units()
    }

    /// Whether `lane` may add `more` to what it `holds`, of a `window` that all lanes share.
    fn is_turn_of(
        &self,
        lane: usize,
        more: usize,
        window: usize,
        holds: impl Fn(&SenderLane) -> usize,
    ) -> bool {
        let (mut all, mut abandoned, mut competing) = (0, 0, 1);
        for (other, state) in &self.lanes {
            all += holds(state);
            abandoned += if state.has_sender { 0 } else { holds(state) };
            competing += usize::from(
                other != lane && state.has_sender && (holds(state) > 0 || state.refused.is_some()),
            );
        }
        match holds(&self.lanes[lane]) {
            // Otherwise taking a new sender for each message would have no bound.
            0 => abandoned + more <= window,
            own => all + more <= window && own + more <= window / competing,
        }
    }

    pub(super) fn has_room_for_large(&self, lane: usize) -> bool {
        self.is_turn_of(lane, 1, self.window * self.terms.page_size, |lane| lane.large)
    }

    /// If the lane may open a page for a message of `len` bytes: the length of frame that the page
    /// is to hold. The quota then covers it.
    fn plan_page(&mut self, lane: usize, len: usize) -> Option<usize> {
        let in_use = self.free_confirmed_pages();
        let (sizes, full) = (self.reactor.pool.classes(), self.terms.longest_frame());
        let (least, senders) =
            (HEADER + len + MAX_ENTRY, self.reactor.senders.load(Ordering::Relaxed));
        // An idle sender keeps its open page, so all of those together must be a small part of the pool.
        let keepable =
            (self.quota.fair_units() / 2).min(self.reactor.pool.units() / 4 / senders.max(1));
        let keepable = sizes.size(sizes.order_within(keepable));
        let wanted = if senders <= FEW {
            full
        } else {
            let share = self.quota.fair_units() * sizes.size(0);
            let paced = sizes.size(sizes.order_within(self.paced_frame / sizes.size(0)));
            self.lanes[lane].next_page(self.reactor.clock.now(), share).min(paced)
        };
        let wanted = wanted.min(self.advised_frame).min(keepable);
        // A page that just holds its message is sealed at once.
        let tight =
            if least > keepable { least } else { sizes.size(sizes.order_for(least)).min(full) };
        let frame = sizes.size(sizes.order_for(wanted)).min(full).max(tight);
        // A reading of the room promises whole pages, and longer messages might leave a wide gap.
        let may_shorten = senders > FEW && self.lanes[lane].promised == 0 && least < frame / 32;
        let frame = if may_shorten { in_whole_packets(frame) } else { frame };
        let units = sizes.cost(frame);
        let is_promised = self.lanes[lane].promised >= units;
        // A peer that asks for short frames has little credit to give. A whole window of them would
        // only wait here, and keep the link's frames short long after the credit has grown.
        let window =
            self.window_units().min(self.window * sizes.cost(self.advised_frame.max(least)));
        if !is_promised && !self.is_turn_of(lane, units, window, |lane| lane.sealed_units) {
            return None;
        }
        if self.quota.adjust(in_use + units, in_use) >= in_use + units {
            return Some(frame);
        }
        if self.lanes[lane].sealed_units > 0 && !is_promised {
            return None;
        }
        let covered = self.quota.exceed_share(in_use + sizes.cost(least), Claim::Sending);
        self.lacks_buffer |= !covered;
        covered.then_some(if sizes.cost(least) == 1 { tight } else { least })
    }

    /// Gives back the sealed pages whose frames are all confirmed. Returns the units still held.
    pub(super) fn free_confirmed_pages(&mut self) -> usize {
        let mut in_use = 0;
        self.lanes.retain(|_, lane| {
            in_use += lane.free_confirmed_pages();
            // A refusal is owed its event, which may be what makes the application take a new sender.
            lane.has_sender || lane.refused.is_some() || !lane.is_drained()
        });
        in_use
    }

    /// Repays the loan, as far as it is unused, once no sealed page is left.
    pub fn repay_if_drained(&mut self) {
        let in_use = self.free_confirmed_pages();
        if self.stage == Stage::Shut || self.lanes.iter().all(|(_, lane)| lane.sealed_units == 0) {
            self.quota.adjust(0, in_use);
        }
    }
}
