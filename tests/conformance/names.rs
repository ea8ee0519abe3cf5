//! Host names and IPv6. Each test has a network, a hosts file and a name server of its own.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use netio::events::{CoordinatorOptions, SourceOptions};
use netio::pubsub::{Mode, SubscriberEvent};
use netio::{Address, DestinationEvent, DestinationOptions, ErrorKind, Settings};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::harness::*;
use crate::isolated::{enter_private_network, execute, require_private_network};

/// Runs `role` in a new process, which calls [`Site::enter`] first.
fn in_own_site(on: &Scheme, role: fn(&Scheme, &str)) {
    require_private_network(on);
    on.alone(role);
}

/// Mount and network namespaces that have only loopback.
struct Site(tempfile::TempDir);

impl Site {
    /// `sources` is the `hosts` line of nsswitch.conf. The process must have only one thread.
    fn enter(sources: &str) -> Site {
        enter_private_network();
        // SAFETY: no table of descriptors is unshared, and there is no other thread.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.unwrap();
        execute("mount --make-rprivate /");
        let site = Site(tempfile::tempdir().unwrap());
        let resolver = "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n";
        for (name, text) in [
            ("hosts", ""),
            ("host.conf", "multi on\n"),
            ("nsswitch.conf", &format!("hosts: {sources}\n")),
            ("resolv.conf", resolver),
        ] {
            let file = site.0.path().join(name);
            fs::write(&file, text).unwrap();
            execute(&format!("mount --bind {} /etc/{name}", file.display()));
        }
        site
    }

    fn set_hosts(&self, text: &str) {
        fs::write(self.0.path().join("hosts"), text).unwrap();
    }
}

fn url(on: &Scheme, host: &str) -> String {
    format!("{}://{host}:7000", on.prefix())
}

#[test]
fn a_subscriber_finds_a_publisher_that_restarts_under_its_name_elsewhere(on: &Scheme) {
    in_own_site(on, |on, _| {
        let site = Site::enter("files");
        let net = on.start(impatient());
        let subscriber = net.subscriber(Mode::Lossless);
        for (tag, ip) in (0..).zip(["127.0.0.2", "127.0.0.3"]) {
            site.set_hosts(&format!("{ip} readout\n"));
            let publisher = on.spawn(format_args!("{tag}"), |on, tag| {
                let net = on.start(config());
                let mut publisher = net.publisher(url(on, "readout"), |_| {}).unwrap();
                eventually("somebody subscribes", || {
                    publisher.try_publish(tag.parse::<u64>().unwrap(), b"x").is_ok()
                });
                hear();
            });
            if tag == 0 {
                subscriber.subscribe(url(on, "readout"), 0..=1).unwrap();
            }
            let page = loop {
                if let SubscriberEvent::Page(page) = subscriber.recv(patience()).unwrap() {
                    break page;
                }
            };
            assert_eq!(page.iter().next().unwrap().tag, tag);
            assert_eq!(page.peer().address().to_string(), url(on, ip));
            publisher.kill();
        }
    });
}

#[test]
fn a_destination_follows_its_name_from_before_that_exists(on: &Scheme) {
    in_own_site(on, |on, _| {
        let site = Site::enter("files");
        let (near, far) = (on.start(config()), on.start(config()));
        let mut brief = Settings::default();
        brief.connect_timeout = Some(millis(300));
        let sender = near.sender_with(url(on, "builder"), &brief).unwrap();
        let error = sender.peer().wait_connected(patience()).unwrap_err();
        check_error(&error, ErrorKind::TimedOut, &["builder was not found"]);

        let (address, mut options) =
            (Address::unresolved(&url(on, "builder")).unwrap(), DestinationOptions::default());
        let (table, events) = near.destinations_with_inbox();
        options.follow = true;
        table.open(&address, &options).unwrap();
        for ip in ["127.0.0.2", "127.0.0.3"] {
            let receiver = far.receiver(url(on, ip)).unwrap();
            check_quiet(&receiver);
            site.set_hosts(&format!("{ip} builder\n"));
            table.send(&address, 0, payload(0, 64), patience()).unwrap();
            check_messages(&receiver, 0, 1, |_| 64);
            receiver.listener().close(patience()).unwrap();
            while !matches!(events.recv(patience()).unwrap(), DestinationEvent::Closed { .. }) {}
        }
        assert_eq!(table.close(&address, patience()).unwrap().delivered, 2);
    });
}

