//! The backend on connectionless (RDM) endpoints.
//!
//! A channel is an entry in an endpoint's address vector. The provider connects and reconnects by
//! itself and seldom reports a failure, so frames that fail are just dropped: the link resends.

mod direct;
mod naming;
mod station;
mod upkeep;

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use netio_core::backend::{
    Backend, Body, Channel, Completion, Context, Grant, Limits, Memory, Origin, Port, Refusal,
    Transfer, Window,
};
use netio_core::{Address, Error, ErrorKind, Result};

use crate::card::Card;
use crate::names;
use crate::retry::Retry;
use crate::scheme::Scheme;
use crate::table::Table;
use crate::traffic::Supplies;
use crate::wait::Sleep;
use crate::windows::indirect;
use naming::{Naming, Site};
use station::{Entry, Station};

/// Every endpoint is polled in turn and takes memory, so isolated peers past this many share one.
const MOST_ENDPOINTS: usize = 32;

pub(crate) struct Connectionless {
    routes: Table<Route>,
    posts: Table<Post>,
    /// The domains that register memory. They are shared, so that it is pinned only once.
    cards: Vec<Rc<Card>>,
    retry: Retry,
    /// What the next poll reports.
    news: Vec<Completion>,
    supplies: Supplies,
    naming: Naming,
    scheme: Scheme,
}

/// An endpoint's job, which may outlast the endpoint.
struct Post {
    /// Missing only while a listener cannot get its address back.
    station: Option<Station>,
    site: Site,
    role: Role,
}

enum Role {
    Listener(Option<SocketAddr>),
    /// Reaches out to any number of listeners, and receives their answers.
    Dialer,
    /// Sends to one isolated peer of a listener.
    Helper,
    /// Sends to the other peers of a listener that could not get its address back if it reopened.
    Deputy,
}

/// A channel.
struct Route {
    post: u64,
    /// Missing while its post has no station.
    entry: Option<Entry>,
    /// The provider's address of the peer.
    peer: Vec<u8>,
    /// When it was disconnected.
    left: Option<Instant>,
    connection: Connection,
}

/// What sends have shown of the provider's own connection to a peer.
#[derive(Clone, Copy, PartialEq)]
enum Connection {
    Untried,
    Up,
    Down,
}

impl Connectionless {
    pub fn new(scheme: Scheme, context: &Context<'_>) -> Result<Connectionless> {
        let supplies = Supplies::new(context, scheme.traits)?;
        let naming = Naming::of(&scheme);
        Ok(Connectionless {
            routes: Table::new(),
            posts: Table::new(),
            cards: Vec::new(),
            retry: Retry::new(supplies.waiter.tick / 2),
            news: Vec::new(),
            supplies,
            naming,
            scheme,
        })
    }

    /// Opens an endpoint at `socket`, or else at any address of `site`.
    fn open(&mut self, site: &Site, socket: Option<SocketAddr>) -> Result<Station> {
        let mut info = self.scheme.find(site.ip, site.domain.as_deref())?;
        let card = match self.cards.iter().find(|card| card.serves(&info)) {
            Some(card) => card.clone(),
            None => Card::open(&info)?,
        };
        if info.needs_registration()
            && !card.registers_by_endpoint()
            && Rc::strong_count(&card) == 1
        {
            self.cards.push(card.clone());
        }
        if let Some(socket) = socket {
            info.set_source(&names::encode(socket));
        }
        Station::open(card, &info, &self.supplies)
    }

    fn open_post(&mut self, site: Site, role: Role) -> Result<u64> {
        let station = Some(self.open(&site, None)?);
        Ok(self.posts.insert(Post { station, site, role }))
    }

    fn station(&self, channel: Channel) -> Option<&Station> {
        self.posts.get(self.routes.get(channel.0)?.post)?.station.as_ref()
    }

    fn add_route(&mut self, post: u64, peer: Vec<u8>) -> Result<Channel> {
        let station = self.posts.get_mut(post).and_then(|post| post.station.as_mut());
        let entry = station.map(|station| station.insert(&peer)).transpose()?;
        let route = Route { post, entry, peer, left: None, connection: Connection::Untried };
        Ok(Channel(self.routes.insert(route)))
    }

    fn dial(&mut self, address: &Address) -> Result<Channel> {
        let (site, peer) = self.naming.remote(address)?;
        // An endpoint that hears nothing may hold dead connections, which the provider would go on
        // using. A new one makes new connections.
        let patience = (self.supplies.config.peer_timeout / 4).max(Duration::from_millis(200));
        let suits = |post: &Post| {
            let fresh = |station: &Station| station.traffic().heard.elapsed() < patience;
            matches!(post.role, Role::Dialer)
                && post.site == site
                && post.station.as_ref().is_some_and(fresh)
        };
        let found = self.posts.iter().find(|(_, post)| suits(post)).map(|(key, _)| key);
        let post = match found {
            Some(post) => post,
            None => self.open_post(site, Role::Dialer)?,
        };
        self.add_route(post, peer)
    }

    fn deputy(&mut self, site: Site) -> Result<u64> {
        let suits = |post: &Post| matches!(post.role, Role::Deputy) && post.site == site;
        let found = self.posts.iter().find(|(_, post)| suits(post)).map(|(key, _)| key);
        found.map_or_else(|| self.open_post(site, Role::Deputy), Ok)
    }

