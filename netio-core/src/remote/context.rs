//! What both ends of remote memory need of their link.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::exposure::{Exposure, Exposures, Notice};
use super::wire::Record;
use crate::backend::{Backend, Channel};
use crate::error::Error;
use crate::peer::Peer;
use crate::peer::outbox::Frame;
use crate::time::Nanos;

/// What a peer did that no correct peer does.
pub(super) type Violation = &'static str;

/// The link, as remote memory sees it.
pub(crate) struct LinkContext<'a> {
    pub now: Nanos,
    pub peer: &'a Peer,
    pub backend: &'a mut dyn Backend,
    pub channel: Option<Channel>,
    pub exposures: &'a Exposures,
    /// Queues a notice for the region's owner.
    pub give_notice: &'a mut dyn FnMut(Arc<Exposure>, Notice),
    /// The most data in one frame.
    pub page_size: usize,
    /// The provider may read and write by itself.
    pub direct: bool,
    /// The link is closing.
    pub closing: bool,
    /// We may send no more frames.
    pub finished: bool,
    /// Why no answer can come any more.
    pub unanswerable: Option<Error>,
}

/// Starts a frame's payload.
pub(super) fn put(frame: &mut Frame, record: &Record) {
    frame.note.extend_from_slice(record.as_bytes());
}
