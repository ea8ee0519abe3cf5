//! What each end has sent, and how much of it the other has been handed.

use std::sync::LazyLock;

use fastrand::Rng;
use netio_core::{Label, Message, Region};

use crate::Nanos;
use crate::weather::{one_in, pick};

/// Every message is a slice of this.
pub static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 1 << 20];
    Rng::with_seed(0).fill(&mut noise);
    noise
});

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub label: Label,
    start: usize,
    pub len: usize,
    pub at: Nanos,
}

impl Record {
    /// Sizes gather where the code changes course: at nothing, at a page, and at the limit.
    pub fn new(rng: &mut Rng, tag: u64, page: usize, limit: usize, at: Nanos) -> Record {
        let len = match rng.u8(..20) {
            0 => page + rng.usize(..3) - 1,
            1 => pick(rng, &[0, 1, limit, limit + 1]),
            2 => rng.usize(..=limit.min(5 * page)),
            3..8 => rng.usize(..page),
            _ => rng.usize(..100),
        };
        let status = if one_in(rng, 8) { rng.u8(..) } else { 0 };
        Record { label: Label { tag, status }, start: rng.usize(..1 << 19), len, at }
    }

    pub fn bytes(&self) -> &'static [u8] {
        &NOISE[self.start..][..self.len]
    }

    pub fn is(&self, message: &Message<'_>) -> bool {
        self.label == (message.tag, message.status).into() && self.bytes() == message.data
    }
}

/// The messages of one sender.
#[derive(Default)]
pub struct Stream {
    pub sent: Vec<Record>,
    pub handed: usize,
    /// The bytes that are sent and not handed over.
    pub backlog: usize,
    /// The end that gets them. There must not be two.
    pub receiver: Option<usize>,
}

/// A stream's number is in the tag of its messages.
#[derive(Default)]
pub struct Ledger(pub Vec<Stream>);

impl Ledger {
    pub fn open(&mut self) -> usize {
        self.0.push(Stream::default());
        self.0.len() - 1
    }

    pub fn tag(rng: &mut Rng, stream: usize) -> u64 {
        stream as u64 | if one_in(rng, 4) { rng.u64(..) << 16 } else { 0 }
    }

    pub fn sent(&mut self, stream: usize, record: Record) {
        let stream = &mut self.0[stream];
        stream.backlog += record.len;
        stream.sent.push(record);
    }

    /// Checks that the message is the next of its stream. Returns when it was sent.
    pub fn handed(&mut self, receiver: usize, message: &Message<'_>) -> Nanos {
        let stream = &mut self.0[message.tag as u16 as usize];
        assert_eq!(*stream.receiver.get_or_insert(receiver), receiver, "data changed links");
        let record = *stream.sent.get(stream.handed).expect("more arrived than was sent");
        assert!(record.is(message), "message {} should be {record:?}", stream.handed);
        stream.handed += 1;
        stream.backlog -= record.len;
        record.at
    }
}

impl std::fmt::Debug for Ledger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = self.0.iter().map(|stream| (stream.handed, stream.sent.len()));
        write!(f, "handed of sent: {:?}", counts.collect::<Vec<_>>())
    }
}

/// Copies `bytes` into a few regions, some of which adjoin.
pub fn scatter(rng: &mut Rng, mut bytes: &[u8]) -> Vec<Region> {
    let (mut rest, mut regions) = (Region::new(bytes.len() + 8).unwrap(), Vec::new());
    for left in (0..rng.usize(1..6)).rev() {
        let part;
        (part, bytes) =
            bytes.split_at(if left == 0 { bytes.len() } else { rng.usize(..=bytes.len()) });
        let mut region = rest.split_off(rng.usize(..2)).unwrap();
        rest = region.split_off(part.len()).unwrap();
        region.as_mut_slice().unwrap().copy_from_slice(part);
        regions.push(region);
    }
    regions
}
