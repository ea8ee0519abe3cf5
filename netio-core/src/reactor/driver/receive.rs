//! Puts arriving frames together into pages, and hands those to the application.

use super::arrival::Arrival;
use super::stall::Stall;
use super::{Io, LinkDriver};
use crate::error::{Error, ErrorKind};
use crate::link::{Phase, Verdict};
use crate::memory::{Buffer, Large, Shortage, Ticket};
use crate::peer::event::Event;
use crate::peer::page::{Page, Storage};
use crate::reactor::deliveries::Delivery;
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::header::{HEADER, Header, Kind};
use crate::wire::index::Label;

/// On a checked link, fewer bytes than this in a heartbeat do not show that a frame is on its way.
/// A damaged length makes a stream swallow the peer's heartbeats as part of one frame.
const LEAST_PROGRESS: usize = 512;

#[derive(Default)]
pub(super) struct Inbound {
    /// The queue position of this link's last event.
    pub last_event: u64,
    /// One more than the number of the last frame that became a page.
    paged: u64,
    /// The credit of all frames that have been passed on.
    taken_credit: u64,
    assembly: Option<Assembly>,
    /// The next frame starts something that there is no room for yet, and whether that is a stall.
    waits_for_room: bool,
    pub shortage: Option<Stall>,
    /// The link's place among those that wait for room in the budget.
    budget_ticket: Option<Ticket>,
    /// The bytes of an unfinished frame that have come since a moment.
    progress: (usize, Nanos),
}

enum Assembly {
    /// A large message, from pieces.
    Message(Large),
    /// A frame from segments, and its length behind the header.
    Frame(Buffer, usize),
}

impl Assembly {
    fn is_continued_by(&self, next: &Arrival) -> bool {
        let (kind, size, have) = match self {
            Assembly::Message(large) => (Kind::Piece, large.size, large.bytes.len()),
            Assembly::Frame(buffer, size) => (Kind::Segment, *size, buffer.len() - HEADER),
        };
        next.kind == kind && next.count == size && next.part().len() <= size - have
    }

    /// True once it is whole.
    fn add(&mut self, part: &[u8]) -> bool {
        match self {
            Assembly::Message(large) => {
                large.bytes.extend_from_slice(part);
                large.bytes.len() == large.size
            }
            Assembly::Frame(buffer, size) => {
                let (start, end) = (buffer.len(), buffer.len() + part.len());
                buffer.space()[start..end].copy_from_slice(part);
                buffer.set_len(end);
                end == HEADER + *size
            }
        }
    }
}

