//! URLs, and the addresses that they resolve to.

pub(crate) mod lookup;
mod url;

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use url::{Parts, Place, invalid};

use crate::error::Result;
use crate::process::thread_runs_reactor;
use crate::support::preload;

/// The one name whose first address is known without asking.
const LOCALHOST: &str = "localhost";

/// A URL: `scheme://host:port`, plain `host:port` for `tcp`, or `scheme://name`. Clones are cheap.
///
/// Parsing looks a host name up, so two spellings of one place compare equal. The name is kept,
/// and a link looks it up again for each attempt. `?source=IP` picks the local address to reach out
/// from, and `?domain=NAME` picks a libfabric domain (a card).
///
/// ```
/// # use netio_core::Address;
/// let address: Address = "TCP://localhost:7000".parse()?;
/// assert_eq!(address, "127.0.0.1:7000".parse()?);
/// # Ok::<(), netio_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Address {
    /// Of the parts, and found once, since sending by address needs it for each message.
    hash: u64,
    inner: Arc<Inner>,
}

struct Inner {
    parts: Parts,
    /// The name that a socket address was found under, and when. They play no part in comparisons.
    found_as: Option<(String, Instant)>,
}

impl Address {
    fn new(parts: Parts, found_as: Option<(String, Instant)>) -> Address {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        Address { hash: HASHER.hash_one(&parts), inner: Arc::new(Inner { parts, found_as }) }
    }

    fn parts(&self) -> &Parts {
        &self.inner.parts
    }

    /// The address of a socket under `scheme`.
    pub fn from_socket(scheme: &str, socket: SocketAddr) -> Address {
        Address::new(Parts::new(scheme, Place::socket(socket)), None)
    }

    /// An address that is only a name, as on shared memory. Odd characters are escaped.
    pub fn from_name(scheme: &str, name: &str) -> Address {
        Address::new(
            Parts::new(scheme, Place::Name(crate::error::printable(name.as_bytes()))),
            None,
        )
    }

    /// Parses `url` and never blocks: a host name is left for the link to look up. Such an address
    /// equals only one with the same name, wherever the host moves.
    pub fn unresolved(url: &str) -> Result<Address> {
        let parts = url::parse(url).map_err(|error| error.during("use", format!("{url:?}")))?;
        Ok(Address::new(parts, None))
    }

    /// The scheme, in lower case.
    pub fn scheme(&self) -> &str {
        &self.parts().scheme
    }

    /// The host name that it was written with, in lower case, if any.
    pub fn host(&self) -> Option<&str> {
        match &self.parts().place {
            Place::Host(name, _) => Some(name),
            _ => self.inner.found_as.as_ref().map(|(name, _)| name.as_str()),
        }
    }

    /// True if the two are equal, or were written alike but their host has moved in between.
    pub fn is_same_target(&self, other: &Address) -> bool {
        self == other || (self.host().is_some() && self.as_written() == other.as_written())
    }

    fn as_written(&self) -> Parts {
        let host = self.host().zip(self.port()).map(|(name, port)| Place::Host(name.into(), port));
        Parts { place: host.unwrap_or_else(|| self.parts().place.clone()), ..self.parts().clone() }
    }

    pub(crate) fn port(&self) -> Option<u16> {
        match self.parts().place {
            Place::Socket(socket) => Some(socket.port()),
            Place::Host(_, port) => Some(port),
            Place::Name(_) => None,
        }
    }

    /// The IP address and port, or an error if this is only a name.
    pub fn socket(&self) -> Result<SocketAddr> {
        match &self.parts().place {
            Place::Socket(socket) => Ok(*socket),
            Place::Host(name, _) => Err(invalid(format_args!("{name} has not been looked up"))),
            Place::Name(port) if port.parse::<u16>().is_ok() => Err(invalid("the host is missing")
                .with_remedy(format_args!(
                    "write {}://127.0.0.1:{port} for this host alone, or 0.0.0.0:{port} for every interface",
                    self.scheme()
                ))),
            Place::Name(name) => Err(invalid("the port is missing")
                .with_remedy(format_args!("write {}://{name}:PORT", self.scheme()))),
        }
    }

    /// The name, or an error if this is a host and port.
    pub fn name(&self) -> Result<&str> {
        match &self.parts().place {
            Place::Name(name) => Ok(name),
            _ => Err(invalid("this scheme takes a name, not a host and port")
                .with_remedy(format_args!("write {}://NAME", self.scheme()))),
        }
    }

    /// The value of `?source=`.
    pub fn source(&self) -> Option<IpAddr> {
        self.parts().source
    }

    /// The value of `?domain=`.
    pub fn domain(&self) -> Option<&str> {
        self.parts().domain.as_deref()
    }

    /// The host name, if it has not been looked up.
    pub(crate) fn unresolved_host(&self) -> Option<&str> {
        self.host().filter(|_| self.inner.found_as.is_none())
    }

