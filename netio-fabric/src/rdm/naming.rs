//! How URLs map to the addresses of RDM endpoints.

use std::net::SocketAddr;

use netio_core::backend::MAX_REPLY_ADDRESS;
use netio_core::{Address, Error, ErrorKind, Result};

use crate::scheme::Scheme;
use crate::sockaddr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// `HOST:PORT`.
    Socket,
    /// The provider picks the address, and the URL spells it in hexadecimal.
    Opaque,
}

/// Where on this host an endpoint is.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct LocalInterface {
    pub ip: Option<SocketAddr>,
    pub domain: Option<String>,
}

impl Naming {
    pub fn of(scheme: &Scheme) -> Naming {
        if scheme.has_sockets() { Naming::Socket } else { Naming::Opaque }
    }

    fn interface(self, address: &Address, ip: Option<SocketAddr>) -> LocalInterface {
        LocalInterface { ip, domain: address.domain().map(String::from) }
    }

    /// A listener's interface, and its socket address if it has one.
    pub fn local(self, address: &Address) -> Result<(LocalInterface, Option<SocketAddr>)> {
        if self == Naming::Socket {
            let socket = address.socket()?;
            return Ok((self.interface(address, Some(sockaddr::host_of(socket))), Some(socket)));
        }
        address.name().map(|_| (self.interface(address, source(address)), None))
    }

    /// Where to reach `address` from, and its provider's address. An error of kind `Io` may be
    /// temporary.
    pub fn remote(self, address: &Address) -> Result<(LocalInterface, Vec<u8>)> {
        let (ip, name) = match self {
            Naming::Socket => {
                sockaddr::route(address).map(|(ip, peer)| (Some(ip), sockaddr::encode(peer)))?
            }
            Naming::Opaque => (source(address), from_hexadecimal(address.name()?)?),
        };
        Ok((self.interface(address, ip), name))
    }

    /// Checks that the address which a peer wants its answers at is usable, and of the same kind
    /// as our `own`.
    pub fn reply(self, reply: &[u8], own: &[u8]) -> Result<Vec<u8>> {
        let checked = match self {
            Naming::Socket => sockaddr::decode(reply)
                .filter(|peer| {
                    peer.port() != 0 && !peer.ip().is_unspecified() && !peer.ip().is_multicast()
                })
                .zip(sockaddr::decode(own))
                .map(|(peer, own)| sockaddr::encode(sockaddr::as_seen_from(peer, own)))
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
        match (self, sockaddr::decode(name)) {
            (Naming::Socket, Some(socket)) => Address::from_socket(&scheme.name, socket),
            _ => {
                let digits: String = name.iter().map(|byte| format!("{byte:02x}")).collect();
                Address::from_name(&scheme.name, &digits)
            }
        }
    }
}

fn source(address: &Address) -> Option<SocketAddr> {
    address.source().map(|ip| (ip, 0).into())
}

fn from_hexadecimal(text: &str) -> Result<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect::<Option<_>>().ok_or_else(|| {
        Error::new(ErrorKind::InvalidAddress, "this provider picks its own addresses")
            .with_remedy("use the address that the listener reports")
    })
}
