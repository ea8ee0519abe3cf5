//! An outgoing frame, kept until the peer has confirmed it.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use zerocopy::IntoBytes;

use crate::link::Allowance;
use crate::memory::Body;
use crate::wire::header::{HEADER, Header, Kind, SegmentPrefix};
use crate::wire::index::Label;

/// Whether a frame's payload stays in a shared region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loan {
    No,
    /// The transport has not been asked yet.
    Wanted,
    /// Only the header travels.
    Agreed,
    /// It is split into pieces like any other large message.
    Declined,
}

/// A frame passes through several queues, so only a pointer moves. Frames are used again.
pub(crate) struct Frame(Box<FrameParts>);

pub(crate) struct FrameParts {
    /// What the frame holds. The link adds its own fields at each sending.
    pub header: Header,
    pub body: Body,
    /// What must outlive the body's leases.
    pub keeps: Option<Arc<dyn Any + Send + Sync>>,
    /// A note's payload, which travels in the head.
    pub note: Vec<u8>,
    /// The keys of the zero-copy messages that end here.
    pub keys: Vec<u64>,
    /// The messages that end here, and all their bytes.
    pub messages: u64,
    pub bytes: u64,
    /// The bytes of spans that have been copied into the page.
    pub copied_bytes: u64,
    /// Its spans are our own copy of a buffered message, so this is not a zero-copy send.
    pub is_buffered: bool,
    /// The peer reads the body from our memory.
    pub is_pulled: bool,
    pub loan: Loan,
    /// The lane that it came from. Of a frame that is split, only the last part has it.
    pub(super) lane: Option<usize>,
    /// Its first part has left.
    is_split: bool,
}

impl Deref for Frame {
    type Target = FrameParts;

    #[inline]
    fn deref(&self) -> &FrameParts {
        &self.0
    }
}

impl DerefMut for Frame {
    #[inline]
    fn deref_mut(&mut self) -> &mut FrameParts {
        &mut self.0
    }
}

impl Frame {
    pub fn new() -> Frame {
        Frame(Box::new(FrameParts {
            header: Header::new(Kind::Skip),
            body: Body::new(),
            keeps: None,
            note: Vec::new(),
            keys: Vec::new(),
            messages: 0,
            bytes: 0,
            copied_bytes: 0,
            is_buffered: false,
            is_pulled: false,
            loan: Loan::No,
            lane: None,
            is_split: false,
        }))
    }

    pub fn describe(&mut self, kind: Kind, label: Label, count: usize, payload: usize) {
        self.header = Header::new(kind);
        self.header.tag.set(label.tag);
        self.header.status = label.status;
        self.header.count.set(count as u32);
        self.header.payload.set(payload as u32);
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.header.kind == kind as u8
    }

    /// Lets go of the memory. The body must not be pending.
    pub fn clear(&mut self) {
        self.header = Header::new(Kind::Skip);
        self.body.edit().clear();
        (self.keeps, self.loan) = (None, Loan::No);
        (self.copied_bytes, self.is_buffered, self.is_pulled) = (0, false, false);
        self.note.clear();
        self.keys.clear();
        (self.messages, self.bytes, self.lane, self.is_split) = (0, 0, None, false);
    }

    /// True while the backend is still sending it. A loan is held for longer than that.
    pub fn is_in_transport(&self) -> bool {
        self.body.is_pending() && self.loan != Loan::Agreed
    }

    /// The length on the wire.
    pub fn len(&self) -> usize {
        HEADER + self.note.len() + if self.loan == Loan::Agreed { 0 } else { self.body.len() }
    }

    /// Moves the start of the frame to `front`, which becomes `len` bytes long. The messages and
    /// their keys stay with the rest, so they are confirmed only with it.
    #[inline(never)]
    fn split_front(&mut self, len: usize, front: &mut Frame) {
        if self.is(Kind::Messages) {
            let prefix = SegmentPrefix { count: self.header.count, payload: self.header.payload };
            self.note.extend_from_slice(prefix.as_bytes());
            (self.header.kind, self.header.count) =
                (Kind::Segment as u8, (self.body.len() as u32).into());
        }
        self.is_split = true;
        (front.header, front.is_buffered) = (self.header, self.is_buffered);
        front.note.extend_from_slice(&self.note);
        let bytes = len - HEADER - self.note.len();
        self.body.edit().split_front(bytes, front.body.edit());
        for part in [self, front] {
            part.header.payload = ((part.len() - HEADER) as u32).into();
        }
    }
}

/// Frames that wait for the reactor, and cleared ones to make more from.
#[derive(Default)]
pub(super) struct FrameQueue {
    pub ready: VecDeque<Frame>,
    spare: Vec<Frame>,
    most_spare: usize,
}

impl FrameQueue {
    /// If `stocked`, it has enough frames for steady traffic over `window` pages.
    pub fn new(window: usize, stocked: bool) -> FrameQueue {
        let stock = if stocked { 2 * window.min(64) + 2 } else { 0 };
        let spare = std::iter::repeat_with(Frame::new).take(stock).collect();
        FrameQueue { ready: VecDeque::with_capacity(stock), spare, most_spare: 16 * window + 1024 }
    }

    /// As `OutboxState::next_frame`. No note is ever long enough to be split.
    #[inline(always)]
    pub fn pop(&mut self, allowance: Allowance, inspect: impl FnOnce(&Frame)) -> Option<Frame> {
        let next = self
            .ready
            .front_mut()
            .filter(|next| next.len().min(allowance.longest) <= allowance.affordable)?;
        if !next.is_split {
            inspect(next);
        }
        if next.len() <= allowance.longest {
            return self.ready.pop_front();
        }
        let mut front = self.spare.pop().unwrap_or_else(Frame::new);
        next.split_front(allowance.longest, &mut front);
        Some(front)
    }

    pub fn blank(&mut self) -> Frame {
        self.spare.pop().unwrap_or_else(Frame::new)
    }

    pub fn recycle(&mut self, mut frame: Frame) {
        if self.spare.len() < self.most_spare {
            frame.clear();
            self.spare.push(frame);
        }
    }
}
