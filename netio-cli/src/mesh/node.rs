//! One rank: its reactor, its links, and the steps that all ranks take together.
//!
//! Each rank has a control link to rank 0, which carries JSON, and a link to every other rank for
//! the traffic. A rank that fails ends all its links with the reason, so the others fail with it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use netio::pattern::{LinkOptions, Service};
use netio::{
    Address, Error, ErrorKind, Event, Feed, Handle, Inbox, Listener, Peer, PeerId, Reactor,
    SendError, Sender,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::launch::{Rank, address_of};
use super::traffic::{Plan, Results, Round, Traffic};
use crate::console;
use crate::failure::{Failure, Result, TICK};
use crate::monitor::{Monitor, list_some};
use crate::session::Session;

/// Keeps a rank that follows a stale file from writing into some other program's data.
const SERVICE: Service = Service::user(b'M');

/// The reactor shares our thread, and sends no heartbeats while we check pages.
const LONGEST_STEP: Duration = Duration::from_millis(10);

/// What a rank says when it opens a link.
#[derive(Serialize, Deserialize)]
struct Introduction {
    rank: usize,
    ranks: usize,
    link: Kind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Kind {
    Control,
    Inflow,
    Outflow,
}

struct ControlLink {
    sender: Sender,
    received: VecDeque<Vec<u8>>,
}

pub struct Node<'a> {
    pub rank: Rank,
    pub session: &'a Session,
    listener: Listener,
    feed: Feed,
    inbox: Inbox,
    /// Each link's rank and purpose.
    links: HashMap<PeerId, (usize, Kind, Peer)>,
    control: BTreeMap<usize, ControlLink>,
    traffic: Traffic,
    /// Our results are in, so other ranks may close their links.
    is_done: bool,
    reactor: Reactor,
}

impl<'a> Node<'a> {
    pub fn listen(address: &Address, rank: Rank, session: &'a Session) -> Result<Node<'a>> {
        let reactor = netio::reactor(session.config.clone())?;
        let (handle, options) = (reactor.handle(), LinkOptions::new(SERVICE));
        let (feed, inbox) = handle.inbox();
        Ok(Node {
            rank,
            session,
            listener: handle.listen_with(address, &options, feed.clone())?,
            feed,
            inbox,
            links: HashMap::new(),
            control: BTreeMap::new(),
            traffic: Traffic::new(rank)?,
            is_done: false,
            reactor,
        })
    }

    pub fn handle(&self) -> Handle {
        self.reactor.handle()
    }

    pub fn address(&self) -> &Address {
        self.listener.address()
    }

    fn dial(&self, address: &Address, link: Kind) -> netio::Result<Sender> {
        let introduction = Introduction { rank: self.rank.own, ranks: self.rank.count, link };
        let mut options = LinkOptions::new(SERVICE);
        options.introduction = serde_json::json!(introduction).to_string().into();
        self.handle().connect_with(address, &options, self.feed.clone())
    }

    pub fn dial_leader(&self, address: &Address) -> netio::Result<Sender> {
        self.dial(address, Kind::Control)
    }

    /// Takes `sender` as the control link to rank 0.
    pub fn follow(&mut self, sender: Sender) {
        self.add_control(0, sender);
    }

    fn add_control(&mut self, rank: usize, sender: Sender) {
        self.links.insert(sender.peer().id(), (rank, Kind::Control, sender.peer().clone()));
        self.control.insert(rank, ControlLink { sender, received: VecDeque::new() });
    }

    /// Takes a link that another rank has opened, or says why not.
    fn admit(&mut self, peer: &Peer) -> Result<(), String> {
        let Introduction { rank, ranks, link } = serde_json::from_slice(peer.introduction())
            .map_err(|_| "this is a rank of `netio perf mesh`")?;
        let Rank { own, count } = self.rank;
        if ranks != count || rank >= count {
            return Err(format!("rank {own} counts {count} ranks, and rank {rank} counts {ranks}"));
        }
        let is_taken = self.links.values().any(|known| (known.0, known.1) == (rank, link));
        match link {
            _ if is_taken || rank == own => return Err(format!("rank {rank} is there already")),
            Kind::Control if own == 0 => {
                self.add_control(rank, peer.sender().map_err(|error| error.to_string())?);
            }
            Kind::Inflow => drop(self.links.insert(peer.id(), (rank, link, peer.clone()))),
            _ => return Err(format!("this is rank {own}, not rank 0")),
        }
        Ok(())
    }

    /// Waits up to a tick for something to happen, and deals with it.
    pub fn turn(&mut self) -> Result {
        self.poll(TICK)
    }

    fn poll(&mut self, timeout: Duration) -> Result {
        if self.session.signals.is_stopping() {
            return Err(Failure::new(format_args!(
                "rank {} was stopped by a signal",
                self.rank.own
            )));
        }
        // Events wait for the next call, so that a caller can first claim a link that has come up.
        let (mut had_events, started) = (false, Instant::now());
        while let Some(event) = self.inbox.try_recv() {
            had_events = true;
            let is_page = matches!(event, Event::Page(_));
            self.handle_event(event)?;
            if is_page && started.elapsed() > LONGEST_STEP {
                break;
            }
        }
        self.reactor.poll(if had_events { Duration::ZERO } else { timeout });
        Ok(())
    }

    fn handle_event(&mut self, event: Event) -> Result {
        let (peer, why) = match event {
            Event::Connected(peer) if !peer.introduction().is_empty() => {
                if let Err(why) = self.admit(&peer) {
                    console::warn(format_args!("refusing {}: {why}", peer.address()));
                    peer.abort(Error::new(ErrorKind::Refused, why));
                }
                return Ok(());
            }
            Event::Page(page) => {
                match self.links.get(&page.peer().id()) {
                    Some((rank, Kind::Inflow, _)) => self.traffic.receive(*rank, &page)?,
                    Some((rank, Kind::Control, _)) => {
                        let notes = page.iter().map(|message| message.data.to_vec());
                        self.control.entry(*rank).and_modify(|link| link.received.extend(notes));
                    }
                    _ => {}
                }
                return Ok(());
            }
            Event::Closed(peer, _) => (peer, "it closed the link".into()),
            Event::Lost(peer, _, error) => (peer, error.to_string()),
            _ => return Ok(()),
        };
        match self.links.get(&peer.id()) {
            Some((rank, Kind::Control, _))
                if !self.control[rank].received.is_empty() && self.is_done =>
            {
                Ok(())
            }
            Some((rank, kind, _)) if *kind == Kind::Control || !self.is_done => {
                Err(Failure::new(format_args!("lost rank {rank}: {why}")))
            }
            _ => Ok(()),
        }
    }

    /// Runs `step` until it awaits no rank. It also gives a count, which must change within
    /// `patience`.
    fn wait_for_ranks(
        &mut self,
        what: &str,
        patience: Duration,
        mut step: impl FnMut(&mut Self) -> Result<(Vec<usize>, u64)>,
    ) -> Result {
        let mut last = (0, Instant::now());
        loop {
            let (awaited, progress) = step(self)?;
            if awaited.is_empty() {
                return Ok(());
            } else if progress != last.0 {
                last = (progress, Instant::now());
            } else if last.1.elapsed() > patience {
                let ranks = list_some(&awaited);
                return Err(Failure::new(format_args!(
                    "waited {patience:?} for rank {ranks} to {what}"
                )));
            }
            self.turn()?;
        }
    }

    /// For rank 0: waits until all others have joined.
    pub fn wait_for_members(&mut self) -> Result {
        self.wait_for_ranks("join", self.session.config.connect_timeout, |node| {
            let missing = node.rank.others().filter(|rank| !node.control.contains_key(rank));
            Ok((missing.collect(), node.control.len() as u64))
        })
    }

    fn tell(&mut self, value: &impl Serialize) -> Result {
        let note = serde_json::json!(value).to_string();
        let mut untold = Vec::from_iter(self.control.keys().copied());
        self.wait_for_ranks("listen", self.session.config.close_timeout, |node| {
            for (rank, ControlLink { sender, .. }) in &mut node.control {
                let Ok(place) = untold.binary_search(rank) else { continue };
                match sender.try_send(0, note.as_bytes()) {
                    Ok(()) => {
                        untold.remove(place);
                        sender.flush();
                    }
                    // The reason why a link has closed follows in an event.
                    Err(SendError::Full | SendError::Closed) => {}
                    Err(refusal) => return Err(Failure::new(refusal)),
                }
            }
            Ok((untold.clone(), untold.len() as u64))
        })
    }

    /// The next value on each control link. Every step before it has a limit of its own, so this
    /// waits for as long as the others live.
    fn hear<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        self.wait_for_ranks("answer", Duration::MAX, |node| {
            let silent = node.control.iter().filter(|(_, link)| link.received.is_empty());
            Ok((silent.map(|(rank, _)| *rank).collect(), 0))
        })?;
        let read = |(rank, link): (&usize, &mut ControlLink)| {
            serde_json::from_slice(&link.received.pop_front().unwrap_or_default()).map_err(|_| {
                Failure::new(format_args!("cannot understand rank {rank}; is it another version?"))
            })
        };
        self.control.iter_mut().map(read).collect()
    }

    /// Gives rank 0 every rank's value, in order. The others get none.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, own: T) -> Result<Vec<T>> {
        match self.rank.own {
            0 => Ok([own].into_iter().chain(self.hear()?).collect()),
            _ => self.tell(&own).map(|()| Vec::new()),
        }
    }

    /// Gives every rank the value of rank 0.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&mut self, own: T) -> Result<T> {
        match self.rank.own {
            0 => self.tell(&own).map(|()| own),
            _ => Ok(self.hear()?.pop().unwrap_or(own)),
        }
    }

    pub fn barrier(&mut self) -> Result {
        self.gather(())?;
        self.broadcast(())
    }

    /// Opens a link to every other rank, and waits until all are up.
    pub fn connect_all(&mut self, urls: &[String], plan: Plan) -> Result {
        plan.check(&self.session.config)?;
        let mut senders = Vec::new();
        for (rank, url) in urls.iter().enumerate().take(self.rank.count) {
            if rank != self.rank.own {
                let sender = self.dial(&address_of(url, self.address())?, Kind::Inflow)?;
                self.links.insert(sender.peer().id(), (rank, Kind::Outflow, sender.peer().clone()));
                senders.push((rank, sender));
                // Looking up many names takes time, in which peers must still hear from us.
                self.poll(Duration::ZERO)?;
            }
        }
        // A link that does not come up is lost at the connect timeout.
        self.wait_for_ranks("answer", Duration::MAX, |_| {
            let down = senders.iter().filter(|(_, sender)| !sender.peer().is_open());
            Ok((down.map(|(rank, _)| *rank).collect(), 0))
        })?;
        self.traffic.start(plan, senders, &self.handle())
    }

    fn run_round(&mut self, round: Round) -> Result {
        self.traffic.begin(round);
        while self.traffic.is_timing() {
            let sent = self.traffic.send()?;
            self.poll(if sent { Duration::ZERO } else { TICK })?;
        }
        self.wait_for_ranks("finish its round", self.session.config.close_timeout, |node| {
            while node.traffic.send()? {
                node.poll(Duration::ZERO)?;
            }
            Ok((node.traffic.unfinished(), node.traffic.messages_moved()))
        })
    }

    pub fn send_checked_round(&mut self) -> Result {
        self.run_round(Round::Checked)
    }

    pub fn send_timed_round(&mut self) -> Result<Results> {
        self.run_round(Round::Timed)?;
        self.is_done = true;
        Ok(self.traffic.results(self.links.values().map(|(.., peer)| peer)))
    }

    /// After a failure, every peer is told the reason.
    pub fn close(self, failure: Option<&Failure>, monitor: &Monitor) {
        let Node { reactor, links, session, inbox, .. } = self;
        for (.., peer) in links.values() {
            failure.inspect(|why| peer.abort(Error::new(ErrorKind::Closed, &why.message)));
        }
        drop(inbox);
        // Each rank has told what it received, so how the links end changes no result.
        let _ = reactor.shutdown(session.signals.drain_time());
        links.values().for_each(|(.., peer)| monitor.link_ended(peer));
    }
}
