//! Receiving into the application's own region.

use std::thread;

use netio::pubsub::{Mode, SubscriberEvent, SubscriberOptions};
use netio::{ErrorKind, Event, Page, Region, Slots};

use super::with_slots;
use crate::harness::*;
use crate::isolated::{record_warnings, warnings_with};

#[test]
fn messages_from_the_stated_size_up_fill_the_slots_in_turn_and_keep_their_order(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (size, least) = (300 * KIB, 1000);
    let (receiver, slots, start) = with_slots(on, &far, 3, size, least);
    let lens = [0, 64, least, least, least - 1, 5000, 7, 7, size, size + 1, 100 * KIB, 1];
    let len = |number: u64| lens[fastrand::Rng::with_seed(number).usize(..lens.len())];
    let mut sender = near.sender(receiver.address()).unwrap();
    let (count, mut next, mut filled) = (volume(200) as u64, 0, 0);
    thread::scope(|scope| {
        scope.spawn(|| send_stream(&mut sender, count, len));
        until_end(&receiver, |page| {
            assert_eq!(page.payload().len(), page.iter().map(|message| message.data.len()).sum());
            assert_eq!(page.len(), page.iter().count());
            if page.iter().any(|message| (least..=size).contains(&message.data.len())) {
                assert_eq!((page.len(), page.slot()), (1, Some(filled % 3)));
                assert_eq!(page.payload().as_ptr().addr(), start + filled % 3 * size);
                filled += 1;
            } else {
                assert_eq!(page.slot(), None);
            }
            check_page(&page, &mut next, len);
        });
    });
    assert_eq!((next, slots.count(), slots.free()), (count, 3, 3));
}

#[test]
fn with_no_free_slot_the_sender_waits_and_nothing_counts_as_delivered_early(on: &Scheme) {
    // Messages that share a frame, with and without an index, and messages in pieces.
    for (len, tagged) in [(KIB, true), (KIB, false), (40 * KIB, true)] {
        let (near, far) = (on.start(narrow()), on.start(narrow()));
        let (receiver, slots, _) = with_slots(on, &far, 2, len, len);
        let (mut sender, _events) = connect(&near, receiver.address());
        let tag = |number| if tagged { number } else { 0 };
        let mut sent = 0;
        let mut fill = || {
            while sender.try_send(tag(sent), payload(sent, len)).is_ok() {
                sent += 1;
            }
        };
        fill();
        let mut kept = vec![next_page(&receiver), next_page(&receiver)];
        fill();
        check_quiet(&receiver);
        assert_eq!(slots.free(), 0);
        for number in 0..sent {
            assert!(sender.peer().counters().delivered <= number + 2);
            let page = kept.remove(0);
            assert!(page.payload() == payload(number, len) && page.slot().is_some());
            assert_eq!(page.iter().next().unwrap().tag, tag(number));
            drop(page);
            kept.extend((number + 2 < sent).then(|| next_page(&receiver)));
        }
        assert_eq!(sender.close(patience()).unwrap().delivered, sent);
    }
}

#[test]
fn a_frame_is_not_confirmed_while_one_of_its_pages_is_unmarked(on: &Scheme) {
    struct Marking(std::sync::mpsc::Sender<Event>);

    impl netio::Handler for Marking {
        fn handle(&mut self, event: Event) {
            let _ = self.0.send(event);
        }

        fn marks_delivered(&self) -> bool {
            true
        }
    }

    let (near, far) = (on.start(config()), on.start(config()));
    let (mut options, (feed, events)) =
        (netio::pattern::LinkOptions::default(), std::sync::mpsc::channel());
    options.settings.slots = Some(Slots::new(Region::new(800).unwrap(), 100, 100).unwrap());
    let listener = far.listen_with(on.url(), &options, Marking(feed)).unwrap();
    let (mut sender, _events) = connect(&near, listener.address());
    for round in 0..3 {
        (0..5).for_each(|number| {
            Way::Copied.send(&mut sender, number, [100, 9][number as usize % 2])
        });
        sender.flush();
        let pages: [Page; 5] = std::array::from_fn(|_| next_page(&events));
        [4, 0, 3, 1].into_iter().for_each(|place| pages[place].mark_delivered());
        thread::sleep(millis(20));
        assert!(sender.peer().counters().delivered <= 5 * round + 2);
        pages[2].mark_delivered();
        await_delivered(&sender, 5 * round + 5);
    }
}

