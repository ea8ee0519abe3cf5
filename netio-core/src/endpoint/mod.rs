//! What the application sends and receives with.

mod awaiting;
mod backlog;
mod destinations;
mod expose;
mod inbox;
mod listener;
mod listening;
pub mod pattern;
mod reservation;
mod retry;
mod room;
mod sender;
mod settings;
mod zero_copy;

pub use destinations::{Destination, DestinationEvent, DestinationOptions, Destinations, SendMode};
pub use inbox::{Feed, Inbox};
pub use listener::{Listener, Receiver};
pub use reservation::Reservation;
pub use sender::Sender;
pub use settings::Settings;

use crate::address::ToAddress;
use crate::error::Result;
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::reactor::Handle;
use crate::reactor::core::Options;

impl Handle {
    /// Listens at `address`. `handler` takes the events of every peer that comes.
    pub fn listen(&self, address: impl ToAddress, handler: impl Handler) -> Result<Listener> {
        self.open_listener(address, Ok(Options::default()), Box::new(handler))
    }

    /// Listens at `address`, and queues the events for another thread to take.
    pub fn receiver(&self, address: impl ToAddress) -> Result<Receiver> {
        self.receiver_with(address, &Settings::default())
    }

    /// As [`receiver`](Handle::receiver), with `settings` for every link.
    pub fn receiver_with(&self, address: impl ToAddress, settings: &Settings) -> Result<Receiver> {
        let (feed, inbox) = self.inbox();
        let options = pattern::LinkOptions { settings: settings.clone(), ..Default::default() };
        Ok(Receiver { listener: self.listen_with(address, &options, feed)?, inbox })
    }

    /// Starts a two-way link to the listener at `address`, which need not be there yet. `handler`
    /// takes the link's events, and the messages that come back.
    pub fn connect(&self, address: impl ToAddress, handler: impl Handler) -> Result<Sender> {
        self.open_link(address, Options::default(), Box::new(handler))
    }

    /// Starts a link that only sends, and has no events. The peer cannot send on it.
    pub fn sender(&self, address: impl ToAddress) -> Result<Sender> {
        self.sender_with(address, &Settings::default())
    }

    /// As [`sender`](Handle::sender), with `settings` for the link.
    pub fn sender_with(&self, address: impl ToAddress, settings: &Settings) -> Result<Sender> {
        let address = address.to_remote()?;
        let config =
            settings.over(self.config()).map_err(|error| error.during("reach", &address))?;
        let options = Options { only_sends: true, config, ..Options::default() };
        self.open_link(address, options, Box::new(|_: Event| {}))
    }

    fn open_link(
        &self,
        address: impl ToAddress,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> Result<Sender> {
        let address = address.to_remote()?;
        let asked = address.clone();
        self.0
            .call(move |core| core.connect(&asked, &options, handler, Peer::sender))
            .map_err(|error| error.during("reach", address))
    }
}
