//! Starts a destination's links, and turns their events into the destination's.

use std::sync::Arc;
use std::time::Duration;

use super::entry::Entry;
use super::event::DestinationEvent;
use crate::endpoint::pattern::{Follower, Gap};
use crate::error::{Error, ErrorKind, Result};
use crate::peer::Peer;
use crate::peer::counters::Totals;
use crate::peer::event::{Event, Handler};
use crate::peer::room::Threshold;
use crate::reactor::Handle;
use crate::reactor::core::{Core, Options};
use crate::sync::{Mutex, Ordering, lock};

/// Where the events of a table's destinations go. Only the reactor's thread calls it.
pub(super) trait Sink: Send + Sync {
    fn emit(&self, event: DestinationEvent);

    fn after_batch(&self);

    /// A link has ended, so the threads should let go of its senders.
    fn link_ended(&self);
}

/// Lives for as long as the destination has a link, or waits to start one.
pub(super) struct Dialer {
    pub handle: Handle,
    pub entry: Arc<Entry>,
    pub sink: Arc<dyn Sink>,
    pub options: Options,
    pub threshold: Option<Threshold>,
    pub history: Mutex<History>,
}

#[derive(Default)]
pub(super) struct History {
    follower: Follower,
    /// The last event about room was `RoomLow`.
    room_is_low: bool,
}

struct LinkEvents(Arc<Dialer>);

impl Dialer {
    pub fn dial(self: &Arc<Dialer>, core: &mut Core) -> Result<()> {
        let handler = Box::new(LinkEvents(self.clone()));
        core.connect(&self.entry.address, &self.options, handler, |peer| {
            peer.0.outlives_senders.store(true, Ordering::Relaxed);
            peer.set_room_threshold(self.threshold);
            self.entry.begin_link(peer)
        })
    }

    fn dial_again(self: &Arc<Dialer>) {
        let this = self.clone();
        let Err(error) = self.handle.0.call(move |core| this.dial(core)) else { return };
        if error.kind() == ErrorKind::Closed {
            self.entry.start_close(Duration::ZERO);
            self.ended(Totals::default(), None);
        } else {
            self.ended(Totals::default(), Some(error.during("reach", &self.entry.address)));
        }
        self.sink.after_batch();
    }

    fn connected(&self, peer: Peer) {
        let address = || self.entry.address.clone();
        let gap = lock(&self.history).follower.connected();
        if let Some(Gap { unconfirmed, duration }) = gap {
            self.sink.emit(DestinationEvent::Gap { address: address(), unconfirmed, duration });
        }
        self.sink.emit(DestinationEvent::Opened { address: address(), peer });
        self.report_room(false);
    }

    /// Passes on only changes, since a link may start or end on either side of the threshold.
    fn report_room(&self, low: bool) {
        if std::mem::replace(&mut lock(&self.history).room_is_low, low) != low {
            let address = self.entry.address.clone();
            self.sink.emit(match low {
                true => DestinationEvent::RoomLow { address },
                false => DestinationEvent::RoomRestored { address },
            });
        }
    }

    fn ended(self: &Arc<Dialer>, totals: Totals, error: Option<Error>) {
        let ending = lock(&self.history).follower.ended(totals, error.as_ref());
        let reopening = self.entry.end_link(totals, error.clone());
        self.sink.link_ended();
        let address = self.entry.address.clone();
        match error {
            Some(error) if !ending.was_open => {
                if ending.is_news || !reopening {
                    self.sink.emit(DestinationEvent::Refused { address, error });
                }
            }
            error => {
                if reopening && self.threshold.is_some() {
                    self.report_room(true);
                }
                self.sink.emit(DestinationEvent::Closed { address, totals, error, reopening });
            }
        }
        if reopening {
            let this = self.clone();
            self.handle.after(ending.pause, move || this.dial_again()).detach();
        }
    }
}

impl Drop for Dialer {
    fn drop(&mut self) {
        self.entry.abandon();
    }
}

impl Handler for LinkEvents {
    fn handle(&mut self, event: Event) {
        let LinkEvents(dialer) = self;
        let address = || dialer.entry.address.clone();
        match event {
            Event::Connected(peer) => {
                dialer.connected(peer);
                dialer.entry.changed.notify();
            }
            Event::Writable(_) => {
                dialer.entry.changed.notify();
                dialer.sink.emit(DestinationEvent::Writable { address: address() });
            }
            Event::Returned { key, delivered, .. } => {
                dialer.sink.emit(DestinationEvent::Returned { address: address(), key, delivered });
            }
            Event::RoomLow(_) => dialer.report_room(true),
            Event::RoomRestored(_) => dialer.report_room(false),
            Event::Closed(_, totals) => dialer.ended(totals, None),
            Event::Lost(_, totals, error) => dialer.ended(totals, Some(error)),
            Event::Page(_) | Event::Resumed(_) | Event::Skipped(_) => {}
        }
    }

    fn after_batch(&mut self) {
        self.0.sink.after_batch();
    }
}
