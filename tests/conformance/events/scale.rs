//! Runs of the size and shape of real ones, with builders in processes of their own.

use std::collections::BTreeSet;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;

/// The packets of each of the 12 links in the ALICE file, as two heartbeat frames.
fn alice_fragments() -> Vec<[Vec<u8>; 2]> {
    let file = std::fs::read(data_file("alice-its-12-links.raw")).unwrap();
    let (mut links, mut rest) = (vec![Vec::new(); 12], &file[..]);
    while !rest.is_empty() {
        let packet;
        (packet, rest) = rest.split_at(u16::from_le_bytes([rest[8], rest[9]]).into());
        links[usize::from(packet[12])].push(packet);
    }
    let halves = |packets: &Vec<&[u8]>| {
        let (first, second) = packets.split_at(packets.len() / 2);
        [first.concat(), second.concat()]
    };
    links.iter().map(halves).collect()
}

/// Checks each event and says its number. Told to hang, it stops at its 20th.
fn build_alice_events(on: &Scheme, address: &str) {
    let (net, links, hangs) = (on.start(config()), alice_fragments(), hear() == "hang");
    let builder = net.event_builder(address, &BuilderOptions::default()).unwrap();
    for count in 1.. {
        let BuilderEvent::Event(event) = builder.recv(patience()).unwrap() else { break };
        let expected = links.iter().map(|link| &link[event.number() as usize % 2][..]);
        assert!(event.is_complete() && event.fragments().map(|it| it.data).eq(expected));
        if hangs && count == 20 {
            say("end");
            hear();
        }
        say(event.number());
        event.done();
    }
    say("end");
}

fn numbers_said(child: &Child) -> Vec<u64> {
    std::iter::from_fn(|| child.hear().parse().ok()).collect()
}

#[test]
fn the_alice_links_are_built_whole_although_a_builder_is_killed(on: &Scheme) {
    let (net, links, count) = (on.start(config()), alice_fragments(), volume(1500).max(300) as u64);
    let (coordinator, _events) = coordinator(on, &net, 12, |_| {});
    let [doomed, survivors @ ..] = ["hang", "", ""].map(|order| {
        let mut child = on.spawn(coordinator.address(), build_alice_events);
        child.tell(order);
        child
    });
    coordinator.wait_builders(3, patience()).unwrap();
    let mut sources = Vec::from_iter((0..12).map(|number| source(on, &net, &coordinator, number)));
    for event in 0..count {
        for (source, link) in sources.iter_mut().zip(&links) {
            source.add(event, &link[event as usize % 2], patience()).unwrap();
        }
    }
    sources.iter_mut().for_each(|source| source.start_close(patience()));
    let mut built = BTreeSet::from_iter(numbers_said(&doomed));
    doomed.kill();
    built.extend(survivors.iter().flat_map(numbers_said));
    assert!(built.into_iter().eq(0..count));
    let counts = coordinator.close(patience()).unwrap();
    assert_eq!((counts.events, counts.complete, counts.builders_lost), (count, count, 1));
    assert!(counts.repeated > 0 && counts.fragments == 12 * count);
    sources
        .iter_mut()
        .for_each(|source| assert_eq!(source.close(patience()).unwrap().released, count));
    survivors.into_iter().for_each(Child::finish);
}

#[test]
fn many_sources_feed_four_builders_on_default_settings(on: &Scheme) {
    feed_four_builders(on, 150);
}

#[test]
#[ignore = "full size"]
fn in_full_750_sources_feed_four_builders(on: &Scheme) {
    feed_four_builders(on, 750);
}

fn feed_four_builders(on: &Scheme, sources: u32) {
    only_if(on.name() == "tcp", "tcp, where so many listeners in one process are cheap");
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let (hub, count) = (on.start(config()), 8);
    let readouts = Vec::from_iter((0..sources / 50).map(|_| on.start(config())));
    let coordinator = hub.coordinator(on.url(), &CoordinatorOptions::new(sources), drop).unwrap();
    let builders = [(); 4].map(|()| {
        on.spawn(format_args!("{sources} {}", coordinator.address()), |on, order| {
            let ((sources, address), net) = (order.split_once(' ').unwrap(), on.start(config()));
            let builder = net.event_builder(address, &BuilderOptions::default()).unwrap();
            while let BuilderEvent::Event(event) = builder.recv(patience()).unwrap() {
                let expected = (0..sources.parse().unwrap())
                    .map(|source: u64| payload(event.number() + source, KIB));
                assert!(event.fragments().map(|fragment| fragment.data).eq(expected));
                say(event.number());
                event.done();
            }
            say("end");
        })
    });
    coordinator.wait_builders(4, patience()).unwrap();
    let mut sources: Vec<Source> = std::thread::scope(|scope| {
        let crates = Vec::from_iter((0..).step_by(50).zip(&readouts).map(|(first, net)| {
            let (net, coordinator) = (net.handle(), &coordinator);
            scope.spawn(move || {
                Vec::from_iter(
                    (first..first + 50).map(|number| source(on, &net, coordinator, number)),
                )
            })
        }));
        crates.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    for event in 0..count {
        for (number, source) in (0..).zip(&mut sources) {
            source.add(event, payload(event + number, KIB), patience()).unwrap();
        }
    }
    sources.iter_mut().for_each(|source| source.start_close(patience()));
    let shares = builders.each_ref().map(numbers_said);
    let counts = coordinator.close(patience()).unwrap();
    assert_eq!(
        (counts.complete, counts.repeated, counts.sources_lost),
        (count, 0, 0),
        "{counts:?}"
    );
    assert!(shares.iter().all(|share| !share.is_empty()), "{shares:?}");
    assert_eq!(shares.concat().len() as u64, count);
    builders.into_iter().for_each(Child::finish);
}
