//! Slow, paused and faulty paths.

use std::time::Instant;
use std::{fs, thread};

use netio::{ErrorKind, Event};

use crate::harness::*;
use crate::isolated::*;

/// The bytes that have crossed this network's loopback interface, headers and all.
fn bytes_on_the_path() -> usize {
    let table = fs::read_to_string("/proc/self/net/dev").unwrap();
    let row = table.lines().find_map(|row| row.trim().strip_prefix("lo:")).unwrap();
    row.split_whitespace().next().unwrap().parse().unwrap()
}

/// Each of `senders` sends one message over a path of `rate` bits a second. Little of what crosses
/// may be anything else.
fn cross_slow_path(on: &Scheme, argument: &str) {
    let numbers = Vec::from_iter(argument.split(' ').map(|word| word.parse::<usize>().unwrap()));
    let [rate, senders, len] = numbers[..] else { panic!("{argument}") };
    enter_private_network();
    execute("ip link set lo mtu 1500 gso_max_size 1500");
    let (near, far) = (on.start(config()), on.start(config()));
    let receiver = far.receiver(on.url()).unwrap();
    let mut senders =
        Vec::from_iter((0..senders).map(|_| near.sender(receiver.address()).unwrap()));
    senders.iter().for_each(|sender| sender.peer().wait_connected(patience()).unwrap());
    execute(&format!("tc qdisc add dev lo root tbf rate {rate} burst 8k latency 100ms"));
    let (start, before) = (Instant::now(), bytes_on_the_path());
    senders.iter_mut().for_each(|sender| Way::Copied.send(sender, 0, len));
    for _ in &senders {
        let page = loop {
            match receiver.recv(3 * patience()).unwrap() {
                Event::Page(page) => break page,
                Event::Lost(_, _, error) => panic!("{error}"),
                _ => {}
            }
        };
        check_page(&page, &mut 0, |_| len);
    }
    let (payload, crossed) = ((senders.len() * len) as f64, (bytes_on_the_path() - before) as f64);
    let of_rate = 8.0 * payload / start.elapsed().as_secs_f64() / rate as f64;
    say(format_args!(
        "{:.2} of the bytes were payload, at {of_rate:.2} of the path's rate",
        payload / crossed
    ));
    assert!(payload / crossed >= 0.85, "{crossed} bytes crossed for {payload}");
}

fn check_slow_path(on: &Scheme, rate: usize, senders: usize, len: usize) {
    // A frame that is overtaken by more than 20 ms counts as lost, and is sent again.
    only_if(on.name() != "shuffle", "transports that keep order on a slow path");
    require_private_network(on);
    let child = on.spawn(format_args!("{rate} {senders} {len}"), cross_slow_path);
    println!("{}: {}", on.name(), child.hear());
    child.finish();
}

#[test]
fn a_page_crosses_a_path_that_needs_longer_for_it_than_the_peer_timeout(on: &Scheme) {
    check_slow_path(on, 300_000, 1, 260 * KIB);
}

#[test]
fn a_page_crosses_a_path_that_has_slowed_since_frames_grew(on: &Scheme) {
    only_if(
        on.prefix() == "tcp" || on.prefix().ends_with("+msg"),
        "links with their own connection",
    );
    require_private_network(on);
    on.alone(|on, _| {
        enter_private_network();
        execute("ip link set lo mtu 1500 gso_max_size 1500");
        let mut link = on.pair(config());
        for number in 0..16 {
            Way::Copied.send(&mut link.sender, number, 200 * KIB);
            link.sender.flush();
            check_messages(&link.receiver, number, 1, |_| 200 * KIB);
        }
        execute("tc qdisc add dev lo root tbf rate 500000 burst 8k latency 100ms");
        Way::Copied.send(&mut link.sender, 16, 200 * KIB);
        check_messages(&link.receiver, 16, 1, |_| 200 * KIB);
    });
}

#[test]
fn many_senders_share_a_congested_path(on: &Scheme) {
    check_slow_path(on, 20_000_000, 60, 200 * KIB);
}

#[test]
#[ignore = "takes half a minute; scripts/soak runs it"]
fn in_full_a_megabyte_crosses_300_kbit(on: &Scheme) {
    check_slow_path(on, 300_000, 1, MIB);
}

#[test]
#[ignore = "takes half a minute; scripts/soak runs it"]
fn in_full_300_senders_share_100_mbit(on: &Scheme) {
    check_slow_path(on, 100_000_000, 300, MIB);
}

#[test]
fn a_link_goes_on_after_both_ends_have_stopped_for_longer_than_the_peer_timeout(on: &Scheme) {
    let (sink, address) = on.spawn_sink(on.url());
    let mut source = on.spawn(&address, |on, address| {
        let net = on.start(impatient());
        let (mut sender, _events) = connect(&net, &address.parse().unwrap());
        say("connected");
        hear();
        send_stream(&mut sender, 100, |_| KIB);
    });
    source.hear();
    [&sink, &source].into_iter().for_each(Child::freeze);
    thread::sleep(2 * impatient().peer_timeout);
    [&sink, &source].into_iter().for_each(Child::thaw);
    source.tell("go on");
    assert_eq!(sink.hear(), "closed 100");
    source.finish();
}

#[test]
fn links_resume_after_a_partition_of_most_of_the_peer_timeout(on: &Scheme) {
    require_private_network(on);
    on.alone(|on, _| {
        enter_private_network();
        record_warnings();
        let mut link = on.pair(config());
        execute("nft table inet faults { chain in { type filter hook input priority 0; drop; }; }");
        let healed = Instant::now() + config().peer_timeout * 7 / 10;
        Way::Copied.send(&mut link.sender, 0, 100 * KIB);
        thread::sleep(healed - Instant::now());
        execute("nft delete table inet faults");
        check_messages(&link.receiver, 0, 1, |_| 100 * KIB);
        assert!(warnings_with("the peer is silent") > 0);
        assert_eq!((link.near.counters().stalls, link.far.counters().stalls), (1, 1));
    });
}

#[test]
fn a_path_that_drops_large_packets_ends_the_link_and_names_the_mtu(on: &Scheme) {
    require_private_network(on);
    on.alone(|on, _| {
        enter_private_network();
        execute("ip link set lo mtu 9000");
        execute("nft table inet faults { chain in { type filter hook input priority 0; meta length > 1500 drop; }; }");
        let mut link = on.pair(impatient());
        pass_one(&mut link.sender, &link.receiver, 0);
        let start = Instant::now();
        Way::Copied.send(&mut link.sender, 1, 100 * KIB);
        let (totals, error) = until_end(&link.events, drop);
        check_error(&error.unwrap(), ErrorKind::PeerLost, &["small frames pass and large ones do not", "MTU"]);
        check_within(start, 4 * impatient().peer_timeout);
        assert_eq!((totals.delivered, totals.unconfirmed), (1, 1));
    });
}