    /// True if its host was looked up so lately that a first attempt need not ask again.
    pub(crate) fn was_just_found(&self) -> bool {
        let is_fresh = |(name, at): &(String, Instant)| {
            name == LOCALHOST || at.elapsed() < Duration::from_secs(1)
        };
        self.inner.found_as.as_ref().is_some_and(is_fresh)
    }

    /// This address, with its host at the IP address of `found`.
    pub(crate) fn at(&self, mut found: SocketAddr) -> Address {
        found.set_port(self.port().unwrap_or(0));
        let parts = Parts { place: Place::socket(found), ..self.parts().clone() };
        Address::new(parts, self.host().map(|name| (name.into(), Instant::now())))
    }

    /// Has `look_up` find the host, if that is still needed.
    fn resolve(self, look_up: impl FnOnce(&str) -> Result<SocketAddr>) -> Result<Address> {
        match self.unresolved_host() {
            Some(name) => Ok(self.at(look_up(name)?)),
            None => Ok(self),
        }
    }

    /// Parses `url`, with `lookup` in place of the host's resolver.
    #[doc(hidden)]
    pub fn parse_with(url: &str, lookup: impl Fn(&str) -> Result<IpAddr>) -> Result<Address> {
        Address::unresolved(url)?.resolve(|name| Ok(SocketAddr::new(lookup(name)?, 0)))
    }

    /// The hash that [`Hash`] writes.
    #[inline]
    pub(crate) fn hash_value(&self) -> u64 {
        self.hash
    }
}

impl FromStr for Address {
    type Err = crate::error::Error;

    /// Blocks while a host name is looked up.
    fn from_str(url: &str) -> Result<Address> {
        let resolved = Address::unresolved(url)?.resolve(|name| Ok(lookup::all(name)?[0]));
        resolved.map_err(|error| error.during("use", format!("{url:?}")))
    }
}

impl PartialEq for Address {
    #[inline]
    fn eq(&self, other: &Address) -> bool {
        Arc::ptr_eq(&self.inner, &other.inner)
            || (self.hash == other.hash && self.parts() == other.parts())
    }
}

impl Eq for Address {}

impl Hash for Address {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().fmt(f)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({self})")
    }
}

/// A URL or an [`Address`].
pub trait ToAddress {
    /// Parses and resolves it, if that is still needed.
    fn to_address(&self) -> Result<Address>;

    /// As [`to_address`](ToAddress::to_address), for a peer to reach out to. A host name is left
    /// [unresolved](Address::unresolved) if it does not exist yet, or if this thread runs a reactor
    /// and so must not wait for a name server.
    fn to_remote(&self) -> Result<Address> {
        self.to_address()
    }
}

impl ToAddress for Address {
    fn to_address(&self) -> Result<Address> {
        Ok(self.clone())
    }

    fn to_remote(&self) -> Result<Address> {
        preload::run(self.scheme());
        Ok(self.clone())
    }
}

impl ToAddress for str {
    fn to_address(&self) -> Result<Address> {
        self.parse()
    }

    fn to_remote(&self) -> Result<Address> {
        let address = Address::unresolved(self)?;
        preload::run(address.scheme());
        Ok(match address.unresolved_host() {
            Some(LOCALHOST) => address.at((Ipv4Addr::LOCALHOST, 0).into()),
            Some(_) if !thread_runs_reactor() => self.parse().unwrap_or(address),
            _ => address,
        })
    }
}

impl ToAddress for String {
    fn to_address(&self) -> Result<Address> {
        self.as_str().to_address()
    }

    fn to_remote(&self) -> Result<Address> {
        self.as_str().to_remote()
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {
    fn to_address(&self) -> Result<Address> {
        T::to_address(self)
    }

    fn to_remote(&self) -> Result<Address> {
        T::to_remote(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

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
            ("tcp://[fe80::1%lo]:5", "tcp://[fe80::1%1]:5"),
            ("ofi+shm://Run-7", "ofi+shm://Run-7"),
            ("x://h:2?domain=d&source=[::1]", "x://127.0.0.1:2?source=::1&domain=d"),
        ] {
            assert_eq!(parse(url).unwrap().to_string(), form);
            assert_eq!(parse(form).unwrap(), parse(url).unwrap());
        }
    }

    #[test]
    fn a_host_that_has_moved_is_the_same_target() {
        let at = |url, last| Address::parse_with(url, |_| Ok([10, 0, 0, last].into())).unwrap();
        assert_ne!(at("a:1", 1), at("a:1", 2));
        assert!(at("a:1", 1).is_same_target(&at("A:1", 2)));
        assert!(at("a:1", 1).is_same_target(&Address::unresolved("a:1").unwrap()));
        assert!(!at("a:1", 1).is_same_target(&at("a:2", 2)));
        assert!(!at("a:1", 1).is_same_target(&at("b:1", 2)));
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
            ("tcp://[fe80::1%nonesuch]:5", "no interface \"nonesuch\""),
            ("tcp://[fe80::1]:5", "needs its interface"),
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
