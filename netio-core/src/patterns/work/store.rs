//! Keeps items, in blocks of consecutive ids, until they are settled.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::copies::Copies;
use crate::endpoint::Sender;
use crate::endpoint::pattern::{KeptSpan, prefetch};
use crate::error::SendError;
use crate::memory::Span;
use crate::wire::index::Label;

/// A zero-copy item below this size is copied to the link, which costs less than tracking the send.
const WORTH_LENDING: usize = 4 << 10;
/// Fewer bytes of consecutive copied items than this are copied again, into the link's page.
const WORTH_A_RUN: usize = 16 << 10;
/// Bounds the work that is wasted when a link turns out to be full.
const MOST_IN_RUN: usize = 1024;
const NO_LOAN: u32 = u32::MAX;
/// The most emptied blocks that are kept for reuse.
const MOST_SPARE: usize = 64;

#[derive(Clone, Copy)]
struct Entry {
    tag: u64,
    /// Where its copied bytes lie in the block.
    start: u32,
    len: u32,
    loan: u32,
    status: u8,
}

/// The part of an item that lies in a region.
struct Loan {
    /// Its places in the block's `spans`.
    spans: Range<usize>,
    len: usize,
    key: Option<u64>,
    /// The links that may still read it.
    sends: u32,
    /// Whether it was done, once it is settled.
    done: Option<bool>,
}

/// Consecutive items. Its memory is freed when all of them are settled.
#[derive(Default)]
pub struct Block {
    first: u64,
    entries: Vec<Entry>,
    pub data: Copies,
    loans: Vec<Loan>,
    spans: Vec<Option<KeptSpan>>,
    /// Unsettled items, and loans that have not been returned.
    open: usize,
    /// What it counts against the memory limit.
    pub weight: usize,
}

impl Block {
    /// Adds an item, and returns its weight. `size` is that of `copied` and `spans` together.
    /// `data` must have room for `copied`.
    #[inline]
    pub fn push(
        &mut self,
        label: Label,
        copied: &[u8],
        spans: &[Span<'_>],
        size: usize,
        key: Option<u64>,
    ) -> usize {
        let (mut loan, mut weight) = (NO_LOAN, size + size_of::<Entry>());
        if key.is_some() || !spans.is_empty() {
            let places = self.spans.len()..self.spans.len() + spans.len();
            self.spans.extend(spans.iter().map(|span| Some(span.keep())));
            loan = self.loans.len() as u32;
            self.loans.push(Loan {
                spans: places,
                len: size - copied.len(),
                key,
                sends: 0,
                done: None,
            });
            weight += size_of::<Loan>() + spans.len() * size_of::<KeptSpan>();
        }
        let (start, len) = (self.data.len() as u32, copied.len() as u32);
        self.entries.push(Entry { tag: label.tag, start, len, loan, status: label.status });
        prefetch(self.entries.as_ptr_range().end.wrapping_add(4));
        self.data.push(copied);
        self.weight += weight;
        weight
    }

    fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    fn can_absorb(&self, next: &Block) -> bool {
        self.end() == next.first && self.data.has_room_for(next.data.len()) && !self.data.is_lent()
    }

    /// Moves the items of `next` here, and leaves it empty.
    fn absorb(&mut self, next: &mut Block) {
        let (data, loans, spans) = (self.data.len(), self.loans.len(), self.spans.len());
        self.entries.extend(next.entries.drain(..).map(|entry| Entry {
            start: entry.start + data as u32,
            loan: entry.loan.saturating_add(loans as u32),
            ..entry
        }));
        self.loans.extend(
            next.loans.drain(..).map(|loan| Loan {
                spans: loan.spans.start + spans..loan.spans.end + spans,
                ..loan
            }),
        );
        self.spans.append(&mut next.spans);
        self.data.push(&next.data);
        next.data.clear();
        self.open += mem::take(&mut next.open);
        self.weight += mem::take(&mut next.weight);
    }

    fn copied(&self, entry: Entry) -> &[u8] {
        &self.data[entry.start as usize..][..entry.len as usize]
    }

    fn lent(&self, entry: Entry) -> impl Iterator<Item = Span<'_>> {
        let places = self.loans.get(entry.loan as usize).map_or(0..0, |loan| loan.spans.clone());
        self.spans[places].iter().flatten().map(KeptSpan::span)
    }

