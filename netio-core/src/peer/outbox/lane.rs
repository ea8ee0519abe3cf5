//! One sender's open page, and how it is cut into frames.

use std::collections::VecDeque;
use std::mem;

use super::frame::{Frame, FrameQueue};
use crate::memory::{BufferRef, Span, Writer};
use crate::time::{MILLISECOND, Nanos};
use crate::wire::header::Kind;
use crate::wire::index::{Entries, Label};

/// A shorter span costs less to copy than to send as a piece of its own.
const WORTH_A_PIECE: usize = 4 << 10;
/// A shorter span costs less to copy than to start a new frame for.
const WORTH_A_FRAME: usize = 32 << 10;

/// The sender writes its page without the lock. Whoever holds the lock may turn what it has
/// published into frames.
pub(crate) struct SenderLane {
    pub(super) page: Option<BufferRef>,
    pub(super) draft: Frame,
    /// Payloads before `front`, and index entries from `back` on, are in the draft or in frames.
    front: usize,
    back: usize,
    /// Index entries from here on are in frames, and leave `label` in force.
    framed: usize,
    label: Label,
    most_pieces: usize,

    /// Its place among the outbox's lanes.
    number: usize,
    pub(super) has_sender: bool,
    /// How many of its frames wait in the queue.
    pub(super) queued: usize,
    /// The open page is to leave as soon as it may. Until then, the page keeps filling.
    pub(super) flushing: bool,
    /// What the sender was refused as "full". It is owed a `Writable` event.
    pub(super) refused: Option<Need>,
    /// Pages that are finished, but whose frames are not all confirmed, and their units.
    sealed: VecDeque<BufferRef>,
    pub(super) sealed_units: usize,
    /// The bytes of its unconfirmed messages that are sent in pieces.
    pub(super) large: usize,
    /// The units that are left of its last reading of the room.
    pub(super) promised: usize,
    /// It has been told that its next message in pieces will be taken.
    pub(super) large_admitted: bool,
    /// Of its latest page: how many frames it has made, its size, and when it was opened.
    frames_cut: usize,
    page_size: usize,
    opened: Nanos,
}

/// What a sender was refused.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// A page for a message of this length.
    Page(usize),
    /// Room for a message that goes in pieces.
    Large,
}

impl SenderLane {
    pub(super) fn new(number: usize, most_pieces: usize) -> SenderLane {
        SenderLane {
            page: None,
            draft: Frame::new(),
            front: 0,
            back: 0,
            framed: 0,
            label: Label::default(),
            most_pieces,
            number,
            has_sender: true,
            queued: 0,
            flushing: false,
            refused: None,
            sealed: VecDeque::with_capacity(16),
            sealed_units: 0,
            large: 0,
            promised: 0,
            large_admitted: false,
            frames_cut: 0,
            page_size: 0,
            opened: 0,
        }
    }

    pub(super) fn open(&mut self, page: &BufferRef, most_pieces: usize, now: Nanos) {
        (self.frames_cut, self.page_size, self.opened) = (0, page.size(), now);
        let gap = page.unpublished();
        (self.front, self.back, self.framed) = (gap.start, gap.end, gap.end);
        (self.page, self.most_pieces) = (Some(page.clone()), most_pieces);
    }

    /// The size that suits the next page, by how the last one was used. Pages that are mostly cut by
    /// flushes shrink, and those that fill first grow. Many pages beyond `AMPLE` overflow the cache, so
    /// only a fast sender gets one, for which the cost of each frame weighs more.
    ///
    /// A sender with pages waiting goes at its transport's pace, and some transports take a frame from
    /// each link in turn. So all such senders get the same size, from their `share` of the pool.
    pub(super) fn next_page(&self, now: Nanos, share: usize) -> usize {
        const AMPLE: usize = 32 << 10;
        const QUICK: Nanos = 16 * MILLISECOND;
        let (size, lasted) = (self.page_size, now.saturating_sub(self.opened));
        match self.frames_cut {
            // The first page is the smallest, which is all that a light link ever needs.
            _ if size == 0 => 0,
            9.. => size / 2,
            ..=2 if self.sealed.len() > 2 => (share / 32).max(AMPLE),
            ..=2 if size < 4 * AMPLE && lasted < 3 * QUICK => 4 * AMPLE,
            ..=2 if size < AMPLE => (8 * size).min(AMPLE),
            ..=2 if lasted < 2 * QUICK => 2 * size,
            _ if size > AMPLE && lasted > 8 * QUICK => size / 2,
            _ => size,
        }
    }

