//! One link's remote-memory traffic. Each end is both a holder of handles and an owner of regions.

use super::context::{LinkContext, Violation};
use super::holder::Holder;
use super::owner::Owner;
use super::queue::{PendingWork, RemoteQueue};
use super::wire::{RECORD, Record, Verb};
use crate::backend::Backend;
use crate::error::Error;
use crate::peer::outbox::{Frame, OutboxState};
use crate::time::Nanos;
use crate::wire::header::{HEADER, Kind};
use crate::wire::index::Label;

#[derive(Default)]
pub(crate) struct Exchange {
    holder: Holder,
    owner: Owner,
    pending: PendingWork,
    /// Counts frames, so that messages, requests and answers can take turns.
    turns: usize,
}

impl Exchange {
    /// Takes the payload of a frame.
    pub fn handle(&mut self, link: &mut LinkContext<'_>, payload: &[u8]) -> Result<(), Violation> {
        let (record, data) = Record::parse(payload).ok_or("a remote-memory record is cut short")?;
        match record.verb() {
            Some(verb @ (Verb::Data | Verb::Answer | Verb::Grant | Verb::Recall)) => {
                self.holder.handle(verb, &record, data)
            }
            Some(verb) => self.owner.handle(link, verb, &record, data),
            // An unknown verb is from a later version, and is ignored.
            None => Ok(()),
        }
    }

    /// Does what needs no frame, and returns when to call again. An error means that the channel
    /// must be replaced.
    pub fn advance(&mut self, link: &mut LinkContext<'_>) -> Result<Nanos, Error> {
        if RemoteQueue::has_work(link.peer) {
            RemoteQueue::of(link.peer).collect(&mut self.pending);
            self.pending.revoked.drain(..).for_each(|key| self.holder.recall(key));
            self.pending
                .operations
                .drain(..)
                .for_each(|operation| self.holder.start(link, operation));
            self.pending.recalls.drain(..).for_each(|(key, id)| self.owner.recall(link, key, id));
        }
        Ok(self.owner.advance(link).min(self.holder.advance(link)?))
    }

    /// True if the next frame should be ours even though messages are waiting.
    pub fn takes_turn(&mut self) -> bool {
        self.turns = self.turns.wrapping_add(1);
        self.turns & 1 == 0
    }

    pub fn has_frame(&self) -> bool {
        self.owner.has_frame() || self.holder.has_frame()
    }

    /// The next frame to send. Call only after `has_frame`, when `len` bytes are affordable.
    pub fn next_frame(
        &mut self,
        link: &mut LinkContext<'_>,
        outbox: &mut OutboxState,
        len: usize,
    ) -> Frame {
        let room = link.page_size.min(len - HEADER - RECORD);
        let mut frame = outbox.skip();
        if self.holder.has_frame() && (self.turns & 2 == 0 || !self.owner.has_frame()) {
            self.holder.fill(&mut frame, room);
        } else {
            self.owner.fill(link, &mut frame, outbox, room);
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
