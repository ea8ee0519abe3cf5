//! From a URL's scheme and address to a provider and a domain.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;

use libfabric_sys::{FI_EP_MSG, FI_EP_RDM, FI_MSG, FI_RMA, Library};
use netio_core::{Error, ErrorKind, Result};

use crate::ofi::{self, Hints, Info};
use crate::provider::{self, Traits};
use crate::{diagnosis, in_force};

pub(crate) fn library() -> Result<&'static Library> {
    ofi::library().map_err(diagnosis::load_error)
}

/// The providers that have something to offer on this host, and are not refused.
pub(crate) fn present() -> BTreeSet<String> {
    let Ok(library) = library() else { return BTreeSet::new() };
    let all = Info::find(library, &Hints::default()).unwrap_or_default();
    let usable = |name: &&str| provider::traits(name, false, library.version).refusal.is_none();
    all.iter().map(Info::provider_name).filter(usable).map(String::from).collect()
}

/// A scheme whose provider is present.
pub(crate) struct Scheme {
    pub name: String,
    /// MSG endpoints, rather than RDM.
    pub connected: bool,
    pub traits: Traits,
    pub library: &'static Library,
    provider: String,
    /// What the provider offers when no address is asked for.
    offers: Vec<Info>,
}

impl Scheme {
    /// `risky` is the setting `risky_providers`.
    pub fn new(name: &str, risky: bool) -> Result<Scheme> {
        let (core, rxm, connected) = match name.split('+').collect::<Vec<_>>()[..] {
            ["ofi", core] => (core, false, false),
            ["ofi", core, "rxm"] => (core, true, false),
            ["ofi", core, "msg"] => (core, false, true),
            _ => {
                let cause = format_args!("{name} is not a libfabric scheme");
                return Err(Error::new(ErrorKind::InvalidAddress, cause)
                    .with_remedy("write ofi+PROVIDER, ofi+PROVIDER+rxm or ofi+PROVIDER+msg"));
            }
        };
        let library = library()?;
        let provider = provider::name(core, rxm, connected, library.version);
        let traits = provider::traits(&provider, connected, library.version);
        if let Some(why) = traits.refusal {
            let cause = format_args!("libfabric's {core} provider is not supported: {why}");
            return Err(Error::new(ErrorKind::Unavailable, cause).with_remedy("use ofi+tcp"));
        }
        if let Some(why) = traits.risk.filter(|_| !risky) {
            let cause = format_args!("libfabric's {core} provider is not used by default: {why}");
            return Err(Error::new(ErrorKind::Unavailable, cause)
                .with_remedy("use another scheme, or accept that with risky_providers = true"));
        }
        let mut scheme =
            Scheme { name: name.into(), connected, traits, library, provider, offers: Vec::new() };
        scheme.offers = scheme.query(None, "")?;
        let offer = scheme.offers.first().ok_or_else(|| scheme.missing())?;
        scheme.traits = in_force::adjust(traits, library, scheme.hints(), offer)?;
        Ok(scheme)
    }

    fn hints(&self) -> Hints<'_> {
        Hints {
            provider: &self.provider,
            endpoint: if self.connected { FI_EP_MSG } else { FI_EP_RDM },
            caps: if self.traits.direct_access { FI_MSG | FI_RMA } else { FI_MSG },
            shared_receive: self.connected && !self.traits.own_receives,
            send_queue: self.traits.queue_size,
            receive_queue: self.traits.queue_size,
            ..Hints::default()
        }
    }

    fn query(&self, source: Option<(&str, &str)>, domain: &str) -> Result<Vec<Info>> {
        let mut found = Info::find(self.library, &Hints { source, domain, ..self.hints() })?;
        // libfabric also offers the provider under layers that were not asked for.
        found.retain(|info| info.provider_name().eq_ignore_ascii_case(&self.provider));
        found.retain(|info| self.traits.fabric.is_none_or(|name| info.fabric_name() == name));
        let shunned = self.traits.shunned_domains;
        found.retain(|info| !shunned.is_some_and(|end| info.domain_name().ends_with(end)));
        Ok(found)
    }

    fn missing(&self) -> Error {
        let (why, remedy) = match std::env::var("FI_PROVIDER") {
            Ok(filter) if !present().contains(&self.provider) => {
                (format!("FI_PROVIDER is {filter:?}"), "unset it, or add this provider to it")
            }
            _ if self.traits.rdma => diagnosis::rdma(Path::new("/")),
            _ if self.traits.shared_memory => (
                "/dev/shm is missing or nearly full, or libfabric lacks the provider".into(),
                "make room there, or use shm://, which takes none",
            ),
            _ => (
                format!("this host has {}", list(present().iter().map(String::as_str))),
                "`fi_info -l` lists the providers that libfabric was built with",
            ),
        };
        let (major, minor) = self.library.version;
        let (provider, kind) = (&self.provider, self.endpoint_type());
        let cause = format!("libfabric {major}.{minor} offers no {provider} ({kind}): {why}");
        Error::new(ErrorKind::Unavailable, cause).with_remedy(remedy)
    }

    fn endpoint_type(&self) -> &'static str {
        if self.connected { "MSG" } else { "RDM" }
    }

    fn domains(&self) -> String {
        list(self.offers.iter().map(Info::domain_name))
    }

    pub fn describe(&self) -> String {
        format!("{} ({}) on {}", self.provider, self.endpoint_type(), self.domains())
    }

    /// Whether the provider's addresses are IP addresses and ports.
    pub fn has_sockets(&self) -> bool {
        self.offers.iter().any(Info::has_socket_addresses)
    }

    /// The domain that has the local address `source`, and the name `domain`, where given.
    pub fn find(&self, source: Option<SocketAddr>, domain: Option<&str>) -> Result<Info> {
        let node = source.map(crate::sockaddr::node);
        let found = self.query(node.as_deref().map(|node| (node, "0")), domain.unwrap_or(""))?;
        let mut found = found.into_iter().filter(|info| {
            domain.is_none_or(|name| info.domain_name() == name)
                && (source.is_none() || info.has_socket_addresses())
        });
        let Some(first) = found.next() else {
            let named = domain.map_or(String::new(), |name| format!(" named {name}"));
            let at = node.map_or(String::new(), |node| format!(" with the address {node}"));
            let cause = format_args!("the {} provider has no domain{named}{at}", self.provider);
            let remedy = format!("use a local address on one of: {}", self.domains());
            return Err(Error::new(ErrorKind::InvalidAddress, cause).with_remedy(remedy));
        };
        // Receives are posted to one card, so one listener cannot serve several.
        if first.needs_registration()
            && source.is_some_and(|source| source.ip().is_unspecified())
            && found.any(|other| other.domain_name() != first.domain_name())
        {
            let cause = format!("this host has several cards: {}", self.domains());
            return Err(Error::new(ErrorKind::InvalidAddress, cause)
                .with_remedy("listen on the address of one, or on each in turn"));
        }
        Ok(first)
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
