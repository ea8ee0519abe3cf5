//! Every operation ends, once, whatever becomes of the connection or the peer.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};

use netio::ErrorKind;

use super::*;

#[test]
fn no_write_is_replayed_on_a_resume(on: &Scheme) {
    const COUNT: usize = 12;
    const LEN: usize = 1100 * KIB;
    let (holder, switch) = breaker::start(on);
    let mut pair = breaker::pair(on, holder, on.start(config()));
    // The owner takes each write out at its notice, so a replay would show.
    let (slot, taken) = (Arc::new(OnceLock::<Exposed>::new()), Arc::new(Mutex::new(Vec::new())));
    let (theirs, record) = (Arc::downgrade(&slot), taken.clone());
    let take = move |notice: netio::remote::Notice| {
        let (slot, mut got) = (theirs.upgrade().unwrap(), vec![0; LEN]);
        slot.get().unwrap().read(notice.offset, &mut got).unwrap();
        slot.get().unwrap().write(notice.offset, &vec![0; LEN]).unwrap();
        record.lock().unwrap().push((notice.value, got == payload(notice.value, LEN)));
    };
    let region = Region::new((COUNT + 1) * LEN).unwrap();
    let exposed = slot.get_or_init(|| pair.far.expose_with(region, Access::Write, take).unwrap());
    let peer = pair.owner().clone();
    let start =
        |n| peer.write_and_notify(&exposed.handle(), n * LEN as u64, payload_span(n, LEN), n);

    switch.fuse.store(4 * LEN + LEN / 2, Ordering::SeqCst);
    let writes = Vec::from_iter((0..COUNT as u64).map(start));
    let mut outcomes = Vec::from_iter(writes.into_iter().map(finish));
    pass_one(&mut pair.sender, &pair.receiver, 0);
    assert!(peer.counters().resumes > 0);
    outcomes.push(finish(start(COUNT as u64)));
    pass_one(&mut pair.sender, &pair.receiver, 1);

    let (left, taken) = (contents(exposed), taken.lock().unwrap());
    for ((outcome, left), number) in outcomes.iter().zip(left.chunks(LEN)).zip(0..) {
        let notices = Vec::from_iter(taken.iter().filter(|(value, _)| *value == number));
        match outcome {
            Outcome::Done => assert!(notices == [&(number, true)] && left == vec![0; LEN]),
            // Frames are resent and told from their duplicates, so only a provider loses track.
            Outcome::Unknown(_) if on.is_direct() => assert!(notices.is_empty()),
            other => panic!("write {number} was {other:?}"),
        }
    }
    assert!(matches!(outcomes[COUNT], Outcome::Done));
    assert!(switch.transferred.load(Ordering::SeqCst) <= (COUNT + 1) * LEN);
}

#[test]
fn a_read_that_is_done_across_a_resume_is_whole(on: &Scheme) {
    let ((holder, near), (owner, far)) = (breaker::start(on), breaker::start(on));
    let (mut pair, len) = (breaker::pair(on, holder, owner), 1100 * KIB);
    let exposed = pair.expose(1, len, Access::Read);
    // The bytes are posted by the holder if it reads directly, and otherwise by the owner.
    if on.is_direct() { near } else { far }.fuse.store(3 * len + len / 2, Ordering::SeqCst);
    let start = || pair.owner().read(&exposed.handle(), 0, Region::new(len).unwrap(), ..);
    for (outcome, buffer) in [(); 10].map(|()| start()).map(finish) {
        match outcome {
            Outcome::Done => assert!(buffer.as_slice() == payload(1, len)),
            Outcome::Unknown(_) if on.is_direct() => {}
            other => panic!("a read was {other:?}"),
        }
    }
    pass_one(&mut pair.sender, &pair.receiver, 0);
    assert!(pair.owner().counters().resumes > 0);
    assert!(read(pair.owner(), &exposed.handle(), 0, len).as_slice() == payload(1, len));
    assert!(finish(exposed.revoke()).as_slice() == payload(1, len));
}

