//! What can befall a frame while its receiver reads it from the sender's memory.

use netio::{Event, Reactor, SendError};

use super::with_slots;
use crate::harness::*;

#[test]
fn a_source_that_dies_in_mid_read_leaves_whole_messages_and_every_slot(on: &Scheme) {
    const LEN: usize = 3 * MIB + 1;
    only_if(on.pulls(), "rxm");
    let net = on.start(impatient());
    let (receiver, slots, _) = with_slots(on, &net, 4, LEN, MIB);
    for (round, freezes) in (1..).zip([false, true, false]) {
        let source = on.spawn(receiver.address(), |on, address| {
            let net = on.start(config());
            let mut sender = net.sender(address).unwrap();
            (0..u64::MAX).for_each(|number| Way::ZeroCopy.send(&mut sender, number, LEN));
        });
        let mut next = 0;
        (0..round).for_each(|_| check_page(&next_page(&receiver), &mut next, |_| LEN));
        let _frozen = freezes.then(|| source.freeze()).map(|()| source);
        let (totals, error) = until_end(&receiver, |page| check_page(&page, &mut next, |_| LEN));
        assert_eq!((totals.received, error.unwrap().kind()), (next, netio::ErrorKind::PeerLost));
        eventually("every slot is free", || slots.free() == 4);
    }
}

/// The receiver has asked for more than its socket holds, and reads the answers only after the sender
/// has given up and overwritten them. The news of that comes behind the answers.
#[test]
fn memory_that_is_handed_back_in_mid_read_is_never_delivered(on: &Scheme) {
    const LEN: usize = 2 * MIB;
    only_if(on.pulls(), "rxm");
    let config = config_with(|config| (config.page_size, config.window) = (LEN, 12));
    let (mut near, mut far) = (on.reactor(config.clone()), on.reactor(config));
    let mut regions = Vec::from_iter((0..12).map(|key| region_of(payload(key, LEN))));
    let (receiver, (feed, events)) = (far.receiver(on.url()).unwrap(), near.inbox());
    let mut sender = near.connect(receiver.address(), feed).unwrap();
    // It keeps the sender's endpoint open.
    let neighbour = near.sender(receiver.address()).unwrap();
    let turn = |reactor: &mut Reactor| (0..8).for_each(|_| _ = reactor.poll(millis(0)));
    let mut has_lost_peer = false;
    let mut check_arrivals = || {
        while let Some(event) = receiver.try_recv() {
            match event {
                Event::Page(page) => page.iter().for_each(|it| check(it, it.tag, LEN)),
                Event::Lost(..) => has_lost_peer = true,
                _ => {}
            }
        }
        has_lost_peer
    };

    // Frames start short over TCP.
    for count in 1..=if on.is_over_tcp() { 12 } else { 1 } {
        let mut is_sent = false;
        eventually("a message is delivered", || {
            is_sent = is_sent || Way::Copied.try_send(&mut sender, 0, LEN).is_ok();
            [&mut near, &mut far].into_iter().for_each(turn);
            !check_arrivals() && sender.peer().counters().delivered == count
        });
    }
    for (key, region) in (0..).zip(&regions) {
        let sent = sender.try_send_spans(key, &[], &[region.span(..).unwrap()], key);
        assert!(sent.is_ok() || (key > 0 && sent == Err(SendError::Full)), "{sent:?}");
    }
    turn(&mut near);
    turn(&mut far);
    turn(&mut near);
    sender.peer().start_close(millis(0));
    eventually("the regions are handed back", || {
        turn(&mut near);
        while events.try_recv().is_some() {}
        regions.iter().all(|region| !region.is_lent())
    });
    regions.iter_mut().for_each(|region| region.as_mut_slice().unwrap().fill(0xee));
    eventually("the receiver loses the link", || {
        [&mut near, &mut far].into_iter().for_each(turn);
        check_arrivals()
    });
    neighbour.peer().start_close(millis(0));
    turn(&mut near);
}
