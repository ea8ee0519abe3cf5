//! Opening the links of a pattern.

use crate::address::ToAddress;
use crate::config::Config;
use crate::endpoint::{Listener, Sender, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::peer::event::Handler;
use crate::reactor::Handle;
use crate::reactor::core::Options;
use crate::wire::greeting;
use crate::wire::limits::MAX_INTRODUCTION;

/// The first of the 256 service numbers that netio never uses itself.
const FIRST_USER_SERVICE: u16 = 0xff00;

/// Which pattern runs on a link. A listener refuses a peer that names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Service(u16);

impl Service {
    /// Plain messages, as with [`Handle::listen`] and [`Handle::connect`].
    pub const MESSAGES: Service = Service(greeting::Service::MESSAGES.0);
    /// The protocol of [`pubsub`](crate::pubsub).
    pub const PUBSUB: Service = Service(greeting::Service::PUBSUB.0);
    /// The protocol of [`rpc`](crate::rpc).
    pub const RPC: Service = Service(greeting::Service::RPC.0);
    /// The protocol of [`group`](crate::group).
    pub const GROUP: Service = Service(greeting::Service::GROUP.0);
    /// The protocol of [`work`](crate::work).
    pub const WORK: Service = Service(greeting::Service::WORK.0);
    /// The protocol between the sources and the builders of [`events`](crate::events).
    pub const FRAGMENTS: Service = Service(greeting::Service::FRAGMENTS.0);
    /// The protocol of the coordinator of [`events`](crate::events).
    pub const COORDINATION: Service = Service(greeting::Service::COORDINATION.0);

    /// A service of your own. On the wire it is 65,280 + `number`, which netio never uses itself.
    pub const fn user(number: u8) -> Service {
        Service(FIRST_USER_SERVICE + number as u16)
    }
}

/// What an endpoint chooses about its links.
///
/// ```
/// # use netio_core::pattern::{LinkOptions, Service};
/// let mut options = LinkOptions::new(Service::user(7));
/// options.introduction = b"crate 12".to_vec();
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkOptions {
    /// Both ends must name the same.
    pub service: Service,
    /// What the other end reads with [`Peer::introduction`](crate::Peer::introduction), up to
    /// [`MAX_INTRODUCTION`] bytes.
    pub introduction: Vec<u8>,
    /// For the end that connects: asks the listener to keep this link from holding up its others,
    /// as a lossy subscriber does.
    pub isolated: bool,
    /// What differs from the reactor's settings.
    pub settings: Settings,
}

impl LinkOptions {
    /// Links of `service`, with no introduction and the reactor's settings, and not isolated.
    pub fn new(service: Service) -> LinkOptions {
        LinkOptions {
            service,
            introduction: Vec::new(),
            isolated: false,
            settings: Settings::default(),
        }
    }

    fn checked(&self, reactor: &Config) -> Result<Options> {
        let len = self.introduction.len();
        if len > MAX_INTRODUCTION {
            let cause =
                format!("an introduction of {len} bytes is over the limit of {MAX_INTRODUCTION}");
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        Ok(Options {
            service: greeting::Service(self.service.0),
            introduction: self.introduction.clone(),
            isolated: self.isolated,
            config: self.settings.over(reactor)?,
            slots: self.settings.slots.clone(),
            ..Options::default()
        })
    }
}

/// Links for plain messages.
impl Default for LinkOptions {
    fn default() -> LinkOptions {
        LinkOptions::new(Service::MESSAGES)
    }
}

impl Handle {
    /// As [`listen`](Handle::listen), with `options` for every link.
    pub fn listen_with(
        &self,
        address: impl ToAddress,
        options: &LinkOptions,
        handler: impl Handler,
    ) -> Result<Listener> {
        let options = options.checked(self.config()).map(|it| Options { isolated: false, ..it });
        self.open_listener(address, options, Box::new(handler))
    }

    /// As [`connect`](Handle::connect), with `options` for the link.
    pub fn connect_with(
        &self,
        address: impl ToAddress,
        options: &LinkOptions,
        handler: impl Handler,
    ) -> Result<Sender> {
        let address = address.to_remote()?;
        let options =
            options.checked(self.config()).map_err(|error| error.during("reach", &address))?;
        self.open_link(address, options, Box::new(handler))
    }
}
