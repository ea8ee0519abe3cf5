//! Links that are ready for use, in this process or to another.

use std::collections::HashMap;
use std::time::Duration;

use netio::{Address, Config, Event, Inbox, Peer, ReactorThread, Receiver, SendError, Sender};

use super::*;

/// Two reactors and a link between them, whose `Connected` events have been taken.
pub struct Pair {
    pub sender: Sender,
    /// The sender's events.
    pub events: Inbox,
    pub receiver: Receiver,
    /// The sender, as the receiver knows it.
    pub peer: Peer,
    pub near: ReactorThread,
    pub far: ReactorThread,
}

impl Scheme {
    pub fn pair(&self, config: Config) -> Pair {
        self.unlike_pair(config.clone(), config)
    }

    pub fn unlike_pair(&self, sending: Config, receiving: Config) -> Pair {
        let (near, far) = (self.start(sending), self.start(receiving));
        let receiver = far.receiver(self.url()).unwrap();
        let (sender, events) = connect(&near, receiver.address());
        Pair { sender, events, peer: next_connected(&receiver), receiver, near, far }
    }

    /// A process that listens at `url` and checks streams of numbered messages. At the end of each
    /// it says `closed COUNT` or `lost COUNT`.
    pub fn spawn_sink(&self, url: impl std::fmt::Display) -> (Child, Address) {
        let child = self.spawn(url, |on, url| serve_as_sink(&on.start(impatient()), url));
        let address = child.hear().parse().unwrap();
        (child, address)
    }

    /// A process that sends one message of 64 bytes, and closes its link when it is finished.
    pub fn spawn_source(&self, address: &Address) -> Child {
        self.spawn(address, |on, address| {
            let net = on.start(config());
            let mut sender = net.sender(address).unwrap();
            sender.send(0, payload(0, 64), patience()).unwrap();
            hear();
            assert_eq!(sender.close(patience()).unwrap().delivered, 1);
        })
    }
}

/// The work of [`Scheme::spawn_sink`].
pub fn serve_as_sink(net: &ReactorThread, url: &str) {
    let receiver = net.receiver(url).unwrap();
    say(receiver.address());
    let mut counts = HashMap::new();
    while let Ok(event) = receiver.recv(Duration::MAX) {
        match event {
            Event::Page(page) => {
                let next = counts.entry(page.peer().id()).or_insert(0);
                for message in &page {
                    check(message, *next, message.data.len());
                    *next += 1;
                }
            }
            Event::Closed(_, totals) => say(format_args!("closed {}", totals.received)),
            Event::Lost(_, totals, _) => say(format_args!("lost {}", totals.received)),
            _ => {}
        }
    }
}

/// A two-way link that has connected, and its later events.
#[track_caller]
pub fn connect(net: &netio::Handle, address: &Address) -> (Sender, Inbox) {
    let (feed, events) = net.inbox();
    let sender = net.connect(address, feed).unwrap();
    assert_eq!(&next_connected(&events), sender.peer());
    (sender, events)
}

/// The ways to send a message.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    Copied,
    InPlace,
    /// With the message's number as its key.
    ZeroCopy,
}

impl Way {
    pub const ALL: [Way; 3] = [Way::Copied, Way::InPlace, Way::ZeroCopy];

    /// Offers message `number`.
    pub fn try_send(self, sender: &mut Sender, number: u64, len: usize) -> Result<(), SendError> {
        match self {
            Way::Copied => sender.try_send(number, payload(number, len)),
            Way::InPlace => {
                let mut space = sender.try_reserve(len)?;
                space.copy_from_slice(payload(number, len));
                space.commit(number)
            }
            Way::ZeroCopy => {
                sender.try_send_spans(number, &[], &[payload_span(number, len)], number)
            }
        }
    }

    #[track_caller]
    pub fn send(self, sender: &mut Sender, number: u64, len: usize) {
        while let Err(refusal) = self.try_send(sender, number, len) {
            let passing = matches!(refusal, SendError::Full | SendError::NotConnected);
            assert!(passing, "message {number}: {refusal} ({:?})", sender.peer().error());
            sender.wait_writable(patience()).unwrap();
        }
    }

    /// Sends messages from number `next` on until one is refused as full, and returns its number.
    #[track_caller]
    pub fn fill(self, sender: &mut Sender, mut next: u64, len: usize) -> u64 {
        loop {
            match self.try_send(sender, next, len) {
                Ok(()) => next += 1,
                Err(SendError::Full) => return next,
                Err(refusal) => panic!("{refusal} ({:?})", sender.peer().error()),
            }
        }
    }
}

/// Waits until the peer has confirmed `count` messages.
#[track_caller]
pub fn await_delivered(sender: &Sender, count: u64) {
    eventually("the messages are delivered", || sender.peer().counters().delivered >= count);
}

/// Sends message `number` by itself, and checks that it is the next to arrive.
#[track_caller]
pub fn pass_one(sender: &mut Sender, events: &impl Events, number: u64) {
    Way::Copied.send(sender, number, 64);
    sender.flush();
    let page = next_page(events);
    assert_eq!(page.len(), 1);
    check(page.iter().next().unwrap(), number, 64);
}

/// Checks the next `count` messages, which start at number `first` and end with a page.
#[track_caller]
pub fn check_messages(events: &impl Events, first: u64, count: u64, len: impl Fn(u64) -> usize) {
    let mut next = first;
    while next < first + count {
        check_page(&next_page(events), &mut next, &len);
    }
    assert_eq!(next, first + count);
}

/// Checks that no event comes for a little while.
#[track_caller]
pub fn check_quiet(receiver: &Receiver) {
    check_error(&receiver.recv(millis(50)).unwrap_err(), netio::ErrorKind::TimedOut, &[]);
}
