//! A mistake is an error to its caller, and harms neither the target nor the link.

use netio::ErrorKind;

use super::*;

const LEN: usize = 600 * KIB;

/// The handle with some of its bytes replaced, so that only the owner can tell that it is bad.
fn altered(handle: RegionHandle, at: usize, with: &[u8]) -> RegionHandle {
    let mut bytes = handle.to_bytes();
    bytes[at..][..with.len()].copy_from_slice(with);
    RegionHandle::from_bytes(&bytes).unwrap()
}

fn longer(handle: RegionHandle) -> RegionHandle {
    altered(handle, 8, &u64::MAX.to_le_bytes())
}

fn permissive(handle: RegionHandle) -> RegionHandle {
    altered(handle, 5, &[3])
}

#[track_caller]
fn check_read_is_refused(peer: &Peer, handle: RegionHandle, offset: u64, len: usize, why: &str) {
    let (outcome, buffer) = finish(peer.read(&handle, offset, region_of(payload(5, LEN)), ..len));
    let error = refusal(outcome);
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(why), "{error}");
    assert!(buffer.as_slice() == payload(5, LEN));
}

#[track_caller]
fn check_write_is_refused(peer: &Peer, handle: RegionHandle, offset: u64, len: usize, why: &str) {
    let error = refusal(finish(peer.write_and_notify(&handle, offset, payload_span(6, len), 0)));
    assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(why), "{error}");
}

#[test]
fn a_bad_handle_or_range_is_refused_and_the_link_goes_on(on: &Scheme) {
    let mut pair = on.pair(config());
    let (peer, (tell, notices)) = (pair.owner().clone(), std::sync::mpsc::channel());
    // The bytes behind the region are another's, and would take an overrun.
    let mut region = region_of(payload(1, 2 * LEN));
    let neighbour = region.split_off(LEN).unwrap();
    let on_notice = move |notice| tell.send(notice).unwrap();
    let exposed = pair.far.expose_with(region, Access::ReadWrite, on_notice).unwrap();
    let good = exposed.handle();
    let revoked = pair.expose(2, LEN, Access::ReadWrite);
    let stale = revoked.handle();
    read(&peer, &stale, 0, 64);
    let revoked = finish(revoked.revoke());
    let foreign = pair.near.expose(Region::new(LEN).unwrap(), Access::ReadWrite).unwrap();

    let (end, unknown, outside) = (LEN as u64, "no such region", "not within the region");
    let cases = [
        (altered(good, 31, &[!good.to_bytes()[31]]), 0, LEN, unknown),
        (altered(good, 16, &[!good.to_bytes()[16]]), 0, 0, unknown),
        (stale, 0, LEN, unknown),
        (foreign.handle(), 0, 64, unknown),
        (good, 1, LEN, outside),
        (good, u64::MAX, 2, outside),
        (longer(good), 1, LEN, outside),
        (longer(good), end, 1, outside),
        (longer(good), end + 1, 0, outside),
        (longer(good), u64::MAX - 64, 64, outside),
    ];
    for ((handle, offset, len, why), number) in cases.into_iter().zip(0..) {
        check_read_is_refused(&peer, handle, offset, len, why);
        check_write_is_refused(&peer, handle, offset, len, why);
        pass_one(&mut pair.sender, &pair.receiver, number);
    }
    assert!(
        [read(&peer, &good, 0, LEN).as_slice(), neighbour.as_slice()].concat()
            == payload(1, 2 * LEN)
    );
    assert!(revoked.as_slice() == payload(2, LEN));
    assert!(notices.try_recv().is_err());
    assert_eq!(peer.counters().written_bytes, 0);
    check_unbroken(on, &peer);
}

#[test]
fn the_owner_enforces_the_rights(on: &Scheme) {
    let mut pair = on.pair(config());
    let [readable, writable] = [Access::Read, Access::Write].map(|it| pair.expose(1, LEN, it));
    for forge in [|handle| handle, permissive] {
        check_write_is_refused(pair.owner(), forge(readable.handle()), 0, LEN, "read-only");
        check_read_is_refused(pair.owner(), forge(writable.handle()), 0, LEN, "write-only");
    }
    pass_one(&mut pair.sender, &pair.receiver, 0);
    assert!(contents(&readable) == payload(1, LEN));
    check_unbroken(on, pair.owner());
}

#[test]
fn a_local_mistake_is_refused_and_returns_the_buffer(on: &Scheme) {
    let pair = on.pair(config());
    let exposed = pair.expose(1, 64, Access::ReadWrite);
    let (outcome, buffer) =
        finish(pair.owner().read(&exposed.handle(), 0, region_of(b"kept"), 2..5));
    assert_eq!(refusal(outcome).kind(), ErrorKind::InvalidInput);
    assert_eq!(buffer.as_slice(), b"kept");

    let one_way = pair.near.sender(pair.receiver.address()).unwrap();
    let error = refusal(finish(one_way.peer().write(&exposed.handle(), 0, payload_span(2, 64))));
    assert!(error.to_string().contains("only sends"), "{error}");

    for offset in [61, 65, usize::MAX] {
        assert_eq!(exposed.write(offset, b"four").unwrap_err().kind(), ErrorKind::InvalidInput);
        assert!(exposed.read(offset, &mut [0; 4]).is_err());
    }
    assert!(contents(&exposed) == payload(1, 64));
}

#[test]
fn operations_on_a_link_that_never_comes_up_are_bounded_and_refused(on: &Scheme) {
    let net = on.start(config());
    let handle = net.expose(Region::new(64).unwrap(), Access::ReadWrite).unwrap().handle();
    let (sender, source) = (net.connect(on.vacant_address(), |_| {}).unwrap(), region_of(b"x"));
    let start = || sender.peer().write(&handle, 0, source.span(..).unwrap());
    let mut writes = Vec::from_iter((0..4096).map(|_| start()));
    assert_eq!(refusal(finish(start())).kind(), ErrorKind::OutOfResources);
    assert_eq!(writes[0].wait(millis(1)).unwrap_err().kind(), ErrorKind::TimedOut);
    sender.peer().start_close(millis(10));
    writes.into_iter().for_each(|write| drop(refusal(finish(write))));

    let other = net.connect(on.vacant_address(), |_| {}).unwrap();
    let waiting = other.peer().write(&handle, 0, source.span(..).unwrap());
    let (outcome, source) = finish(other.peer().read(&handle, 0, source, ..));
    assert_eq!(refusal(outcome).kind(), ErrorKind::InUse);
    assert_eq!(net.expose(source, Access::Read).unwrap_err().kind(), ErrorKind::InUse);
    let _ = net.shutdown(millis(10));
    refusal(finish(waiting));
}

#[test]
fn bytes_that_are_no_handle_are_an_error() {
    let net = netio::start(config()).unwrap();
    let [handle, other] =
        [(); 2].map(|()| net.expose(Region::new(7).unwrap(), Access::Read).unwrap().handle());
    let bytes = handle.to_bytes();
    assert_eq!(RegionHandle::from_bytes(&bytes).unwrap(), handle);
    assert_eq!(bytes[..16], *b"NTRH\x01\x01\0\0\x07\0\0\0\0\0\0\0");
    assert_ne!(bytes[16..], other.to_bytes()[16..]);
    let spoilt = |at: usize| [&bytes[..at], &[9], &bytes[at + 1..]].concat();
    for bad in [vec![], bytes[..31].to_vec(), bytes.repeat(2), spoilt(0), spoilt(4), spoilt(5)] {
        assert_eq!(RegionHandle::from_bytes(&bad).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
