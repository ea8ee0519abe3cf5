//! The workload of plain links: every host listens, and some dial others.

use std::collections::BTreeMap;
use std::sync::mpsc;

use netio_core::remote::Exposed;
use netio_core::{Event, Feed, Inbox, Listener, PeerId, Reactor};

use crate::backend::{label_of, url};
use crate::end::End;
use crate::ledger::Ledger;
use crate::remote::expose;
use crate::weather::one_in;
use crate::world::{Stage, Workload};
use crate::{MILLISECOND, NEVER, Nanos};

#[derive(Debug)]
struct Dial {
    /// The dialer's, and the listener's.
    hosts: [usize; 2],
    at: Nanos,
    /// The dialer's end, then the listener's. A restart in the handshake makes a second of those.
    ends: Vec<usize>,
    /// When a process at either end died.
    bereaved: Option<Nanos>,
}

/// One life of a host's application.
#[derive(Debug)]
struct Process {
    listener: Option<Listener>,
    exposed: Option<Exposed>,
    /// Its events come through an inbox, which it may neglect, or else straight to a handler.
    uses_inbox: bool,
    inbox: (Feed, Inbox),
    handled: (mpsc::Sender<Event>, mpsc::Receiver<Event>),
    neglect_until: Nanos,
}

#[derive(Debug)]
pub struct Messages {
    dials: Vec<Dial>,
    processes: Vec<Option<Process>>,
    /// The hosts whose listener has closed early. Their links must still drain.
    deaf: Vec<bool>,
    /// Each with its dial.
    ends: Vec<(End, usize)>,
    by_peer: BTreeMap<PeerId, usize>,
    ledger: Ledger,
}

impl Process {
    fn new(stage: &mut Stage, host: usize, reactor: &Reactor) -> Process {
        let mut process = Process {
            listener: None,
            exposed: stage.rng.bool().then(|| expose(reactor)),
            uses_inbox: one_in(&mut stage.rng, 3),
            inbox: reactor.inbox(),
            handled: mpsc::channel(),
            neglect_until: 0,
        };
        let listener = match process.uses_inbox {
            true => reactor.listen(url(host, 0), process.inbox.0.clone()),
            false => reactor.listen(url(host, 0), process.handler()),
        };
        process.listener = Some(listener.unwrap());
        process
    }

    fn handler(&self) -> impl FnMut(Event) + Send + 'static {
        let events = self.handled.0.clone();
        move |event| drop(events.send(event))
    }

    fn next_event(&self) -> Option<Event> {
        self.inbox.1.try_recv().or_else(|| self.handled.1.try_recv().ok())
    }
}

impl Messages {
    fn add_end(&mut self, dial: usize, reactor: &Reactor, peer: &netio_core::Peer) -> usize {
        let (number, dials) = (self.ends.len(), self.dials[dial].ends.is_empty());
        let host = self.dials[dial].hosts[usize::from(!dials)];
        let mut end = End::new(number, host, dials, reactor.config());
        end.peer = Some(peer.clone());
        self.ends.push((end, dial));
        self.dials[dial].ends.push(number);
        self.by_peer.insert(peer.id(), number);
        number
    }

    fn dial(&mut self, stage: &mut Stage, dial: usize, reactor: &Reactor) {
        let Dial { hosts: [host, far], .. } = self.dials[dial];
        self.dials[dial].at = stage.now;
        let (process, mute) = (self.processes[host].as_ref().unwrap(), one_in(&mut stage.rng, 5));
        let sender = match (mute, process.uses_inbox) {
            (true, _) => reactor.sender(url(far, dial)),
            (_, true) => reactor.connect(url(far, dial), process.inbox.0.clone()),
            _ => reactor.connect(url(far, dial), process.handler()),
        };
        let sender = sender.unwrap();
        let number = self.add_end(dial, reactor, sender.peer());
        let end = &mut self.ends[number].0;
        end.mute = mute;
        if one_in(&mut stage.rng, 4) {
            end.add_sender(stage, &mut self.ledger, sender.peer().sender().unwrap());
        }
        end.add_sender(stage, &mut self.ledger, sender);
    }

    fn handle(&mut self, stage: &mut Stage, reactor: Option<&Reactor>, event: Event) {
        let peer = match &event {
            Event::Connected(peer) | Event::Writable(peer) | Event::Resumed(peer) => peer.id(),
            Event::Closed(peer, ..) | Event::Lost(peer, ..) => peer.id(),
            Event::Page(page) => page.peer().id(),
            Event::Returned { peer, .. } => *peer,
            _ => unreachable!(),
        };
        if let (Event::Connected(peer), None, Some(reactor)) =
            (&event, self.by_peer.get(&peer), reactor)
        {
            let dial = label_of(peer.address());
            let number = self.add_end(dial, reactor, peer);
            if !self.ends[self.dials[dial].ends[0]].0.mute {
                self.ends[number].0.add_sender(stage, &mut self.ledger, peer.sender().unwrap());
            }
        }
        if let (Event::Connected(_), Some(&number)) = (&event, self.by_peer.get(&peer)) {
            let (dials, dial) = (self.ends[number].0.dials, &self.dials[self.ends[number].1]);
            let far = self.processes[dial.hosts[usize::from(dials)]].as_ref();
            let exposed = far.filter(|_| !self.ends[dial.ends[0]].0.mute);
            let target = exposed.and_then(|far| far.exposed.as_ref()).map(Exposed::handle);
            self.ends[number].0.remote.target = target;
        }
        match (self.by_peer.get(&peer), event) {
            (Some(&number), event) => self.ends[number].0.handle(stage, &mut self.ledger, event),
            // The process died before it had heard of the link.
            (None, Event::Page(page)) if reactor.is_none() => {
                page.iter().for_each(|message| _ = self.ledger.handed(usize::MAX, &message))
            }
            (None, event) => assert!(reactor.is_none(), "{event:?} is of no link"),
        }
    }

