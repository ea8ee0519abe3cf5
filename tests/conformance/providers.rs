//! What libfabric's providers make hard: operations that never end, ends that do not match,
//! registration, and names on shared memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use netio::{ErrorKind, Event, Region, Sender};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::harness::*;

const LARGE: usize = 200 * KIB;

fn is_verbs(on: &Scheme) -> bool {
    on.name().starts_with("ofi+verbs")
}

fn brisk() -> netio::Config {
    config_with(|config| config.peer_timeout = millis(2000))
}

/// Sends from `region` until the link is lost, and returns how many keys are out.
fn lend_until_lost(sender: &mut Sender, region: &Region) -> u64 {
    let span = [region.span(..).unwrap()];
    (0..).find(|&key| sender.send_spans(0, &[], &span, key, patience()).is_err()).unwrap()
}

/// One listener streams to two peers, and `stop` befalls one of them with sends on their way.
fn one_of_two_readers_stops(on: &Scheme, stop: fn(Child) -> Option<Child>) {
    let net = on.start(brisk());
    let receiver = net.receiver(on.url()).unwrap();
    let victim = on.spawn(receiver.address(), |on, address| {
        let net = on.start(brisk());
        let (feed, inbox) = net.inbox();
        let _sender = net.connect(address, feed).unwrap();
        (0..8).for_each(|_| drop(next_page(&inbox)));
        say("reading");
        until_end(&inbox, drop);
    });
    let mut doomed = next_connected(&receiver).sender().unwrap();
    let bystander = on.spawn(receiver.address(), |on, address| {
        let net = on.start(brisk());
        let (feed, inbox) = net.inbox();
        let _sender = net.connect(address, feed).unwrap();
        say(check_stream(&inbox, |_| LARGE));
    });
    let mut spared = next_connected(&receiver).sender().unwrap();
    let (region, over) = (region_of(payload(0, LARGE)), AtomicBool::new(false));

    thread::scope(|scope| {
        let streaming = scope.spawn(|| {
            let mut number = 0;
            let mut send = || {
                spared.send(number, payload(number, LARGE), patience()).unwrap();
                number += 1;
            };
            while !over.load(Ordering::Relaxed) {
                send();
                thread::sleep(millis(10));
            }
            (0..8).for_each(|_| send());
            assert_eq!(spared.close(patience()).unwrap().delivered, number);
            number
        });
        let lending = scope.spawn(|| lend_until_lost(&mut doomed, &region));
        let recovered = scope.spawn(|| {
            victim.hear();
            let _victim = stop(victim);
            let lent = lending.join().unwrap();
            let keys = std::iter::repeat_with(|| receiver.next_event()).filter_map(|event| {
                if let Event::Returned { key, .. } = event { Some(key) } else { None }
            });
            assert!(keys.take(lent as usize).eq(0..lent));
            eventually("the region is free", || !region.is_lent());
        });
        let recovered = recovered.join();
        over.store(true, Ordering::Relaxed);
        recovered.unwrap();
        assert_eq!(streaming.join().unwrap().to_string(), bystander.hear());
    });
}

#[test]
fn sends_to_a_killed_peer_come_back_and_its_neighbour_loses_nothing(on: &Scheme) {
    one_of_two_readers_stops(on, |_| None);
}

#[test]
fn sends_to_a_frozen_peer_come_back_and_its_neighbour_loses_nothing(on: &Scheme) {
    one_of_two_readers_stops(on, |victim| {
        victim.freeze();
        Some(victim)
    })
}

#[test]
fn senders_frozen_in_the_middle_of_a_frame_do_not_block_a_listener(on: &Scheme) {
    let net = on.start(brisk());
    let listener = net.listen(on.url(), |_| {}).unwrap();
    let flood = |_| {
        on.spawn(listener.address(), |on, address| {
            let net = on.start(config());
            let mut sender = net.sender(address).unwrap();
            for number in 0.. {
                sender.send(0, payload(0, LARGE), patience()).unwrap();
                if number == 40 {
                    say("flooding");
                }
            }
        })
    };
    let freeze = |child: Child| {
        child.hear();
        child.freeze();
        child
    };
    let frozen = Vec::from_iter(Vec::from_iter((0..4).map(flood)).into_iter().map(freeze));
    let far = on.start(config());
    send_stream(&mut far.sender(listener.address()).unwrap(), 20, |_| LARGE);
    eventually("the frozen are lost", || net.counters().peers_lost == frozen.len() as u64);
}

