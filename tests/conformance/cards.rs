//! What an RDMA card makes dangerous: peers that die, and many that send at once.
//!
//! `scripts/providers` runs these under `tests/shims`, which end a process that loses a receive,
//! sends to none, or could overrun a completion queue.

use std::thread;

use netio::{Address, Sender};

use crate::harness::*;

/// Lengths that need a short receive, a part of a page, and several pages.
fn mixed(number: u64) -> usize {
    [64, 3 * KIB, 64, 40 * KIB, 300 * KIB][number as usize % 5]
}

/// A sink that waits the whole peer timeout, since it is paused and its peers are many.
fn patient_sink(on: &Scheme) -> (Child, Address) {
    let sink = on.spawn(on.url(), |on, url| serve_as_sink(&on.start(config()), url));
    let address = sink.hear().parse().unwrap();
    (sink, address)
}

/// Each of `processes` has `reactors`, with so many `links` each. All send while the sink is paused.
fn send_at_once(on: &Scheme, processes: usize, reactors: usize, links: usize) {
    const MESSAGES: u64 = 24;
    only_if(on.is_verbs(), "verbs");
    let (sink, address) = patient_sink(on);
    let start = |_| {
        on.spawn(format_args!("{address} {reactors} {links}"), |on, order| {
            let [address, reactors, links] = order.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{order}");
            };
            let (reactors, links) = (reactors.parse().unwrap(), links.parse().unwrap());
            let nets = Vec::from_iter((0..reactors).map(|_: usize| on.start(config())));
            let connect = |net: &netio::ReactorThread| {
                let mut sender = net.sender(address).unwrap();
                sender.send(0, payload(0, 64), patience()).unwrap();
                sender.flush();
                await_delivered(&sender, 1);
                sender
            };
            let each = nets.iter().flat_map(|net| std::iter::repeat_n(net, links));
            let mut senders: Vec<Sender> = each.map(connect).collect();
            say("connected");
            hear();
            // No link may wait for the paused sink, so each stops where it is full.
            let offer = |sender: &mut Sender| {
                let mut accepts = |number| {
                    sender.flush();
                    Way::Copied.try_send(sender, number, mixed(number).min(40 * KIB)).is_ok()
                };
                (1..MESSAGES).find(|number| !accepts(*number)).unwrap_or(MESSAGES)
            };
            let offered: Vec<u64> = senders.iter_mut().map(offer).collect();
            say("sent");
            for (sender, next) in senders.iter_mut().zip(offered) {
                (next..MESSAGES).for_each(|number| Way::ZeroCopy.send(sender, number, 3 * KIB));
                Way::ZeroCopy.send(sender, MESSAGES, 300 * KIB);
            }
            for mut sender in senders {
                assert_eq!(sender.close(patience()).unwrap().delivered, MESSAGES + 1);
            }
        })
    };
    let mut sources = Vec::from_iter((0..processes).map(start));
    sources.iter().for_each(|source| _ = source.hear());
    sink.freeze();
    sources.iter_mut().for_each(|source| source.tell("send"));
    sources.iter().for_each(|source| _ = source.hear());
    sink.thaw();
    for _ in 0..processes * reactors * links {
        assert_eq!(sink.hear(), format!("closed {}", MESSAGES + 1));
    }
    sources.into_iter().for_each(Child::finish);
}

#[test]
fn senders_that_all_send_to_a_paused_listener_lose_nothing(on: &Scheme) {
    send_at_once(on, 1, 3, 3);
}

#[test]
#[ignore = "full size"]
fn in_full_a_hundred_senders_reach_one_listener(on: &Scheme) {
    send_at_once(on, 4, 25, 1);
}

/// Soft-RoCE's largest completion queue serves 682 connections.
#[test]
#[ignore = "full size"]
fn in_full_six_hundred_links_reach_one_listener(on: &Scheme) {
    send_at_once(on, 2, 2, 150);
}

/// A link that is not disturbed goes on beside those whose senders are killed.
fn kill_in_mid_transfer(on: &Scheme, kills: u64) {
    only_if(on.is_verbs(), "verbs");
    let (sink, address) = on.spawn_sink(on.url());
    let net = on.start(config());
    let mut bystander = net.sender(&address).unwrap();
    for round in 0..kills {
        let source = on.spawn(&address, |on, address| {
            let net = on.start(config());
            let mut sender = net.sender(address).unwrap();
            let peer = sender.peer().clone();
            thread::spawn(move || {
                eventually("the stream flows", || peer.counters().delivered >= 5);
                say("flowing");
            });
            for next in 0.. {
                Way::ALL[next as usize % 3].send(&mut sender, next, mixed(next));
            }
        });
        source.hear();
        Way::ZeroCopy.send(&mut bystander, round, 300 * KIB);
        thread::sleep(millis(round % 8));
        source.kill();
        await_delivered(&bystander, round + 1);
    }
    for _ in 0..kills {
        let end = sink.hear();
        let received = end.strip_prefix("lost ").and_then(|count| count.parse::<u64>().ok());
        assert!(received.is_some_and(|count| count >= 5), "{end}");
    }
    assert_eq!(bystander.close(patience()).unwrap().delivered, kills);
    assert_eq!(sink.hear(), format!("closed {kills}"));
}

#[test]
fn a_listener_outlives_senders_that_are_killed_in_mid_transfer(on: &Scheme) {
    kill_in_mid_transfer(on, 2);
}

#[test]
#[ignore = "full size"]
fn in_full_a_listener_outlives_fifty_senders_that_are_killed_in_mid_transfer(on: &Scheme) {
    kill_in_mid_transfer(on, 50);
}
