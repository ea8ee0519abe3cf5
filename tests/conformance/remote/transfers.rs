//! What is read and written is what was asked for.

use std::io::Write;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use netio::ErrorKind;

use super::*;

/// Around the limits of a frame's head, of rxm's protocols, of a page and of a transfer.
const SIZES: [usize; 13] = [
    0,
    1,
    64,
    400,
    401,
    4 * KIB,
    16 * KIB + 1,
    128 * KIB + 1,
    256 * KIB - 1,
    256 * KIB,
    256 * KIB + 1,
    MIB + 1,
    SPAWNED_LEN - 13,
];

#[test]
fn every_size_is_read_and_written_between_processes(on: &Scheme) {
    let (child, address, handle) = spawn_owner(on);
    let net = on.start(config());
    // The first operation is made before the link is up.
    let mut sender = net.connect(address, |_| {}).unwrap();
    let (peer, mut model) = (sender.peer().clone(), payload(0, SPAWNED_LEN).to_vec());
    for (offset, len) in SIZES.into_iter().enumerate() {
        assert!(read(&peer, &handle, offset, len).as_slice() == &model[offset..][..len]);
        write(&peer, &handle, offset + 1, len as u64, len);
        model[offset + 1..][..len].copy_from_slice(payload(len as u64, len));
    }
    assert!(read(&peer, &handle, 0, SPAWNED_LEN).as_slice() == model);

    let (counters, sum) = (peer.counters(), SIZES.iter().sum::<usize>() as u64);
    assert_eq!((counters.written_bytes, counters.read_bytes), (sum, sum + SPAWNED_LEN as u64));
    let moved = counters.written_bytes + counters.read_bytes;
    assert_eq!(counters.direct_bytes, if on.is_direct() { moved } else { 0 });
    assert_eq!(sender.close(patience()).unwrap().accepted, 0);
    child.finish();
}

#[test]
fn a_read_fills_only_its_range_of_the_buffer(on: &Scheme) {
    let pair = on.pair(config());
    let exposed = pair.expose(1, MIB, Access::Read);
    let buffer = region_of(payload(2, MIB)).split_off(10).unwrap();
    let (outcome, buffer) = finish(pair.owner().read(&exposed.handle(), 7, buffer, 90..300_090));
    outcome.into_result().unwrap();
    let mut expected = payload(2, MIB).to_vec();
    expected[100..300_100].copy_from_slice(&payload(1, MIB)[7..300_007]);
    assert!(buffer.as_slice() == &expected[10..]);
}

#[test]
fn both_ends_read_and_write_at_once_among_large_messages(on: &Scheme) {
    let mut pair = on.pair(config());
    let (back, rounds, len) = (pair.peer.clone(), volume(12).max(3), 300 * KIB);
    let sides = [(&pair.far, pair.owner().clone()), (&pair.near, back)].map(|(net, peer)| {
        let source = net.expose(region_of(payload(1, len)), Access::Read).unwrap();
        (peer, source, net.expose(Region::new(rounds * len).unwrap(), Access::Write).unwrap())
    });
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    for round in 0..rounds as u64 {
        for (peer, source, sink) in &sides {
            reads.push(peer.read(&source.handle(), 0, Region::new(len).unwrap(), ..));
            writes.push(peer.write(&sink.handle(), round * len as u64, payload_span(round, len)));
        }
        pair.sender.send(round, payload(round, MIB), patience()).unwrap();
        check_messages(&pair.receiver, round, 1, |_| MIB);
    }
    for (outcome, buffer) in reads.into_iter().map(finish) {
        outcome.into_result().unwrap();
        assert!(buffer.as_slice() == payload(1, len));
    }
    writes.into_iter().for_each(|write| finish(write).into_result().unwrap());
    for (_, _, sink) in &sides {
        assert!(contents(sink).chunks(len).zip(0..).all(|(got, n)| got == payload(n, len)));
    }
}

#[test]
fn each_notice_comes_once_and_after_its_data(on: &Scheme) {
    let (pair, (tell, notices)) = (on.pair(config()), mpsc::channel());
    let (count, len) = (volume(2000).max(300), 1000);
    let region = Region::new(count * len).unwrap();
    let exposed =
        pair.far.expose_with(region, Access::Write, move |it| tell.send(it).unwrap()).unwrap();
    let start = |n| {
        let (peer, handle) = (pair.owner(), exposed.handle());
        peer.write_and_notify(&handle, n * len as u64, payload_span(n, len), n)
    };
    let writes = Vec::from_iter((0..count as u64).map(start));
    let (writer, mut seen) = (pair.peer.clone(), vec![false; count]);
    for _ in 0..count {
        let notice = notices.recv_timeout(patience()).unwrap();
        let (number, mut got) = (notice.value as usize, vec![0; len]);
        assert_eq!((&notice.peer, notice.offset, notice.len), (&writer, number * len, len));
        exposed.read(notice.offset, &mut got).unwrap();
        assert!(got == payload(notice.value, len));
        assert!(!std::mem::replace(&mut seen[number], true));
    }
    writes.into_iter().for_each(|write| finish(write).into_result().unwrap());
    write(pair.owner(), &exposed.handle(), 0, 0, len);
    drop(exposed);
    assert_eq!(notices.recv_timeout(patience()).unwrap_err(), mpsc::RecvTimeoutError::Disconnected);
}

