//! Takes each completion to its link.

use super::Core;
use crate::backend::{Buffer, Completion, Landing, Origin};
use crate::link::Verdict;
use crate::reactor::driver::{Io, LinkDriver};
use crate::sync::Ordering;
use crate::wire::checksum;
use crate::wire::header::{Header, Kind, flag};

/// True for the completions that an idle link causes too.
pub(super) fn may_be_heartbeat(completion: &Completion) -> bool {
    match completion {
        Completion::Received(_, frame) => {
            Header::parse(frame).is_some_and(|(header, _)| header.kind == Kind::Status as u8)
        }
        other => matches!(other, Completion::Ready(_)),
    }
}

impl Core {
    pub(super) fn route(&mut self, backend: usize, completion: Completion) {
        match completion {
            Completion::Received(origin, buffer) => {
                if self.route_frame(backend, origin, buffer) == Verdict::Bad {
                    self.refuse_frame(backend, origin);
                }
            }
            Completion::Ready(channel) => {
                if let Some(slot) = self.table.owner(backend, channel) {
                    self.with(slot, |driver, _| driver.busy = false);
                    self.table.touch(slot);
                }
            }
            Completion::Broken(channel, error) => match self.table.owner(backend, channel) {
                Some(slot) => {
                    self.with(slot, |driver, io| driver.handle_break(io, error));
                    self.table.touch(slot);
                }
                None => self.transports.get(backend).disconnect(channel),
            },
            Completion::Gone(channel, error) => {
                let owner = self.table.owner(backend, channel);
                self.route(backend, Completion::Broken(channel, error.clone()));
                if let Some(slot) = owner {
                    self.with(slot, |driver, io| {
                        if driver.was_open {
                            driver.link.abort(io.now, error);
                        }
                    });
                }
            }
            Completion::Reconnected(channel) => {
                if let Some(slot) = self.table.owner(backend, channel) {
                    self.with(slot, |driver, _| {
                        log::debug!("the transport reconnected to {}", driver.peer.address());
                        driver.link.handle_reconnection();
                    });
                    self.table.touch(slot);
                }
            }
            Completion::Progress(channel, bytes) => {
                if let Some(slot) = self.table.owner(backend, channel) {
                    self.with(slot, |driver, io| driver.handle_progress(io.now, bytes));
                }
            }
            Completion::Announced(channel, piece) => match self.table.owner(backend, channel) {
                Some(slot) => {
                    self.with(slot, |driver, _| driver.handle_announcement(channel, piece));
                    self.table.touch(slot);
                }
                None => self.transports.get(backend).place(channel, None),
            },
            // If the link has left the channel meanwhile, the frame is sent again.
            Completion::Placed(channel, head, landing) => {
                if let Some(slot) = self.table.owner(backend, channel) {
                    self.route_placed(slot, head, landing);
                }
            }
            // If the link has left the channel, the loan goes back and the frame is sent again.
            Completion::Borrowed(channel, head, bytes) => {
                if let Some(slot) = self.table.owner(backend, channel) {
                    self.pass_frame(slot, |driver, io| driver.handle_borrowed(io, head, bytes));
                }
            }
            // If the link has left the channel meanwhile, the frame is sent again.
            Completion::Pulled(channel, pull) => {
                if let Some(slot) = self.table.owner(backend, channel) {
                    self.pass_frame(slot, |driver, io| driver.handle_pulled(io, pull));
                }
            }
            Completion::Discarded => {
                self.refuse_frame(backend, Origin { port: None, connection: None })
            }
        }
    }

    /// The slot of the link that has the frame's connection.
    pub(super) fn bound(&self, backend: usize, origin: Origin) -> Option<usize> {
        self.table.owner(backend, origin.connection?)
    }

