//! Rings on real links. Their memory is overwritten as soon as it is released.

use std::thread;

use netio::{ErrorKind, Region, Ring};

use super::*;

/// Waits for room, ruins all that is free, and writes message `number` there.
fn write(ring: &mut Ring, number: u64, len: usize, flush: impl FnOnce()) {
    if ring.free() < len {
        flush();
        eventually("the ring has room", || ring.free() >= len);
    }
    let (before, after) = ring.space().unwrap();
    before.fill(0xee);
    after.fill(0xee);
    let (head, tail) = payload(number, len).split_at(len.min(before.len()));
    before[..head.len()].copy_from_slice(head);
    after[..tail.len()].copy_from_slice(tail);
    ring.fill(len).unwrap();
}

pub fn publish_from(ring: &mut Ring, publisher: &mut Publisher, number: u64, len: usize) {
    write(ring, number, len, || publisher.flush());
    publisher.publish_spans(number, &[], &ring.peek(len).unwrap(), 0, patience()).unwrap();
    ring.advance(len).unwrap();
}

fn small_and_large(number: u64) -> usize {
    if number.is_multiple_of(2) { 64 } else { MIB }
}

#[test]
fn small_and_large_messages_keep_their_order_buffered_or_from_a_ring(on: &Scheme) {
    let net = on.start(config());
    let (mut publisher, _news) = publisher(&net, on.url());
    let children = [0, 1].map(|_| {
        on.spawn(publisher.address(), |on, address| {
            let net = on.start(config());
            say(check_run(&subscriber(&net, Mode::Lossless, address, ..), small_and_large));
        })
    });
    publisher.wait_subscribers(2, patience()).unwrap();
    let mut ring = Ring::new(Region::new(2 * MIB + 300_001).unwrap()).unwrap();
    let count = volume(60).max(12) as u64;
    for number in 0..count {
        let len = small_and_large(number);
        match number % 3 {
            0 => publisher.publish(number, payload(number, len), patience()).unwrap(),
            _ => publish_from(&mut ring, &mut publisher, number, len),
        }
    }
    publisher.end_run(0, patience()).unwrap();
    publisher.close(patience()).unwrap();
    eventually("the ring is released", || ring.released() == ring.taken());
    children.iter().for_each(|child| assert_eq!(child.hear(), count.to_string()));
}

#[test]
fn a_ring_is_released_only_over_a_finished_prefix_and_names_who_holds_it(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let receivers = [0, 1].map(|_| far.receiver(on.url()).unwrap());
    let mut senders = receivers.each_ref().map(|it| net.sender(it.address()).unwrap());
    let peers = senders.each_ref().map(|sender| sender.peer().clone());
    let mut ring = Ring::new(Region::new(3 * MIB).unwrap()).unwrap();
    for (number, to) in (0..).zip([0..1, 0..2, 1..2, 0..1]) {
        let len = small_and_large(number);
        write(&mut ring, number, len, || {});
        for sender in &mut senders[to] {
            sender.send_spans(number, &[], &ring.peek(len).unwrap(), 0, patience()).unwrap();
        }
        ring.advance(len).unwrap();
    }
    assert_eq!((net.holders(&mut ring).unwrap(), ring.released()), (peers[..1].to_vec(), 0));

    for number in [0, 1, 3] {
        check_page(&next_page(&receivers[0]), &mut { number }, small_and_large);
    }
    await_delivered(&senders[0], 3);
    eventually("one peer is left", || net.holders(&mut ring).unwrap() == peers[1..]);
    assert_eq!(ring.released(), 64);

    check_page(&next_page(&receivers[1]), &mut 1, small_and_large);
    eventually("the second span is released", || ring.released() == 64 + MIB as u64);
    check_page(&next_page(&receivers[1]), &mut 2, small_and_large);
    eventually("all is released", || ring.released() == ring.taken());
    assert_eq!(net.holders(&mut ring).unwrap(), []);
}

#[test]
fn a_killed_subscriber_gives_its_part_of_the_ring_back(on: &Scheme) {
    let len = |number| number as usize * 7919 % 50_000;
    let (net, far) = (on.start(impatient()), on.start(config()));
    let (mut publisher, news) = publisher(&net, on.url());
    let victim = on.spawn(publisher.address(), |on, at| idle_subscriber(on, Mode::Lossless, at));
    victim.hear();
    let survivor = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    let survivor = thread::spawn(move || check_run(&survivor, len));
    let mut ring = Ring::new(Region::new(MIB + 1).unwrap()).unwrap();
    (0..20).for_each(|number| publish_from(&mut ring, &mut publisher, number, len(number)));
    let oldest = publisher.subscribers()[..1].to_vec();
    eventually("only the victim holds it", || net.holders(&mut ring).unwrap() == oldest);
    assert_eq!(ring.released(), 0);

    victim.kill();
    (20..200).for_each(|number| publish_from(&mut ring, &mut publisher, number, len(number)));
    publisher.end_run(0, patience()).unwrap();
    assert_eq!(survivor.join().unwrap(), 200);
    let (_, totals, error) = news.next_left(Mode::Lossless);
    assert_eq!((totals.delivered, error.unwrap().kind()), (0, ErrorKind::PeerLost));
    assert!(totals.unconfirmed >= 20);
}
