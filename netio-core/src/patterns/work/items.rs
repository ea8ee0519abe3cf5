//! The items that a worker holds.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::acks::Acks;
use super::payload::Payload;
use super::wire::{Cursor, Outcome};
use crate::peer::page::Page;

#[derive(Clone, Copy)]
struct Slot {
    tag: u64,
    start: u32,
    len: u32,
    status: u8,
}

/// The items of one page.
struct Arrival {
    payload: Payload,
    slots: Vec<Slot>,
    first: Cursor,
    position: u64,
    acks: Arc<Acks>,
    /// A clone of the worker's token, while the payload is a page that the application holds.
    _token: Option<Arc<()>>,
}

impl Arrival {
    #[inline]
    fn view<'a>(&self, payload: &'a [u8], index: usize) -> ItemView<'a> {
        let Slot { tag, start, len, status } = self.slots[index];
        let (id, data) = (self.first.id + index as u64, &payload[start as usize..][..len as usize]);
        ItemView { id, tag, status, is_repeat: self.first.repeat, data }
    }

    fn settle(&self, start: usize, end: usize, outcome: Outcome) {
        self.acks.settle([(self.position + start as u64..self.position + end as u64, outcome)]);
    }
}

/// An item's contents, borrowed from an [`Item`] or from [`Items`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ItemView<'a> {
    /// Its number at the dispatcher. A repeat has the same, so a writer can drop duplicates by it.
    pub id: u64,
    /// The tag that it was offered with.
    pub tag: u64,
    /// The status that it was offered with.
    pub status: u8,
    /// True if a worker may have seen it before.
    pub is_repeat: bool,
    /// Its bytes.
    pub data: &'a [u8],
}

/// Items that arrived together, with consecutive ids. Settle them all at once, or take them one by
/// one with [`pop_front`](Items::pop_front). Dropping them is the same as [`fail`](Items::fail).
#[must_use = "dropping items undone returns them to the dispatcher"]
pub struct Items {
    arrival: Arc<Arrival>,
    next: usize,
    /// What dropping them reports.
    outcome: Outcome,
}

impl Items {
    pub(super) fn new(page: Page, first: Cursor, position: u64, acks: Arc<Acks>) -> Items {
        let (mut slots, mut start) = (Vec::with_capacity(page.len()), 0);
        for message in &page {
            let len = message.data.len() as u32;
            slots.push(Slot { tag: message.tag, start, len, status: message.status });
            start += len;
        }
        let payload = Payload::Page(page);
        let arrival = Arc::new(Arrival { payload, slots, first, position, acks, _token: None });
        Items { arrival, next: 0, outcome: Outcome::Unseen }
    }

    /// Makes the items safe to keep. A worker may hold its whole depth, but its link is sure of
    /// only two pages. So the application borrows one page at a time, and gets copies of others.
    pub(super) fn prepare_to_keep(&mut self, token: &Arc<()>) {
        let Some(arrival) = Arc::get_mut(&mut self.arrival) else { return };
        arrival.payload.detach();
        let ours = token.clone();
        if Arc::strong_count(token) > 2 {
            arrival.payload.copy_out();
        }
        arrival._token = arrival.payload.is_page().then_some(ours);
    }

    pub(super) fn mark_seen(&mut self) {
        self.outcome = Outcome::Failed;
    }

    /// How many are left.
    pub fn len(&self) -> usize {
        self.arrival.slots.len() - self.next
    }

    /// True once [`pop_front`](Items::pop_front) has taken them all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items that are left, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ItemView<'_>> {
        let payload = &*self.arrival.payload;
        (self.next..self.arrival.slots.len()).map(move |index| self.arrival.view(payload, index))
    }

    /// The item at `index` among those that are left.
    pub fn get(&self, index: usize) -> Option<ItemView<'_>> {
        (index < self.len()).then(|| self.arrival.view(&self.arrival.payload, self.next + index))
    }

    /// Takes the first item out, to be settled by itself.
    pub fn pop_front(&mut self) -> Option<Item> {
        (!self.is_empty()).then(|| {
            self.next += 1;
            Item { arrival: self.arrival.clone(), index: self.next - 1, outcome: self.outcome }
        })
    }

    /// Marks all that are left as done.
    pub fn done(mut self) {
        self.outcome = Outcome::Done;
    }

    /// Returns all that are left to the dispatcher. Each has used one of its attempts.
    pub fn fail(self) {}
}

impl Drop for Items {
    fn drop(&mut self) {
        if !self.is_empty() {
            self.arrival.settle(self.next, self.arrival.slots.len(), self.outcome);
        }
    }
}

/// One item, which dereferences to its bytes. Settle it on any thread, and in any order. Dropping
/// it is the same as [`fail`](Item::fail).
#[must_use = "dropping an item undone returns it to the dispatcher"]
pub struct Item {
    arrival: Arc<Arrival>,
    index: usize,
    /// What dropping it reports.
    outcome: Outcome,
}

impl Item {
    pub(super) fn mark_seen(&mut self) {
        self.outcome = Outcome::Failed;
    }

    /// Its id, label and bytes, and whether it is a repeat.
    #[inline]
    pub fn view(&self) -> ItemView<'_> {
        self.arrival.view(&self.arrival.payload, self.index)
    }

    /// Marks it as done, so that the dispatcher lets go of it.
    pub fn done(mut self) {
        self.outcome = Outcome::Done;
    }

    /// Returns it to the dispatcher. It has used one of its attempts.
    pub fn fail(self) {}
}

impl Deref for Item {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.view().data
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        self.arrival.settle(self.index, self.index + 1, self.outcome);
    }
}

impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Items({} from id {})", self.len(), self.arrival.first.id + self.next as u64)
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Item(id {}, {} bytes)", self.view().id, self.len())
    }
}
