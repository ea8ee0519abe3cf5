//! The listener's half of the handshake, and the limits on who gets in.

use std::collections::{BTreeMap, HashMap};

use super::{Core, ListenerId, Options};
use crate::backend::{Channel, MAX_REPLY_ADDRESS, Origin};
use crate::link::wire::{self, Greeting, Header, Offer};
use crate::link::{Attach, Heard, Link, Phase};
use crate::reactor::conversation::{Arrival, Conversation};
use crate::reactor::shared::Shared;
use crate::support::log_limiter::LogLimiter;
use crate::sync::Ordering;
use crate::{Address, Error, ErrorKind, PeerId, Result};

#[derive(Default)]
pub(super) struct Gate {
    /// Slots by the id that the dialer chose.
    by_dialer: HashMap<u64, usize>,
    /// Slots, oldest first.
    half_open: BTreeMap<PeerId, usize>,
    admitted: usize,
    log: LogLimiter,
}

impl Gate {
    pub fn leave(&mut self, conversation: &Conversation, shared: &Shared) {
        if conversation.peer.0.dialed {
            return;
        }
        let dialer = conversation.link.remote_id();
        if self.by_dialer.get(&dialer) == Some(&conversation.peer.0.slot) {
            self.by_dialer.remove(&dialer);
        }
        if self.half_open.remove(&conversation.peer.id()).is_none() {
            self.admitted -= 1;
        }
        if let Some(error) = &conversation.refusal {
            self.refused(error, shared);
        }
    }

    fn refused(&mut self, error: &Error, shared: &Shared) {
        shared.tally.peers_refused.fetch_add(1, Ordering::Relaxed);
        self.log.warn(error);
    }

    fn check_room(&self, shared: &Shared) -> Result<()> {
        match shared.config.max_peers {
            most if self.admitted < most => Ok(()),
            most => Err(Error::new(
                ErrorKind::Refused,
                format_args!("the listener has reached its max_peers of {most}"),
            )),
        }
    }
}

impl Core {
    pub(super) fn handle_hello(&mut self, backend: usize, origin: Origin, payload: &[u8]) -> Heard {
        let (Some((theirs, reply)), Some(place)) =
            (Greeting::parse(payload), self.listener_at(backend, origin))
        else {
            return Heard::Bad;
        };
        let dialer = theirs.offer.id.get();
        if let Some(&slot) = self.gate.by_dialer.get(&dialer)
            && let Some(conversation) = self.table.get(slot)
        {
            if conversation.was_open || conversation.came_by(backend, origin, reply) {
                conversation.link.handle_hello();
                self.table.touch(slot);
                return Heard::Ignored;
            }
            // The dialer has given up the way that its first hello took.
            self.drop_handshake(slot, None);
            return self.handle_hello(backend, origin, payload);
        }
        if self.bound(backend, origin).is_some() {
            return Heard::Bad;
        }
        if self.listeners[place].closing {
            // The dialer tries again, and may find the next listener.
            self.hang_up(backend, origin);
            return Heard::Ignored;
        }
        let isolated = theirs.offer.has(Offer::ISOLATED);
        let answer = |core: &mut Core, options: &Options, channel| {
            let ours = core.greeting(options, backend, channel)?;
            let mut link = Link::answer(core.now, ours, theirs, &core.shared.config);
            if let Err(full) = core.gate.check_room(&core.shared) {
                link.abort(core.now, full);
            }
            Ok(link)
        };
        if let Some(slot) = self.start_handshake(place, (origin, reply), isolated, true, answer) {
            self.gate.by_dialer.insert(dialer, slot);
        }
        Heard::Accepted
    }

    /// Tells a dialer that the link it wants to resume is gone, so that it need not time out.
    pub(super) fn disown(
        &mut self,
        backend: usize,
        origin: Origin,
        header: &Header,
        payload: &[u8],
    ) -> Heard {
        let (local, remote) = (header.link.get(), header.sequence.get());
        let reply = wire::parse_attach(payload)
            .map(|(_, reply)| reply)
            .filter(|reply| reply.len() <= MAX_REPLY_ADDRESS);
        if let (Some(reply), Some(place), None) =
            (reply, self.listener_at(backend, origin), self.bound(backend, origin))
            && remote != 0
        {
            let why = self.table.farewell_of(local);
            let link = Link::disown(self.now, (local, remote), why, &self.shared.config);
            self.start_handshake(place, (origin, reply), false, false, |_, _, _| Ok(link));
        }
        Heard::Bad
    }

