//! What waits in a `netio_inbox`, and the handler that puts it there.

use netio::pattern::{Bounded, Class};
use netio::{Event, Feed, Handler, Page, Skipped};

use crate::events::event::netio_event_kind::*;
use crate::events::reference::EventRef;
use crate::events::storage::Describe;

pub(crate) enum Queued {
    /// Described when it is taken, which keeps that work off the reactor's thread.
    Link(Event),
    /// An event of a pattern. It carries no page.
    Described(EventRef),
}

impl Queued {
    pub fn page(&self) -> Option<&Page> {
        if let Queued::Link(Event::Page(page)) = self { Some(page) } else { None }
    }

    pub fn into_event(self) -> EventRef {
        match self {
            Queued::Link(event) => EventRef::new(None, event),
            Queued::Described(event) => event,
        }
    }
}

impl Bounded for Queued {
    fn class(&self) -> Class {
        let event = match self {
            Queued::Link(event) => return event.class(),
            Queued::Described(event) => event.get(),
        };
        match event.kind {
            NETIO_EVENT_RETURNED => Class::Key { delivered: event.delivered },
            NETIO_EVENT_CONNECTED | NETIO_EVENT_CLOSED | NETIO_EVENT_LOST => Class::Link,
            // An endpoint has only one, and its program may be waiting for it.
            NETIO_EVENT_ENDED => Class::Unlimited,
            _ => Class::Notice,
        }
    }

    fn skipped(counts: Skipped) -> Queued {
        Queued::Link(Event::Skipped(counts))
    }
}

#[derive(Clone)]
pub(crate) struct InboxFeed(pub Feed<Queued>);

impl InboxFeed {
    pub fn deliver(&mut self, event: impl Describe) {
        self.0.push(Queued::Described(EventRef::new(None, event)));
        self.0.commit();
    }
}

impl Handler for InboxFeed {
    fn handle(&mut self, event: Event) {
        self.0.push(Queued::Link(event));
    }

    fn after_batch(&mut self) {
        self.0.commit();
    }

    fn marks_delivered(&self) -> bool {
        true
    }
}
