//! What a readout does with regions and rings, without unsafe code.

use std::thread;

use netio::remote::Access;
use netio::{ErrorKind, Region, Ring};

use crate::harness::*;

#[test]
fn reads_from_several_peers_fill_the_parts_of_one_buffer_at_once(on: &Scheme) {
    let (builder, lens) = (on.start(config()), [300 * KIB, 1, 70 * KIB]);
    let sources = [0, 1, 2].map(|number| {
        let net = on.start(config());
        let receiver = net.receiver(on.url()).unwrap();
        let fragment = region_of(payload(number as u64, lens[number]));
        (
            net.expose(fragment, Access::Read).unwrap(),
            connect(&builder, receiver.address()),
            receiver,
            net,
        )
    });
    let mut rest = Region::new(lens.iter().sum()).unwrap();
    let mut event = rest.split_off(0).map(|all| std::mem::replace(&mut rest, all)).unwrap();
    let reads = sources.each_ref().map(|(exposed, (link, _), ..)| {
        let later = rest.split_off(exposed.len()).unwrap();
        link.peer().read(&exposed.handle(), 0, std::mem::replace(&mut rest, later), ..)
    });
    for mut read in reads {
        let (outcome, mut part) = read.wait(patience()).unwrap();
        outcome.into_result().unwrap();
        event.join(&mut part).unwrap();
    }
    assert!(event.as_slice() == [0, 1, 2].map(|it| payload(it as u64, lens[it])).concat());
}

#[test]
fn only_neighbours_that_are_not_lent_can_be_joined() {
    let mut first = region_of(b"abcdef");
    let mut second = first.split_off(2).unwrap();
    let mut third = second.split_off(2).unwrap();
    let mut stranger = region_of(b"abcdef").split_off(2).unwrap();
    for refused in [first.join(&mut third), second.join(&mut first), first.join(&mut stranger)] {
        check_error(&refused.unwrap_err(), ErrorKind::InvalidInput, &["does not start where"]);
    }
    let mut view = second.span(..).unwrap().to_region();
    check_error(&first.join(&mut second).unwrap_err(), ErrorKind::InUse, &[]);
    check_error(&second.join(&mut third).unwrap_err(), ErrorKind::InUse, &[]);
    check_error(&first.join(&mut view).unwrap_err(), ErrorKind::InvalidInput, &["view"]);
    drop(view);
    second.join(&mut third).and_then(|()| first.join(&mut second)).unwrap();
    assert_eq!(
        (&*first.as_mut_slice().unwrap(), second.len(), third.len()),
        (&b"abcdef"[..], 0, 0)
    );
}

#[test]
fn a_view_is_never_written_although_its_owner_has_gone(on: &Scheme) {
    let view = || region_of(b"abc").span(1..).unwrap().to_region();
    assert!(view().is_lent() && view().as_slice() == b"bc");
    assert!(view().as_mut_slice().is_err() && view().split_off(1).is_err());
    assert!(Ring::new(view()).is_err() && netio::Slots::new(view(), 1, 1).is_err());
    let net = on.start(config());
    assert!(net.expose(view(), Access::ReadWrite).is_err());
    assert!(net.expose(view(), Access::Read).unwrap().write(0, b"x").is_err());
}

#[test]
fn one_thread_fills_a_ring_with_records_while_another_sends_them(on: &Scheme) {
    let Pair { mut sender, receiver, near: _near, far: _far, events: _events, .. } =
        on.pair(config());
    let (count, len) = (volume(300) as u64, |number: u64| (number as usize * 997) % 9001);
    let mut ring = Ring::new(Region::new(40_009).unwrap()).unwrap();
    let mut producer = ring.producer().unwrap();
    for refused in [ring.producer().map(drop), ring.space().map(drop), ring.fill(0)] {
        check_error(&refused.unwrap_err(), ErrorKind::InUse, &["producer"]);
    }
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(check_stream(&receiver, len), count));
        scope.spawn(|| {
            for number in 0..count {
                let record =
                    [&(len(number) as u64).to_le_bytes(), payload(number, len(number))].concat();
                eventually("the ring has room", || producer.free() >= record.len());
                let (before, after) = producer.space().unwrap();
                before.iter_mut().chain(after).zip(&record).for_each(|(to, from)| *to = *from);
                producer.fill(record.len()).unwrap();
            }
        });
        for number in 0..count {
            let mut header = [0; 8];
            // This thread never asks what is released, so the producer has to find that out itself.
            eventually("a record is filled", || ring.peek_into(0, &mut header).is_ok());
            let size = u64::from_le_bytes(header) as usize;
            ring.advance(8).unwrap();
            sender.send_spans(number, &[], &ring.peek(size).unwrap(), number, patience()).unwrap();
            ring.advance(size).unwrap();
        }
        sender.close(patience()).unwrap();
    });
    eventually("all is released", || producer.released() == ring.taken());
}

#[test]
fn a_taken_range_is_sent_and_read_across_the_wrap_and_released_only_afterwards(on: &Scheme) {
    let (mut link, size) = (on.pair(config()), 100 * KIB as u64);
    let mut ring = Ring::new(Region::new(size as usize).unwrap()).unwrap();
    ring.fill(70 * KIB).and_then(|()| ring.advance(70 * KIB)).unwrap();
    let (start, data) = (ring.taken(), payload(0, 80 * KIB));
    check_error(&ring.keep(0..10).unwrap_err(), ErrorKind::InvalidInput, &["holds 71680..71680"]);
    let history = ring.keep(start..start).unwrap();
    let (before, after) = ring.space().unwrap();
    before.iter_mut().chain(after).zip(data).for_each(|(to, from)| *to = *from);
    ring.fill(data.len()).and_then(|()| ring.advance(data.len())).unwrap();

    let views = ring.keep(start + 10..ring.taken()).unwrap();
    drop(history);
    let spans = views.each_ref().map(|view| view.span(..).unwrap());
    link.sender.send_spans(0, &data[..10], &spans, 0, patience()).unwrap();
    assert_eq!(link.near.holders(&mut ring).unwrap(), [link.sender.peer().clone()]);
    check_messages(&link.receiver, 0, 1, |_| data.len());

    let (mut seen, exposed) =
        (Vec::new(), views.map(|view| link.near.expose(view, Access::Read).unwrap()));
    for part in &exposed {
        let mut read = link.peer.read(&part.handle(), 0, Region::new(part.len()).unwrap(), ..);
        let (outcome, copy) = read.wait(patience()).unwrap();
        outcome.into_result().unwrap();
        seen.extend_from_slice(copy.as_slice());
    }
    assert!(seen == data[10..] && exposed[0].len() as u64 == size - start - 10);
    assert_eq!(ring.released(), start + 10);
    drop(exposed);
    eventually("the range is released", || ring.released() == ring.taken());
}