#[test]
fn a_source_is_free_at_the_outcome_even_behind_an_untaken_message(on: &Scheme) {
    let mut pair = on.pair(config());
    let (exposed, mut source) = (pair.expose(0, MIB, Access::Write), Region::new(MIB).unwrap());
    pair.sender.send(0, payload(0, 64), patience()).unwrap();
    pair.sender.flush();
    for round in 1..=8 {
        source.as_mut_slice().unwrap().fill(round);
        let write = pair.owner().write(&exposed.handle(), 0, source.span(..).unwrap());
        finish(write).into_result().unwrap();
    }
    assert!(contents(&exposed) == vec![8; MIB]);
    assert_eq!(pair.owner().counters().delivered, 0);
    check_messages(&pair.receiver, 0, 1, |_| 64);
}

#[test]
fn the_owner_can_update_a_region_that_peers_only_read(on: &Scheme) {
    let pair = on.pair(config());
    let exposed = pair.expose(0, MIB, Access::Read);
    for number in 0..3 {
        assert!(read(pair.owner(), &exposed.handle(), 0, MIB).as_slice() == payload(number, MIB));
        eventually("no frame borrows the region", || {
            let outcome = exposed.write(0, payload(number + 1, MIB));
            outcome.map_err(|error| assert_eq!(error.kind(), ErrorKind::InUse)).is_ok()
        });
    }
}

#[test]
fn a_mapped_file_is_read_and_written(on: &Scheme) {
    let (pair, mut file) = (on.pair(config()), tempfile::NamedTempFile::new().unwrap());
    file.write_all(payload(1, MIB)).unwrap();
    // SAFETY: the file is this test's, and has one mapping at a time.
    let map = |writable| unsafe { Region::map_file(file.as_file(), writable) }.unwrap();
    let error = pair.far.expose(map(false), Access::ReadWrite).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);

    let exposed = pair.far.expose(map(false), Access::Read).unwrap();
    assert!(read(pair.owner(), &exposed.handle(), 0, MIB).as_slice() == payload(1, MIB));
    assert_eq!(exposed.write(0, b"x").unwrap_err().kind(), ErrorKind::InvalidInput);
    drop(finish(exposed.revoke()));

    let exposed = pair.far.expose(map(true), Access::ReadWrite).unwrap();
    write(pair.owner(), &exposed.handle(), 0, 2, MIB);
    drop(finish(exposed.revoke()));
    assert!(std::fs::read(file.path()).unwrap() == payload(2, MIB));
}

#[test]
fn a_result_can_be_awaited_polled_or_passed_to_a_callback(on: &Scheme) {
    struct Unpark(mpsc::Sender<()>);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (owner, mut holder) = (on.start(config()), on.reactor(config()));
    let listener = owner.listen(on.url(), |_| {}).unwrap();
    let exposed = owner.expose(Region::new(192).unwrap(), Access::Write).unwrap();
    let sender = holder.connect(listener.address(), |_| {}).unwrap();
    let [mut awaited, mut polled, passed] =
        [0, 1, 2].map(|n| sender.peer().write(&exposed.handle(), n * 64, payload_span(n, 64)));
    let ((wake, woken), (tell, told)) = (mpsc::channel(), mpsc::channel());
    let waker = Waker::from(Arc::new(Unpark(wake)));
    let mut poll = || Pin::new(&mut awaited).poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending() && polled.try_take().is_none());
    assert_eq!(polled.wait(patience()).unwrap_err().kind(), ErrorKind::WouldDeadlock);
    passed.then(move |outcome| tell.send(outcome).unwrap());

    let mut run_until = |what, holds: &mut dyn FnMut() -> bool| {
        eventually(what, || (holder.poll(millis(1)), holds()).1);
    };
    run_until("the task is woken", &mut || woken.try_recv().is_ok());
    assert!(matches!(poll(), Poll::Ready(Outcome::Done)));
    run_until("the write is done", &mut || matches!(polled.try_take(), Some(Outcome::Done)));
    run_until("the callback runs", &mut || matches!(told.try_recv(), Ok(Outcome::Done)));
    assert!(contents(&exposed) == [0, 1, 2].map(|n| payload(n, 64)).concat());
}

#[test]
fn closing_a_link_finishes_its_operations_and_refuses_later_ones(on: &Scheme) {
    let (mut pair, len) = (on.pair(config()), 512 * KIB);
    let exposed = pair.expose(9, 8 * len, Access::ReadWrite);
    let (peer, handle) = (pair.owner().clone(), exposed.handle());
    let writes = [0, 1, 2, 3].map(|n| peer.write(&handle, n * len as u64, payload_span(n, len)));
    let last = peer.read(&handle, 7 * len as u64, Region::new(len).unwrap(), ..);
    pair.sender.close(patience()).unwrap();
    writes.into_iter().for_each(|write| finish(write).into_result().unwrap());
    assert!(finish(last).1.as_slice() == &payload(9, 8 * len)[7 * len..]);
    let late = refusal(finish(peer.write(&handle, 0, payload_span(5, len))));
    assert_eq!(late.kind(), ErrorKind::Closed);
    let region = finish(exposed.revoke());
    assert!(region.as_slice()[..4 * len] == [0, 1, 2, 3].map(|n| payload(n, len)).concat());
}
