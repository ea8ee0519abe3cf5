//! Makes new links: all of a dialer's, and what a listener's have in common with those.

use std::rc::Rc;
use std::sync::Arc;

use super::Core;
use crate::address::Address;
use crate::backend::Channel;
use crate::backend::landing::WORTH_PLACING;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::link::Link;
use crate::memory::{FRAME_OVERHEAD, Slots};
use crate::peer::Peer;
use crate::peer::event::Handler;
use crate::reactor::deliveries::SharedHandler;
use crate::reactor::driver::{Arrival, ByName, LinkDriver};
use crate::wire::greeting::{Greeting, Offer, Service};
use crate::wire::limits::MAX_INTRODUCTION;

/// What a pattern can choose about its links.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub service: Service,
    /// What the other end reads with `Peer::introduction`, up to `MAX_INTRODUCTION` bytes.
    pub introduction: Vec<u8>,
    /// Asks the listener to keep this link from holding up its others.
    pub isolated: bool,
    /// Nothing can arrive, so no buffers are set aside for that.
    pub only_sends: bool,
    /// Settings for these links in place of the reactor's. Their pages are no larger.
    pub config: Option<Arc<Config>>,
    /// The user's memory, to receive into.
    pub slots: Option<Slots>,
}

impl Core {
    pub(super) fn config_for(&self, options: &Options) -> Arc<Config> {
        options.config.as_ref().unwrap_or(&self.shared.config).clone()
    }

    /// Starts a link to a listener. If `make_user` fails, the link is not started.
    pub fn connect<T>(
        &mut self,
        address: &Address,
        options: &Options,
        handler: Box<dyn Handler>,
        make_user: impl FnOnce(&Peer) -> Result<T>,
    ) -> Result<T> {
        let handler = SharedHandler::new(handler);
        let backend = self.open_backend(address)?;
        let now = self.shared.clock.now();
        let by_name = address.host().map(|name| ByName::new(self.hosts.get(name), address, now));
        // A name that must be looked up first starts like a peer that is not up yet.
        let unknown = by_name.as_ref().and_then(|by_name| by_name.current().err());
        let channel =
            unknown.is_none().then(|| self.transports.get(backend).connect(address)).transpose()?;
        // Loading a provider may have taken a while.
        self.read_clock();
        let reserved = self.greeting(options, backend, channel, None).and_then(|ours| {
            let link = Link::dial(self.now, ours, &self.config_for(options), self.random.u64(..));
            let mut driver =
                self.new_driver(link, address.clone(), options, handler, (backend, channel))?;
            driver.by_name = by_name.map(Box::new);
            unknown.into_iter().for_each(|error| driver.link.handle_break(self.now, error));
            driver.reserve()?;
            Ok((make_user(&driver.peer)?, driver))
        });
        let (user, driver) = reserved.inspect_err(|_| {
            channel.into_iter().for_each(|channel| self.transports.get(backend).disconnect(channel))
        })?;
        self.table.insert(driver, true);
        Ok(user)
    }

    /// A listener knows `theirs` already.
    pub(super) fn greeting(
        &mut self,
        options: &Options,
        backend: usize,
        channel: Option<Channel>,
        theirs: Option<&Greeting>,
    ) -> Result<Greeting> {
        assert!(options.introduction.len() <= MAX_INTRODUCTION);
        let no_randomness =
            |cause| Error::new(ErrorKind::Io, format_args!("no random numbers: {cause}"));
        let frame = channel
            .map_or(usize::MAX, |channel| self.transports.get(backend).limits(channel).frame);
        let mut offer = Offer::default();
        getrandom::fill(&mut offer.nonce).map_err(no_randomness)?;
        offer.id.set(getrandom::u64().map_err(no_randomness)?.max(1));
        offer.service.set(options.service.0);
        offer.flags.set(if options.isolated { Offer::ISOLATED } else { 0 });
        offer.flags |= if options.only_sends { Offer::ONLY_SENDS } else { 0 };
        let config = self.config_for(options);
        let pushed = config.page_size.min(frame.saturating_sub(FRAME_OVERHEAD));
        let pulls = self.transports.get(backend).pulls()
            && (config.page_size > pushed || config.page_size >= WORTH_PLACING)
            && theirs.is_none_or(|theirs| theirs.offer.has(Offer::PULLS));
        offer.flags |= if pulls { Offer::PULLS } else { 0 };
        offer.page_size.set(if pulls { config.page_size } else { pushed } as u32);
        let mut greeting =
            Greeting { offer, introduction: options.introduction.clone(), ..Greeting::default() };
        greeting.extend(self.shared.pool.buffer_size(), &config.name);
        Ok(greeting)
    }

    /// A driver for the table's next slot, with no pages reserved yet.
    pub(super) fn new_driver(
        &mut self,
        link: Link<Arrival>,
        address: Address,
        options: &Options,
        handler: Rc<SharedHandler>,
        way: (usize, Option<Channel>),
    ) -> Result<LinkDriver> {
        let (slot, config) = (self.table.next_slot(), self.config_for(options));
        let peer = Peer::new(&self.shared, slot, address, link.handshake.dials, config)?;
        let quota = self.shared.pool.reserve(0)?;
        let mut driver = LinkDriver::new(link, peer, quota, handler, !options.only_sends, way);
        driver.pauses_seen = self.paused;
        driver.link.keeps_silent_channel =
            way.1.is_some_and(|channel| self.transports.get(way.0).limits(channel).reports_breaks);
        options.slots.iter().for_each(|slots| driver.receive_into(slots));
        Ok(driver)
    }
}
