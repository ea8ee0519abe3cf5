//! Messages that can be checked, and ways to wait for events.

use std::ops::Range;
use std::sync::LazyLock;

use netio::{Error, Event, Inbox, Message, Page, Peer, Receiver, Region, Span, Totals};

use super::patience;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Payloads start at this many different places in the noise.
const STARTS: usize = 65_521;
const LONGEST: usize = 9 * MIB;

fn noise(len: usize) -> Region {
    let mut region = Region::new(STARTS + len).unwrap();
    fastrand::Rng::with_seed(1).fill(region.as_mut_slice().unwrap());
    region
}

/// The bytes of message `number`, up to 9 MiB. Every process computes the same.
pub fn payload(number: u64, len: usize) -> &'static [u8] {
    let (region, range) = locate(number, len);
    &region.as_slice()[range]
}

/// As [`payload`], to send without copying.
pub fn payload_span(number: u64, len: usize) -> Span<'static> {
    let (region, range) = locate(number, len);
    region.span(range).unwrap()
}

fn locate(number: u64, len: usize) -> (&'static Region, Range<usize>) {
    static SHORT: LazyLock<Region> = LazyLock::new(|| noise(64 * KIB));
    static MIDDLE: LazyLock<Region> = LazyLock::new(|| noise(MIB));
    static LONG: LazyLock<Region> = LazyLock::new(|| noise(LONGEST));
    let start = (number.wrapping_mul(7919) % STARTS as u64) as usize;
    let noise = [(64 * KIB, &SHORT), (MIB, &MIDDLE)].into_iter().find(|(most, _)| len <= *most);
    (noise.map_or(&LONG, |(_, noise)| noise), start..start + len)
}

pub fn region_of(bytes: &[u8]) -> Region {
    let mut region = Region::new(bytes.len().max(1)).unwrap();
    region.as_mut_slice().unwrap()[..bytes.len()].copy_from_slice(bytes);
    region
}

/// Checks that this is message `number`: that tag, and `payload(number, len)`.
#[track_caller]
pub fn check(message: Message<'_>, number: u64, len: usize) {
    assert_eq!((message.tag, message.data.len()), (number, len), "(tag, length)");
    assert!(message.data == payload(number, len), "message {number} of {len} bytes is corrupt");
}

/// Checks a page of a stream whose next message is `*next`, and counts on.
#[track_caller]
pub fn check_page(page: &Page, next: &mut u64, len: impl Fn(u64) -> usize) {
    for message in page {
        check(message, *next, len(*next));
        *next += 1;
    }
}

/// A queue of events.
pub trait Events {
    fn next_event(&self) -> Event;
}

impl Events for Receiver {
    #[track_caller]
    fn next_event(&self) -> Event {
        self.recv(patience()).unwrap()
    }
}

impl Events for Inbox {
    #[track_caller]
    fn next_event(&self) -> Event {
        self.recv(patience()).unwrap()
    }
}

impl Events for std::sync::mpsc::Receiver<Event> {
    #[track_caller]
    fn next_event(&self) -> Event {
        self.recv_timeout(patience()).unwrap()
    }
}

/// Waits for a page. The end of a link is a failure.
#[track_caller]
pub fn next_page(events: &impl Events) -> Page {
    loop {
        match events.next_event() {
            Event::Page(page) => return page,
            end @ (Event::Closed(..) | Event::Lost(..)) => panic!("expected a page: {end:?}"),
            _ => {}
        }
    }
}

#[track_caller]
pub fn next_connected(events: &impl Events) -> Peer {
    match events.next_event() {
        Event::Connected(peer) => peer,
        other => panic!("expected a connection: {other:?}"),
    }
}

/// Gives pages to `take` until a link ends. There is an error if it was lost.
#[track_caller]
pub fn until_end(events: &impl Events, mut take: impl FnMut(Page)) -> (Totals, Option<Error>) {
    loop {
        match events.next_event() {
            Event::Page(page) => take(page),
            Event::Closed(_, totals) => return (totals, None),
            Event::Lost(_, totals, error) => return (totals, Some(error)),
            _ => {}
        }
    }
}

/// Checks one whole stream of numbered messages, which must end cleanly, and returns its length.
#[track_caller]
pub fn check_stream(events: &impl Events, len: impl Fn(u64) -> usize) -> u64 {
    let mut next = 0;
    let (totals, error) = until_end(events, |page| check_page(&page, &mut next, &len));
    assert!(error.is_none(), "lost after {next} messages: {error:?}");
    assert_eq!(totals.received, next);
    next
}

/// Sends one whole stream of numbered messages, and closes the link.
#[track_caller]
pub fn send_stream(sender: &mut netio::Sender, count: u64, len: impl Fn(u64) -> usize) {
    for number in 0..count {
        sender.send(number, payload(number, len(number)), patience()).unwrap();
    }
    let totals = sender.close(patience()).unwrap();
    assert_eq!((totals.accepted, totals.delivered, totals.unconfirmed), (count, count, 0));
}
