//! URLs, and the addresses that they resolve to.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};

/// A resolved URL: `scheme://host:port`, plain `host:port` for `tcp`, or `scheme://name`.
///
/// Two spellings of one place compare equal. `?source=IP` picks the local address to reach out
/// from, and `?domain=NAME` picks a libfabric domain (a card).
///
/// ```
/// # use netio_core::Address;
/// let address: Address = "TCP://localhost:7000".parse()?;
/// assert_eq!(address, "127.0.0.1:7000".parse()?);
/// # Ok::<(), netio_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    scheme: String,
    place: Place,
    source: Option<IpAddr>,
    domain: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Place {
    Socket(SocketAddr),
    Name(String),
}

fn invalid(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidAddress, cause)
}

fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=253).contains(&text.len()) && text.bytes().all(allowed)
}

impl Address {
    /// The address of a socket under `scheme`.
    pub fn from_socket(scheme: &str, mut socket: SocketAddr) -> Address {
        socket.set_ip(socket.ip().to_canonical());
        Address { scheme: scheme.into(), place: Place::Socket(socket), source: None, domain: None }
    }

    /// An address that is only a name, as on shared memory. Odd characters are escaped.
    pub fn from_name(scheme: &str, name: &str) -> Address {
        let place = Place::Name(crate::error::printable(name.as_bytes()));
        Address { scheme: scheme.into(), place, source: None, domain: None }
    }

    /// The scheme, in lower case.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// The IP address and port, or an error if this is only a name.
    pub fn socket(&self) -> Result<SocketAddr> {
        match &self.place {
            Place::Socket(socket) => Ok(*socket),
            Place::Name(name) => Err(invalid("the port is missing")
                .with_remedy(format_args!("write {}://{name}:PORT", self.scheme))),
        }
    }

    /// The name, or an error if this is a host and port.
    pub fn name(&self) -> Result<&str> {
        match &self.place {
            Place::Name(name) => Ok(name),
            Place::Socket(_) => Err(invalid("this scheme takes a name, not a host and port")
                .with_remedy(format_args!("write {}://NAME", self.scheme))),
        }
    }

    /// The value of `?source=`.
    pub fn source(&self) -> Option<IpAddr> {
        self.source
    }

    /// The value of `?domain=`.
    pub fn domain(&self) -> Option<&str> {
        self.domain.as_deref()
    }

    /// Parses `url`, with `lookup` in place of the host's resolver.
    #[doc(hidden)]
    pub fn parse_with(url: &str, lookup: impl Fn(&str) -> Result<IpAddr>) -> Result<Address> {
        let url = url.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or(("tcp", url));
        if !scheme.split('+').all(is_name) {
            return Err(invalid("the scheme is malformed").with_remedy("write tcp://HOST:PORT"));
        }
        let scheme = scheme.to_ascii_lowercase();
        let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
        let place = place.strip_suffix('/').unwrap_or(place);
        let mut address = match place.rsplit_once(':') {
            None if is_name(place) => Address::from_name(&scheme, place),
            None => {
                return Err(invalid("expected HOST:PORT, or a name of letters, digits and -_."));
            }
            Some((host, port)) => match place.parse() {
                Ok(socket) => Address::from_socket(&scheme, socket),
                Err(_) => Address::from_socket(&scheme, look_up(host, port, lookup)?),
            },
        };
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("domain", name)) if is_name(name) => address.domain = Some(name.into()),
                Some(("source", ip)) => {
                    let ip = ip.trim_matches(['[', ']']).parse();
                    address.source = Some(ip.map_err(|_| invalid("source is not an IP address"))?);
                }
                _ => {
                    let error = invalid(format_args!("{option:?} is not an option"));
                    return Err(error.with_remedy("there are source=IP and domain=NAME"));
                }
            }
        }
        Ok(address)
    }
}