    /// Judges an end that has just finished against the other end of its link.
    fn judge(&self, stage: &Stage, number: usize) {
        let (end, dial) = (&self.ends[number].0, &self.dials[self.ends[number].1]);
        let others = || dial.ends.iter().map(|&other| &self.ends[other].0);
        match &end.outcome.as_ref().unwrap().1 {
            Some(error) => {
                stage.count(end.host, "lost");
                let excused = stage.is_harmed(dial.hosts, dial.at) || others().any(|end| end.hasty);
                let unanswered = self.deaf[dial.hosts[1]] && dial.ends.len() == 1;
                assert!(excused || unanswered, "end {number} was lost without cause: {error}");
            }
            None if end.connected => {
                stage.count(end.host, "closed");
                // The far application may not have heard of the link yet.
                let unknown = dial.ends.len() == 1 || stage.is_harmed(dial.hosts, dial.at);
                let mut far = others().filter(|other| other.dials != end.dials);
                let whole = (unknown && end.received == 0)
                    || far.any(|far| far.accepted(&self.ledger) == end.received);
                assert!(!end.remote.failed || unknown, "end {number} had an operation fail");
                assert!(whole, "end {number} closed cleanly with messages missing");
            }
            None => assert!(stage.is_harmed(dial.hosts, dial.at), "end {number} never connected"),
        }
    }

    fn step_ends(&mut self, stage: &mut Stage, host: usize) -> Nanos {
        let mut due = NEVER;
        for number in 0..self.ends.len() {
            let (end, dial) = &mut self.ends[number];
            if end.host != host || end.is_done() {
                continue;
            }
            let had_peer = end.peer.is_some();
            due = due.min(end.step(stage, &mut self.ledger));
            match (&end.peer, self.dials[*dial].bereaved) {
                (None, _) if had_peer => self.judge(stage, number),
                // The longest peer timeout, and the longest that frames can be held up.
                (Some(peer), Some(death)) if stage.now > death + 4 * stage.weather.timeout => {
                    assert!(peer.totals().is_some(), "end {number} has missed its peer's death")
                }
                _ => {}
            }
        }
        due
    }

    fn are_links_done(&self) -> bool {
        self.dials.iter().all(|dial| !dial.ends.is_empty())
            && self.ends.iter().all(|(end, _)| end.is_done())
    }
}

impl Workload for Messages {
    fn new(stage: &mut Stage) -> Messages {
        let dial = |_| {
            let (rng, weather) = (&mut stage.rng, &stage.weather);
            let host = rng.usize(..stage.hosts);
            let hosts = [host, (host + rng.usize(1..stage.hosts)) % stage.hosts];
            let at = if one_in(rng, 3) { rng.u64(..=weather.calm_from) } else { 0 };
            Dial { hosts, at: at + 1, ends: Vec::new(), bereaved: None }
        };
        Messages {
            dials: (0..1 + stage.hosts % 2 * 2).map(dial).collect(),
            processes: (0..stage.hosts).map(|_| None).collect(),
            deaf: vec![false; stage.hosts],
            ends: Vec::new(),
            by_peer: BTreeMap::new(),
            ledger: Ledger::default(),
        }
    }

    fn guaranteed(&self, host: usize) -> usize {
        5 * (1 + self.dials.iter().filter(|dial| dial.hosts.contains(&host)).count())
    }

    fn step(&mut self, stage: &mut Stage, host: usize, reactor: &Reactor) -> Nanos {
        let process =
            self.processes[host].get_or_insert_with(|| Process::new(stage, host, reactor));
        let is_stormy = stage.now < stage.weather.calm_from;
        if process.uses_inbox && is_stormy && one_in(&mut stage.rng, 50) {
            let longest = if stage.rng.bool() { MILLISECOND } else { 2 * stage.weather.timeout };
            process.neglect_until = stage.now + stage.rng.u64(..longest);
        }
        if is_stormy && stage.weather.disaster > 0 && one_in(&mut stage.rng, 500) {
            stage.count(host, "listener closed");
            process.listener = None;
            self.deaf[host] = true;
        }
        let mut due = process.neglect_until;
        if stage.now >= due {
            due = NEVER;
            while let Some(event) = self.processes[host].as_ref().unwrap().next_event() {
                self.handle(stage, Some(reactor), event);
            }
        }
        for dial in 0..self.dials.len() {
            let Dial { hosts, at, ref ends, .. } = self.dials[dial];
            match hosts[0] == host && ends.is_empty() {
                true if at <= stage.now => self.dial(stage, dial, reactor),
                true => due = due.min(at),
                false => {}
            }
        }
        due = due.min(self.step_ends(stage, host));
        if self.are_links_done() {
            self.processes.iter_mut().flatten().for_each(|process| process.listener = None);
        }
        due
    }

    fn stopped(&mut self, stage: &mut Stage, host: usize) {
        let Some(process) = self.processes[host].take() else { return };
        while let Some(event) = process.next_event() {
            self.handle(stage, None, event);
        }
        self.step_ends(stage, host);
        for (end, _) in self.ends.iter_mut().filter(|(end, _)| end.host == host) {
            end.drop_pages();
            assert!(end.is_done(), "a dropped reactor left {end:?} without its end or its keys");
        }
        for dial in self.dials.iter_mut().filter(|dial| dial.hosts.contains(&host)) {
            if dial.ends.first().is_some_and(|&dialer| self.ends[dialer].0.connected) {
                dial.bereaved.get_or_insert(stage.now);
            }
        }
    }

    fn is_done(&self) -> bool {
        self.are_links_done()
    }
}
