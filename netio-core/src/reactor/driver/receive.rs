//! Puts arriving frames together into pages, and hands those to the application.

use std::collections::VecDeque;

use super::arrival::{Arrival, check_messages, described};
use super::assembly::Assembly;
use super::pulling::Pulls;
use super::slots::SplitFrame;
use super::stall::Stall;
use super::{Io, LinkDriver};
use crate::backend::landing::LandingSite;
use crate::backend::{Announcement, Channel};
use crate::link::{Phase, Verdict};
use crate::memory::{Buffer, Place, Received, SlotTaker, Stream, Ticket};
use crate::peer::event::Event;
use crate::peer::page::Page;
use crate::peer::receipts::{Debt, Receipts};
use crate::reactor::deliveries::Delivery;
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::batch::Batch;
use crate::wire::header::{HEADER, Header, Kind};

/// On a checked link, fewer bytes than this in a heartbeat do not show that a frame is on its way.
/// A damaged length makes a stream swallow the peer's heartbeats as part of one frame.
const LEAST_PROGRESS: usize = 512;

#[derive(Default)]
pub(super) struct Inbound {
    /// The queue position of this link's last event.
    pub last_event: u64,
    /// The position at which the last page ends. See `Receipts::handed`.
    paged: u64,
    /// Of the pages that end in the middle of their frame: how many have been handed over, and the
    /// positions at which the others end.
    parts_handed: u64,
    parts: VecDeque<u64>,
    /// The credit of all frames that have been passed on.
    taken_credit: u64,
    pub assembly: Option<Assembly>,
    /// A piece whose backend waits to be told its place, and where such places are lent from.
    pub announced: Option<(Channel, Announcement)>,
    pub site: Option<LandingSite>,
    /// From the first frame that is to be read from the peer's memory.
    pub pulls: Option<Box<Pulls>>,
    pub slots: Option<SlotTaker>,
    /// A frame whose next message waits for a slot.
    pub split: Option<SplitFrame>,
    /// The next frame starts something that there is no room for yet, and whether that is a stall.
    waits_for_room: bool,
    pub shortage: Option<Stall>,
    /// The link's place among those that wait for room in the budget.
    pub budget_ticket: Option<Ticket>,
    /// Has the budget keep memory for this link's large messages, and until when.
    pub stream: Option<(Stream, Nanos)>,
    /// The bytes of an unfinished frame that have come since a moment.
    progress: (usize, Nanos),
}

impl LinkDriver {
    /// Takes any frame for this link but `Hello` and `Attach`.
    #[inline(always)]
    pub fn handle_frame(&mut self, io: &mut Io<'_>, header: &Header, buffer: Buffer) -> Verdict {
        let credit = self.link.terms.our_sizes.cost(buffer.len()) as u64;
        if header.kind == Kind::Messages as u8
            && self.passes_at_once(header, credit)
            && let Some(messages) = check_messages(&buffer, described(header), &self.link.terms)
        {
            let verdict = self.link.handle_next(io.now, header, credit);
            if verdict == Verdict::Accepted {
                self.count_taken(credit, buffer.len());
                let buffer = self.window.admit(buffer, credit);
                let storage = self.hold_frame(buffer, credit);
                self.hand_on(io, storage, messages, true);
            }
            return verdict;
        }
        self.handle_other_frame(io, header, buffer)
    }

    /// Takes a numbered frame that cannot be passed on at once.
    #[inline(never)]
    pub(super) fn queue_arrival(
        &mut self,
        io: &mut Io<'_>,
        header: &Header,
        arrival: Arrival,
    ) -> Verdict {
        match self.link.handle_numbered(io.now, header, arrival.credit(), arrival) {
            Verdict::Accepted if self.link.phase == Phase::Open => self.deliver_accepted(io),
            heard => heard,
        }
    }

