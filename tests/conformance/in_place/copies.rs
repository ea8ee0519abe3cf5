//! The count of bytes that were copied on a zero-copy path.

use netio::Region;

use super::with_slots;
use crate::harness::*;

#[test]
fn a_zero_copy_message_of_32_mib_crosses_with_no_copy(on: &Scheme) {
    const LEN: usize = 32 * MIB;
    // A pause of a heartbeat would pass for a slow path, on which short pieces are copied.
    let patient = config_with(|config| config.peer_timeout = 10 * patience());
    let (near, far) = (on.start(patient.clone()), on.start(patient));
    let mut region = Region::new(LEN).unwrap();
    for (number, part) in (0..).zip(region.as_mut_slice().unwrap().chunks_mut(MIB)) {
        part.copy_from_slice(payload(number, MIB));
    }
    let receiver = far.receiver(on.url()).unwrap();
    let (mut sender, _events) = connect(&near, receiver.address());
    // The header leaves a last piece of 7 bytes.
    sender.send_spans(0, b"header.", &[region.span(..).unwrap()], 0, patience()).unwrap();
    let page = next_page(&receiver);
    assert!(page.payload().split_at(7) == (b"header.", region.as_slice()));
    sender.close(patience()).unwrap();
    until_end(&receiver, drop);

    let (sent, received) = (sender.peer().counters(), page.peer().counters());
    assert_eq!(sent.page_size, config().page_size as u64);
    // On shm://, only a shared region stays out of the ring. The shm provider copies a short frame.
    let copied = match on.name() {
        "shm" => LEN as u64,
        "ofi+shm" => 7,
        _ => 0,
    };
    assert_eq!(sent.copied_bytes, copied);
    assert_eq!(received.copied_bytes + received.placed_bytes, 7 + LEN as u64);
    assert!(!on.is_direct() || received.copied_bytes == 0, "{received:?}");
}

#[test]
fn spans_that_are_copied_are_counted_and_buffered_messages_are_not(on: &Scheme) {
    let mut link = on.pair(config());
    let mut copies_of = |way: Way, len: usize| {
        let before = link.sender.peer().counters();
        way.send(&mut link.sender, 0, len);
        link.sender.flush();
        check_messages(&link.receiver, 0, 1, |_| len);
        await_delivered(&link.sender, before.delivered + 1);
        (link.sender.peer().counters().copied_bytes - before.copied_bytes) as usize
    };
    assert_eq!([100, 8 * KIB, MIB].map(|len| copies_of(Way::Copied, len)), [0; 3]);
    assert_eq!(copies_of(Way::ZeroCopy, 100), 100);
    let is_copied = on.has_rxm() || on.name() == "shm";
    assert_eq!(copies_of(Way::ZeroCopy, 8 * KIB), if is_copied { 8 * KIB } else { 0 });
}

#[test]
fn a_message_that_is_copied_from_its_page_to_a_slot_is_counted(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (receiver, _slots, _) = with_slots(on, &far, 1, MIB, KIB);
    let mut sender = near.sender(receiver.address()).unwrap();
    Way::Copied.send(&mut sender, 0, 5000);
    let page = next_page(&receiver);
    sender.close(patience()).unwrap();
    until_end(&receiver, drop);
    assert_eq!((page.slot(), page.peer().counters().copied_bytes), (Some(0), 5000));
}

#[test]
fn a_mapped_file_is_counted_exactly_if_the_card_cannot_pin_it(on: &Scheme) {
    only_if(on.name().starts_with("ofi+"), "libfabric");
    let mut link = on.pair(config_with(|config| config.peer_timeout = 10 * patience()));
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, payload(0, MIB)).unwrap();
    // SAFETY: the file has no name, and is not written again.
    let mapped = unsafe { Region::map_file(&file, false) }.unwrap();
    let copies = if link.near.register_zero_copy(&mapped).is_ok() { 0 } else { MIB as u64 };
    link.sender.send_spans(0, &[], &[mapped.span(..).unwrap()], 0, patience()).unwrap();
    check_messages(&link.receiver, 0, 1, |_| MIB);
    await_delivered(&link.sender, 1);
    assert_eq!(link.sender.peer().counters().copied_bytes, copies);
}
