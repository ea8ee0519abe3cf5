//! The fragments of one range at a builder, and the events that the application sees of it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::wire::{Order, Share};
use crate::error::Result;
use crate::patterns::work::acks::Acks;
use crate::patterns::work::payload::Payload;
use crate::patterns::work::wire::{Outcome, violation};
use crate::peer::page::Page;

const NO_PIECE: u32 = u32::MAX;

/// Where one source's fragment of one event lies.
#[derive(Clone, Copy)]
struct Cell {
    piece: u32,
    start: u32,
    len: u32,
    status: u8,
}

/// The payload of one page.
struct Piece {
    source: usize,
    payload: Payload,
    /// A clone of its source's token, while the payload is a page.
    token: Option<Arc<()>>,
}

#[derive(Clone, Copy, Default)]
struct Answer {
    /// How many of the events the source has accounted for. It is missing from the others.
    reached: u32,
    borrowed_bytes: usize,
}

pub struct Assembly {
    pub order: Order,
    /// By source, and then by event.
    cells: Vec<Cell>,
    pieces: Vec<Piece>,
    answers: Vec<Answer>,
    /// How many sources have had their turn to be asked, and how many of them still owe an answer.
    pub visited: usize,
    pub unanswered: usize,
    /// The range goes back to the coordinator with this, and the application never sees it.
    pub returned: Option<Outcome>,
}

impl Assembly {
    pub fn new(order: Order) -> Assembly {
        let (events, empty) =
            (order.events.len(), Cell { piece: NO_PIECE, start: 0, len: 0, status: 0 });
        let answer = |share: &Share| Answer {
            reached: if *share == Share::Nothing { events as u32 } else { 0 },
            borrowed_bytes: 0,
        };
        Assembly {
            cells: vec![empty; events * order.shares.len()],
            pieces: Vec::with_capacity(order.shares.len()),
            answers: order.shares.iter().map(answer).collect(),
            visited: 0,
            unanswered: 0,
            returned: None,
            order,
        }
    }

    /// Keeps a page of `source`'s answer. Beyond `most_borrowed` bytes it keeps copies, since the
    /// rest of the answer needs the link's credit.
    pub fn add(
        &mut self,
        source: usize,
        page: Page,
        token: &Arc<()>,
        most_borrowed: usize,
    ) -> Result<()> {
        let (events, answer) = (&self.order.events, &mut self.answers[source]);
        let cells = &mut self.cells[source * events.len()..][..events.len()];
        let (piece, mut start, mut next) = (self.pieces.len() as u32, 0, answer.reached as usize);
        let placed = page.iter().try_for_each(|message| {
            next += events[next..].iter().take_while(|event| **event < message.tag).count();
            if events.get(next) != Some(&message.tag) {
                return Err(violation(format_args!("event {} was not expected", message.tag)));
            }
            let len = message.data.len() as u32;
            cells[next] = Cell { piece, start, len, status: message.status };
            (start, next) = (start + len, next + 1);
            answer.reached = next as u32;
            Ok(())
        });
        let mut payload = Payload::Page(page);
        payload.detach();
        answer.borrowed_bytes = answer.borrowed_bytes.saturating_add(start as usize);
        if answer.borrowed_bytes > most_borrowed {
            payload.copy_out();
        }
        self.pieces.push(Piece {
            source,
            token: payload.is_page().then(|| token.clone()),
            payload,
        });
        placed
    }

    /// `source` has sent all that it has for this range.
    pub fn finish_answer(&mut self, source: usize) {
        self.answers[source].reached = self.order.events.len() as u32;
    }

    /// Gives back the pages of the sources that are in the middle of their answers, in case
    /// their links have too little credit for the rest.
    pub fn free_credit(&mut self, is_answering: impl Fn(usize) -> bool) {
        for piece in self.pieces.iter_mut().filter(|piece| piece.token.is_some()) {
            if is_answering(piece.source) {
                piece.payload.copy_out();
                (piece.token, self.answers[piece.source].borrowed_bytes) = (None, usize::MAX);
            }
        }
    }