    fn route_frame(&mut self, backend: usize, origin: Origin, buffer: Buffer) -> Verdict {
        let Some((mut header, payload)) = Header::parse(&buffer) else {
            // On a connection, we know whose fault that is.
            if let Some(slot) = self.bound(backend, origin) {
                if self.is_checked(slot) {
                    return self.drop_corrupt_frame(Some(slot));
                }
                self.with(slot, |driver, io| {
                    driver.link.violated(io.now, "it sent something that is not a frame")
                });
                self.table.touch(slot);
            }
            return Verdict::Bad;
        };
        let slot = self.table.find_again(header.link.get());
        let slot = slot
            .filter(|&slot| self.table.get(slot).is_some_and(|driver| driver.backend == backend));
        let owner = slot.or_else(|| self.bound(backend, origin));
        if owner.map_or(header.has(flag::CHECKED) && header.link != 0, |slot| self.is_checked(slot))
        {
            // These may be sent before checksums are agreed, or by a peer that has forgotten the link.
            let exempt = matches!(header.kind(), Some(Kind::Hello | Kind::Welcome | Kind::Refuse));
            match checksum::verify(&buffer) {
                Some(verified) => header = verified,
                None if exempt && !header.has(flag::CHECKED) => {}
                None => return self.drop_corrupt_frame(owner),
            }
        }
        let heard = match (header.kind(), slot) {
            (Some(Kind::Hello), _) => return self.handle_hello(backend, origin, &header, payload),
            (Some(Kind::Attach), None) => {
                return self.refuse_unknown(backend, origin, &header, payload);
            }
            (Some(Kind::Attach), Some(slot)) => {
                Some(self.handle_attach(slot, backend, origin, &header, payload))
            }
            (_, Some(slot)) => {
                self.with(slot, |driver, io| driver.handle_frame(io, &header, buffer))
            }
            (_, None) if self.table.has_just_ended(header.link.get()) => {
                self.hang_up(backend, origin);
                Some(Verdict::Ignored)
            }
            (_, None) => None,
        };
        slot.into_iter().for_each(|slot| self.table.touch(slot));
        heard.unwrap_or(Verdict::Bad)
    }

    fn route_placed(&mut self, slot: usize, head: Buffer, landing: Landing) {
        let header = match self.is_checked(slot) {
            true => landing.with(|piece| checksum::verify_parts(&head, piece)),
            false => Header::parse(&head).map(|(header, _)| header),
        };
        let Some(header) = header else {
            self.drop_corrupt_frame(Some(slot));
            return;
        };
        self.pass_frame(slot, |driver, io| driver.handle_placed(io, &header, head, landing));
    }

    /// Gives a link a frame that is known to be its own, and counts the frame if the link refuses it.
    #[inline]
    fn pass_frame(
        &mut self,
        slot: usize,
        handle: impl FnOnce(&mut LinkDriver, &mut Io<'_>) -> Verdict,
    ) {
        if self.with(slot, handle) == Some(Verdict::Bad) {
            self.control.registry.refused_frames.fetch_add(1, Ordering::Relaxed);
        }
        self.table.touch(slot);
    }

    fn is_checked(&mut self, slot: usize) -> bool {
        self.table.get(slot).is_some_and(|driver| driver.link.terms.checksum)
    }

    /// To its link a damaged frame is a lost one, which is asked for again.
    #[cold]
    fn drop_corrupt_frame(&mut self, slot: Option<usize>) -> Verdict {
        self.control.registry.corrupt_frames.fetch_add(1, Ordering::Relaxed);
        if let Some(slot) = slot {
            self.with(slot, LinkDriver::count_corrupt_frame);
            self.table.touch(slot);
        }
        Verdict::Ignored
    }

    /// Counts a frame, and hangs up if its connection belongs to no link.
    fn refuse_frame(&mut self, backend: usize, origin: Origin) {
        self.control.registry.refused_frames.fetch_add(1, Ordering::Relaxed);
        self.hang_up(backend, origin);
    }

    pub(super) fn hang_up(&mut self, backend: usize, origin: Origin) {
        if let (Some(connection), None) = (origin.connection, self.bound(backend, origin)) {
            self.transports.get(backend).disconnect(connection);
        }
    }
}
