//! Received messages as spans of further sends.

use std::thread;

use netio::pubsub::{Mode, Received};
use netio::{ErrorKind, Event};

use super::with_slots;
use crate::harness::*;

const LENS: [usize; 7] = [0, 64, 5000, 40 * KIB, 100, 300 * KIB, MIB + 1];

fn mixed(number: u64) -> usize {
    LENS[number as usize % LENS.len()]
}

#[test]
fn a_stage_passes_on_messages_whose_pages_it_has_dropped(on: &Scheme) {
    let nets = [(); 3].map(|()| on.start(config()));
    let last = nets[2].receiver(on.url()).unwrap();
    // Frames, parts of frames, slots and netio's own memory all occur.
    let (middle, slots, _) = with_slots(on, &nets[1], 2, 300 * KIB, 40 * KIB);
    let (mut onward, keys) = connect(&nets[1], last.address());
    let count = volume(70) as u64;
    thread::scope(|scope| {
        scope.spawn(|| send_stream(&mut nets[0].sender(middle.address()).unwrap(), count, mixed));
        scope.spawn(|| assert_eq!(check_stream(&last, mixed), count));
        until_end(&middle, |page| {
            for message in &page {
                let (front, half) = (message.data.len().min(3), message.data.len() / 2);
                let spans = [message.span(front..half.max(front)), message.span(half.max(front)..)];
                let (header, spans) = (&message.data[..front], spans.map(Result::unwrap));
                onward.send_spans(message.tag, header, &spans, message.tag, patience()).unwrap();
            }
        });
        onward.close(patience()).unwrap();
    });
    for number in 0..count {
        let returned = std::iter::repeat_with(|| keys.next_event()).find_map(|event| match event {
            Event::Returned { key, delivered, .. } => Some((key, delivered)),
            _ => None,
        });
        assert_eq!(returned, Some((number, true)));
    }
    eventually("the slots are free", || slots.free() == 2);
}

#[test]
fn a_forwarded_page_keeps_its_credit_until_the_next_hop_has_it(on: &Scheme) {
    let (mut first, mut second) = (on.pair(narrow()), on.pair(config()));
    let (mut sent, mut forwarded) = (0, 0);
    // The first link's window would come back many times in so many rounds.
    for _ in 0..20 {
        sent = Way::Copied.fill(&mut first.sender, sent, 8 * KIB);
        while let Ok(event) = first.receiver.recv(millis(5)) {
            let Event::Page(page) = event else { continue };
            for message in &page {
                second
                    .sender
                    .try_send_spans(forwarded, &[], &[message.span(..).unwrap()], 0)
                    .unwrap();
                forwarded += 1;
            }
        }
    }
    assert!(forwarded <= 8, "{forwarded} messages came through a window of 8");
    let mut next = 0;
    thread::scope(|scope| {
        scope.spawn(|| check_messages(&second.receiver, 0, sent, |_| 8 * KIB));
        while forwarded + next < sent {
            for message in &next_page(&first.receiver) {
                let spans = [message.span(..).unwrap()];
                second.sender.send_spans(message.tag, &[], &spans, 0, patience()).unwrap();
                next += 1;
            }
        }
    });
}

#[test]
fn a_slot_stays_until_every_send_of_it_is_over_although_its_own_reactor_has_gone(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (receiver, slots, _) = with_slots(on, &far, 1, MIB, 1);
    let [mut taken, mut lost] = [(); 2].map(|()| on.pair(config()));
    let mut sender = near.sender(receiver.address()).unwrap();
    Way::Copied.send(&mut sender, 0, MIB);
    let page = next_page(&receiver);
    for link in [&mut taken, &mut lost] {
        link.sender.try_send_spans(0, &[], &[page.span(..).unwrap()], 0).unwrap();
    }
    drop((page, sender, receiver, near, far));
    check_messages(&taken.receiver, 0, 1, |_| MIB);
    await_delivered(&taken.sender, 1);
    assert_eq!(slots.free(), 0);
    drop(lost.receiver);
    eventually("the slot is free", || slots.free() == 1);
}

#[test]
fn a_message_is_forwarded_by_a_subscriber_a_publisher_a_client_and_a_server(on: &Scheme) {
    let [source, stage, sink] = [(); 3].map(|()| on.start(config()));
    let mut publishers = [&source, &stage].map(|net| net.publisher(on.url(), |_| {}).unwrap());
    let [mut input, mut output] = [(&stage, 0), (&sink, 1)].map(|(net, from)| {
        let subscriber = net.subscriber(Mode::Lossless);
        subscriber.subscribe(publishers[from].address(), ..).unwrap();
        subscriber.wait_confirmed(patience()).unwrap();
        subscriber
    });
    let server = sink.rpc_server(on.url(), |call| {
        let spans = [call.span(..).unwrap()];
        call.reply_spans(&[], &spans);
    });
    let client = stage.rpc_client(server.as_ref().unwrap().address(), 1).unwrap();
    for (number, len) in (0..).zip(LENS) {
        publishers[0].publish(number, payload(number, len), patience()).unwrap();
        loop {
            let Received::Message(_, message) = input.recv_message(patience()).unwrap() else {
                continue;
            };
            let spans = [message.span(..).unwrap()];
            publishers[1].publish_spans(number, &[], &spans, 0, patience()).unwrap();
            client.start_call_spans(0, &[], &spans, patience()).unwrap();
            break;
        }
        assert!(*client.recv(patience()).unwrap().outcome.unwrap() == *payload(number, len));
        loop {
            let Received::Message(_, message) = output.recv_message(patience()).unwrap() else {
                continue;
            };
            break check(message, number, len);
        }
    }
}

#[test]
fn only_a_message_s_own_bytes_make_a_span_and_a_lent_one_cannot_be_detached(on: &Scheme) {
    let mut link = on.pair(config());
    Way::Copied.send(&mut link.sender, 0, MIB);
    let mut page = next_page(&link.receiver);
    let mut message = page.iter().next().unwrap();
    check_error(
        &message.span(1..=MIB).unwrap_err(),
        ErrorKind::InvalidInput,
        &["a message of 1048576"],
    );
    let kept = message.span(5..).unwrap().keep();
    message.data = b"other bytes";
    check_error(&message.span(..).unwrap_err(), ErrorKind::InvalidInput, &["replaced"]);
    assert!(page.detach_large().is_none() && *kept.span() == payload(0, MIB)[5..]);
    drop(kept);
    assert!(*page.detach_large().unwrap() == *payload(0, MIB));
    check_error(&page.span(..).unwrap_err(), ErrorKind::InvalidInput, &["detached"]);
}