    #[inline(never)]
    fn handle_other_frame(&mut self, io: &mut Io<'_>, header: &Header, buffer: Buffer) -> Verdict {
        let phase = self.link.phase;
        let heard = match header.kind() {
            // A later version may add control frames, but data must never be skipped.
            None if header.kind < Kind::Messages as u8 => Verdict::Ignored,
            None => self.link.violated(io.now, "a numbered frame is of no known kind"),
            Some(Kind::Pull) => return self.handle_pull(io.now, buffer),
            Some(kind) if !kind.is_numbered() => {
                self.link.handle_control(io.now, kind, header, &buffer[HEADER..])
            }
            Some(_) if self.link.phase != Phase::Open => Verdict::Ignored,
            Some(kind) => match Arrival::check(kind, header, buffer, &self.link.terms) {
                Some(mut arrival) => {
                    let credit = arrival.credit();
                    arrival.buffer = self.window.admit(arrival.buffer, credit);
                    return self.queue_arrival(io, header, arrival);
                }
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
            // A released listener needs a larger guarantee than we have set aside.
            Verdict::Accepted
                if (phase, self.link.phase) == (Phase::Dialing, Phase::Confirming) =>
            {
                if let Err(error) = self.window.reserve(Some(&self.link.terms)) {
                    self.link.abort(io.now, error);
                }
            }
            Verdict::Accepted if self.link.phase == Phase::Open => {
                return self.deliver_accepted(io);
            }
            _ => {}
        }
        heard
    }

    /// True if a frame of whole messages need not wait in the link's queue.
    #[inline]
    pub(super) fn passes_at_once(&self, header: &Header, credit: u64) -> bool {
        self.link.phase == Phase::Open
            && self.inbound.assembly.is_none()
            && self.inbound.slots.is_none()
            && self.link.incoming.is_next(header, credit)
    }

    /// Delivers what a frame that the link has accepted makes possible. Some faults only show then.
    pub(super) fn deliver_accepted(&mut self, io: &mut Io<'_>) -> Verdict {
        self.deliver(io);
        if self.link.has_been_violated() { Verdict::Bad } else { Verdict::Accepted }
    }

    /// So many `bytes` of an unfinished frame have arrived.
    pub fn handle_progress(&mut self, now: Nanos, bytes: usize) {
        let (sum, since) = &mut self.inbound.progress;
        if now >= *since + self.link.heartbeat() {
            (*sum, *since) = (0, now);
        }
        *sum += bytes;
        if *sum >= LEAST_PROGRESS || !self.link.terms.checksum {
            self.link.handle_progress(now);
        }
    }

    pub fn count_corrupt_frame(&mut self, io: &mut Io<'_>) {
        self.counters.corrupt_frames += 1;
        let address = self.peer.address();
        io.warnings
            .warn(format_args!("a frame from {address} failed its checksum; check the path to it"));
    }

    /// Passes on the frames that are next in order.
    #[inline]
    pub(super) fn deliver(&mut self, io: &mut Io<'_>) {
        let Inbound { waits_for_room, shortage, assembly, split, .. } = &mut self.inbound;
        (*waits_for_room, *shortage) = (false, None);
        if assembly.is_some() || split.is_some() || self.link.incoming.peek().is_some() {
            self.deliver_waiting(io);
        }
    }

    fn deliver_waiting(&mut self, io: &mut Io<'_>) {
        if matches!(self.inbound.assembly, Some(Assembly::Landing)) && !self.abandon_landing() {
            return;
        }
        while self.link.phase == Phase::Open
            && (self.inbound.split.is_none() || self.hand_on_parts(io))
            && let Some(next) = self.link.incoming.peek()
        {
            let (len, credit) = (HEADER + next.count, self.link.incoming.counts.credit);
            match (next.kind, &self.inbound.assembly) {
                (Kind::Piece, None) if self.stays_borrowed(next) => {}
                // Dropping a page wakes the link.
                (Kind::Segment, None) if !self.window.may_assemble(len, credit) => return,
                (kind @ (Kind::Piece | Kind::Segment), None) => {
                    self.inbound.assembly = self.start_assembly(io.now, kind, next.count);
                    if self.inbound.assembly.is_none() {
                        return self.inbound.waits_for_room = true;
                    }
                }
                (_, None) | (Kind::Remote | Kind::Skip, _) => {}
                (_, Some(assembly)) if assembly.is_continued_by(next) => {}
                _ => {
                    self.link.violated(io.now, "the pieces of a message do not add up");
                    return;
                }
            }
            let Some(arrival) = self.link.incoming.pop() else { return };
            self.take(io, arrival);
        }
    }

    /// A frame of `len` bytes has left the link's queue, or has passed it.
    #[inline]
    pub(super) fn count_taken(&mut self, credit: u64, len: usize) {
        self.inbound.taken_credit += credit;
        self.window.count_traffic(len, &self.link.terms);
    }

    pub(super) fn take(&mut self, io: &mut Io<'_>, arrival: Arrival) {
        match arrival.kind {
            Kind::Skip => self.inbound.taken_credit += arrival.credit(),
            _ => self.count_taken(arrival.credit(), arrival.len()),
        }
        if arrival.kind == Kind::Messages {
            return self.hand_on_frame(io, arrival);
        }
        if self.stays_borrowed(&arrival) {
            return self.hand_on_borrowed(io, arrival);
        }
        self.window.absorbed += arrival.credit();
        match arrival.kind {
            Kind::Piece | Kind::Segment => self.assemble(io, &arrival),
            Kind::Remote => self.handle_remote(io, &arrival.buffer[HEADER..]),
            Kind::Note => {
                let (handler, payload) = (self.handler.clone(), arrival.buffer[HEADER..].to_vec());
                let note = Delivery::Note(handler, self.handle(), arrival.label, payload);
                self.inbound.last_event = io.deliveries.push(note);
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn hold_frame(&mut self, frame: Buffer, credit: u64) -> Received<Receipts> {
        self.counters.frames_received += 1;
        // A frame that was put together from segments took no credit itself.
        let debt = if credit == 0 { Debt::Assembled(frame.units()) } else { Debt::Credit(credit) };
        self.window.hold(Place::Frame(frame), debt)
    }

    pub(super) fn hand_on_frame(&mut self, io: &mut Io<'_>, frame: Arrival) {
        let credit = frame.credit();
        let Arrival { label, count, payload, buffer, .. } = frame;
        let messages = Batch::new(HEADER..HEADER + payload, buffer.len(), label, count);
        let storage = self.hold_frame(buffer, credit);
        match &self.inbound.slots {
            Some(slots) if SplitFrame::is_needed(&storage, &messages, slots) => {
                self.inbound.split = Some(SplitFrame::new(storage, messages));
            }
            _ => self.hand_on(io, storage, messages, true),
        }
    }

    /// Makes a page of `messages`, which come from the frame that was taken last.
    #[inline(always)]
    pub(super) fn hand_on(
        &mut self,
        io: &mut Io<'_>,
        storage: Received<Receipts>,
        messages: Batch,
        ends_frame: bool,
    ) {
        let Inbound { paged, parts, parts_handed, .. } = &mut self.inbound;
        let end = self.link.incoming.taken + *parts_handed + parts.len() as u64;
        if !ends_frame {
            parts.push_back(end);
        }
        let positions = std::mem::replace(paged, end)..end;
        self.counters.received += messages.count() as u64;
        self.counters.received_bytes += messages.bytes() as u64;
        let events = &mut *io.deliveries;
        self.inbound.last_event =
            events.push_event(&self.handler, Event::Page(Page::new(storage, messages, positions)));
        if self.peer.0.config.count_tags
            && let Some(Event::Page(page)) = events.newest_event()
        {
            self.count_tags_received(io.now, page);
        }
    }

    #[inline(never)]
    fn count_tags_received(&self, now: Nanos, page: &Page) {
        self.peer.count_tags(now, page.iter().map(|it| (it.tag, it.data.len())), |counts, len| {
            counts.received += 1;
            counts.received_bytes += len;
        });
    }

    /// Counts the frames that the application has been handed as delivered.
    #[inline]
    pub(super) fn count_delivered(&mut self) {
        let handed = self.window.receipts.handed.load(Ordering::Acquire);
        let (incoming, inbound) = (&mut self.link.incoming, &mut self.inbound);
        while inbound.parts.front().is_some_and(|end| *end <= handed) {
            inbound.parts.pop_front();
            inbound.parts_handed += 1;
        }
        let delivered = match handed == inbound.paged {
            true => incoming.taken - u64::from(inbound.split.is_some()),
            false => handed - inbound.parts_handed,
        };
        incoming.counts.delivered = incoming.counts.delivered.max(delivered);
    }

    /// Turns what the application has done into counts for the peer. Returns when to look again.
    pub(super) fn settle_receipts(&mut self, now: Nanos) -> Nanos {
        self.count_delivered();
        let inbound = &mut self.inbound;
        inbound.stream.take_if(|(_, until)| now >= *until && inbound.assembly.is_none());
        self.window.grant(now, self.inbound.taken_credit, &mut self.link);
        // Other links may be what fills the budget or the pool, and they do not wake this one.
        if self.inbound.waits_for_room { now + 10 * MILLISECOND } else { NEVER }
    }

    pub(super) fn stop_receiving(&mut self) {
        self.link.incoming.clear();
        let inbound = &mut self.inbound;
        (inbound.assembly, inbound.site, inbound.split, inbound.pulls) = (None, None, None, None);
        (inbound.budget_ticket, inbound.stream, inbound.slots) = (None, None, None);
        self.window.close(self.inbound.taken_credit);
    }
}
