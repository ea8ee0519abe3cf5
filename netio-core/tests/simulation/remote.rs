//! Reads and writes of the far host's memory, among a link's messages.

use fastrand::Rng;
use netio_core::remote::{Access, Exposed, Outcome, Pending, RegionHandle};
use netio_core::{ErrorKind, Peer, Reactor, Region};

use crate::ledger::NOISE;
use crate::world::Stage;

const SIZE: usize = 6000;

fn noise() -> Region {
    let mut region = Region::new(SIZE).unwrap();
    region.as_mut_slice().unwrap().copy_from_slice(&NOISE[..SIZE]);
    region
}

/// Writes put back what is there, so a read shows any that went astray.
pub fn expose(reactor: &Reactor) -> Exposed {
    reactor.expose(noise(), Access::ReadWrite).unwrap()
}

/// One end's operations that have no outcome yet.
#[derive(Debug, Default)]
pub struct Operations {
    pub target: Option<RegionHandle>,
    reads: Vec<(usize, Pending<(Outcome, Region)>)>,
    writes: Vec<Pending<Outcome>>,
    /// One failed, and not because the link was closing.
    pub failed: bool,
}

impl Operations {
    pub fn start(&mut self, rng: &mut Rng, peer: &Peer) {
        let Some(target) = &self.target else { return };
        let start = rng.usize(..SIZE);
        let len = rng.usize(1..=SIZE - start);
        if rng.bool() {
            let read = peer.read(target, start as u64, Region::new(len).unwrap(), ..);
            self.reads.push((start, read));
        } else {
            let from = noise();
            self.writes.push(peer.write(
                target,
                start as u64,
                from.span(start..start + len).unwrap(),
            ));
        }
    }

    pub fn collect(&mut self, stage: &Stage, host: usize) {
        let mut succeeded = |outcome: Outcome| {
            let error = outcome.into_result().err();
            stage.count(host, if error.is_none() { "remote done" } else { "remote failed" });
            self.failed |= error.as_ref().is_some_and(|error| error.kind() != ErrorKind::Closed);
            error.is_none()
        };
        self.writes.retain_mut(|write| write.try_take().map(&mut succeeded).is_none());
        self.reads.retain_mut(|(start, read)| {
            let Some((outcome, region)) = read.try_take() else { return true };
            let is_right = NOISE[*start..].starts_with(region.as_slice());
            assert!(!succeeded(outcome) || is_right, "a read gave the wrong bytes");
            false
        });
    }

    pub fn are_over(&self) -> bool {
        self.reads.is_empty() && self.writes.is_empty()
    }
}
