//! How URLs map to the addresses of RDM endpoints.

use std::net::{IpAddr, SocketAddr};

use netio_core::backend::MAX_REPLY_ADDRESS;
use netio_core::{Address, Error, ErrorKind, Result};

use crate::names;
use crate::scheme::Scheme;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// `HOST:PORT`.
    Socket,
    /// The provider picks the address, and the URL spells it in hexadecimal.
    Opaque,
}

/// Where on this host an endpoint is.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Site {
    pub ip: Option<IpAddr>,
    pub domain: Option<String>,
}

impl Naming {
    pub fn of(scheme: &Scheme) -> Naming {
        if scheme.has_sockets() { Naming::Socket } else { Naming::Opaque }
    }

    fn site(self, address: &Address, ip: Option<IpAddr>) -> Site {
        Site { ip, domain: address.domain().map(String::from) }
    }

    /// Where a listener goes, and its socket if it has one.
    pub fn local(self, address: &Address) -> Result<(Site, Option<SocketAddr>)> {
        if self == Naming::Socket {
            let socket = address.socket()?;
            return Ok((self.site(address, Some(socket.ip())), Some(socket)));
        }
        address.name().map(|_| (self.site(address, address.source()), None))
    }

    /// Where to reach `address` from, and its provider's address. An error of kind `Io` may pass.
    pub fn remote(self, address: &Address) -> Result<(Site, Vec<u8>)> {
        let (ip, name) = match self {
            Naming::Socket => {
                names::route(address).map(|(ip, peer)| (Some(ip), names::encode(peer)))?
            }
            Naming::Opaque => (address.source(), from_hexadecimal(address.name()?)?),
        };
        Ok((self.site(address, ip), name))
    }

    /// Checks the address that a peer wants its answers at, against our `own`.
    pub fn reply(self, reply: &[u8], own: &[u8]) -> Result<Vec<u8>> {
        let checked = match self {
            Naming::Socket => names::decode(reply)
                .filter(|peer| {
                    peer.port() != 0 && !peer.ip().is_unspecified() && !peer.ip().is_multicast()
                })
                .map(names::encode)
                .filter(|name| name.len() == own.len()),
            Naming::Opaque => {
                (1..=MAX_REPLY_ADDRESS).contains(&reply.len()).then(|| reply.to_vec())
            }
        };
        checked.ok_or_else(|| {
            Error::new(ErrorKind::Protocol, "the peer's reply address cannot be used")
        })
    }

    /// The URL of a provider's address.
    pub fn url(self, scheme: &Scheme, name: &[u8]) -> Address {
        match (self, names::decode(name)) {
            (Naming::Socket, Some(socket)) => Address::from_socket(&scheme.name, socket),
            _ => {
                let digits: String = name.iter().map(|byte| format!("{byte:02x}")).collect();
                Address::from_name(&scheme.name, &digits)
            }
        }
    }
}

fn from_hexadecimal(text: &str) -> Result<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect::<Option<_>>().ok_or_else(|| {
        Error::new(ErrorKind::InvalidAddress, "this provider picks its own addresses")
            .with_remedy("use the address that the listener reports")
    })
}