#[test]
fn every_address_of_a_name_is_tried(on: &Scheme) {
    in_own_site(on, |on, _| {
        let site = Site::enter("files");
        // The first refuses, the second takes connections and says nothing, and the third answers.
        site.set_hosts("127.0.0.2 builder\n127.0.0.3 builder\n::1 builder\n");
        let _silent = std::net::TcpListener::bind("127.0.0.3:7000").unwrap();
        let (near, far) = (on.start(config()), on.start(config()));
        let receiver = far.receiver(url(on, "[::1]")).unwrap();
        let mut sender = near.sender(url(on, "builder")).unwrap();
        pass_one(&mut sender, &receiver, 0);
        assert_eq!(
            (sender.peer().address(), sender.peer().address().host()),
            (receiver.address(), Some("builder"))
        );
    });
}

#[test]
fn a_silent_name_server_holds_up_neither_links_nor_other_names(on: &Scheme) {
    in_own_site(on, |on, _| {
        let site = Site::enter("files dns");
        site.set_hosts("127.0.0.1 known\n");
        let name_server = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53)).unwrap();
        let mut link = on.pair(impatient());
        let port = link.receiver.address().socket().unwrap().port();
        let (unknown, known) = (url(on, "unknown"), format!("{}://known:{port}", on.prefix()));
        let (net, (tell, told), start) = (link.near.handle(), mpsc::channel(), Instant::now());
        let open = move || {
            let mut brief = Settings::default();
            brief.connect_timeout = Some(millis(1500));
            let subscriber = net.subscriber(Mode::Lossless);
            subscriber.subscribe(&unknown, 0..=1).unwrap();
            let senders = (net.sender_with(&unknown, &brief).unwrap(), net.sender(&known).unwrap());
            let no_port = net.receiver(unknown.replace(":7000", ":0")).unwrap_err();
            tell.send((senders, subscriber, no_port)).unwrap();
        };
        link.near.after(Duration::ZERO, open).detach();
        let ((waiting, mut other), _subscriber, no_listener) =
            told.recv_timeout(patience()).unwrap();
        check_within(start, Duration::ZERO);
        check_error(&no_listener, ErrorKind::TimedOut, &["name server", "listen on"]);
        name_server.recv(&mut [0; 512]).unwrap();

        pass_one(&mut other, &link.receiver, 0);
        let error = waiting.peer().wait_connected(patience()).unwrap_err();
        check_error(&error, ErrorKind::TimedOut, &["name server has not answered for unknown"]);
        pass_one(&mut link.sender, &link.receiver, 0);
        assert_eq!(link.near.counters().peers_lost + link.far.counters().peers_lost, 0);
    });
}

