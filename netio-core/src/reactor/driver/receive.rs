//! Checks arriving frames, turns them into pages, and grants credit for the pages that come back.

use std::sync::Arc;

use super::{Io, LinkDriver};
use crate::link::{MIN_WINDOW, Phase, Verdict};
use crate::memory::{Buffer, FRAME_OVERHEAD, Large, Ticket};
use crate::peer::event::Event;
use crate::peer::page::{Page, Receipts, Storage};
use crate::reactor::deliveries::Delivery;
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::header::{HEADER, Header, Kind};
use crate::wire::index::{Entries, Label};
use crate::wire::limits::MAX_NOTE;

/// A numbered frame whose lengths have been checked.
pub(crate) struct Arrival {
    kind: Kind,
    label: Label,
    count: usize,
    payload: usize,
    buffer: Buffer,
}

pub(super) struct Inbound {
    pub receipts: Arc<Receipts>,
    pub max_window: usize,
    pub last_data: Nanos,
    /// The queue position of this link's last event.
    pub last_event: u64,
    /// Frames whose buffers went straight back to the pool.
    absorbed: u64,
    /// One more than the number of the last frame that became a page.
    paged: u64,
    assembling: Option<Large>,
    /// The next frame starts a large message that there is no room for yet.
    waits_for_budget: bool,
    /// The link's place among the links that wait for such room.
    budget_ticket: Option<Ticket>,
}

impl Inbound {
    pub fn new(receipts: Arc<Receipts>, max_window: usize) -> Inbound {
        Inbound {
            receipts,
            max_window,
            last_data: 0,
            last_event: 0,
            absorbed: 0,
            paged: 0,
            assembling: None,
            waits_for_budget: false,
            budget_ticket: None,
        }
    }
}

impl LinkDriver {
    /// Takes any frame for this link but `Hello` and `Attach`.
    pub fn handle_frame(&mut self, io: &mut Io<'_>, header: &Header, buffer: Buffer) -> Verdict {
        let heard = match header.kind() {
            // A later version may add control frames, but data must never be skipped.
            None if header.kind < Kind::Messages as u8 => Verdict::Ignored,
            None => self.link.violated(io.now, "a numbered frame is of no known kind"),
            Some(kind) if !kind.is_numbered() => {
                self.link.handle_control(io.now, kind, header, &buffer[HEADER..])
            }
            Some(_) if self.link.phase != Phase::Open => Verdict::Ignored,
            Some(kind) => match self.check(kind, header, buffer) {
                Some(arrival) => self.link.handle_numbered(io.now, header, arrival),
                None => self.link.violated(io.now, "a frame's lengths do not add up"),
            },
        };
        if let (Some(Kind::Attached), Verdict::Opened | Verdict::Accepted, Some(channel)) =
            (header.kind(), heard, self.channel)
        {
            io.backend.establish(channel);
        }
        match heard {
            Verdict::Opened => self.open(io),
            Verdict::Accepted if self.link.phase == Phase::Open => {
                self.deliver(io);
                // Some faults only show once the frames are in order.
                if self.link.phase == Phase::Ended {
                    return Verdict::Bad;
                }
            }
            _ => {}
        }
        heard
    }

    fn check(&self, kind: Kind, header: &Header, buffer: Buffer) -> Option<Arrival> {
        let (count, payload) = (header.count.get() as usize, header.payload.get() as usize);
        let label = Label { tag: header.tag.get(), status: header.status };
        let (index, limit) = (buffer[HEADER..].get(payload..)?, self.link.terms.max_message);
        let sound = match kind {
            Kind::Messages => {
                let entries = Entries::of_frame(index, label, count as u32, payload as u32);
                let summary = entries.summarise()?;
                // Without an index too, each message costs the peer a byte, and a page holds no more.
                let most = (self.link.terms.page_size + FRAME_OVERHEAD - HEADER) / 4;
                (1..=most.min(payload + index.len())).contains(&count)
                    && (summary.messages as usize, summary.bytes) == (count, payload as u64)
                    && summary.longest <= limit
            }
            Kind::Piece => index.is_empty() && payload <= count && count <= limit,
            Kind::Remote => index.is_empty(),
            _ => index.is_empty() && payload <= MAX_NOTE,
        };
        sound.then_some(Arrival { kind, label, count, payload, buffer })
    }

