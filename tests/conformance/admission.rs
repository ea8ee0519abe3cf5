//! Who gets in, and that those who do not cost the others nothing.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use netio::{Address, Config, Error, ErrorKind, Handle, Key};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::*;
use crate::isolated::{record_warnings, warnings_with};

#[track_caller]
fn refusal(net: &Handle, address: &Address) -> Error {
    net.sender(address).unwrap().peer().wait_connected(patience()).unwrap_err()
}

fn keyed(secret: &str) -> Config {
    config_with(|config| config.key = Some(Key::new(secret.repeat(16)).unwrap()))
}

#[test]
fn past_max_peers_a_sender_is_refused_until_one_leaves(on: &Scheme) {
    let mut link = on.unlike_pair(config(), config_with(|config| config.max_peers = 2));
    let address = link.receiver.address();
    let (mut second, _events) = connect(&link.near, address);
    let (start, mut third) = (Instant::now(), link.near.sender(address).unwrap());
    eventually("it is told why", || {
        third.peer().wait_connected(millis(10)).unwrap_err().to_string().contains("max_peers of 2")
    });
    check_within(start, millis(0));
    let hasty = on.start(config_with(|config| config.connect_timeout = millis(1000)));
    check_error(&refusal(&hasty, address), ErrorKind::Refused, &["max_peers of 2"]);
    pass_one(&mut link.sender, &link.receiver, 0);

    second.close(patience()).unwrap();
    until_end(&link.receiver, drop);
    pass_one(&mut third, &link.receiver, 0);
    assert_eq!(link.far.counters().peers, 2);
    eventually("each refusal is counted once", || link.far.counters().peers_refused == 2);
}

#[test]
fn a_storm_of_refusals_is_counted_in_full_and_logged_once_a_second() {
    Scheme::named("tcp").alone(|on, _| {
        record_warnings();
        let link = on.pair(config_with(|config| {
            (config.max_peers, config.connect_timeout) = (1, millis(1000))
        }));
        let start = Instant::now();
        let refused = [(); 50].map(|()| link.near.sender(link.receiver.address()).unwrap());
        refused
            .iter()
            .for_each(|sender| drop(sender.peer().wait_connected(patience()).unwrap_err()));
        eventually("all are counted", || link.far.counters().peers_refused == 50);
        let logged = warnings_with("cannot admit") as u64;
        assert!((1..=1 + start.elapsed().as_secs()).contains(&logged), "{logged} warnings");
    });
}

#[test]
fn a_peer_whose_window_cannot_be_guaranteed_is_refused(on: &Scheme) {
    let mut small = narrow();
    small.pool_size = 32 * small.page_size;
    let mut hasty = narrow();
    hasty.connect_timeout = millis(1500);
    let link = on.unlike_pair(hasty, small);
    let mut admitted = Vec::new();
    let error = loop {
        let sender = link.near.sender(link.receiver.address()).unwrap();
        match sender.peer().wait_connected(patience()) {
            Ok(()) => admitted.push(sender),
            Err(error) => break error,
        }
        assert!(admitted.len() < 128, "more were admitted than have a quarter page each");
    };
    check_error(&error, ErrorKind::Refused, &["pool_size"]);
    assert!(!admitted.is_empty());
    for sender in &mut admitted {
        (0..3).for_each(|number| pass_one(sender, &link.receiver, number));
        // A whole page is more than its guarantee, and there is nothing to lend.
        Way::Copied.send(sender, 3, 16 * KIB);
        check_messages(&link.receiver, 3, 1, |_| 16 * KIB);
    }
}

#[test]
fn half_open_handshakes_are_limited_reserve_nothing_and_time_out(on: &Scheme) {
    let hello = Raw::overhear_hello(on);
    let mut limited = impatient();
    // A window of two pages on every scheme, so the open link has no loan to give back meanwhile.
    (limited.max_handshakes, limited.window, limited.page_size) = (4, 2, 16 * KIB);
    let mut link = on.unlike_pair(config(), limited);
    let (mut raw, before) = (Raw::new(on), link.far.counters());
    for id in 1..=12 {
        let channel = raw.connect(link.receiver.address());
        raw.greet(channel, &Raw::with_id(&hello, id));
    }
    assert!(link.far.counters().peers_refused >= 7, "{:?}", link.far.counters());
    assert_eq!(link.far.counters().pool.reserved, before.pool.reserved);
    pass_one(&mut link.sender, &link.receiver, 0);
    let (mut newcomer, _events) = connect(&link.near, link.receiver.address());
    pass_one(&mut newcomer, &link.receiver, 0);

    eventually("all are given up", || link.far.counters().peers_refused == 12);
    assert_eq!((link.far.counters().peers, link.far.counters().peers_lost), (2, 0));
}