#[test]
fn ends_of_different_kinds_never_meet_and_the_error_suggests_why(on: &Scheme) {
    only_if(on.name() != "shuffle" && (on.is_over_tcp() || is_verbs(on)), "TCP and verbs");
    let kinds: &[&str] = if is_verbs(on) {
        &["ofi+verbs", "ofi+verbs+msg"]
    } else {
        &["tcp", "ofi+tcp", "ofi+tcp+rxm", "ofi+tcp+msg"]
    };
    kinds.iter().for_each(|kind| Scheme::named(kind).require());
    let net = on.start(config());
    let receiver = net.receiver(on.url()).unwrap();
    let place = receiver.address().socket().unwrap();
    let others = kinds.iter().filter(|kind| **kind != on.name());
    thread::scope(|scope| {
        for other in others.map(|kind| Scheme::named(kind)) {
            scope.spawn(move || {
                let far = other.start(config_with(|it| it.connect_timeout = millis(700)));
                let mut sender = far.sender(format!("{}://{place}", other.name())).unwrap();
                let error = sender.send(0, b"lost", patience()).unwrap_err();
                assert!(error.to_string().contains("same scheme"), "{error}");
            });
        }
    });
    assert!(receiver.try_recv().is_none());
    let far = on.start(config());
    thread::scope(|scope| {
        scope.spawn(|| send_stream(&mut far.sender(receiver.address()).unwrap(), 9, |_| LARGE));
        assert_eq!(check_stream(&receiver, |_| LARGE), 9);
    });
}

/// rxm would move frames of this size in steps, and crash or hang.
#[test]
fn a_listener_outlives_senders_that_die_in_the_middle_of_a_frame(on: &Scheme) {
    const LEN: usize = 120 * KIB;
    let net = on.start(config_with(|config| {
        (config.page_size, config.peer_timeout) = (LEN, millis(1000));
    }));
    let listener = net.listen(on.url(), |_| {}).unwrap();
    for _ in 0..4 {
        let sender = on.spawn(listener.address(), |on, address| {
            let net = on.start(config());
            let mut sender = net.sender(address).unwrap();
            (0..40).for_each(|number| Way::ZeroCopy.send(&mut sender, number, LEN));
            say("streaming");
            (40..u64::MAX).for_each(|number| Way::ZeroCopy.send(&mut sender, number, LEN));
        });
        sender.hear();
        sender.kill();
    }
    eventually("every sender is lost", || net.counters().peers_lost == 4);
    net.shutdown(patience()).unwrap();
}

#[test]
fn a_missing_or_unsafe_provider_is_an_error_and_nothing_stands_in_for_it() {
    Scheme::named("ofi+tcp").require();
    let mut cases = vec![
        ("ofi+nonesuch", "fi_info -l"),
        ("ofi+sockets+msg", "crashes"),
        ("ofi+udp", "crashes"),
        ("ofi+ucx", "1,024 bytes"),
        ("ofi+psm3", "risky_providers"),
    ];
    if fs::read_dir("/sys/class/infiniband").map_or(true, |mut cards| cards.next().is_none()) {
        cases.extend([("ofi+verbs", "no RDMA device"), ("ofi+verbs+msg", "no RDMA device")]);
    }
    let net = netio::start(config()).unwrap();
    for (scheme, hint) in cases {
        let listening = net.receiver(format!("{scheme}://127.0.0.1:0")).err().unwrap();
        let reaching = net.sender(format!("{scheme}://127.0.0.1:1")).err().unwrap();
        for error in [listening, reaching] {
            assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
            assert!(error.to_string().contains(hint), "{error}");
        }
    }
}

#[test]
fn a_card_is_picked_by_its_name_and_a_wrong_name_lists_the_right_ones(on: &Scheme) {
    only_if(on.name().starts_with("ofi+") && !on.is_shm(), "providers with cards");
    let net = on.start(config());
    let error = net.receiver(format!("{}?domain=nonesuch", on.url())).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::InvalidAddress, "{error}");
    let names = error.remedy().unwrap().rsplit(": ").next().unwrap();
    let listen = |name| Some((name, net.receiver(format!("{}?domain={name}", on.url())).ok()?));
    let (name, receiver) = names.split(", ").find_map(listen).expect(names);
    let url = format!("{}?domain={name}&source={}", receiver.address(), host());
    let far = on.start(config());
    thread::scope(|scope| {
        scope.spawn(|| send_stream(&mut far.sender(url).unwrap(), 3, |_| 100));
        assert_eq!(check_stream(&receiver, |_| 100), 3);
    });
}

