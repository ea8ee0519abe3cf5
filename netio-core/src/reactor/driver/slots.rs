//! Moves messages into the user's slots.
//!
//! A message that is larger than a page is put together in its slot. A smaller one shares a frame, so
//! it is copied to its slot, and the frame becomes several pages: one for each such message, and one
//! for each run of others.

use super::stall::Stall;
use super::{Io, LinkDriver};
use crate::memory::{Large, Place, Received, SlotTaker, Slots};
use crate::peer::receipts::{Debt, Receipts};
use crate::sync::Ordering;
use crate::wire::batch::Batch;

/// A frame, and those of its messages that are in no page yet.
pub(super) struct SplitFrame {
    storage: Received<Receipts>,
    rest: Batch,
}

impl SplitFrame {
    pub fn is_needed(storage: &Received<Receipts>, messages: &Batch, slots: &SlotTaker) -> bool {
        let (payload, mut entries) = messages.read(storage.bytes());
        match entries.alike {
            _ if payload.len() < slots.least_size() => false,
            (1.., len) => slots.wants(len as usize),
            _ => entries.any(|(_, len)| slots.wants(len)),
        }
    }

    pub fn new(storage: Received<Receipts>, rest: Batch) -> SplitFrame {
        SplitFrame { storage, rest }
    }
}

impl LinkDriver {
    pub fn receive_into(&mut self, slots: &Slots) {
        self.inbound.slots = Some(SlotTaker::new(slots, self.window.receipts.clone().into()));
    }

    /// A slot for a message of `size` bytes. If there is none, the link is woken when there is.
    pub(super) fn reserve_slot(&mut self, size: usize) -> Option<Large> {
        let (held, slot) = (&self.window.receipts.slots, self.inbound.slots.as_ref()?.take());
        // While the application holds slots of this link, it is the one that makes it wait.
        if held.fetch_add(usize::from(slot.is_some()), Ordering::Relaxed) == 0 && slot.is_none() {
            self.inbound.shortage = Some(Stall::Slots);
        }
        slot.map(|slot| Large::in_slot(slot, size))
    }

    /// Makes pages of the frame that is being split. False if it must wait for a slot.
    pub(super) fn hand_on_parts(&mut self, io: &mut Io<'_>) -> bool {
        let Some(mut frame) = self.inbound.split.take() else { return true };
        while frame.rest.count() > 0 {
            let Some((storage, messages)) = self.next_part(&mut frame) else {
                self.inbound.split = Some(frame);
                return false;
            };
            self.hand_on(io, storage, messages, frame.rest.count() == 0);
        }
        true
    }

    fn next_part(&mut self, frame: &mut SplitFrame) -> Option<(Received<Receipts>, Batch)> {
        let (bytes, slots) = (frame.storage.bytes(), self.inbound.slots.as_ref()?);
        let (_, mut entries) = frame.rest.read(bytes);
        let others = entries.take_while(|(_, len)| !slots.wants(*len)).count();
        if others > 0 {
            let shared = Place::Shared(frame.storage.span(bytes)?.to_region());
            return Some((
                self.window.hold(shared, Debt::Nothing),
                frame.rest.split_front(bytes, others),
            ));
        }
        let mut message = self.reserve_slot(entries.next()?.1)?;
        let (label, data) = frame.rest.pop_front(bytes)?;
        message.append(data);
        self.counters.copied_bytes += data.len() as u64;
        Some((self.hold_large(message), Batch::single(label, data.len())))
    }
}