#[test]
fn a_client_that_dies_in_its_handshake_leaves_no_trace(on: &Scheme) {
    let mut link = on.unlike_pair(config(), impatient());
    let client = on.spawn(link.receiver.address(), |on, address| {
        let mut raw = Raw::new(on);
        let channel = raw.connect(&address.parse().unwrap());
        raw.greet(channel, &Raw::overhear_hello(on));
        say("welcomed");
        hear();
    });
    client.hear();
    client.kill();
    eventually("it is given up", || link.far.counters().peers_refused == 1);
    assert!(link.receiver.try_recv().is_none());
    pass_one(&mut link.sender, &link.receiver, 0);
}

#[test]
fn silent_and_babbling_connections_disturb_nobody(on: &Scheme) {
    only_if(on.is_over_tcp(), "schemes over TCP");
    on.alone(|on, _| {
        let mut link = on.unlike_pair(config(), impatient());
        let place = link.receiver.address().socket().unwrap();
        let babble = [&[][..], b"N", b"GET / HTTP/1.0\r\n\r\n", &[0xff; 64], payload(0, 9999)];
        let mut strays = Vec::new();
        for (number, bytes) in (0..).zip(babble) {
            for lingers in [false, true] {
                let mut stray = TcpStream::connect(place).unwrap();
                let _ = stray.write_all(bytes);
                strays.extend(lingers.then_some(stray));
            }
            pass_one(&mut link.sender, &link.receiver, number);
        }
        pass_one(&mut connect(&link.near, link.receiver.address()).0, &link.receiver, 0);
        // A provider keeps its connections to itself, so only ours can be timed out.
        for mut stray in strays.into_iter().filter(|_| on.prefix() == "tcp") {
            stray.set_read_timeout(Some(patience())).unwrap();
            let end = stray.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
            assert!(matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
        }
    });
}

/// A provider that still has such a connection must not hand it to the listener that is gone.
#[test]
fn a_listener_may_close_while_connections_to_it_are_half_made(on: &Scheme) {
    only_if(on.is_over_tcp(), "schemes over TCP");
    on.alone(|on, _| {
        let mut link = on.pair(config());
        // What a real dialer says first.
        let decoy = TcpListener::bind((host(), 0)).unwrap();
        let url = Address::from_socket(on.prefix(), decoy.local_addr().unwrap());
        let dialer = on.start(config());
        let sender = dialer.sender(url).unwrap();
        let (mut overheard, mut request) = (decoy.accept().unwrap().0, vec![0; KIB]);
        let len = overheard.read(&mut request).unwrap();
        let _ = dialer.shutdown(Duration::ZERO);
        drop((sender, overheard, decoy));

        for number in 0..8 {
            let doomed = link.far.receiver(on.url()).unwrap();
            let mut stray = TcpStream::connect(doomed.address().socket().unwrap()).unwrap();
            // The provider gets the time to accept it.
            pass_one(&mut link.sender, &link.receiver, 2 * number);
            thread::sleep(millis(20));
            drop(doomed);
            thread::sleep(millis(20));
            let _ = stray.write_all(&request[..len]);
            thread::sleep(millis(20));
            pass_one(&mut link.sender, &link.receiver, 2 * number + 1);
        }
        pass_one(&mut connect(&link.near, link.receiver.address()).0, &link.receiver, 0);
        assert_eq!(link.far.counters().peers_lost, 0);
    });
}

#[test]
fn a_client_of_another_backend_fails_with_a_hint_and_delivers_nothing(on: &Scheme) {
    only_if(on.is_over_tcp(), "schemes over TCP");
    Scheme::named("ofi+tcp").require();
    on.alone(|on, _| {
        let mut link = on.pair(config());
        let net = netio::start(config_with(|config| config.connect_timeout = millis(400)));
        let (net, place) = (net.unwrap(), link.receiver.address().socket().unwrap());
        let others = ["tcp", "ofi+tcp", "ofi+tcp+rxm", "ofi+tcp+msg"].into_iter();
        let clients: Vec<_> = others
            .filter(|scheme| *scheme != on.prefix())
            .map(|scheme| net.sender(Address::from_socket(scheme, place)).unwrap())
            .collect();
        for (number, mut client) in (0..).zip(clients) {
            let error = client.send(0, b"astray", patience()).unwrap_err();
            assert!(error.to_string().contains("scheme"), "{error}");
            pass_one(&mut link.sender, &link.receiver, number);
        }
        assert_eq!(link.far.counters().peers, 1);
    });
}

#[test]
fn only_peers_with_the_same_key_get_in(on: &Scheme) {
    let mut link = on.pair(keyed("a"));
    let address = link.receiver.address();
    for (config, why) in [(keyed("b"), "different shared keys"), (config(), "needs a shared key")] {
        check_error(&refusal(&on.start(config), address), ErrorKind::Refused, &[why]);
    }
    assert!(link.receiver.try_recv().is_none());
    pass_one(&mut link.sender, &link.receiver, 0);

    let keyless = on.start(config());
    let receiver = keyless.receiver(on.url()).unwrap();
    let error = refusal(&link.near, receiver.address());
    check_error(&error, ErrorKind::Refused, &["no shared key"]);
}

#[test]
fn a_replayed_handshake_is_refused(on: &Scheme) {
    let (net, mut raw) = (on.start(keyed("a")), Raw::new(on));
    let receiver = net.receiver(on.url()).unwrap();
    let channel = raw.connect(receiver.address());
    let recording = raw.relay_handshake(on, keyed("a"), channel);
    // Fresh, these very frames opened a link.
    next_connected(&receiver).close(millis(0)).unwrap_err();
    until_end(&receiver, drop);

    let mut raw = Raw::new(on);
    let channel = raw.connect(receiver.address());
    let welcome = raw.greet(channel, &recording.hello);
    raw.send(channel, &Raw::readdressed(&recording.attach, &welcome));
    let (_, answer) = raw.receive(Raw::REFUSE);
    assert!(String::from_utf8_lossy(&answer).contains("shared key"));
    assert!(receiver.try_recv().is_none());
}

#[test]
fn a_bad_frame_ends_its_own_link_and_one_for_no_link_ends_none(on: &Scheme) {
    let (mut link, mut raw) = (on.pair(config()), Raw::new(on));
    let stray = raw.connect(link.receiver.address());
    raw.send(stray, &Raw::absurd(&Raw::overhear_hello(on)));
    eventually("the frame is counted", || {
        raw.poll();
        link.far.counters().refused_frames == 1
    });

    let channel = raw.connect(link.receiver.address());
    let recording = raw.relay_handshake(on, config(), channel);
    let culprit = next_connected(&link.receiver);
    raw.send(channel, &Raw::absurd(&recording.attach));
    assert_eq!(until_end(&link.receiver, drop).1.unwrap().kind(), ErrorKind::Protocol);
    assert!(!culprit.is_open() && link.far.counters().refused_frames >= 2);
    pass_one(&mut link.sender, &link.receiver, 0);
}

#[test]
fn out_of_descriptors_links_go_on_and_service_returns(on: &Scheme) {
    let mut server = on.spawn("", |on, _| {
        let net = on.start(config());
        let listener = net.listen(on.url(), |_| {}).unwrap();
        say(listener.address());
        hear();
        let limit = Rlimit { current: Some(200), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, limit).unwrap();
        let hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        for error in [net.receiver(on.url()).err(), netio::start(config()).err()] {
            check_error(&error.unwrap(), ErrorKind::OutOfResources, &["ulimit -n"]);
        }
        say("exhausted");
        hear();
        drop(hoard);
        hear();
    });
    let (address, early, late) = (server.hear(), on.start(config()), on.start(config()));
    let (mut sender, _events) = connect(&early, &address.parse().unwrap());
    server.tell("hoard");
    server.hear();

    let mut newcomer = late.sender(&address).unwrap();
    let _ = newcomer.peer().wait_connected(millis(200));
    send_stream(&mut sender, 100, |_| 10 * KIB);
    server.tell("release");
    send_stream(&mut newcomer, 100, |_| 10 * KIB);
    server.finish();
}