    /// Its events, unless it is to be returned. `position` is that of the first on the
    /// coordinator's link, and `token` is dropped before they are acknowledged.
    pub fn into_events(
        self,
        position: u64,
        acks: Arc<Acks>,
        token: Arc<()>,
    ) -> impl Iterator<Item = BuiltEvent> {
        let (count, outcome) = (self.order.events.len(), self.returned.unwrap_or(Outcome::Unseen));
        let shown = if self.returned.is_some() { 0 } else { count };
        let range = Arc::new(BuiltRange {
            complete: self.answers.iter().map(|answer| answer.reached as usize).min().unwrap_or(0),
            outcomes: (0..count).map(|_| AtomicU8::new(outcome as u8)).collect(),
            assembly: self,
            position,
            acks,
            token: Some(token),
        });
        (0..shown).map(move |index| BuiltEvent { range: range.clone(), index })
    }
}

/// A range that the application holds. It is acknowledged when its last event is dropped.
struct BuiltRange {
    assembly: Assembly,
    /// How many events, from the first on, have no source missing.
    complete: usize,
    outcomes: Vec<AtomicU8>,
    position: u64,
    acks: Arc<Acks>,
    token: Option<Arc<()>>,
}

impl Drop for BuiltRange {
    fn drop(&mut self) {
        self.token = None;
        self.acks.settle((self.position..).zip(&mut self.outcomes).map(|(position, outcome)| {
            (position..position + 1, Outcome::parse(*outcome.get_mut()).unwrap_or(Outcome::Failed))
        }));
    }
}

/// One source's part of a [`BuiltEvent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fragment<'a> {
    /// The source's number.
    pub source: u32,
    /// The status that it was added with.
    pub status: u8,
    /// Its bytes.
    pub data: &'a [u8],
}

/// An event, with its fragments. Settle it on any thread, and in any order. Dropping it is the same
/// as [`fail`](BuiltEvent::fail).
///
/// It keeps its whole range, with the pages, and takes that much of the builder's depth. So do not
/// wait for more events before you settle it.
#[must_use = "dropping an event undone has it built again"]
pub struct BuiltEvent {
    range: Arc<BuiltRange>,
    index: usize,
}

impl BuiltEvent {
    fn set(&self, outcome: Outcome) {
        self.range.outcomes[self.index].store(outcome as u8, Ordering::Relaxed);
    }

    pub(super) fn mark_seen(&self) {
        self.set(Outcome::Failed);
    }

    /// Its number. A repeat has the same, so a writer can drop duplicates by it.
    pub fn number(&self) -> u64 {
        self.range.assembly.order.events[self.index]
    }

    /// True if a builder may have seen it before.
    pub fn is_repeat(&self) -> bool {
        self.range.assembly.order.repeat
    }

    /// True if every source has given its fragment, or has said that it has none.
    pub fn is_complete(&self) -> bool {
        self.index < self.range.complete
    }

    /// How many sources the run has.
    pub fn sources(&self) -> u32 {
        self.range.assembly.answers.len() as u32
    }

    /// The fragment of `source`, unless that has none or is missing.
    #[inline]
    pub fn fragment(&self, source: u32) -> Option<Fragment<'_>> {
        let Assembly { order, cells, pieces, .. } = &self.range.assembly;
        let cell = cells.get(source as usize * order.events.len() + self.index)?;
        let payload = &pieces.get(cell.piece as usize)?.payload;
        let data = &payload[cell.start as usize..][..cell.len as usize];
        Some(Fragment { source, status: cell.status, data })
    }

    /// Its fragments, in the order of their sources.
    #[inline]
    pub fn fragments(&self) -> impl Iterator<Item = Fragment<'_>> {
        (0..self.sources()).filter_map(|source| self.fragment(source))
    }

    /// The sources that were silent or lost, and may have had a fragment.
    pub fn missing(&self) -> impl Iterator<Item = u32> {
        let answers = (0..).zip(&self.range.assembly.answers);
        answers
            .filter(|(_, answer)| answer.reached as usize <= self.index)
            .map(|(source, _)| source)
    }

    /// Marks it as done, so that the sources let go of its fragments.
    pub fn done(self) {
        self.set(if self.is_complete() { Outcome::Done } else { Outcome::Incomplete });
    }

    /// Has it built again. It has used one of its attempts.
    pub fn fail(self) {}
}

impl fmt::Debug for BuiltEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fragments, missing) = (self.fragments().count(), self.missing().count());
        write!(f, "BuiltEvent({}, {fragments} fragments, {missing} missing)", self.number())
    }
}
