//! One-sided reads and writes.

mod bad_input;
mod breaker;
mod faults;
mod revoking;
mod transfers;

use netio::remote::{Access, Exposed, Outcome, Pending, RegionHandle};
use netio::{Address, Config, Error, Peer, Region};

use crate::harness::*;

/// The near end holds the handles, and the far end owns the regions.
impl Pair {
    fn owner(&self) -> &Peer {
        self.sender.peer()
    }

    /// Exposes the bytes of message `number`.
    fn expose(&self, number: u64, len: usize, access: Access) -> Exposed {
        self.far.expose(region_of(payload(number, len)), access).unwrap()
    }
}

/// Checks that no connection was dropped. Frames that `shuffle` holds back can count as a resume.
#[track_caller]
fn check_unbroken(on: &Scheme, peer: &Peer) {
    assert!(peer.counters().resumes == 0 || on.name() == "shuffle");
}

#[track_caller]
fn finish<T: Send + 'static>(mut pending: Pending<T>) -> T {
    pending.wait(patience()).unwrap()
}

#[track_caller]
fn read(peer: &Peer, from: &RegionHandle, offset: usize, len: usize) -> Region {
    let (outcome, region) = finish(peer.read(from, offset as u64, Region::new(len).unwrap(), ..));
    outcome.into_result().unwrap();
    region
}

/// Writes the bytes of message `number`.
#[track_caller]
fn write(peer: &Peer, to: &RegionHandle, offset: usize, number: u64, len: usize) {
    finish(peer.write(to, offset as u64, payload_span(number, len))).into_result().unwrap();
}

#[track_caller]
fn refusal(outcome: Outcome) -> Error {
    match outcome {
        Outcome::Refused(error) => error,
        other => panic!("it should have been refused, but was {other:?}"),
    }
}

fn contents(exposed: &Exposed) -> Vec<u8> {
    let mut bytes = vec![0; exposed.len()];
    exposed.read(0, &mut bytes).unwrap();
    bytes
}

fn to_text(handle: RegionHandle) -> String {
    handle.to_bytes().map(|byte| format!("{byte:02x}")).concat()
}

fn from_text(text: &str) -> RegionHandle {
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    RegionHandle::from_bytes(&Vec::from_iter((0..text.len()).step_by(2).map(byte))).unwrap()
}

/// Settings under which a silent peer is soon given up.
fn impatient() -> Config {
    config_with(|config| config.peer_timeout = millis(2000))
}

const SPAWNED_LEN: usize = 5 * MIB;

/// A process that exposes the bytes of message 0 for reading and writing.
fn spawn_owner(on: &Scheme) -> (Child, Address, RegionHandle) {
    let child = on.spawn(on.url(), |on, url| {
        let net = on.start(config());
        let listener = net.listen(url, |_| {}).unwrap();
        let exposed = net.expose(region_of(payload(0, SPAWNED_LEN)), Access::ReadWrite).unwrap();
        say(listener.address());
        say(to_text(exposed.handle()));
        hear();
    });
    let (address, handle) = (child.hear().parse().unwrap(), from_text(&child.hear()));
    (child, address, handle)
}
