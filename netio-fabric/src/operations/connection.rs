//! One connection that has receives of its own: keeps them posted, and spends the peer's.

use std::time::{Duration, Instant};

use libfabric_sys::FI_ADDR_UNSPEC;
use netio_core::backend::{Channel, Completion, Origin, Quota, Refusal};
use netio_core::{Error, ErrorKind, Result};

use super::credits::{Credits, Grant, Receive, SHORT, Step, USUAL, WHOLE};
use super::receive_buffers::{Ended, ReceiveBuffers};
use crate::ofi::Endpoint;

/// Long receives are posted ahead for one or two of these after a long frame.
const PERIOD: Duration = Duration::from_secs(1);

/// A connection's token, and its endpoint.
pub(super) type Target<'a> = (u32, &'a Endpoint);

enum Peer {
    Counts(Credits),
    /// The first release sends whenever its link has credit, so it needs whole pages.
    Released {
        token: u32,
        depth: usize,
        posted: usize,
        _quota: Quota,
    },
}

pub(super) struct Connection {
    peer: Peer,
    origin: Origin,
    pub channel: Channel,
    /// The provider has reported the connection, so that it may send.
    pub is_up: bool,
    /// It has failed or is closing, and posts nothing more.
    pub has_ended: bool,
    /// A frame waits for a grant, which will be reported as `Ready`.
    pub is_waiting: bool,
    /// It is in the list of those that may need `tend`.
    pub is_listed: bool,
    /// Its part of the budget for receives that are posted ahead.
    held: usize,
    /// The longest frames of this period and of the one before, and when this one ends.
    longest: [u32; 2],
    period_ends: Instant,
}

