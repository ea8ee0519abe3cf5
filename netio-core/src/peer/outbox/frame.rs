//! An outgoing frame, kept until the peer has confirmed it.

use std::any::Any;
use std::sync::Arc;

use crate::memory::Body;
use crate::wire::header::{Header, Kind};
use crate::wire::index::Label;

pub(crate) struct Frame {
    /// What the frame holds. The link adds its own fields at each sending.
    pub header: Header,
    pub body: Body,
    /// What must wait_for_room the body's leases.
    pub keeps: Option<Arc<dyn Any + Send + Sync>>,
    /// A note's payload, which travels in the head.
    pub note: Vec<u8>,
    /// The keys of the zero-copy messages that end here.
    pub keys: Vec<u64>,
    /// The messages that end here, and all their bytes.
    pub messages: u64,
    pub bytes: u64,
}

impl Frame {
    pub fn new() -> Frame {
        let header = Header::new(Kind::Skip);
        Frame {
            header,
            body: Body::new(),
            keeps: None,
            note: Vec::new(),
            keys: Vec::new(),
            messages: 0,
            bytes: 0,
        }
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
        self.keeps = None;
        self.note.clear();
        self.keys.clear();
        (self.messages, self.bytes) = (0, 0);
    }
}

/// Frames that wait for the reactor, and cleared ones to make more from.
pub(super) struct FrameQueue {
    pub ready: std::collections::VecDeque<Frame>,
    spare: Vec<Frame>,
    most_spare: usize,
}

impl FrameQueue {
    /// Has enough frames in stock for steady traffic over `window` pages.
    pub fn new(window: usize) -> FrameQueue {
        let stock = 2 * window.min(64) + 2;
        let spare = std::iter::repeat_with(Frame::new).take(stock).collect();
        FrameQueue {
            ready: std::collections::VecDeque::with_capacity(stock),
            spare,
            most_spare: 16 * window + 1024,
        }
    }

    pub fn empty() -> FrameQueue {
        FrameQueue { ready: Default::default(), spare: Vec::new(), most_spare: 0 }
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
