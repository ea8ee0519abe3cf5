//! Many links at once, on default settings, between separate processes.
//!
//! Each case has a short form, and an ignored one at full size that `scripts/soak` runs.

mod roles;

use std::thread;
use std::time::Instant;

use netio::pubsub::{Mode, SubscriberEvent};

use crate::harness::*;
use crate::isolated::{enter_private_network, execute, require_private_network};
use roles::{Crowd, Load, raise_descriptor_limit};

/// Soft-RoCE carries too little for links to be busy, and `shuffle` delays frames at random.
fn only_at_speed(on: &Scheme) {
    only_if(on.name() != "shuffle" && (on.is_over_tcp() || on.is_shm()), "fast, even transports");
}

/// Light links join while `busy` ones have borrowed all that the pool lends.
fn join(on: &Scheme, mut crowd: Crowd, busy: usize, light: usize) -> String {
    if busy > 0 {
        crowd.add(on, Load::Busy, busy);
        crowd.await_progress();
    }
    let start = Instant::now();
    crowd.add(on, Load::Light, light);
    crowd.await_progress();
    let took = start.elapsed();
    format!("{light} joined {busy} in {took:.1?}; {}", crowd.finish())
}

#[test]
fn senders_join_at_once_while_others_run(on: &Scheme) {
    only_at_speed(on);
    join(on, Crowd::new(on), 20, 100);
}

#[test]
#[ignore = "full size"]
fn a_thousand_senders_join_while_250_run(on: &Scheme) {
    only_at_speed(on);
    println!("{}", join(on, Crowd::new(on), 250, 1000));
}

#[test]
#[ignore = "full size"]
fn the_default_pool_admits_max_peers(on: &Scheme) {
    only_at_speed(on);
    println!("{}", join(on, Crowd::new(on), 16, config().max_peers - 16));
}

#[test]
#[ignore = "full size"]
fn a_locked_pool_admits_max_peers(on: &Scheme) {
    println!("{}", join(on, Crowd::with_locked_pool(on), 0, config().max_peers));
}

fn subscribe(on: &Scheme, count: usize) {
    let mut source = on.spawn("", |on, _| {
        raise_descriptor_limit();
        let net = on.start(config());
        let mut publisher = net.publisher(on.url(), |_| {}).unwrap();
        say(publisher.address());
        hear();
        // Later, a subscriber that is dropped may try to resume its ended link, and is refused.
        assert_eq!(net.counters().peers_refused, 0);
        publisher.publish(7, payload(7, KIB), patience()).unwrap();
        hear();
    });
    let subscribers = on.spawn(format_args!("{count} {}", source.hear()), |on, order| {
        raise_descriptor_limit();
        let ((count, address), net) = (order.split_once(' ').unwrap(), on.start(config()));
        let all =
            Vec::from_iter((0..count.parse().unwrap()).map(|_| net.subscriber(Mode::Lossless)));
        for subscriber in &all {
            subscriber.subscribe(address, 7).unwrap();
        }
        all.iter().for_each(|subscriber| subscriber.wait_confirmed(patience()).unwrap());
        say("confirmed");
        for subscriber in &all {
            assert!(matches!(subscriber.recv(patience()), Ok(SubscriberEvent::Confirmed { .. })));
            match subscriber.recv(patience()).unwrap() {
                SubscriberEvent::Page(page) => check_page(&page, &mut 7, |_| KIB),
                other => panic!("expected a page: {other:?}"),
            }
        }
    });
    subscribers.hear();
    source.tell("publish");
    subscribers.finish();
    source.finish();
}

#[test]
fn subscribers_join_at_once(on: &Scheme) {
    subscribe(on, volume(60));
}

#[test]
#[ignore = "full size"]
fn a_thousand_subscribers_join_at_once(on: &Scheme) {
    subscribe(on, 1000);
}

fn pause(on: &Scheme, links: usize) -> String {
    let mut crowd = Crowd::new(on);
    crowd.add(on, Load::Light, links);
    crowd.await_progress();
    crowd.sink.freeze();
    thread::sleep(millis(2000));
    crowd.sink.thaw();
    let start = Instant::now();
    crowd.await_progress();
    let took = start.elapsed();
    format!("{links} carried on within {took:.1?}; {}", crowd.finish())
}

#[test]
fn light_links_outlast_a_pause_of_their_receiver(on: &Scheme) {
    pause(on, volume(60));
}

#[test]
#[ignore = "full size"]
fn a_thousand_light_links_outlast_a_pause_of_their_receiver(on: &Scheme) {
    println!("{}", pause(on, 1000));
}

fn cut(on: &Scheme, links: usize) -> String {
    require_private_network(on);
    let inside = on.spawn(links, |on, links| {
        enter_private_network();
        let links = links.parse().unwrap();
        let mut crowd = Crowd::new(on);
        crowd.add(on, Load::Light, links);
        crowd.await_progress();
        let start = Instant::now();
        execute("ss -K -tHn state established");
        crowd.await_progress();
        let (took, outcome) = (start.elapsed(), crowd.finish());
        // On RDM, a reactor's links share a connection that the provider replaces by itself.
        let has_connections = on.prefix() == "tcp" || on.prefix().ends_with("+msg");
        assert!(outcome.resumed >= if has_connections { links } else { 1 }, "{outcome}");
        say(format_args!("{links} carried on within {took:.1?}; {outcome}"));
    });
    let report = inside.hear();
    inside.finish();
    report
}

#[test]
fn light_links_lose_nothing_when_every_connection_is_cut(on: &Scheme) {
    cut(on, volume(100));
}

#[test]
#[ignore = "full size"]
fn thousands_of_light_links_lose_nothing_when_every_connection_is_cut(on: &Scheme) {
    println!("{}", cut(on, if on.prefix() == "tcp" { 4000 } else { 1000 }));
}

/// Compares the links' shares while each should move this many `windows`.
fn share(on: &Scheme, links: usize, windows: usize) -> String {
    only_at_speed(on);
    let mut crowd = Crowd::new(on);
    crowd.add(on, Load::Busy, links);
    crowd.await_progress();
    let in_flight = (links * config().window * config().page_size).min(config().pool_size / 2);
    // Links start with unequal windows and short frames, which must pass first.
    crowd.await_bytes(in_flight / links);
    let (least, most) = crowd.shares_of(windows * in_flight);
    let report =
        format!("{links} got {} to {} KiB each; {}", least / KIB, most / KIB, crowd.finish());
    assert!(most <= 2 * least, "{report}");
    report
}

#[test]
fn busy_links_share_the_rate(on: &Scheme) {
    println!("{}", share(on, 48, 3));
}

#[test]
#[ignore = "full size"]
fn a_thousand_busy_links_share_the_rate(on: &Scheme) {
    println!("{}", share(on, 1000, 16));
}
