//! Takes the events of many links in turn.
//!
//! In order of arrival, a sender's pages could wait behind every other sender's whole window. With
//! a slow output it would then see no progress for longer than its close timeout.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use netio::{Event, Feed, Handle, Inbox, PeerId};

pub struct FairQueue {
    inbox: Inbox,
    events: HashMap<PeerId, VecDeque<Event>>,
    /// The links that have events, the next one first.
    turns: VecDeque<PeerId>,
}

impl FairQueue {
    /// Also returns the handler that fills it. The caller marks pages as delivered.
    pub fn new(handle: &Handle) -> (Feed, FairQueue) {
        let (feed, inbox) = handle.inbox_of(|_| None);
        (feed, FairQueue { inbox, events: HashMap::new(), turns: VecDeque::new() })
    }

    /// The next page, or start or end of a link. It fails as [`Inbox::recv`] does.
    pub fn recv(&mut self, timeout: Duration) -> netio::Result<Event> {
        loop {
            while let Some(event) = self.inbox.try_recv() {
                self.push(event);
            }
            if let Some(event) = self.pop() {
                return Ok(event);
            }
            self.push(self.inbox.recv(timeout)?);
        }
    }

    fn push(&mut self, event: Event) {
        let link = match &event {
            Event::Page(page) => page.peer().id(),
            Event::Connected(peer) | Event::Closed(peer, _) | Event::Lost(peer, ..) => peer.id(),
            _ => return,
        };
        let events = self.events.entry(link).or_default();
        if events.is_empty() {
            self.turns.push_back(link);
        }
        events.push_back(event);
    }

    fn pop(&mut self) -> Option<Event> {
        let link = self.turns.pop_front()?;
        let events = self.events.get_mut(&link)?;
        let event = events.pop_front()?;
        if !events.is_empty() {
            self.turns.push_back(link);
        } else if matches!(event, Event::Closed(..) | Event::Lost(..)) {
            self.events.remove(&link);
        }
        Some(event)
    }
}
