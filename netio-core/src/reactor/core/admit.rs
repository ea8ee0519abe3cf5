//! The listener's half of the handshake, and the limits on who gets in.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::{Control, Core, ListenerId, Options};
use crate::address::Address;
use crate::backend::{Channel, MAX_REPLY_ADDRESS, Origin};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::link::{Attach, Link, Phase, Verdict};
use crate::peer::PeerId;
use crate::reactor::driver::{Arrival, LinkDriver};
use crate::support::handshakes::stale_after;
use crate::support::log_limiter::LogLimiter;
use crate::sync::Ordering;
use crate::time::{Nanos, nanos};
use crate::wire::greeting::{self, Greeting, Offer};
use crate::wire::header::{Header, flag};

pub(super) struct Admission {
    /// Slots by the id that the dialer chose.
    by_dialer: HashMap<u64, usize>,
    /// Slots, oldest first, with when each began.
    half_open: BTreeMap<PeerId, (usize, Nanos)>,
    admitted: usize,
    log: LogLimiter,
}

impl Admission {
    pub fn new() -> Admission {
        let (by_dialer, half_open) = Default::default();
        Admission {
            by_dialer,
            half_open,
            admitted: 0,
            log: LogLimiter::new(Duration::from_secs(1)),
        }
    }

    /// False while all the handshakes that are allowed may still finish. A newcomer then gets no
    /// answer and asks again, rather than pushing one of them out. This also bounds how often
    /// hellos can make us send to addresses of their choice.
    fn takes_handshake(&self, now: Nanos, config: &Config) -> bool {
        let is_stale =
            |(_, began): &(usize, Nanos)| now >= began + nanos(stale_after(config.peer_timeout));
        self.half_open.len() < config.max_handshakes
            || self.half_open.values().next().is_some_and(is_stale)
    }

    pub fn leave(&mut self, driver: &LinkDriver, control: &Control) {
        if driver.peer.0.dialed {
            return;
        }
        let dialer = driver.link.remote_id();
        if self.by_dialer.get(&dialer) == Some(&driver.peer.0.slot) {
            self.by_dialer.remove(&dialer);
        }
        if self.half_open.remove(&driver.peer.id()).is_none() {
            self.admitted -= 1;
        }
        if let Some(error) = driver.refusal.as_ref().filter(|_| !driver.is_retry) {
            self.refused(error, control);
        }
    }

    fn refused(&mut self, error: &Error, control: &Control) {
        control.registry.peers_refused.fetch_add(1, Ordering::Relaxed);
        self.log.warn(error);
    }

    fn check_room(&self, control: &Control) -> Result<()> {
        match control.config.max_peers {
            most if self.admitted < most => Ok(()),
            most => Err(Error::new(
                ErrorKind::Refused,
                format_args!("the listener has reached its max_peers of {most}"),
            )),
        }
    }
}

impl Core {
    pub(super) fn handle_hello(
        &mut self,
        backend: usize,
        origin: Origin,
        header: &Header,
        payload: &[u8],
    ) -> Verdict {
        let (Some((theirs, reply)), Some(place)) =
            (Greeting::parse(payload), self.listener_at(backend, origin))
        else {
            return Verdict::Bad;
        };
        let dialer = theirs.offer.id.get();
        if let Some(&slot) = self.admission.by_dialer.get(&dialer)
            && let Some(driver) = self.table.get(slot)
        {
            if driver.was_open || driver.returns_by(backend, origin, reply) {
                driver.link.handle_hello(self.now);
                self.table.touch(slot);
                return Verdict::Ignored;
            }
            // Starting again brings an answer at once, and uses up no more of `max_handshakes`.
            if !driver.link.may_answer_hello(self.now) {
                return Verdict::Ignored;
            }
            // The dialer has given up the way that its first hello took.
            self.drop_handshake(slot, None);
            return self.handle_hello(backend, origin, header, payload);
        }
        if self.bound(backend, origin).is_some() {
            return Verdict::Bad;
        }
        if self.listeners[place].closing {
            // The dialer tries again, and may find the next listener.
            self.hang_up(backend, origin);
            return Verdict::Ignored;
        }
        if !self.admission.takes_handshake(self.now, &self.shared.config) {
            return Verdict::Ignored;
        }
        let isolated = theirs.offer.has(Offer::ISOLATED);
        let answer = |core: &mut Core, options: &Options, channel| {
            let ours = core.greeting(options, backend, Some(channel), Some(&theirs))?;
            let mut link = Link::answer(core.now, ours, theirs, &core.config_for(options));
            if let Err(full) = core.admission.check_room(&core.control) {
                link.refuse_for_now(core.now, &full);
            }
            Ok(link)
        };
        if let Some(slot) = self.start_handshake(place, (origin, reply), isolated, true, answer) {
            self.admission.by_dialer.insert(dialer, slot);
            self.with(slot, |driver, _| driver.is_retry = header.has(flag::REPEAT));
        }
        Verdict::Accepted
    }

