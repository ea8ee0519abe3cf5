//! What the two ends of a link tell each other in the handshake.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::limits::{MAX_INTRODUCTION, MAX_REPLY_ADDRESS};
use crate::config::MAX_NAME;

pub(crate) const VERSION: u16 = 1;

/// Which pattern runs on a link. Both ends must name the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Service(pub u16);

impl Service {
    pub const MESSAGES: Service = Service(0);
    pub const PUBSUB: Service = Service(1);
    pub const RPC: Service = Service(2);
    pub const GROUP: Service = Service(4);
    pub const WORK: Service = Service(5);
    pub const FRAGMENTS: Service = Service(6);
    pub const COORDINATION: Service = Service(7);

    pub fn name(self) -> String {
        let name = match self {
            Service::MESSAGES => "plain messages",
            Service::PUBSUB => "publish/subscribe",
            Service::RPC => "RPC",
            Service::GROUP => "a peer group",
            Service::WORK => "work items",
            Service::FRAGMENTS => "event fragments",
            Service::COORDINATION => "the coordination of event building",
            Service(number @ 0xff00..) => return format!("user service {}", number & 0xff),
            _ => "an unknown service",
        };
        name.into()
    }
}

/// What each end says about itself, in `Hello` and `Welcome`.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Offer {
    pub newest_version: U16,
    pub oldest_version: U16,
    /// Which pattern runs on the link.
    pub service: U16,
    pub flags: U16,
    /// The link id, which is also the incarnation: no process uses one twice.
    pub id: U64,
    pub page_size: U32,
    pub max_message: U32,
    pub timeout_ms: U32,
    pub introduction_len: U16,
    pub reply_len: U16,
    pub nonce: [u8; 16],
}

impl Offer {
    pub const KEYED: u16 = 1;
    pub const ISOLATED: u16 = 2;
    /// It will never give credit.
    pub const ONLY_SENDS: u16 = 4;
    /// The greeting has an extension. If both do, credit is counted in units of buffer, and the link
    /// may carry segments and checksums.
    pub const EXTENDED: u16 = 8;
    /// It asks for checksums.
    pub const CHECKSUM: u16 = 16;
    /// It can read the bodies of frames from its peer's memory, and have its own read.
    pub const PULLS: u16 = 32;

    pub fn has(&self, flag: u16) -> bool {
        self.flags.get() & flag != 0
    }
}

/// An offer, a pattern's introduction, a reply address, and an extension.
#[derive(Clone, Debug, Default)]
pub(crate) struct Greeting {
    pub offer: Offer,
    pub introduction: Vec<u8>,
    /// As it is on the wire, so that the proof also covers what later versions append to it.
    pub extension: Vec<u8>,
}

impl Greeting {
    /// Also returns the reply address.
    pub fn parse(payload: &[u8]) -> Option<(Greeting, &[u8])> {
        let (mut offer, rest) = Offer::read_from_prefix(payload).ok()?;
        let (introduction, rest) = rest.split_at_checked(offer.introduction_len.get().into())?;
        let (reply, rest) = rest.split_at_checked(offer.reply_len.get().into())?;
        let extension = if offer.has(Offer::EXTENDED) { length_prefixed(rest)? } else { &[] };
        offer.reply_len.set(0);
        let sound = offer.id != 0
            && introduction.len() <= MAX_INTRODUCTION
            && reply.len() <= MAX_REPLY_ADDRESS;
        let greeting =
            Greeting { offer, introduction: introduction.to_vec(), extension: extension.to_vec() };
        (sound && greeting.extended().is_some() == offer.has(Offer::EXTENDED))
            .then_some((greeting, reply))
    }

    /// Adds the size of our whole buffers, and our name.
    pub fn extend(&mut self, buffer_size: usize, name: &str) {
        self.offer.flags |= Offer::EXTENDED;
        let size = (buffer_size as u32).to_le_bytes();
        self.extension = [&size[..], &[name.len() as u8], name.as_bytes()].concat();
    }

    /// What `extend` added.
    pub fn extended(&self) -> Option<(usize, &[u8])> {
        let (buffer_size, rest) = self.extension.split_first_chunk()?;
        let name = length_prefixed(rest).filter(|name| name.len() <= MAX_NAME)?;
        Some((u32::from_le_bytes(*buffer_size) as usize, name))
    }

    pub fn write(&self, reply: &[u8], out: &mut Vec<u8>) {
        self.write_unextended(reply, out);
        if self.offer.has(Offer::EXTENDED) {
            out.push(self.extension.len() as u8);
            out.extend_from_slice(&self.extension);
        }
    }

    /// The part that a peer with no extension reads.
    pub fn write_unextended(&self, reply: &[u8], out: &mut Vec<u8>) {
        let mut offer = self.offer;
        offer.introduction_len.set(self.introduction.len() as u16);
        offer.reply_len.set(reply.len() as u16);
        out.extend_from_slice(offer.as_bytes());
        out.extend_from_slice(&self.introduction);
        out.extend_from_slice(reply);
    }
}

pub(crate) type Proof = [u8; 32];

/// The payload of `Attach`. `Attached` has only the proof.
pub(crate) fn parse_attach(payload: &[u8]) -> Option<(&Proof, &[u8])> {
    let (proof, rest) = payload.split_first_chunk()?;
    Some((proof, length_prefixed(rest)?))
}

/// The bytes behind a one-byte length.
fn length_prefixed(bytes: &[u8]) -> Option<&[u8]> {
    let (len, rest) = bytes.split_first()?;
    rest.get(..usize::from(*len))
}