#[test]
fn a_link_local_address_works_between_two_hosts(on: &Scheme) {
    in_own_site(on, |on, _| {
        let _site = Site::enter("files");
        let mut other = on.spawn("", |on, _| {
            // SAFETY: this namespace does not change the table of descriptors.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
            say("moved");
            hear();
            ["link set lo up", "link set far up", "addr add fe80::2/64 dev far nodad"]
                .iter()
                .for_each(|line| execute(&format!("ip {line}")));
            serve_as_sink(&on.start(config()), &url(on, "[fe80::2%far]"));
        });
        other.hear();
        // The two ends know the link by different numbers.
        let wire = format!(
            "ip link add name near index 7 type veth peer name far index 9 netns {}",
            other.id()
        );
        execute(&wire);
        [
            "link set near addrgenmode none",
            "link set near up",
            "addr add fe80::1/64 dev near nodad",
        ]
        .iter()
        .for_each(|line| execute(&format!("ip {line}")));
        other.tell("wired");
        assert_eq!(other.hear(), url(on, "[fe80::2%9]"));
        let net = on.start(config());
        for options in ["", "?source=fe80::1"] {
            send_stream(&mut net.sender(url(on, "[fe80::2%near]") + options).unwrap(), 3, |_| 64);
            assert_eq!(other.hear(), "closed 3");
        }
        check_error(
            &net.sender(url(on, "[fe80::2]")).unwrap_err(),
            ErrorKind::InvalidAddress,
            &["interface"],
        );
        check_error(
            &net.sender(url(on, "[fe80::2%far]")).unwrap_err(),
            ErrorKind::InvalidAddress,
            &["no interface"],
        );
    });
}

#[test]
fn a_listener_on_every_ipv6_address_hears_ipv4_too(on: &Scheme) {
    in_own_site(on, |on, _| {
        let _site = Site::enter("files");
        let (near, far) = (on.start(config()), on.start(config()));
        let receiver = far.receiver(url(on, "[::]")).unwrap();
        for host in ["[::1]", "127.0.0.1"] {
            let mut sender = near.sender(url(on, host)).unwrap();
            pass_one(&mut sender, &receiver, 0);
            assert_eq!(sender.close(patience()).unwrap().delivered, 1);
            until_end(&receiver, drop);
        }
    });
}

#[test]
fn a_handler_listens_on_a_slow_name_without_waiting_for_it(on: &Scheme) {
    in_own_site(on, |on, _| {
        let site = Site::enter("dns files");
        site.set_hosts("127.0.0.1 slow\n");
        let name_server = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53)).unwrap();
        let (net, (tell, told)) = (on.start(config()), mpsc::channel());
        let options = CoordinatorOptions::new(1);
        let coordinator = net.coordinator(on.url(), &options, drop).unwrap();
        let (handle, prefix) = (net.handle(), on.prefix().to_owned());
        let (at, address) =
            (move |place| format!("{prefix}://{place}"), coordinator.address().clone());
        let open = move || {
            let receivers = ["slow:7001", "slow:7002", "unknown:7003"]
                .map(|place| handle.receiver(at(place)).unwrap());
            let options = SourceOptions::new(0);
            let source = handle.event_source(at("slow:7004"), address, &options, drop).unwrap();
            tell.send((receivers, source)).unwrap();
        };
        net.after(Duration::ZERO, open).detach();
        let ([slow, cancelled, unknown], _source) = told.recv_timeout(patience()).unwrap();
        assert!(slow.address().socket().is_err());
        cancelled.listener().close(patience()).unwrap();

        // The name server now says that it knows no name, so the hosts file is read.
        thread::spawn(move || {
            let mut query = [0; 512];
            while let Ok((len, asker)) = name_server.recv_from(&mut query) {
                query[2..4].copy_from_slice(&[0x81, 0x83]);
                name_server.send_to(&query[..len], asker).unwrap();
            }
        });
        pass_one(&mut net.sender(slow.address()).unwrap(), &slow, 0);
        assert_eq!(slow.address().socket().unwrap().port(), 7001);
        eventually("the source has joined", || coordinator.counts().sources == 1);
        let words = ["listen on", "unknown was not found"];
        check_error(&unknown.recv(patience()).unwrap_err(), ErrorKind::InvalidAddress, &words);
        let closed = unknown.listener().close(patience());
        check_error(&closed.unwrap_err(), ErrorKind::InvalidAddress, &words);
        drop(net.receiver(format!("{}://127.0.0.1:7002", on.prefix())).unwrap());
    });
}
