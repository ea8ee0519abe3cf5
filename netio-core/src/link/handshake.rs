//! Agreeing on terms, and proving the shared key.

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::config::{Config, Key, MIN_PEER_TIMEOUT, PAGE_SIZES};
use crate::error::{Error, ErrorKind};
use crate::time::{MILLISECOND, Nanos, nanos};
use crate::wire::greeting::{Greeting, Offer, Proof, Service, VERSION};
use crate::wire::header::Kind;

/// What two ends have agreed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub page_size: usize,
    pub max_message: usize,
    /// The shorter peer timeout, which sets the pace of heartbeats.
    pub timeout: Nanos,
    pub peer_only_sends: bool,
}

impl Terms {
    /// A frame for a peer that gives no credit would keep both ends from ever closing.
    pub fn check_peer_receives(&self) -> Result<(), Error> {
        if !self.peer_only_sends {
            return Ok(());
        }
        let error = Error::new(ErrorKind::InvalidInput, "the peer only sends on this link");
        Err(error.with_remedy("have the peer open it with `connect`"))
    }
}

pub(crate) struct Handshake {
    pub ours: Greeting,
    pub theirs: Greeting,
    pub dials: bool,
    key: Option<Key>,
}

impl Handshake {
    /// `ours` has its id, nonce, service, page size and introduction; the rest is from `config`.
    pub fn new(mut ours: Greeting, dials: bool, config: &Config) -> Handshake {
        let offer = &mut ours.offer;
        offer.newest_version.set(VERSION);
        offer.oldest_version.set(VERSION);
        offer.max_message.set(config.max_message as u32);
        offer.timeout_ms.set(config.peer_timeout.as_millis() as u32);
        offer.flags |= if config.key.is_some() { Offer::KEYED } else { 0 };
        Handshake { ours, theirs: Greeting::default(), dials, key: config.key.clone() }
    }

    /// The terms, or why there can be none, in words that suit both ends.
    pub fn agree(&self) -> Result<Terms, String> {
        let (dialer, listener) = self.by_role();
        let (dialer, listener) = (&dialer.offer, &listener.offer);
        if dialer.oldest_version.max(listener.oldest_version)
            > dialer.newest_version.min(listener.newest_version)
        {
            let (theirs, ours) = (listener.newest_version, dialer.newest_version);
            return Err(format!("the listener speaks wire version {theirs} and its peer {ours}"));
        }
        if dialer.service != listener.service {
            let [serves, wants] =
                [listener, dialer].map(|offer| Service(offer.service.get()).name());
            return Err(format!("the listener serves {serves}, and its peer asked for {wants}"));
        }
        match (listener.has(Offer::KEYED), dialer.has(Offer::KEYED)) {
            (true, false) => {
                return Err("the listener needs a shared key, and its peer has none".into());
            }
            (false, true) => {
                return Err("the listener has no shared key, and its peer needs one".into());
            }
            _ => {}
        }
        let terms = Terms {
            page_size: dialer.page_size.min(listener.page_size).get() as usize,
            max_message: dialer.max_message.min(listener.max_message).get() as usize,
            timeout: Nanos::from(dialer.timeout_ms.min(listener.timeout_ms).get()) * MILLISECOND,
            peer_only_sends: self.theirs.offer.has(Offer::ONLY_SENDS),
        };
        if !PAGE_SIZES.contains(&terms.page_size) || terms.timeout < nanos(MIN_PEER_TIMEOUT) {
            return Err("the page size or the peer timeout is out of range".into());
        }
        Ok(terms)
    }

    fn by_role(&self) -> (&Greeting, &Greeting) {
        if self.dials { (&self.ours, &self.theirs) } else { (&self.theirs, &self.ours) }
    }

    /// Covers both greetings, with their fresh nonces, so a recording is of no use elsewhere.
    fn mac(&self, kind: Kind, attempt: u64, reply: &[u8]) -> Hmac<Sha256> {
        let (dialer, listener) = self.by_role();
        let mut transcript = vec![kind as u8];
        transcript.extend(attempt.to_le_bytes());
        dialer.write(reply, &mut transcript);
        listener.write(&[], &mut transcript);
        let key = self.key.as_ref().map_or(&[][..], |key| &key.0);
        Hmac::new_from_slice(key).expect("HMAC takes any key").chain_update(transcript)
    }

    pub fn prove(&self, kind: Kind, attempt: u64, reply: &[u8]) -> Proof {
        self.mac(kind, attempt, reply).finalize().into_bytes().into()
    }

    pub fn verify(&self, kind: Kind, attempt: u64, reply: &[u8], proof: &Proof) -> bool {
        self.mac(kind, attempt, reply).verify_slice(proof).is_ok()
    }
}
