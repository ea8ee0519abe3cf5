//! Agreeing on terms, and proving the shared key.

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::config::{Config, Key, MAX_WINDOW, MIN_PEER_TIMEOUT, PAGE_SIZES};
use crate::error::{Error, ErrorKind};
use crate::memory::{FRAME_OVERHEAD, SizeClasses};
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
    /// Both greetings have an extension, so credit is in units of buffer rather than in frames.
    pub sized_credit: bool,
    /// What our frames cost at the peer, and what its frames cost here.
    pub their_sizes: SizeClasses,
    pub our_sizes: SizeClasses,
    pub checksum: bool,
    /// Long frames and pieces travel as `Pull` frames.
    pub pulls: bool,
}

impl Terms {
    pub fn heartbeat(&self) -> Nanos {
        self.timeout / 10
    }

    /// How many frames of the agreed page size make a window. It keeps its bytes when the peer or
    /// the backend makes pages smaller, unless the peer counts credit in frames.
    pub fn frames_in_window(&self, config: &Config) -> usize {
        match self.sized_credit {
            true => (config.window * config.page_size / self.page_size).min(MAX_WINDOW),
            false => config.window,
        }
    }

    pub fn longest_frame(&self) -> usize {
        self.page_size + FRAME_OVERHEAD
    }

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
        offer.flags |= if config.checksum { Offer::CHECKSUM } else { 0 };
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
        let checksum = dialer.has(Offer::CHECKSUM) || listener.has(Offer::CHECKSUM);
        let page_size = dialer.page_size.min(listener.page_size).get() as usize;
        let buffers = self.ours.extended().zip(self.theirs.extended());
        let [our_sizes, their_sizes] = match buffers {
            Some((_, (theirs, _))) if theirs < page_size + FRAME_OVERHEAD => {
                return Err("the peer's buffers are smaller than its pages".into());
            }
            Some(((ours, _), (theirs, _))) => [ours, theirs].map(SizeClasses::dividing),
            None if self.ours.offer.has(Offer::CHECKSUM) => {
                let cause =
                    "one end asks for checksums, and the other is an older netio without them";
                return Err(format!("{cause}; upgrade it, or turn checksum off"));
            }
            None => [SizeClasses::undivided(page_size + FRAME_OVERHEAD); 2],
        };
        let terms = Terms {
            page_size,
            sized_credit: buffers.is_some(),
            their_sizes,
            our_sizes,
            checksum: checksum && buffers.is_some(),
            pulls: dialer.has(Offer::PULLS) && listener.has(Offer::PULLS) && buffers.is_some(),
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
        let extended = dialer.offer.has(Offer::EXTENDED) && listener.offer.has(Offer::EXTENDED);
        let write = if extended { Greeting::write } else { Greeting::write_unextended };
        write(dialer, reply, &mut transcript);
        write(listener, &[], &mut transcript);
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
