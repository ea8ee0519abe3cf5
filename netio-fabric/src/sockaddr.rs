//! IP addresses as providers write them: `sockaddr_in` and `sockaddr_in6`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};

use netio_core::{Address, Error, ErrorKind, Result};

const V4: [u8; 2] = (libc::AF_INET as u16).to_ne_bytes();
const V6: [u8; 2] = (libc::AF_INET6 as u16).to_ne_bytes();

pub(crate) fn encode(socket: SocketAddr) -> Vec<u8> {
    let port = socket.port().to_be_bytes();
    match socket {
        SocketAddr::V4(socket) => [&V4[..], &port, &socket.ip().octets(), &[0; 8]].concat(),
        SocketAddr::V6(socket) => {
            let scope = socket.scope_id().to_ne_bytes();
            [&V6[..], &port, &[0; 4], &socket.ip().octets(), &scope].concat()
        }
    }
}

pub(crate) fn decode(name: &[u8]) -> Option<SocketAddr> {
    fn field<const N: usize>(name: &[u8], at: usize) -> Option<[u8; N]> {
        name.get(at..)?.first_chunk().copied()
    }
    let port = u16::from_be_bytes(field(name, 2)?);
    match field(name, 0)? {
        V4 => Some(SocketAddr::from((field::<4>(name, 4)?, port))),
        V6 => {
            let scope = u32::from_ne_bytes(field(name, 24)?);
            Some(SocketAddrV6::new(field::<16>(name, 8)?.into(), port, 0, scope).into())
        }
        _ => None,
    }
}

/// `socket` with port 0. Unlike an `IpAddr`, it keeps the interface of a link-local address.
pub(crate) fn host_of(mut socket: SocketAddr) -> SocketAddr {
    socket.set_port(0);
    socket
}

/// The IP address as `getaddrinfo` reads it.
pub(crate) fn node(socket: SocketAddr) -> String {
    match socket {
        SocketAddr::V6(socket) if socket.scope_id() != 0 => {
            format!("{}%{}", socket.ip(), socket.scope_id())
        }
        _ => socket.ip().to_string(),
    }
}

/// Makes `socket` an address that the socket at `other` can reach, as far as that can be done. An
/// interface's number means something only on its own host.
pub(crate) fn as_seen_from(socket: SocketAddr, other: SocketAddr) -> SocketAddr {
    match (socket, other) {
        (SocketAddr::V6(socket), SocketAddr::V6(other))
            if socket.ip().is_unicast_link_local() && other.scope_id() != 0 =>
        {
            SocketAddrV6::new(*socket.ip(), socket.port(), 0, other.scope_id()).into()
        }
        (SocketAddr::V4(socket), SocketAddr::V6(other)) if other.ip().is_unspecified() => {
            (socket.ip().to_ipv6_mapped(), socket.port()).into()
        }
        _ => socket,
    }
}

/// The local host and the remote address for reaching `address`. Nothing is sent.
///
/// An error of kind `Io` means that there is no route at present.
pub(crate) fn route(address: &Address) -> Result<(SocketAddr, SocketAddr)> {
    let mut peer = address.socket()?;
    if peer.port() == 0 {
        let error = Error::new(ErrorKind::InvalidAddress, "nothing listens on port 0");
        return Err(error.with_remedy("use the port that the listener reports"));
    }
    if address.source().is_some_and(|source| source.is_ipv4() != peer.is_ipv4()) {
        let cause = "the source and the peer are of different IP versions";
        return Err(Error::new(ErrorKind::InvalidAddress, cause));
    }
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let probe = UdpSocket::bind(as_seen_from((address.source().unwrap_or(any), 0).into(), peer))?;
    probe.connect(peer)?;
    // The kernel reads a wildcard as this host.
    peer.set_ip(probe.peer_addr()?.ip());
    Ok((host_of(probe.local_addr()?), peer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_address_decodes_whole_or_not_at_all() {
        for (text, needed) in [("127.0.0.1:7000", 8), ("[fe80::1%3]:65535", 28)] {
            let socket = text.parse().unwrap();
            let name = encode(socket);
            assert_eq!(decode(&name), Some(socket));
            assert!((0..needed).all(|len| decode(&name[..len]).is_none()));
        }
        assert_eq!(decode(&[0xff; 28]), None);
    }
}
