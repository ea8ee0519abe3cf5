//! Joins a link to its remote-memory traffic, which starts with the first use.

use super::{Io, LinkDriver};
use crate::error::{Error, ErrorKind, SendError};
use crate::link::{Allowance, Phase};
use crate::peer::outbox::{Frame, OutboxState};
use crate::reactor::deliveries::Delivery;
use crate::remote::{Exchange, LinkContext, RemoteQueue};
use crate::time::{NEVER, Nanos};

impl LinkDriver {
    fn exchange<T>(
        &mut self,
        io: &mut Io<'_>,
        closing: bool,
        work: impl FnOnce(&mut Exchange, &mut LinkContext<'_>) -> T,
    ) -> T {
        let unanswerable = if !self.window.takes_messages {
            let error = Error::new(ErrorKind::InvalidInput, "the link only sends");
            Some(error.with_remedy("open it with `connect`"))
        } else if let Err(error) = self.link.terms.check_peer_receives() {
            Some(error)
        } else {
            let closed = || Error::new(ErrorKind::Closed, "the peer has closed the link");
            self.link.incoming.is_finished().then(closed)
        };
        let mut link = LinkContext {
            now: io.now,
            peer: &self.peer,
            channel: self.channel,
            exposures: &io.registry.exposures,
            give_notice: &mut |region, notice| {
                _ = io.deliveries.push(Delivery::Notice(region, notice))
            },
            page_size: self.link.terms.page_size,
            // What a provider moves by itself would have no checksum.
            direct: io.backend.is_direct() && !self.link.terms.checksum,
            backend: io.backend,
            closing,
            finished: self.link.outgoing.finished,
            unanswerable,
        };
        work(self.remote.get_or_insert_default(), &mut link)
    }

    fn is_closing(&self) -> bool {
        self.link.incoming.is_finished()
            || self.peer.0.outbox.lock().check_open() == Err(SendError::Closed)
    }

    pub(super) fn handle_remote(&mut self, io: &mut Io<'_>, payload: &[u8]) {
        let closing = self.is_closing();
        if let Err(what) = self.exchange(io, closing, |remote, link| remote.handle(link, payload)) {
            self.link.violated(io.now, what);
        }
    }

    /// Returns when to call again.
    #[inline]
    pub(super) fn advance_remote(&mut self, io: &mut Io<'_>) -> Nanos {
        if (self.remote.is_none() && !RemoteQueue::has_work(&self.peer))
            || self.link.phase != Phase::Open
        {
            return NEVER;
        }
        self.free_received_remote_frames();
        let closing = self.is_closing();
        self.exchange(io, closing, Exchange::advance).unwrap_or_else(|error| {
            self.handle_break(io, error);
            io.now
        })
    }

    /// Lets go of the memory of frames that the peer has received. Waiting for them to count as
    /// delivered would tie an operation to an earlier message that the application has not taken.
    fn free_received_remote_frames(&mut self) {
        while let Some(&number) = self.remote_frames.front()
            && number < self.link.outgoing.received
        {
            if let Some(position) = number.checked_sub(self.released) {
                let frame = &mut self.flight[position as usize];
                if frame.body.is_pending() {
                    return;
                }
                frame.body.edit().clear();
                frame.keeps = None;
            }
            self.remote_frames.pop_front();
        }
    }

    /// The next frame of either kind. Call only with a credit in hand.
    #[inline]
    pub(super) fn next_frame(
        &mut self,
        io: &mut Io<'_>,
        state: &mut OutboxState,
        allowance: Allowance,
    ) -> Option<Frame> {
        let yields = self.remote.as_mut().is_some_and(|remote| remote.takes_turn());
        if !(yields && self.has_remote_frame())
            && let Some(frame) = self.next_from_outbox(state, io.now, allowance)
        {
            return Some(frame);
        }
        self.has_remote_frame().then(|| {
            self.remote_frames.push_back(self.released + self.flight.len() as u64);
            self.exchange(io, false, |remote, link| {
                remote.next_frame(link, state, allowance.affordable)
            })
        })
    }

    /// An answer may hold a copy of a page, so our own window bounds them, not the peer's credit.
    #[inline]
    pub(super) fn has_remote_frame(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.has_frame())
            && self.link.phase == Phase::Open
            && !self.link.outgoing.finished
            && self.remote_frames.len() < self.link.terms.frames_in_window(&self.peer.0.config)
    }

    pub(super) fn is_remote_idle(&self) -> bool {
        !RemoteQueue::has_work(&self.peer)
            && self.remote.as_ref().is_none_or(|remote| remote.is_idle())
    }

    /// For a link that has ended as `outcome` says.
    pub(super) fn end_remote(&mut self, outcome: &crate::error::Result<()>) {
        let why = match outcome {
            Ok(()) => SendError::Closed.into(),
            Err(error) => Error::new(error.kind(), error.cause()),
        };
        RemoteQueue::of(&self.peer).close(&why);
        self.remote.take().into_iter().for_each(|remote| remote.end(&why));
    }
}
