//! One link's remote-memory traffic. Each end is both a holder of handles and an owner of regions.

use zerocopy::IntoBytes;

use super::desk::Tray;
use super::holder::Holder;
use super::owner::Owner;
use super::wire::{Record, Verb};
use crate::backend::{Backend, Channel};
use crate::link::wire::Kind;
use crate::reactor::event::Deliveries;
use crate::reactor::outbox::{Frame, State};
use crate::time::Nanos;
use crate::{Error, Label, Peer};

/// What a peer did that no correct peer does.
pub(super) type Violation = &'static str;

/// The link, as remote memory sees it.
pub(crate) struct Way<'a> {
    pub now: Nanos,
    pub peer: &'a Peer,
    pub backend: &'a mut dyn Backend,
    pub channel: Option<Channel>,
    pub deliveries: &'a mut Deliveries,
    /// The most data in one frame.
    pub page_size: usize,
    /// The link is closing.
    pub closing: bool,
    /// We may send no more frames.
    pub finished: bool,
    /// Why no answer can come any more.
    pub deaf: Option<Error>,
}

#[derive(Default)]
pub(crate) struct Exchange {
    holder: Holder,
    owner: Owner,
    tray: Tray,
    /// Counts frames, so that messages, requests and answers can take turns.
    turns: usize,
}

impl Exchange {
    /// Takes the payload of a frame.
    pub fn handle(&mut self, way: &mut Way<'_>, payload: &[u8]) -> Result<(), Violation> {
        let (record, data) = Record::parse(payload).ok_or("a remote-memory record is cut short")?;
        match record.verb() {
            Some(verb @ (Verb::Data | Verb::Answer | Verb::Grant | Verb::Recall)) => {
                self.holder.handle(verb, &record, data)
            }
            Some(verb) => self.owner.handle(way, verb, &record, data),
            // It is from a later version.
            None => Ok(()),
        }
    }

    /// Does what needs no frame, and returns when to call again. An error means that the channel
    /// must be replaced.
    pub fn advance(&mut self, way: &mut Way<'_>) -> Result<Nanos, Error> {
        if way.peer.0.desk.has_work() {
            way.peer.0.desk.collect(&mut self.tray);
            self.tray.revoked.drain(..).for_each(|key| self.holder.recall(key));
            self.tray.jobs.drain(..).for_each(|job| self.holder.start(way, job));
            self.tray.recalls.drain(..).for_each(|(key, id)| self.owner.recall(way, key, id));
        }
        Ok(self.owner.advance(way).min(self.holder.advance(way)?))
    }

    /// True if the next frame should be ours even though messages are waiting.
    pub fn takes_turn(&mut self) -> bool {
        self.turns = self.turns.wrapping_add(1);
        self.turns & 1 == 0
    }

    pub fn has_frame(&self) -> bool {
        self.owner.has_frame() || self.holder.has_frame()
    }

    /// The next frame to send. Call only after `has_frame`, with a credit in hand.
    pub fn next_frame(&mut self, way: &mut Way<'_>, outbox: &mut State) -> Frame {
        let mut frame = outbox.skip();
        if self.holder.has_frame() && (self.turns & 2 == 0 || !self.owner.has_frame()) {
            self.holder.fill(way, &mut frame);
        } else {
            self.owner.fill(way, &mut frame, outbox);
        }
        frame.describe(Kind::Remote, Label::default(), 0, frame.note.len() + frame.body.len());
        frame
    }

    /// True if the link may close without cutting anything short.
    pub fn is_idle(&self) -> bool {
        self.holder.is_idle() && self.owner.is_idle()
    }

    /// The link has ended, so no holder will confirm anything.
    pub fn withdraw(&mut self, backend: &mut dyn Backend) {
        self.owner.withdraw_all(backend);
    }

    /// Fails every operation that has no outcome yet.
    pub fn end(mut self, why: &Error) {
        self.holder.end(why);
    }
}

/// Starts a frame's payload.
pub(super) fn put(frame: &mut Frame, record: &Record) {
    frame.note.extend_from_slice(record.as_bytes());
}