    /// Queues the rest of the open page.
    pub(super) fn seal(&mut self, queue: &mut FrameQueue) {
        self.cut(queue);
        let Some(page) = self.page.take() else { return };
        self.sealed_units += page.units();
        self.sealed.push_back(page);
    }

    /// Drops the sealed pages that no frame or sender holds. Returns the units that it still has.
    pub(super) fn free_confirmed_pages(&mut self) -> usize {
        while let Some(page) = self.sealed.front().filter(|page| page.is_sole()) {
            self.sealed_units -= page.units();
            self.sealed.pop_front();
        }
        self.sealed_units + self.page.as_ref().map_or(0, BufferRef::units)
    }

    pub(super) fn is_drained(&self) -> bool {
        self.queued == 0 && self.sealed.is_empty() && self.large == 0
    }

    pub(super) fn enqueue(&mut self, queue: &mut FrameQueue, mut frame: Frame) {
        frame.lane = Some(self.number);
        self.queued += 1;
        queue.ready.push_back(frame);
    }

    /// Queues the draft as the next piece of `message`.
    fn emit_piece(&mut self, queue: &mut FrameQueue, message: &LargeMessage<'_>) {
        let mut frame = mem::replace(&mut self.draft, queue.blank());
        frame.describe(Kind::Piece, message.label, message.size, frame.body.len());
        frame.is_buffered = message.is_buffered;
        self.enqueue(queue, frame);
    }

    /// True if a published message is in no frame yet.
    pub(super) fn has_unframed(&self) -> bool {
        self.page.as_ref().is_some_and(|page| !self.has_framed(page))
    }

    pub(super) fn has_framed(&self, page: &BufferRef) -> bool {
        page.unpublished().end == self.framed
    }

    /// Whether `more` pieces fit in the draft, beside its index.
    fn fits(&mut self, more: usize) -> bool {
        self.draft.body.edit().piece_count() + more < self.most_pieces
    }

    fn fits_page_bytes(&mut self) -> bool {
        self.draft.body.edit().ends_in_page() || self.fits(1)
    }

    /// Adds the messages that have been published to the draft.
    #[inline(always)]
    fn catch_up(&mut self, queue: &mut FrameQueue) {
        let Some(gap) = self.page.as_ref().map(BufferRef::unpublished) else { return };
        if gap.start > self.front && !self.fits_page_bytes() {
            self.emit(queue);
        }
        self.draft_payload(gap.start);
        self.back = gap.end;
    }

    #[inline(always)]
    fn draft_payload(&mut self, front: usize) {
        if let Some(page) = self.page.as_ref().filter(|_| front > self.front) {
            self.draft.body.edit().push_page(page, mem::replace(&mut self.front, front)..front);
        }
    }

    /// Queues the draft as a frame, if it holds a message.
    fn emit(&mut self, queue: &mut FrameQueue) {
        let Some(page) = self.page.as_ref().filter(|_| self.back < self.framed) else { return };
        let index = self.back..mem::replace(&mut self.framed, self.back);
        let entries = Entries { index: page.read(index.clone()), label: self.label, alike: (0, 0) };
        let summary = entries.summarise().expect("only whole entries are published");
        let mut frame = mem::replace(&mut self.draft, queue.blank());
        let alike = summary.alike && summary.bytes > 0;
        let (label, index) = if alike { (summary.label, 0..0) } else { (self.label, index) };
        frame.describe(Kind::Messages, label, summary.messages as usize, frame.body.len());
        // Even a frame with no bytes in the page holds it, since pages are what bound a sender.
        frame.body.edit().push_page(page, index);
        (frame.messages, frame.bytes, self.label) =
            (summary.messages.into(), summary.bytes, summary.label);
        self.frames_cut += 1;
        self.enqueue(queue, frame);
    }