    /// Passes on the frames that are next in order.
    pub(super) fn deliver(&mut self, io: &mut Io<'_>) {
        self.inbound.waits_for_budget = false;
        while let Some(next) = self.link.incoming.peek() {
            let expected = self
                .inbound
                .assembling
                .as_ref()
                .map(|large| (large.size, large.size - large.bytes.len()));
            match (next.kind, expected) {
                (Kind::Piece, None) => {
                    self.inbound.assembling = self.reserve_large(next.count);
                    if self.inbound.assembling.is_none() {
                        return self.inbound.waits_for_budget = true;
                    }
                }
                (Kind::Piece, Some((size, missing)))
                    if next.count == size && next.payload <= missing => {}
                (_, None) | (Kind::Remote, _) => {}
                _ => {
                    self.link.violated(io.now, "the pieces of a message do not add up");
                    return;
                }
            }
            let Some(arrival) = self.link.incoming.pop() else { return };
            self.take(io, arrival);
            if self.link.phase != Phase::Open {
                return;
            }
        }
    }

    fn reserve_large(&mut self, size: usize) -> Option<Large> {
        let (terms, held) = (self.link.terms, &self.inbound.receipts.large);
        let share = terms.max_message.max(self.inbound.max_window * terms.page_size);
        let (budget, holds) = (&self.peer.0.reactor.budget, held.load(Ordering::Acquire));
        let large = (holds + size <= share)
            .then(|| budget.take(size, holds == 0, &mut self.inbound.budget_ticket))??;
        held.fetch_add(large.cost(), Ordering::Relaxed);
        Some(large)
    }

    fn take(&mut self, io: &mut Io<'_>, arrival: Arrival) {
        let Arrival { kind, label, count, payload, buffer } = arrival;
        if kind != Kind::Skip {
            self.inbound.last_data = io.now;
        }
        self.inbound.absorbed += u64::from(kind != Kind::Messages);
        self.counters.frames_received += u64::from(matches!(kind, Kind::Messages | Kind::Piece));
        let (storage, count) = match (kind, &mut self.inbound.assembling) {
            (Kind::Messages, _) => (Storage::Frame(buffer, payload), count as u32),
            (Kind::Piece, Some(large)) => {
                large.bytes.extend_from_slice(&buffer[HEADER..]);
                match self.inbound.assembling.take_if(|large| large.bytes.len() == large.size) {
                    Some(large) => (Storage::Large(large), 1),
                    None => return,
                }
            }
            (Kind::Remote, _) => return self.handle_remote(io, &buffer[HEADER..]),
            (Kind::Note, _) => {
                let note = Delivery::Note(
                    self.handler.clone(),
                    self.peer.clone(),
                    label,
                    buffer[HEADER..].to_vec(),
                );
                return self.inbound.last_event = io.deliveries.push(note);
            }
            _ => return,
        };
        self.inbound.paged = self.link.incoming.taken;
        let receipts = self.inbound.receipts.clone();
        let page = Page::new(storage, label, count, self.inbound.paged - 1, receipts);
        self.counters.received += u64::from(count);
        self.counters.received_bytes += page.payload().len() as u64;
        if self.peer.0.reactor.config.count_tags {
            self.peer.count_tags(
                page.iter().map(|message| (message.tag, message.data.len())),
                |counts, len| {
                    counts.received += 1;
                    counts.received_bytes += len;
                },
            );
        }
        self.inbound.last_event =
            io.deliveries.push(Delivery::Event(self.handler.clone(), Event::Page(page)));
    }

    /// Turns what the application has done into counts for the peer. Returns when to look again.
    pub(super) fn settle_receipts(&mut self, now: Nanos) -> Nanos {
        let idle_from = self.inbound.last_data + 2 * self.link.heartbeat();
        let (inbound, incoming) = (&self.inbound, &mut self.link.incoming);
        let handed = inbound.receipts.handed.load(Ordering::Acquire);
        incoming.counts.delivered = incoming.counts.delivered.max(if handed == inbound.paged {
            incoming.taken
        } else {
            handed
        });

        let freed = inbound.absorbed + inbound.receipts.dropped.load(Ordering::Acquire);
        let promised = (incoming.counts.credit - freed) as usize;
        // A peer whose pages are kept is not idle, but waiting.
        let idle = now >= idle_from && freed == incoming.counts.received;
        let wanted = if idle { MIN_WINDOW.min(inbound.max_window) } else { inbound.max_window };
        incoming.grant(freed, inbound.receipts.quota().adjust(wanted, promised));
        if idle && promised > wanted {
            self.link.recall();
        }
        // Other links' messages may be what fills the budget, and they do not wake this one.
        if inbound.waits_for_budget { now + 10 * MILLISECOND } else { NEVER }
    }

    pub(super) fn stop_receiving(&mut self) {
        self.link.incoming.clear();
        (self.inbound.assembling, self.inbound.budget_ticket) = (None, None);
        let freed = self.inbound.absorbed + self.inbound.receipts.dropped.load(Ordering::Acquire);
        let mut quota = self.inbound.receipts.quota();
        quota.waive(MIN_WINDOW);
        quota.adjust(0, (self.link.incoming.taken - freed) as usize);
    }
}