    fn start_handshake(
        &mut self,
        place: usize,
        (origin, reply): (Origin, &[u8]),
        isolated: bool,
        addressable: bool,
        make_link: impl FnOnce(&mut Core, &Options, Channel) -> Result<Link<Arrival>>,
    ) -> Option<usize> {
        let listening = &self.listeners[place];
        let (id @ ListenerId(backend, _), options) = (listening.id, listening.options.clone());
        let recipient = if addressable { &listening.recipient } else { &self.nobody }.clone();
        let accepted = self.transports.get(backend).accept(origin, reply, isolated);
        let made = accepted.and_then(|(channel, address): (Channel, Address)| {
            let link = make_link(self, &options, channel);
            let conversation = link.and_then(|link| {
                self.converse(link, address, &options, recipient, (backend, channel))
            });
            conversation.inspect_err(|_| self.transports.get(backend).disconnect(channel))
        });
        let mut conversation = match made {
            Ok(conversation) => conversation,
            Err(error) => {
                self.gate.refused(&error.during("admit", "a peer"), &self.shared);
                self.hang_up(backend, origin);
                return None;
            }
        };
        (conversation.listener, conversation.way_back) = (Some(id), Some((origin, reply.to_vec())));
        conversation.hurried = self.listeners[place].closing;
        self.listeners[place].links += 1;
        let peer = conversation.peer.id();
        let slot = self.table.insert(conversation, addressable);
        self.gate.half_open.insert(peer, slot);
        if self.gate.half_open.len() > self.shared.config.max_handshakes
            && let Some(&oldest) = self.gate.half_open.values().next()
        {
            let error = Error::new(ErrorKind::OutOfResources, "too many handshakes are unfinished");
            self.drop_handshake(oldest, Some(error.with_remedy("raise max_handshakes")));
        }
        Some(slot)
    }

    /// Forgets a link that never opened, without a word to its dialer, who may try again.
    fn drop_handshake(&mut self, slot: usize, why: Option<Error>) {
        self.with(slot, |conversation, io| {
            conversation.disconnect(io.backend);
            conversation.refusal = conversation
                .refusal
                .take()
                .or(why.map(|why| why.during("admit", conversation.peer.address())));
        });
        self.forget(slot);
    }

    pub(super) fn handle_attach(
        &mut self,
        slot: usize,
        backend: usize,
        origin: Origin,
        header: &Header,
        payload: &[u8],
    ) -> Heard {
        if self.bound(backend, origin).is_some_and(|owner| owner != slot) {
            return Heard::Bad;
        }
        let room = self.gate.check_room(&self.shared);
        let attach = self.with(slot, |conversation, io| {
            if conversation.listener != origin.port.map(|port| ListenerId(backend, port)) {
                return (Heard::Bad, None);
            }
            let reply = match conversation.link.handle_attach(io.now, header, payload) {
                Attach::Move(reply) if reply.len() <= MAX_REPLY_ADDRESS => reply,
                Attach::Move(_) => return (Heard::Bad, None),
                Attach::Nothing(heard) => return (heard, None),
            };
            let first = conversation.link.phase == Phase::Welcoming;
            if let Err(error) = conversation.turn_to(io, origin, reply) {
                log::debug!("cannot answer {}: {error}", conversation.peer.address());
                return (Heard::Ignored, None);
            }
            if first && let Err(error) = room.and_then(|()| conversation.reserve()) {
                conversation.link.abort(io.now, Error::new(ErrorKind::Refused, error));
                return (Heard::Ignored, None);
            }
            conversation.channel.into_iter().for_each(|channel| io.backend.establish(channel));
            let heard = conversation.link.handle_attached(io.now, header);
            if heard != Heard::Opened {
                return (heard, None);
            }
            conversation.open(io);
            (heard, Some(conversation.peer.id()))
        });
        let (heard, admitted) = attach.unwrap_or((Heard::Bad, None));
        if let Some(peer) = admitted {
            self.gate.half_open.remove(&peer);
            self.gate.admitted += 1;
        }
        heard
    }
}