    /// Queues all that has been published.
    pub(super) fn cut(&mut self, queue: &mut FrameQueue) {
        self.catch_up(queue);
        self.emit(queue);
    }

    fn copy(&mut self, writer: &mut Writer, bytes: &[u8]) {
        if !bytes.is_empty() {
            writer.push_front(bytes);
            writer.publish();
            self.draft_payload(writer.page().unpublished().start);
        }
    }

    /// Drafts the payload of a zero-copy message that fits the page. The caller then publishes its
    /// index entry, and calls `finish_message`, all under one hold of the lock.
    pub(super) fn start_message(
        &mut self,
        queue: &mut FrameQueue,
        writer: &mut Writer,
        header: &[u8],
        spans: &[Span<'_>],
    ) {
        self.catch_up(queue);
        let fits = if spans.iter().any(|span| span.len() >= WORTH_A_FRAME) {
            let adjoins = header.is_empty() && self.draft.body.edit().adjoins(spans[0]);
            self.fits(usize::from(!header.is_empty()) + spans.len() - usize::from(adjoins))
        } else {
            self.fits_page_bytes()
        };
        if !fits {
            self.emit(queue);
        }
        self.copy(writer, header);
        for (place, &span) in spans.iter().enumerate() {
            let adjoins = self.draft.body.edit().adjoins(span);
            // Leave a piece for bytes that must be copied after this span.
            let may_be_last = span.len() >= WORTH_A_FRAME && place + 1 == spans.len();
            if (adjoins || span.len() >= WORTH_A_PIECE)
                && self.fits(usize::from(!adjoins) + usize::from(!may_be_last))
            {
                self.draft.body.edit().push_span(span);
                writer.charge(span.len());
            } else {
                self.draft.body.edit().hold(span);
                self.draft.copied_bytes += span.len() as u64;
                self.copy(writer, &span);
            }
        }
    }

    pub(super) fn finish_message(&mut self, writer: &Writer, key: Option<u64>) {
        self.back = writer.page().unpublished().end;
        self.draft.keys.extend(key);
    }

    /// Queues a message as pieces of up to `page_size`. A header needs room in `writer`.
    pub(super) fn push_large(
        &mut self,
        queue: &mut FrameQueue,
        writer: Option<&mut Writer>,
        message: &LargeMessage<'_>,
        page_size: usize,
        most_pieces: usize,
    ) {
        self.cut(queue);
        if let Some(writer) = writer {
            self.copy(writer, message.header);
        }
        for &span in message.spans {
            let mut rest = span;
            self.draft.body.edit().hold(span);
            while !rest.is_empty() {
                let body = self.draft.body.edit();
                if (body.piece_count() == most_pieces && !body.adjoins(rest))
                    || self.draft.body.len() == page_size
                {
                    self.emit_piece(queue, message);
                }
                let piece;
                (piece, rest) = rest.split_at(rest.len().min(page_size - self.draft.body.len()));
                self.draft.body.edit().push_span(piece);
            }
        }
        self.draft.keys.extend(message.key);
        (self.draft.messages, self.draft.bytes) = (1, message.size as u64);
        self.emit_piece(queue, message);
    }
}

/// A message that is sent in pieces.
pub(crate) struct LargeMessage<'a> {
    pub label: Label,
    pub header: &'a [u8],
    pub spans: &'a [Span<'a>],
    pub size: usize,
    pub key: Option<u64>,
    /// The one span is our own copy of the message.
    pub is_buffered: bool,
}
