//! Joins a link to its remote-memory traffic, which starts with the first use.

use super::{Conversation, Io};
use crate::link::Phase;
use crate::reactor::outbox::{Frame, State};
use crate::remote::{Exchange, Way};
use crate::time::{NEVER, Nanos};
use crate::{Error, ErrorKind, SendError};

impl Conversation {
    fn exchange<T>(
        &mut self,
        io: &mut Io<'_>,
        closing: bool,
        work: impl FnOnce(&mut Exchange, &mut Way<'_>) -> T,
    ) -> T {
        let deaf = if self.inbound.most_window == 0 {
            let error = Error::new(ErrorKind::InvalidInput, "the link only sends");
            Some(error.with_remedy("open it with `connect`"))
        } else if let Err(error) = self.link.terms.check_peer_receives() {
            Some(error)
        } else {
            let closed = || Error::new(ErrorKind::Closed, "the peer has closed the link");
            self.link.incoming.is_finished().then(closed)
        };
        let mut way = Way {
            now: io.now,
            peer: &self.peer,
            backend: io.backend,
            channel: self.channel,
            deliveries: io.deliveries,
            page_size: self.link.terms.page_size,
            closing,
            finished: self.link.outgoing.finished,
            deaf,
        };
        work(self.remote.get_or_insert_default(), &mut way)
    }

    fn is_closing(&self) -> bool {
        self.link.incoming.is_finished()
            || self.peer.0.outbox.lock().check_open() == Err(SendError::Closed)
    }

    pub(super) fn handle_remote(&mut self, io: &mut Io<'_>, payload: &[u8]) {
        let closing = self.is_closing();
        if let Err(what) = self.exchange(io, closing, |remote, way| remote.handle(way, payload)) {
            self.link.violated(io.now, what);
        }
    }

    /// Returns when to call again.
    #[inline]
    pub(super) fn advance_remote(&mut self, io: &mut Io<'_>) -> Nanos {
        if (self.remote.is_none() && !self.peer.0.desk.has_work()) || self.link.phase != Phase::Open
        {
            return NEVER;
        }
        self.shed_remote();
        let closing = self.is_closing();
        self.exchange(io, closing, Exchange::advance).unwrap_or_else(|error| {
            self.handle_break(io, error);
            io.now
        })
    }

    /// Lets go of the memory of frames that the peer has received. Waiting for them to count as
    /// delivered would tie an operation to an earlier message that the application has not taken.
    fn shed_remote(&mut self) {
        while let Some(&number) = self.unshed.front()
            && number < self.link.outgoing.received
        {
            if let Some(place) = number.checked_sub(self.released) {
                let frame = &mut self.flight[place as usize];
                if frame.body.is_pending() {
                    return;
                }
                frame.body.edit().clear();
                frame.keeps = None;
            }
            self.unshed.pop_front();
        }
    }

    /// The next frame of either kind. Call only with a credit in hand.
    #[inline]
    pub(super) fn next_frame(&mut self, io: &mut Io<'_>, state: &mut State) -> Option<Frame> {
        let yields = self.remote.as_mut().is_some_and(|remote| remote.takes_turn());
        if !(yields && self.has_remote_frame())
            && let Some(frame) = self.peer.0.outbox.next_frame(state, io.now)
        {
            return Some(frame);
        }
        self.has_remote_frame().then(|| {
            self.unshed.push_back(self.link.outgoing.next);
            self.exchange(io, false, |remote, way| remote.next_frame(way, state))
        })
    }

    /// An answer may hold a copy of a page, so our own window bounds them, not the peer's credit.
    pub(super) fn has_remote_frame(&self) -> bool {
        self.link.phase == Phase::Open
            && !self.link.outgoing.finished
            && self.unshed.len() < self.peer.0.reactor.config.window
            && self.remote.as_ref().is_some_and(|remote| remote.has_frame())
    }

    pub(super) fn is_remote_idle(&self) -> bool {
        !self.peer.0.desk.has_work() && self.remote.as_ref().is_none_or(|remote| remote.is_idle())
    }

    /// For a link that has ended as `outcome` says.
    pub(super) fn end_remote(&mut self, outcome: &crate::Result<()>) {
        let why = match outcome {
            Ok(()) => SendError::Closed.into(),
            Err(error) => Error::new(error.kind(), error.cause()),
        };
        self.peer.0.desk.close(&why);
        self.remote.take().into_iter().for_each(|remote| remote.end(&why));
    }
}