impl LinkDriver {
    /// Takes any frame for this link but `Hello` and `Attach`.
    pub fn handle_frame(&mut self, io: &mut Io<'_>, header: &Header, buffer: Buffer) -> Verdict {
        let phase = self.link.phase;
        let heard = match header.kind() {
            // A later version may add control frames, but data must never be skipped.
            None if header.kind < Kind::Messages as u8 => Verdict::Ignored,
            None => self.link.violated(io.now, "a numbered frame is of no known kind"),
            Some(kind) if !kind.is_numbered() => {
                self.link.handle_control(io.now, kind, header, &buffer[HEADER..])
            }
            Some(_) if self.link.phase != Phase::Open => Verdict::Ignored,
            Some(kind) => match Arrival::check(kind, header, buffer, &self.link.terms) {
                Some(mut arrival) => {
                    arrival.buffer = self.window.admit(arrival.buffer, arrival.credit);
                    self.link.handle_numbered(io.now, header, arrival.credit, arrival)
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
                self.deliver(io);
                // Some faults only show once the frames are in order.
                if self.link.has_been_violated() {
                    return Verdict::Bad;
                }
            }
            _ => {}
        }
        heard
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

    pub fn count_corrupt_frame(&mut self) {
        self.counters.corrupt_frames += 1;
    }

    /// Passes on the frames that are next in order.
    pub(super) fn deliver(&mut self, io: &mut Io<'_>) {
        (self.inbound.waits_for_room, self.inbound.shortage) = (false, None);
        while let Some(next) = self.link.incoming.peek().filter(|_| self.link.phase == Phase::Open)
        {
            let (len, credit) = (HEADER + next.count, self.link.incoming.counts.credit);
            match (next.kind, &self.inbound.assembly) {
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

    fn start_assembly(&mut self, now: Nanos, kind: Kind, size: usize) -> Option<Assembly> {
        if kind == Kind::Piece {
            return self.reserve_large(now, size).map(Assembly::Message);
        }
        let buffer = self.window.start_assembly(HEADER + size, self.link.incoming.counts.credit);
        self.inbound.shortage = buffer.is_none().then_some(Stall::Pool);
        buffer.map(|mut buffer| {
            buffer.set_len(HEADER);
            Assembly::Frame(buffer, size)
        })
    }

    fn reserve_large(&mut self, now: Nanos, size: usize) -> Option<Large> {
        let (config, held) = (&self.peer.0.config, &self.window.receipts.large);
        let holds = held.load(Ordering::Acquire);
        if holds + size > self.link.terms.max_message.max(config.window * config.page_size) {
            return None;
        }
        match self.peer.0.reactor.budget.take(size, holds == 0, &mut self.inbound.budget_ticket) {
            Ok(large) => {
                held.fetch_add(large.cost(), Ordering::Relaxed);
                return Some(large);
            }
            // While the application holds messages of this link, it is the one that makes it wait.
            Err(_) if holds > 0 => {}
            Err(Shortage::Budget) => self.inbound.shortage = Some(Stall::Budget(size)),
            Err(Shortage::Host) => {
                let cause = format_args!("the receiver cannot allocate a message of {size} bytes");
                let error = Error::new(ErrorKind::OutOfResources, cause);
                self.link.abort(now, error.with_remedy("raise its limit on memory, or send less"));
            }
        }
        None
    }

    fn take(&mut self, io: &mut Io<'_>, arrival: Arrival) {
        self.inbound.taken_credit += arrival.credit;
        if arrival.kind != Kind::Skip {
            self.window.count_traffic(arrival.buffer.len(), &self.link.terms);
        }
        if arrival.kind == Kind::Messages {
            return self.hand_on_frame(io, arrival);
        }
        self.window.absorbed += arrival.credit;
        match arrival.kind {
            Kind::Piece | Kind::Segment => self.assemble(io, &arrival),
            Kind::Remote => self.handle_remote(io, &arrival.buffer[HEADER..]),
            Kind::Note => {
                let (handler, payload) = (self.handler.clone(), arrival.buffer[HEADER..].to_vec());
                let note = Delivery::Note(handler, self.peer.clone(), arrival.label, payload);
                self.inbound.last_event = io.deliveries.push(note);
            }
            _ => {}
        }
    }

    fn assemble(&mut self, io: &mut Io<'_>, arrival: &Arrival) {
        self.counters.frames_received += u64::from(arrival.kind == Kind::Piece);
        match self.inbound.assembly.take_if(|assembly| assembly.add(arrival.part())) {
            None => {}
            Some(Assembly::Message(large)) => {
                self.hand_on(io, Storage::Large(large), arrival.label, 1)
            }
            Some(Assembly::Frame(buffer, _)) => {
                match Arrival::assembled(arrival, buffer, &self.link.terms) {
                    Some(whole) => {
                        self.window.finish_assembly();
                        self.hand_on_frame(io, whole);
                    }
                    None => _ = self.link.violated(io.now, "a frame's lengths do not add up"),
                }
            }
        }
    }

    fn hand_on_frame(&mut self, io: &mut Io<'_>, frame: Arrival) {
        let Arrival { label, count, payload, credit, buffer, .. } = frame;
        self.counters.frames_received += 1;
        self.hand_on(io, Storage::Frame(buffer, payload, credit), label, count as u32);
    }

    fn hand_on(&mut self, io: &mut Io<'_>, storage: Storage, label: Label, count: u32) {
        self.inbound.paged = self.link.incoming.taken;
        let receipts = self.window.receipts.clone();
        receipts.pages.fetch_add(1, Ordering::Relaxed);
        let page = Page::new(storage, label, count, self.inbound.paged - 1, receipts);
        self.counters.received += u64::from(count);
        self.counters.received_bytes += page.payload().len() as u64;
        if self.peer.0.config.count_tags {
            let messages = page.iter().map(|message| (message.tag, message.data.len()));
            self.peer.count_tags(io.now, messages, |counts, len| {
                counts.received += 1;
                counts.received_bytes += len;
            });
        }
        self.inbound.last_event =
            io.deliveries.push(Delivery::Event(self.handler.clone(), Event::Page(page)));
    }

    /// Turns what the application has done into counts for the peer. Returns when to look again.
    pub(super) fn settle_receipts(&mut self, now: Nanos) -> Nanos {
        let handed = self.window.receipts.handed.load(Ordering::Acquire);
        let incoming = &mut self.link.incoming;
        let delivered = if handed == self.inbound.paged { incoming.taken } else { handed };
        incoming.counts.delivered = incoming.counts.delivered.max(delivered);
        self.window.grant(now, self.inbound.taken_credit, &mut self.link);
        // Other links may be what fills the budget or the pool, and they do not wake this one.
        if self.inbound.waits_for_room { now + 10 * MILLISECOND } else { NEVER }
    }

    pub(super) fn stop_receiving(&mut self) {
        self.link.incoming.clear();
        (self.inbound.assembly, self.inbound.budget_ticket) = (None, None);
        self.window.close(self.inbound.taken_credit);
    }
}