    /// A helper for one peer of the listener at `site`.
    fn isolate(&mut self, site: Site, peer: &[u8]) -> Option<u64> {
        let serves = |post: &Post| {
            post.station.as_ref().is_some_and(|station| station.peers() == 1 && station.knows(peer))
        };
        let known =
            self.posts.iter().find(|(_, post)| matches!(post.role, Role::Helper) && serves(post));
        if let Some((post, _)) = known {
            return Some(post);
        }
        if self.posts.len() >= MOST_ENDPOINTS {
            return None;
        }
        let opened = self.open_post(site, Role::Helper);
        opened.inspect_err(|error| log::warn!("a peer gets no endpoint of its own: {error}")).ok()
    }
}

impl Backend for Connectionless {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let (site, socket) = self.naming.local(address)?;
        let station = self.open(&site, socket)?;
        let bound = self.naming.url(&self.scheme, &station.name);
        let role = Role::Listener(socket.and(names::decode(&station.name)));
        Ok((Port(self.posts.insert(Post { station: Some(station), site, role })), bound))
    }

    fn close(&mut self, port: Port) {
        self.close_post(port.0);
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        match self.dial(address) {
            Err(error) if error.kind() == ErrorKind::Io => {
                let channel = Channel(self.routes.unused_key());
                self.news.push(Completion::Broken(channel, error));
                Ok(channel)
            }
            outcome => outcome,
        }
    }

    fn reply_address(&self, channel: Channel) -> Vec<u8> {
        self.station(channel).map(|station| station.name.clone()).unwrap_or_default()
    }

    fn accept(
        &mut self,
        origin: Origin,
        reply: &[u8],
        isolated: bool,
    ) -> Result<(Channel, Address)> {
        let listener = origin.port.and_then(|port| Some((port.0, self.posts.get(port.0)?)));
        let Some((key, Post { station: Some(station), site, .. })) = listener else {
            return Err(Error::new(ErrorKind::Closed, "no listener is open there"));
        };
        let peer = self.naming.reply(reply, &station.name)?;
        let url = self.naming.url(&self.scheme, &peer);
        let site = site.clone();
        let isolated = isolated && self.scheme.traits.stalls_spread;
        let post = match isolated.then(|| self.isolate(site.clone(), &peer)).flatten() {
            Some(helper) => helper,
            None if self.naming == Naming::Opaque => self.deputy(site)?,
            None => key,
        };
        Ok((self.add_route(post, peer)?, url))
    }

    fn disconnect(&mut self, channel: Channel) {
        self.retry.forget(channel);
        if let Some(route) = self.routes.get_mut(channel.0) {
            route.left.get_or_insert_with(Instant::now);
        }
    }

    fn limits(&self, channel: Channel) -> Limits {
        self.station(channel).map(|station| station.traffic().limits()).unwrap_or_default()
    }

    fn register(&mut self, memory: &Memory) -> Result<()> {
        let mut stations = self.posts.iter().filter_map(|(_, post)| post.station.as_ref());
        stations.try_for_each(|station| station.register(memory))
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        // If there is no such channel, `Completion::Broken` is on its way.
        let route = self.routes.get_mut(channel.0).ok_or(Refusal::Busy)?;
        let station = self.posts.get_mut(route.post).and_then(|post| post.station.as_mut());
        let outcome = match (station, &route.entry) {
            (Some(station), Some(entry)) => {
                let outcome = station.send(channel, entry, head, body);
                let telling = || self.scheme.traits.reconnects && station.traffic().has_room();
                route.connection = match (&outcome, route.connection) {
                    (Ok(()), Connection::Down) => {
                        self.news.push(Completion::Reconnected(channel));
                        Connection::Up
                    }
                    (Ok(()), _) => Connection::Up,
                    (Err(_), Connection::Up) if telling() => Connection::Down,
                    (Err(_), same) => same,
                };
                outcome
            }
            _ => Err(Refusal::Busy),
        };
        match outcome {
            Ok(()) => self.retry.forget(channel),
            Err(Refusal::Fatal(_)) => {}
            Err(refusal) => {
                if let Refusal::Broken(error) = refusal {
                    log::debug!("{error}");
                }
                self.retry.refused(channel);
                return Err(Refusal::Busy);
            }
        }
        outcome
    }

    fn is_direct(&self) -> bool {
        self.scheme.traits.enforces_keys
    }

    fn grant(&mut self, channel: Channel, window: Window) -> Result<Grant> {
        if self.is_direct() { self.open_window(channel, window) } else { Err(indirect()) }
    }

    fn withdraw(&mut self, window: u64, quiet: bool) {
        self.close_window(window, quiet);
    }

    fn transfer(&mut self, channel: Channel, transfer: Transfer) -> Result<(), Refusal> {
        self.post(channel, transfer)
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (now, mut worked) = (Instant::now(), false);
        for (key, post) in self.posts.iter_mut() {
            let port = matches!(post.role, Role::Listener(_)).then_some(Port(key));
            worked |=
                post.station.as_mut().is_some_and(|station| station.poll(port, now, completions));
        }
        self.retry.poll(now, completions);
        if self.supplies.waiter.polled(now, worked) {
            self.tick(now);
        }
        completions.append(&mut self.news);
        worked
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.supplies.waiter.descriptor())
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        if !self.news.is_empty() {
            return Some(Duration::ZERO);
        }
        if self.posts.len() + self.routes.len() == 0 && self.cards.is_empty() {
            return None;
        }
        let stations = self.posts.iter().filter_map(|(_, post)| post.station.as_ref());
        let sleep = stations.map(|station| station.traffic().sleep()).max();
        Some(self.supplies.waiter.limit(sleep.unwrap_or(Sleep::Safe), self.retry.due()))
    }
}