/// Applies to the calling thread, and to those that it starts.
fn limit_locked_memory(bytes: usize) {
    let limit = Some(bytes as u64);
    setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit }).unwrap();
    let mut rights = capabilities(None).unwrap();
    rights.effective.remove(CapabilitySet::IPC_LOCK);
    set_capabilities(None, rights).unwrap();
}

#[track_caller]
fn check_refusal(error: &netio::Error, size: impl std::fmt::Display, limit: usize) {
    let text = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Registration, "{text}");
    for part in [&format!("{size} bytes"), &format!("limit is {limit} bytes"), "ulimit -l"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn a_region_over_the_locked_memory_limit_is_refused_with_size_limit_and_remedy(on: &Scheme) {
    only_if(is_verbs(on), "verbs");
    let net = on.start(config());
    let listener = net.listen(on.url(), |_| {}).unwrap();
    let child = on.spawn(listener.address(), |on, address| {
        let (limit, size) = (128 * MIB, 160 * MIB);
        limit_locked_memory(limit);
        let (net, region) = (on.start(config()), Region::new(size).unwrap());
        let mut sender = net.sender(address).unwrap();
        check_refusal(&net.register(&region).unwrap_err(), size, limit);
        send_stream(&mut sender, 3, |_| LARGE);

        let mut sender = net.sender(address).unwrap();
        sender.send_spans(0, &[], &[region.span(..LARGE).unwrap()], 0, patience()).unwrap();
        check_refusal(&sender.close(patience()).unwrap_err(), size, limit);
        eventually("the region is free", || !region.is_lent());
    });
    child.finish();
}

#[test]
fn a_region_that_the_card_cannot_pin_is_reported_to_who_registers_it(on: &Scheme) {
    only_if(is_verbs(on), "verbs");
    // The kernel maps its clock's page as a driver maps a buffer, with VM_PFNMAP.
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.ends_with("[vvar]")).unwrap();
    let start = usize::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
    // SAFETY: the page stays mapped, and is neither read nor written.
    let drivers =
        unsafe { Region::from_raw(std::ptr::NonNull::new(start as *mut u8).unwrap(), 4096, ()) };
    let link = on.pair(config());
    link.near.register_zero_copy(&Region::new(MIB).unwrap()).unwrap();
    link.near.register(&drivers).unwrap();
    let error = link.near.register_zero_copy(&drivers).unwrap_err();
    check_error(&error, ErrorKind::Registration, &["copied"]);
}

#[test]
fn a_limit_too_low_for_any_endpoint_is_named_at_once(on: &Scheme) {
    only_if(is_verbs(on), "verbs");
    let child = on.spawn("", |on, _| {
        for limit in [MIB, 64 * KIB, 0] {
            limit_locked_memory(limit);
            let net = on.start(config());
            let error = net.receiver(on.url()).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::Registration, "{error}");
            assert!(error.to_string().contains(&format!("limit is {limit} bytes")), "{error}");
            assert!(error.to_string().contains("ulimit -l"), "{error}");
        }
    });
    child.finish();
}

fn files_in_shared_memory(part: &str) -> usize {
    let names = fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().contains(part)).count()
}

#[test]
fn a_shared_memory_name_has_one_listener_and_killed_processes_leave_nothing(on: &Scheme) {
    only_if(on.is_shm(), "shared memory");
    let url = format!("{}-killed", on.url());
    let child = on.spawn(&url, |on, url| {
        let net = on.start(config());
        let _listener = net.listen(url, |_| {}).unwrap();
        let mut sender = net.sender(url).unwrap();
        sender.send(0, b"", patience()).unwrap();
        say("linked");
        hear();
    });
    child.hear();
    let net = on.start(config());
    assert_eq!(net.receiver(&url).err().unwrap().kind(), ErrorKind::AddressInUse);
    let (endpoints, name) = (format!("endpoint-{}-", child.id()), url.split_once("://").unwrap().1);
    assert_eq!(files_in_shared_memory(name), 2);
    child.kill();
    assert_eq!(files_in_shared_memory(&endpoints), 0);

    let next = on.start(config());
    let _other = next.receiver(on.url()).unwrap();
    eventually("the name is swept away", || files_in_shared_memory(name) == 0);
    drop(net.receiver(&url).unwrap());
}