    fn size(&self, entry: Entry) -> usize {
        entry.len as usize + self.loans.get(entry.loan as usize).map_or(0, |loan| loan.len)
    }

    /// Sends copied items from the start of `ids` on, up to the first that has a loan.
    fn send_copied(
        &self,
        ids: &mut Range<u64>,
        sender: &mut Sender,
        run: &mut Vec<(Label, usize)>,
    ) -> Result<(), SendError> {
        let places =
            (ids.start - self.first) as usize..(ids.end.min(self.end()) - self.first) as usize;
        let entries = &self.entries[places];
        let copied = entries.iter().take_while(|entry| entry.loan == NO_LOAN).take(MOST_IN_RUN);
        run.clear();
        run.extend(copied.map(|entry| ((entry.tag, entry.status).into(), entry.len as usize)));
        let last = entries[run.len() - 1];
        let (end, mut sent) = ((last.start + last.len) as usize, 0);
        while sent < run.len() {
            let (entry, rest) = (entries[sent], entries[sent].start as usize..end);
            let lends = rest.len() >= WORTH_A_RUN && self.data.is_worth_lending();
            let count = match lends.then(|| self.data.span(rest)).flatten() {
                Some(span) => sender.try_send_run(span, &run[sent..])?,
                None => sender.try_send(run[sent].0, self.copied(entry)).map(|()| 1)?,
            };
            (sent, ids.start) = (sent + count, ids.start + count as u64);
        }
        Ok(())
    }

    fn send_loan(&mut self, entry: Entry, id: u64, sender: &mut Sender) -> Result<(), SendError> {
        let (label, header, size) =
            ((entry.tag, entry.status), self.copied(entry), self.size(entry));
        if size < WORTH_LENDING {
            let mut space = sender.try_reserve(size)?;
            space[..header.len()].copy_from_slice(header);
            self.lent(entry).fold(header.len(), |at, span| {
                space[at..][..span.len()].copy_from_slice(&span);
                at + span.len()
            });
            return space.commit(label);
        }
        let mut spans = self.lent(entry);
        match (spans.next(), spans.next(), spans.next()) {
            (Some(only), None, _) => sender.try_send_spans(label, header, &[only], id),
            (Some(one), Some(two), None) => sender.try_send_spans(label, header, &[one, two], id),
            _ => sender.try_send_spans(label, header, &Vec::from_iter(self.lent(entry)), id),
        }?;
        drop(spans);
        self.loans[entry.loan as usize].sends += 1;
        Ok(())
    }

    /// Applies `change` to an item's loan, if it has one, and returns it if that was its last use.
    fn update_loan(&mut self, id: u64, keys: &mut Vec<(u64, bool)>, change: impl Fn(&mut Loan)) {
        let place = self.entries[(id - self.first) as usize].loan as usize;
        let Some(loan) = self.loans.get_mut(place) else { return };
        change(loan);
        if let (Some(done), 0) = (loan.done, loan.sends) {
            self.spans[loan.spans.clone()].fill_with(|| None);
            keys.extend(loan.key.take().map(|key| (key, done)));
            self.open -= 1;
        }
    }
}

#[derive(Default)]
pub struct Store {
    /// In order, with gaps where blocks have been freed.
    blocks: VecDeque<Block>,
    spare: Vec<Block>,
    /// The labels and lengths of the items that are being sent.
    run: Vec<(Label, usize)>,
    /// The id of the next item.
    pub end: u64,
    /// The weight that has been freed, until the intake is told.
    pub freed: usize,
    /// Keys that have returned, each with whether its item was done, until the role reports them.
    pub keys: Vec<(u64, bool)>,
}

impl Store {
    /// Takes the items of `block`, and leaves an empty one. Few items join the last block, up to a
    /// weight of `full`, so that frequent flushes do not pin a block each.
    pub fn append(&mut self, block: &mut Block, full: usize) {
        (block.first, block.open) = (self.end, block.entries.len() + block.loans.len());
        self.end = block.end();
        match self.blocks.back_mut() {
            Some(last) if last.weight + block.weight <= full && last.can_absorb(block) => {
                last.absorb(block);
            }
            _ => {
                let unlent = self.spare.iter().rposition(|spare| !spare.data.is_lent());
                let empty = unlent.map(|place| self.spare.remove(place)).unwrap_or_default();
                self.blocks.push_back(mem::replace(block, empty));
            }
        }
    }

