//! Feeds both ends of an exchange whatever a peer might send.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use super::wire::RECORD;
use super::{Access, Exchange, LinkContext, Outcome, RegionHandle, RemoteQueue};
use crate::address::Address;
use crate::backend::direct::{DirectAccess, Grant, Transfer};
use crate::backend::{Backend, Body, Channel, Completion, Origin, Port, Refusal};
use crate::config::Config;
use crate::error::{Result, SendError};
use crate::memory::Region;
use crate::reactor::Reactor;

const LEN: usize = 2000;
const PAGE: usize = 1024;

/// Sends nothing, and keeps what it is given.
#[derive(Default)]
struct Mute {
    granted: Vec<DirectAccess>,
    transfers: Vec<Transfer>,
}

impl Backend for Mute {
    fn listen(&mut self, _: &Address) -> Result<(Port, Address)> {
        Err(SendError::Closed.into())
    }
    fn close(&mut self, _: Port) {}
    fn connect(&mut self, _: &Address) -> Result<Channel> {
        Ok(Channel(0))
    }
    fn accept(&mut self, _: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        Err(SendError::Closed.into())
    }
    fn disconnect(&mut self, _: Channel) {}
    fn send(&mut self, _: Channel, _: &[u8], _: Option<&Body>) -> Result<(), Refusal> {
        Ok(())
    }
    fn grant(&mut self, _: Channel, access: DirectAccess) -> Result<Grant> {
        self.granted.push(access);
        Ok(Grant { address: 0, key: 0 })
    }
    fn withdraw(&mut self, id: u64, _: bool) {
        self.granted.retain(|access| access.id() != id);
    }
    fn transfer(&mut self, _: Channel, transfer: Transfer) -> Result<(), Refusal> {
        self.transfers.push(transfer);
        Ok(())
    }
    fn poll(&mut self, _: &mut Vec<Completion>) -> bool {
        false
    }
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
    fn sleep_limit(&mut self) -> Option<Duration> {
        None
    }
}

/// Takes any bytes as a handle, and as a series of steps. A step is one byte that says what happens
/// at our end, one that gives a length of data, and a record, whose first key byte picks a real key.
pub fn fuzz(bytes: &[u8]) {
    if let Ok(handle) = RegionHandle::from_bytes(bytes) {
        assert_eq!(RegionHandle::from_bytes(&handle.to_bytes()).unwrap(), handle);
    }
    play(bytes);
}

/// Returns how many of our four operations were done.
fn play(bytes: &[u8]) -> usize {
    let config = Config { page_size: PAGE, pool_size: 64 * PAGE, ..Config::default() };
    let opener = Box::new(|_: &crate::backend::Context<'_>| Ok(Box::<Mute>::default() as _));
    let reactor = Reactor::simulated(config, opener, Arc::default()).unwrap();
    let sender = reactor.connect("tcp://127.0.0.1:1", |_| {}).unwrap();
    let peer = sender.peer();

    // The writable region lies between two that must never change.
    let mut readable = Region::new(3 * LEN).unwrap();
    let mut writable = readable.split_off(LEN).unwrap();
    let source = writable.split_off(LEN).unwrap();
    let readable = reactor.expose(readable, Access::Read).unwrap();
    let mut writable = Some(reactor.expose(writable, Access::ReadWrite).unwrap());
    let handles = [readable.handle(), writable.as_ref().unwrap().handle()];
    let reads = [8, LEN].map(|len| peer.read(&handles[1], 0, Region::new(len).unwrap(), ..));
    let span = source.span(..).unwrap();
    let writes = [peer.write(&handles[1], 0, span), peer.write_and_notify(&handles[1], 0, span, 1)];

    let mut backend = Mute::default();
    let (mut exchange, mut notices) = (Exchange::default(), Vec::new());
    let (mut channel, mut closing, mut unanswerable, mut revocation) = (0, false, None, None);
    for (step, now) in bytes.chunks_exact(2 + RECORD).zip((0..).step_by(200_000_000)) {
        match step[0] & 31 {
            1..4 => backend.transfers.drain(..).for_each(Transfer::confirm),
            4 => drop(backend.transfers.pop()),
            5 => drop(backend.granted.pop()),
            6 => channel += 1,
            7 => closing = true,
            8 => revocation = revocation.or(writable.take().map(|exposed| exposed.revoke())),
            9 => (closing, unanswerable) = (true, Some(SendError::Closed.into())),
            _ => {}
        }
        let mut link = LinkContext {
            now,
            peer,
            backend: &mut backend,
            channel: Some(Channel(channel)),
            exposures: &reactor.0.registry.exposures,
            give_notice: &mut |region, notice| notices.push((region, notice)),
            page_size: PAGE,
            direct: bytes.len() % 2 == 1,
            closing,
            finished: false,
            unanswerable: unanswerable.clone(),
        };
        channel += u64::from(exchange.advance(&mut link).is_err());
        for _ in 0..step[0] >> 5 {
            if exchange.has_frame() {
                let frame = exchange.next_frame(&mut link, &mut peer.0.outbox.lock(), usize::MAX);
                assert!(frame.note.len() + frame.body.len() <= RECORD + PAGE);
            }
        }
        let mut payload = step[2..].to_vec();
        if let Some(handle) = handles.get(usize::from(payload[8])) {
            payload[8..24].copy_from_slice(&handle.key);
        }
        payload.resize(RECORD + 8 * usize::from(step[1]), 0xff);
        if exchange.handle(&mut link, &payload).is_err() {
            break;
        }
    }

    exchange.withdraw(&mut backend);
    let why = SendError::Closed.into();
    RemoteQueue::of(peer).close(&why);
    exchange.end(&why);
    assert!(backend.granted.is_empty());
    drop((backend, notices));
    revocation.or(writable.map(|exposed| exposed.revoke())).unwrap().try_take().unwrap();
    assert!(readable.revoke().try_take().unwrap().as_slice() == [0; LEN]);
    assert!(source.as_slice() == [0; LEN] && !source.is_lent());
    let reads = reads.map(|mut read| read.try_take().unwrap().0);
    let outcomes = reads.into_iter().chain(writes.map(|mut write| write.try_take().unwrap()));
    outcomes.filter(|outcome| matches!(outcome, Outcome::Done)).count()
}

#[test]
fn no_records_harm_a_region_or_leave_an_operation_without_an_outcome() {
    use zerocopy::IntoBytes;

    let mut random = fastrand::Rng::with_seed(3);
    let mut done = 0;
    for round in 0..3000 {
        let mut bytes = Vec::new();
        for _ in 0..12 {
            let mut number = || random.choice([0, 8, 1024, 2000, 2001, u64::MAX]).unwrap().into();
            let record = super::wire::Record {
                offset: number(),
                len: number(),
                verb: random.choice([1, 1, 2, 3, 4, 4, 5, 6, 16, 17, 18, 19, 99]).unwrap(),
                flags: random.u8(..8),
                code: random.choice([0, 3, 3, 6]).unwrap(),
                id: random.choice([0, 0, 1]).unwrap().into(),
                key: [random.u8(..3); 16],
                ..Default::default()
            };
            bytes.extend([random.u8(..), random.choice([0, 1, 128, 250]).unwrap()]);
            bytes.extend(record.as_bytes());
        }
        bytes.resize(bytes.len() + round % 2, 0);
        done += play(&bytes);
        fuzz(&bytes[..RegionHandle::SIZE]);
    }
    assert!(done > 0, "no record was ever taken as an answer");
}