#[test]
fn links_take_turns_for_the_slots_and_a_long_wait_is_logged(on: &Scheme) {
    on.alone(|on, _| {
        record_warnings();
        let (near, far) = (on.start(config()), on.start(config()));
        let (receiver, _, _) = with_slots(on, &far, 1, KIB, KIB);
        let [mut eager, mut late] = [(); 2].map(|()| near.sender(receiver.address()).unwrap());
        (0..10).for_each(|number| Way::Copied.send(&mut eager, number, KIB));
        let first = next_page(&receiver);
        Way::Copied.send(&mut late, 99, KIB);
        eventually("the stall is logged", || warnings_with("more slots") == 1);
        drop(first);
        let tags = [(); 2].map(|()| next_page(&receiver).iter().next().unwrap().tag);
        assert!(tags.contains(&99), "{tags:?}");
    });
}

#[test]
fn a_peer_that_dies_in_the_middle_of_a_message_leaves_its_slot_free(on: &Scheme) {
    let net = on.start(impatient());
    let (receiver, slots, _) = with_slots(on, &net, 1, 64 * MIB, MIB);
    let child = on.spawn(receiver.address(), |on, address| {
        let (mut reactor, zeroes) = (on.reactor(config()), Region::new(64 * MIB).unwrap());
        let (mut sender, spans) = (reactor.sender(address).unwrap(), [zeroes.span(..).unwrap()]);
        while sender.try_send_spans(0, &[], &spans, 0).is_err() {
            reactor.poll(millis(1));
        }
        while sender.peer().counters().frames_sent < 24 {
            reactor.poll(millis(0));
        }
        say("begun");
        hear();
    });
    child.hear();
    eventually("the slot is taken", || slots.free() == 0);
    child.kill();
    assert!(until_end(&receiver, |page| panic!("{page:?}")).1.is_some());
    eventually("the slot is free", || slots.free() == 1);
}

#[test]
fn a_subscriber_receives_into_slots(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let mut publisher = near.publisher(on.url(), |_| {}).unwrap();
    let mut options = SubscriberOptions::new(Mode::Lossless);
    options.settings.slots = Some(Slots::new(Region::new(2 * MIB).unwrap(), MIB, KIB).unwrap());
    let subscriber = far.subscriber_with(&options).unwrap();
    subscriber.subscribe(publisher.address(), ..).unwrap();
    subscriber.wait_confirmed(patience()).unwrap();
    let (len, mut next) = (|number| [MIB, 10, 2 * KIB][number as usize % 3], 0);
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..12).for_each(|it| publisher.publish(it, payload(it, len(it)), patience()).unwrap());
            publisher.end_run(0, patience()).unwrap();
        });
        loop {
            match subscriber.recv(patience()).unwrap() {
                SubscriberEvent::Page(page) => {
                    assert_eq!(page.slot().is_some(), len(next) > 10);
                    check_page(&page, &mut next, len);
                }
                SubscriberEvent::EndOfRun { .. } => break assert_eq!(next, 12),
                _ => {}
            }
        }
    });
}

#[test]
fn impossible_slots_are_refused() {
    for (size, least, word) in
        [(0, 0, "least_size"), (8, 0, "least_size"), (8, 9, "least_size"), (101, 1, "no slot")]
    {
        let refused = Slots::new(Region::new(100).unwrap(), size, least).unwrap_err();
        check_error(&refused, ErrorKind::InvalidInput, &[word]);
    }
    let region = Region::new(100).unwrap();
    let _kept = region.span(..).unwrap().keep();
    check_error(&Slots::new(region, 10, 1).unwrap_err(), ErrorKind::InUse, &[]);
}