    /// The place of the block that holds `id`, which must be unsettled or lent.
    fn place(&self, id: u64) -> usize {
        self.blocks.partition_point(|block| block.end() <= id)
    }

    /// Sends unsettled items until one is refused. Moves the start of `ids` past those that left.
    pub fn send(&mut self, ids: &mut Range<u64>, sender: &mut Sender) -> Result<(), SendError> {
        while !ids.is_empty() {
            let place = self.place(ids.start);
            let block = &mut self.blocks[place];
            while ids.start < ids.end.min(block.end()) {
                let entry = block.entries[(ids.start - block.first) as usize];
                if entry.loan == NO_LOAN {
                    block.send_copied(ids, sender, &mut self.run)?;
                } else {
                    block.send_loan(entry, ids.start, sender)?;
                    ids.start += 1;
                }
            }
        }
        Ok(())
    }

    /// Each item is settled once.
    pub fn settle(&mut self, mut ids: Range<u64>, done: bool) {
        while !ids.is_empty() {
            let place = self.place(ids.start);
            let block = &mut self.blocks[place];
            let end = ids.end.min(block.end());
            if !block.loans.is_empty() {
                for id in ids.start..end {
                    block.update_loan(id, &mut self.keys, |loan| loan.done = Some(done));
                }
            }
            block.open -= (end - ids.start) as usize;
            ids.start = end;
            self.free_if_unused(place);
        }
    }

    /// A link has finished with an item that it was lent.
    pub fn end_send(&mut self, id: u64) {
        let place = self.place(id);
        self.blocks[place].update_loan(id, &mut self.keys, |loan| loan.sends -= 1);
        self.free_if_unused(place);
    }

    fn free_if_unused(&mut self, place: usize) {
        if self.blocks[place].open > 0 {
            return;
        }
        let Some(mut block) = self.blocks.remove(place) else { return };
        self.freed += mem::take(&mut block.weight);
        if self.spare.len() < MOST_SPARE {
            block.entries.clear();
            block.data.clear();
            block.loans.clear();
            block.spans.clear();
            self.spare.push(block);
        }
    }

    /// Drops every item, and returns the keys that are left. Every link must have ended. One that
    /// has kept a key could not take the memory back from its peer, so that key stays out.
    pub fn abandon(&mut self) {
        for loan in self.blocks.drain(..).flat_map(|block| block.loans).filter(|it| it.sends == 0) {
            self.keys.extend(loan.key.map(|key| (key, loan.done == Some(true))));
        }
        self.spare = Vec::new();
    }

    /// The label and the bytes of an unsettled item.
    pub fn copy(&self, id: u64) -> (Label, Vec<u8>) {
        let block = &self.blocks[self.place(id)];
        let entry = block.entries[(id - block.first) as usize];
        let mut bytes = block.copied(entry).to_vec();
        block.lent(entry).for_each(|span| bytes.extend_from_slice(&span));
        ((entry.tag, entry.status).into(), bytes)
    }

    /// The tags and sizes of the items from `id` to the end of its block.
    pub fn describe(&self, id: u64) -> impl Iterator<Item = (u64, usize)> {
        self.blocks.get(self.place(id)).into_iter().flat_map(move |block| {
            let entries = &block.entries[(id - block.first) as usize..];
            entries.iter().map(|entry| (entry.tag, block.size(*entry)))
        })
    }

    /// The id of the first item that is kept and whose tag is `tag` or more. Tags must rise.
    pub fn find(&self, tag: u64) -> u64 {
        let is_before = |entry: &Entry| entry.tag < tag;
        let place =
            self.blocks.partition_point(|block| block.entries.last().is_some_and(is_before));
        let within = |block: &Block| block.first + block.entries.partition_point(is_before) as u64;
        self.blocks.get(place).map_or(self.end, within)
    }
}