fn look_up(host: &str, port: &str, lookup: impl Fn(&str) -> Result<IpAddr>) -> Result<SocketAddr> {
    if port.ends_with(']') {
        return Err(invalid("the port is missing"));
    }
    let Ok(port) = port.parse() else {
        return Err(invalid(format_args!("the port {port:?} is not a number from 0 to 65535")));
    };
    if host.is_empty() || host == "*" {
        return Err(invalid("the host is missing").with_remedy("0.0.0.0 means every interface"));
    }
    if host.parse::<Ipv6Addr>().is_ok() {
        return Err(invalid("an IPv6 address needs brackets, as in [::1]:7000"));
    }
    if !is_name(host) {
        return Err(invalid(format_args!("{host:?} is not a host name or an IP address")));
    }
    Ok(SocketAddr::new(lookup(host)?, port))
}

/// Prefers IPv4, so that a listener and a sender that are given one name pick one address.
fn resolve(host: &str) -> Result<IpAddr> {
    let found = (host, 0).to_socket_addrs().map_err(invalid)?;
    let best = found.map(|socket| socket.ip()).min_by_key(IpAddr::is_ipv6);
    best.ok_or_else(|| invalid("the host has no address"))
}

impl FromStr for Address {
    type Err = Error;

    /// Blocks while a host name is looked up.
    fn from_str(url: &str) -> Result<Address> {
        Address::parse_with(url, resolve).map_err(|error| error.during("use", format!("{url:?}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Socket(socket) => write!(f, "{}://{socket}", self.scheme)?,
            Place::Name(name) => write!(f, "{}://{name}", self.scheme)?,
        }
        if let Some(source) = self.source {
            write!(f, "?source={source}")?;
        }
        let joint = if self.source.is_some() { '&' } else { '?' };
        self.domain().map_or(Ok(()), |domain| write!(f, "{joint}domain={domain}"))
    }
}

/// A URL or an [`Address`].
pub trait ToAddress {
    /// Parses and resolves it, if that is still needed.
    fn to_address(&self) -> Result<Address>;
}

impl ToAddress for Address {
    fn to_address(&self) -> Result<Address> {
        Ok(self.clone())
    }
}

impl ToAddress for str {
    fn to_address(&self) -> Result<Address> {
        self.parse()
    }
}

impl ToAddress for String {
    fn to_address(&self) -> Result<Address> {
        self.parse()
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {
    fn to_address(&self) -> Result<Address> {
        T::to_address(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Address> {
        Address::parse_with(url, |_| Ok([127, 0, 0, 1].into()))
    }

    #[test]
    fn spellings_reduce_to_one_form_that_parses_again() {
        for (url, form) in [
            ("host:1", "tcp://127.0.0.1:1"),
            (" OFI+Tcp://127.0.0.1:01/ ", "ofi+tcp://127.0.0.1:1"),
            ("[::ffff:127.0.0.1]:1", "tcp://127.0.0.1:1"),
            ("tcp://[0::1]:0", "tcp://[::1]:0"),
            ("ofi+shm://Run-7", "ofi+shm://Run-7"),
            ("x://h:2?domain=d&source=[::1]", "x://127.0.0.1:2?source=::1&domain=d"),
        ] {
            assert_eq!(parse(url).unwrap().to_string(), form);
            assert_eq!(parse(form).unwrap(), parse(url).unwrap());
        }
    }

    #[test]
    fn a_wrong_url_is_told_what_is_wrong() {
        for (url, cause) in [
            ("", "expected HOST:PORT"),
            ("://h:1", "scheme"),
            ("tcp://:1", "host is missing"),
            ("tcp://h:65536", "65536"),
            ("tcp://[::1]", "port is missing"),
            ("tcp://::1:5", "brackets"),
            ("tcp://a b:5", "not a host name"),
            ("ofi+shm://../x", "a name of"),
            ("tcp://h:1?speed=9", "speed=9"),
        ] {
            let error = parse(url).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidAddress);
            assert!(error.cause().contains(cause), "{url}: {error}");
        }
    }
}
