//! A region that has come back is touched by nobody.

use std::collections::VecDeque;

use super::*;

const LEN: usize = 8 * MIB;

fn blank(region: &mut Region) {
    region.as_mut_slice().unwrap().fill(0);
}

fn is_blank(region: &Region) -> bool {
    region.as_slice() == vec![0; region.len()]
}

#[test]
fn revoking_under_writes_gives_each_a_true_outcome(on: &Scheme) {
    let (mut pair, count, len) = (on.pair(config()), 12, 1200 * KIB);
    for round in 0..volume(6) {
        let exposed = pair.far.expose(Region::new(count * len).unwrap(), Access::Write).unwrap();
        let start = |n| pair.owner().write(&exposed.handle(), n * len as u64, payload_span(n, len));
        let mut writes = (0..count as u64).map(start).collect::<Vec<_>>().into_iter();
        let mut outcomes = Vec::from_iter(writes.by_ref().take(round + 1).map(finish));
        let mut region = finish(exposed.revoke());
        let returned = region.as_slice().to_vec();
        blank(&mut region);
        outcomes.extend(writes.map(finish));
        for ((outcome, got), number) in outcomes.iter().zip(returned.chunks(len)).zip(0..) {
            match outcome {
                Outcome::Done => assert!(got == payload(number, len)),
                Outcome::Refused(_) => assert!(got == vec![0; len]),
                Outcome::Unknown(error) => {
                    assert!(error.cause().contains("revoked"), "{error}")
                }
            }
        }
        pass_one(&mut pair.sender, &pair.receiver, round as u64);
        assert!(is_blank(&region));
    }
    // The holder confirmed, so no endpoint had to close.
    check_unbroken(on, pair.owner());
}

#[test]
fn a_read_never_sees_what_is_written_after_the_revocation(on: &Scheme) {
    let (pair, len) = (on.pair(config()), 2 * MIB);
    let exposed = pair.expose(1, len, Access::Read);
    let start = || pair.owner().read(&exposed.handle(), 0, region_of(payload(1, len)), ..);
    let [first, rest @ ..] = [(); 8].map(|()| start());
    finish(first).0.into_result().unwrap();
    let mut region = finish(exposed.revoke());
    blank(&mut region);
    assert!(rest.into_iter().all(|read| finish(read).1.as_slice() == payload(1, len)));
}

#[test]
fn a_region_can_be_exposed_again_and_again(on: &Scheme) {
    let (pair, mut region) = (on.pair(config()), Region::new(4 * KIB).unwrap());
    for number in 0..volume(200) as u64 {
        let exposed = pair.far.expose(region, Access::Write).unwrap();
        let handle = exposed.handle();
        write(pair.owner(), &handle, 0, number, 4 * KIB);
        region = finish(exposed.revoke());
        refusal(finish(pair.owner().write(&handle, 0, payload_span(number + 1, 4 * KIB))));
        assert!(region.as_slice() == payload(number, 4 * KIB));
    }
}

/// A process that writes the whole region over and over, until a write fails.
fn spawn_writer(on: &Scheme, address: &Address, handle: RegionHandle) -> Child {
    let child = on.spawn(format!("{address} {}", to_text(handle)), |on, argument| {
        let (address, handle) = argument.split_once(' ').unwrap();
        let (net, handle) = (on.start(config()), from_text(handle));
        let sender = net.connect(address, |_| {}).unwrap();
        let start = || sender.peer().write(&handle, 0, payload_span(1, LEN));
        let mut writes = VecDeque::from([start(), start(), start()]);
        finish(writes.pop_front().unwrap()).into_result().unwrap();
        say("writing");
        while let Some(write) = writes.pop_front() {
            writes.extend(finish(write).into_result().is_ok().then(start));
        }
        say("stopped");
    });
    assert_eq!(child.hear(), "writing");
    child
}

/// `silence` stops a holder in the middle of a write, and gives it back if it may yet go on.
fn check_revocation_without_the_holder(on: &Scheme, silence: fn(Child) -> Option<Child>) {
    let mut pair = on.unlike_pair(config(), impatient());
    let kept = pair.expose(2, MIB, Access::Read);
    read(pair.owner(), &kept.handle(), 0, MIB);
    let exposed = pair.far.expose(Region::new(LEN).unwrap(), Access::Write).unwrap();
    let child = silence(spawn_writer(on, pair.receiver.address(), exposed.handle()));
    let mut region = finish(exposed.revoke());
    blank(&mut region);
    if let Some(child) = child {
        child.thaw();
        assert_eq!(child.hear(), "stopped");
        child.finish();
    }

    // The other link survives the closing of an endpoint that it shared, and so does its handle.
    pair.sender.send(0, payload(0, 64), patience()).unwrap();
    pair.sender.flush();
    eventually("the other link's message arrives", || {
        assert!(pair.peer.is_open(), "{:?}", pair.peer.error());
        matches!(pair.receiver.try_recv(), Some(netio::Event::Page(_)))
    });
    assert!(read(pair.owner(), &kept.handle(), 0, MIB).as_slice() == payload(2, MIB));
    assert!(is_blank(&region));
}

#[test]
fn a_frozen_holder_cannot_write_once_it_thaws(on: &Scheme) {
    check_revocation_without_the_holder(on, |child| {
        child.freeze();
        Some(child)
    });
}

#[test]
fn a_killed_holder_does_not_keep_the_region(on: &Scheme) {
    check_revocation_without_the_holder(on, |child| {
        child.kill();
        None
    });
}

#[test]
fn a_region_comes_back_after_its_reactor_has_shut_down(on: &Scheme) {
    let pair = on.pair(config());
    let exposed = pair.expose(1, MIB, Access::Write);
    write(pair.owner(), &exposed.handle(), 0, 2, MIB);
    pair.far.shutdown(patience()).unwrap();
    assert!(exposed.revoke().try_take().unwrap().as_slice() == payload(2, MIB));
}