#[test]
fn every_operation_ends_and_returns_its_memory_when_the_owner_is_killed(on: &Scheme) {
    let (child, address, handle) = spawn_owner(on);
    let net = on.start(impatient());
    let ((sender, _inbox), source) = (connect(&net, &address), region_of(payload(1, MIB)));
    let peer = sender.peer();
    read(peer, &handle, 0, 64);
    child.freeze();
    let start = || {
        let write = peer.write(&handle, 0, source.span(..).unwrap());
        (write, peer.read(&handle, 0, Region::new(MIB).unwrap(), ..))
    };
    let is_rdma = on.name().contains("verbs");
    let pending = if is_rdma {
        // The device serves a region by itself, for as long as its process exists.
        assert!(read(peer, &handle, 0, 64).as_slice() == &payload(0, SPAWNED_LEN)[..64]);
        child.kill();
        [(); 12].map(|()| start())
    } else {
        let mut pending = [(); 12].map(|()| start());
        assert_eq!(pending[0].0.wait(millis(100)).unwrap_err().kind(), ErrorKind::TimedOut);
        child.kill();
        pending
    };
    let outcomes = pending.map(|(write, read)| [finish(write), finish(read).0]);
    let (first, last) = (&outcomes[0][0], &outcomes[11][0]);
    assert!(is_rdma || matches!(first, Outcome::Unknown(_)), "{first:?}");
    assert!(matches!(last, Outcome::Refused(_)), "{last:?}");
    assert!(outcomes.as_flattened().iter().all(|outcome| !matches!(outcome, Outcome::Done)));
    assert!(!source.is_lent());
}

#[test]
fn a_holder_outlives_an_owner_that_freezes_in_the_middle_of_an_answer(on: &Scheme) {
    if on.is_verbs() {
        skip("a device answers for a frozen owner");
    }
    let (child, address, handle) = spawn_owner(on);
    let net = on.start(impatient());
    let (sender, _inbox) = connect(&net, &address);
    read(sender.peer(), &handle, 0, 64);
    child.freeze();
    let start = || sender.peer().read(&handle, 0, Region::new(SPAWNED_LEN).unwrap(), ..);
    let reads = [(); 4].map(|()| start());
    // The owner answers while the holder's reactor is held, until the sockets are full.
    let (report, frozen) = std::sync::mpsc::channel();
    let _hold = net.after(millis(50), move || {
        child.thaw();
        std::thread::sleep(millis(200));
        child.freeze();
        report.send(child).unwrap();
    });
    let _child = frozen.recv_timeout(patience()).unwrap();
    let outcomes = reads.map(|read| finish(read).0);
    assert!(!matches!(outcomes[3], Outcome::Done), "{outcomes:?}");

    let (child, address, handle) = spawn_owner(on);
    let (sender, _inbox) = connect(&net, &address);
    let start = || sender.peer().read(&handle, 0, Region::new(SPAWNED_LEN).unwrap(), ..);
    for (outcome, buffer) in [(); 4].map(|()| start()).map(finish) {
        outcome.into_result().unwrap();
        assert!(buffer.as_slice() == payload(0, SPAWNED_LEN));
    }
    child.finish();
}

#[test]
fn an_owner_can_close_under_a_busy_holder(on: &Scheme) {
    let pair = on.pair(config());
    let exposed = pair.expose(1, MIB, Access::Read);
    let (peer, handle) = (pair.owner().clone(), exposed.handle());
    read(&peer, &handle, 0, MIB);
    let reader = std::thread::spawn(move || {
        let start = || peer.read(&handle, 0, Region::new(MIB).unwrap(), ..);
        let mut next = start();
        loop {
            let (outcome, buffer) = finish(std::mem::replace(&mut next, start()));
            match outcome {
                Outcome::Done => assert!(buffer.as_slice() == payload(1, MIB)),
                outcome => return refusal(outcome),
            }
        }
    });
    pair.peer.close(patience()).unwrap();
    assert_eq!(reader.join().unwrap().kind(), ErrorKind::Closed);
    finish(exposed.revoke());
}
