//! The text of a URL, and its parts.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::unix::net::UnixDatagram;

use rustix::net::netdevice::name_to_index;

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Parts {
    pub scheme: String,
    pub place: Place,
    pub source: Option<IpAddr>,
    pub domain: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Socket(SocketAddr),
    /// A host name that has not been looked up, and a port.
    Host(String, u16),
    Name(String),
}

impl Place {
    pub fn socket(mut socket: SocketAddr) -> Place {
        socket.set_ip(socket.ip().to_canonical());
        Place::Socket(socket)
    }
}

impl Parts {
    pub fn new(scheme: &str, place: Place) -> Parts {
        Parts { scheme: scheme.into(), place, source: None, domain: None }
    }
}

pub(super) fn invalid(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidAddress, cause)
}

fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=253).contains(&text.len()) && text.bytes().all(allowed)
}

pub(super) fn parse(url: &str) -> Result<Parts> {
    let url = url.trim();
    let (scheme, rest) = url.split_once("://").unwrap_or(("tcp", url));
    if !scheme.split('+').all(is_name) {
        return Err(invalid("the scheme is malformed").with_remedy("write tcp://HOST:PORT"));
    }
    let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
    let place = parse_place(place.strip_suffix('/').unwrap_or(place))?;
    let mut parts = Parts::new(&scheme.to_ascii_lowercase(), place);
    for option in options.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("domain", name)) if is_name(name) => parts.domain = Some(name.into()),
            Some(("source", ip)) => {
                let ip = ip.trim_matches(['[', ']']).parse();
                parts.source = Some(ip.map_err(|_| invalid("source is not an IP address"))?);
            }
            _ => {
                let error = invalid(format_args!("{option:?} is not an option"));
                return Err(error.with_remedy("there are source=IP and domain=NAME"));
            }
        }
    }
    Ok(parts)
}

fn parse_place(place: &str) -> Result<Place> {
    let Some((host, port)) = place.rsplit_once(':') else {
        let cause = "expected HOST:PORT, or a name of letters, digits and -_.";
        return if is_name(place) { Ok(Place::Name(place.into())) } else { Err(invalid(cause)) };
    };
    match place.parse() {
        Ok(SocketAddr::V6(socket))
            if socket.ip().is_unicast_link_local() && socket.scope_id() == 0 =>
        {
            let error = invalid("a link-local address needs its interface");
            return Err(error.with_remedy(format_args!("write [{}%eth0]:{port}", socket.ip())));
        }
        Ok(socket) => return Ok(Place::socket(socket)),
        Err(_) => {}
    }
    if port.ends_with(']') {
        return Err(invalid("the port is missing"));
    }
    let Ok(port) = port.parse() else {
        return Err(invalid(format_args!("the port {port:?} is not a number from 0 to 65535")));
    };
    if host.is_empty() || host == "*" {
        return Err(invalid("the host is missing").with_remedy("0.0.0.0 means every interface"));
    }
    let scoped = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')?.split_once('%'));
    if let Some((Ok(ip), interface)) = scoped.map(|(ip, interface)| (ip.parse(), interface)) {
        return Ok(Place::socket(SocketAddrV6::new(ip, port, 0, index_of(interface)?).into()));
    }
    if host.split('%').next().is_some_and(|ip| ip.parse::<Ipv6Addr>().is_ok()) {
        return Err(invalid("an IPv6 address needs brackets, as in [::1]:7000"));
    }
    if !is_name(host) {
        return Err(invalid(format_args!("{host:?} is not a host name or an IP address")));
    }
    Ok(Place::Host(host.to_ascii_lowercase(), port))
}

fn index_of(interface: &str) -> Result<u32> {
    name_to_index(UnixDatagram::unbound()?, interface).map_err(|_| {
        invalid(format_args!("this host has no interface {interface:?}"))
            .with_remedy("`ip link` lists them")
    })
}

impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Socket(socket) => write!(f, "{}://{socket}", self.scheme)?,
            Place::Host(name, port) => write!(f, "{}://{name}:{port}", self.scheme)?,
            Place::Name(name) => write!(f, "{}://{name}", self.scheme)?,
        }
        if let Some(source) = self.source {
            write!(f, "?source={source}")?;
        }
        let joint = if self.source.is_some() { '&' } else { '?' };
        self.domain.as_ref().map_or(Ok(()), |domain| write!(f, "{joint}domain={domain}"))
    }
}