    /// Tells a dialer that the link it wants to resume is gone, so that it need not time out.
    pub(super) fn refuse_unknown(
        &mut self,
        backend: usize,
        origin: Origin,
        header: &Header,
        payload: &[u8],
    ) -> Verdict {
        let (local, remote) = (header.link.get(), header.sequence.get());
        let reply = greeting::parse_attach(payload)
            .map(|(_, reply)| reply)
            .filter(|reply| reply.len() <= MAX_REPLY_ADDRESS);
        if let (Some(reply), Some(place), None) =
            (reply, self.listener_at(backend, origin), self.bound(backend, origin))
            && remote != 0
            && self.admission.takes_handshake(self.now, &self.shared.config)
        {
            let why = self.table.refuse_reason_of(local);
            let link = Link::refuse_unknown(self.now, (local, remote), why, &self.shared.config);
            self.start_handshake(place, (origin, reply), false, false, |_, _, _| Ok(link));
        }
        Verdict::Bad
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
        let (ListenerId(backend, port), options) = (listening.id, listening.options.clone());
        let handler = if addressable { &listening.handler } else { &self.nobody }.clone();
        let accepted = self.transports.get(backend).accept(origin, reply, isolated);
        let made = accepted.and_then(|(channel, address): (Channel, Address)| {
            let link = make_link(self, &options, channel);
            let driver = link.and_then(|link| {
                self.new_driver(link, address, &options, handler, (backend, Some(channel)))
            });
            driver.inspect_err(|_| self.transports.get(backend).disconnect(channel))
        });
        let mut driver = match made {
            Ok(driver) => driver,
            Err(error) => {
                self.admission.refused(&error.during("admit", "a peer"), &self.control);
                self.hang_up(backend, origin);
                return None;
            }
        };
        (driver.listener, driver.return_path) = (Some(port), Some((origin, reply.to_vec())));
        driver.endpoint_closing = self.listeners[place].closing;
        self.listeners[place].links += 1;
        let peer = driver.peer.id();
        let slot = self.table.insert(driver, addressable);
        self.admission.half_open.insert(peer, (slot, self.now));
        if self.admission.half_open.len() > self.shared.config.max_handshakes
            && let Some(&(oldest, _)) = self.admission.half_open.values().next()
        {
            let error = Error::new(ErrorKind::OutOfResources, "too many handshakes are unfinished");
            self.drop_handshake(oldest, Some(error.with_remedy("raise max_handshakes")));
        }
        Some(slot)
    }

    /// Forgets a link that never opened, without a word to its dialer, who may try again.
    fn drop_handshake(&mut self, slot: usize, why: Option<Error>) {
        self.with(slot, |driver, io| {
            driver.disconnect(io.backend);
            driver.refusal =
                driver.refusal.take().or(why.map(|why| why.during("admit", driver.peer.address())));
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
    ) -> Verdict {
        if self.bound(backend, origin).is_some_and(|owner| owner != slot) {
            return Verdict::Bad;
        }
        let room = self.admission.check_room(&self.control);
        let attach = self.with(slot, |driver, io| {
            if driver.listener != origin.port {
                return (Verdict::Bad, None);
            }
            let reply = match driver.link.handle_attach(io.now, header, payload) {
                Attach::Move(reply) if reply.len() <= MAX_REPLY_ADDRESS => reply,
                Attach::Move(_) => return (Verdict::Bad, None),
                Attach::Nothing(heard) => return (heard, None),
            };
            let first = driver.link.phase == Phase::Welcoming;
            if let Err(error) = driver.move_return_path(io, origin, reply) {
                log::debug!("cannot answer {}: {error}", driver.peer.address());
                return (Verdict::Ignored, None);
            }
            if first && let Err(error) = room.and_then(|()| driver.reserve()) {
                driver.link.refuse_for_now(io.now, &error);
                return (Verdict::Ignored, None);
            }
            driver.channel.into_iter().for_each(|channel| io.backend.establish(channel));
            let heard = driver.link.handle_attached(io.now, header);
            if heard != Verdict::Opened {
                return (heard, None);
            }
            driver.open(io);
            (heard, Some(driver.peer.id()))
        });
        let (heard, admitted) = attach.unwrap_or((Verdict::Bad, None));
        if let Some(peer) = admitted {
            self.admission.half_open.remove(&peer);
            self.admission.admitted += 1;
        }
        heard
    }
}