impl Connection {
    /// Posts the first receives. A `released` peer has a token, and is given so many pages.
    ///
    /// # Safety
    /// As for `ReceiveBuffers::post`, here and in every later call, which has the same target.
    pub unsafe fn start(
        (target, origin, channel): (Target<'_>, Origin, Channel),
        released: Option<(u32, usize)>,
        buffers: &mut ReceiveBuffers,
    ) -> Result<Connection> {
        let peer = match released {
            Some((token, depth)) => {
                let reserve = |depth| buffers.pool.reserve(depth).map(|quota| (depth, quota));
                let (depth, _quota) = reserve(depth).or_else(|_| reserve(1))?;
                Peer::Released { token, depth, posted: 0, _quota }
            }
            None => {
                for _ in 0..USUAL {
                    // SAFETY: the caller's promise.
                    let posted = unsafe { buffers.post(target, Receive::Short, &mut 0) }?;
                    posted.ok_or_else(|| Error::new(ErrorKind::Io, "a receive was refused"))?;
                }
                Peer::Counts(Credits::new())
            }
        };
        let mut connection = Connection {
            peer,
            origin,
            channel,
            is_up: false,
            has_ended: false,
            is_waiting: false,
            is_listed: false,
            held: 0,
            longest: [0; 2],
            period_ends: Instant::now(),
        };
        // SAFETY: the caller's promise.
        unsafe { connection.refill(target, false, buffers) }?;
        Ok(connection)
    }

    /// Posts receives, and returns the CQ data for the next message.
    #[inline]
    unsafe fn refill(
        &mut self,
        target: Target<'_>,
        is_note: bool,
        buffers: &mut ReceiveBuffers,
    ) -> Result<u64> {
        let mut failure = None;
        let mut post = |receive| {
            // SAFETY: the promise of the caller of `start`.
            let posted = unsafe { buffers.post(target, receive, &mut self.held) };
            match (posted, receive) {
                (Err(_), Receive::Ahead(_)) => None,
                (posted, _) => posted.map_err(|error| failure = Some(error)).ok().flatten(),
            }
        };
        let data = match &mut self.peer {
            Peer::Counts(credits) => {
                credits.refill(self.longest[0].max(self.longest[1]), post).encode(is_note)
            }
            Peer::Released { token, depth, posted, .. } => {
                while posted < depth && post(Receive::Asked(WHOLE)).is_some() {
                    *posted += 1;
                }
                *token
            }
        };
        failure.map_or(Ok(data.into()), Err)
    }

    unsafe fn send_note(
        &mut self,
        target: Target<'_>,
        asks: u32,
        buffers: &mut ReceiveBuffers,
    ) -> Result<(), Refusal> {
        // SAFETY: the promise of the caller of `start`. Only a connection that is up sends notes,
        // and every provider of this kind injects four bytes.
        unsafe {
            let data = self.refill(target, true, buffers).map_err(Refusal::Fatal)?;
            target.1.inject(&asks.to_le_bytes(), FI_ADDR_UNSPEC, Some(data))?;
        }
        self.handle_sent(asks);
        Ok(())
    }

    /// Clears the way for a frame of `len` bytes, and returns its CQ data.
    ///
    /// # Safety
    /// As for `start`, and the connection is up.
    #[inline]
    pub unsafe fn prepare(
        &mut self,
        target: Target<'_>,
        len: usize,
        buffers: &mut ReceiveBuffers,
    ) -> Result<u64, Refusal> {
        while let Peer::Counts(credits) = &self.peer {
            let step = credits.step(len.try_into().unwrap_or(WHOLE));
            self.is_waiting = step == Step::Wait;
            match step {
                Step::Send => break,
                Step::Wait => return Err(Refusal::Busy),
                // SAFETY: the caller's promise.
                Step::Note(asks) => unsafe { self.send_note(target, asks, buffers) }?,
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.refill(target, false, buffers) }.map_err(Refusal::Fatal)
    }

    /// A message has left with the latest CQ data. A note `asks` for a size, and a frame for 0.
    #[inline]
    pub fn handle_sent(&mut self, asks: u32) {
        if let Peer::Counts(credits) = &mut self.peer {
            credits.handle_sent(asks);
        }
    }

    /// True if the peer may be waiting for receives.
    #[inline]
    pub fn needs_tending(&self) -> bool {
        !self.has_ended
            && match &self.peer {
                Peer::Counts(credits) => self.is_up && credits.owes_grant(),
                Peer::Released { depth, posted, .. } => posted < depth,
            }
    }

    /// Posts receives, and tells the peer of them, as far as there is room.
    ///
    /// # Safety
    /// As for `start`.
    #[inline]
    pub unsafe fn tend(
        &mut self,
        target: Target<'_>,
        buffers: &mut ReceiveBuffers,
    ) -> Result<(), Refusal> {
        while self.needs_tending() {
            // SAFETY: the caller's promise.
            unsafe { self.refill(target, true, buffers) }.map_err(Refusal::Fatal)?;
            if !matches!(&self.peer, Peer::Counts(credits) if credits.has_grant_due()) {
                break;
            }
            // SAFETY: the caller's promise.
            unsafe { self.send_note(target, 0, buffers) }?;
        }
        Ok(())
    }

    /// Reports a message of `len` bytes, with this CQ `data`.
    #[inline]
    pub fn handle_received(
        &mut self,
        (mut ended, len, data): (Ended, usize, u32),
        now: Instant,
        buffers: &ReceiveBuffers,
        completions: &mut Vec<Completion>,
    ) {
        self.held -= ended.ahead();
        match &mut self.peer {
            Peer::Released { posted, .. } => *posted -= 1,
            Peer::Counts(credits) => {
                let (grant, is_note) = Grant::decode(data);
                let note = ended.bytes(len).first_chunk().filter(|_| is_note);
                let asks = note.map_or(0, |note| u32::from_le_bytes(*note));
                credits.handle_received(grant, asks);
                if now >= self.period_ends {
                    let last = if now < self.period_ends + PERIOD { self.longest[0] } else { 0 };
                    (self.longest, self.period_ends) = ([SHORT, last], now + PERIOD);
                }
                self.longest[0] = self.longest[0].max(asks).max(len as u32);
                if std::mem::take(&mut self.is_waiting) {
                    completions.push(Completion::Ready(self.channel));
                }
                if is_note {
                    return;
                }
            }
        }
        completions.push(match ended.into_frame(len, &buffers.pool) {
            Some(frame) => Completion::Received(self.origin, frame),
            None => Completion::Discarded,
        });
    }
}
