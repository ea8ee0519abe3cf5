//! Large messages and threads take turns, and what cannot go on says why.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use netio::{Config, ErrorKind, Event, Page, PeerId, Receiver, Region, Sender};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::harness::*;
use crate::isolated::{record_warnings, warnings_with};

fn send_zeroes(sender: &mut Sender, zeroes: &Region) {
    sender.send_spans(0, &[], &[zeroes.span(..).unwrap()], 0, patience()).unwrap();
}

/// An event builder: keeps each message until it has one from all `sources`.
fn build_events(receiver: &Receiver, sources: usize, events: usize) {
    let mut kept = HashMap::<PeerId, VecDeque<Page>>::new();
    for _ in 0..events {
        while kept.values().filter(|pages| !pages.is_empty()).count() < sources {
            if let Event::Page(page) = receiver.next_event() {
                kept.entry(page.peer().id()).or_default().push_back(page);
            }
        }
        kept.values_mut().for_each(|pages| drop(pages.pop_front()));
    }
}

fn build_with_a_late_source(
    on: &Scheme,
    config: Config,
    sources: usize,
    len: usize,
    events: usize,
) {
    let (near, far) = (on.start(config.clone()), on.start(config));
    let (receiver, zeroes) = (far.receiver(on.url()).unwrap(), Region::new(len).unwrap());
    thread::scope(|scope| {
        for source in 0..sources {
            let (near, zeroes, address) = (&near, &zeroes, receiver.address());
            scope.spawn(move || {
                thread::sleep(millis(if source == 0 { 1000 } else { 0 }));
                let mut sender = near.sender(address).unwrap();
                (0..events).for_each(|_| send_zeroes(&mut sender, zeroes));
                sender.close(patience()).unwrap();
            });
        }
        build_events(&receiver, sources, events);
    });
}

#[test]
fn nothing_stalls_while_one_large_message_from_each_peer_fits_the_budget(on: &Scheme) {
    let len = volume(32 * MIB);
    let scaled =
        config_with(|config| (config.large_budget, config.max_message) = (8 * len, 2 * len));
    build_with_a_late_source(on, scaled, 7, len, 2);
    let scaled = config_with(|config| config.large_budget = volume(80) * 3 * MIB);
    build_with_a_late_source(on, scaled, volume(80), MIB, 4);
}

#[test]
fn a_budget_that_is_too_small_for_one_from_each_is_named_and_counted(on: &Scheme) {
    on.alone(|on, _| {
        record_warnings();
        let mut link = on.pair(config_with(|config| config.large_budget = 3 * MIB / 2));
        let (mut other, _events) = connect(&link.near, link.receiver.address());
        Way::Copied.send(&mut link.sender, 0, MIB);
        let kept = next_page(&link.receiver);
        Way::Copied.send(&mut other, 0, MIB);
        eventually("the stall is logged", || warnings_with("raise large_budget") == 1);
        assert_eq!(link.far.counters().stalls, 1);
        drop(kept);
        let page = next_page(&link.receiver);
        eventually("its link has counted it", || page.peer().counters().stalls == 1);
    });
}

#[test]
fn an_application_that_takes_nothing_is_not_a_stall(on: &Scheme) {
    let mut link = on.pair(narrow());
    let count = Way::Copied.fill(&mut link.sender, 0, KIB);
    thread::sleep(millis(3000));
    assert_eq!((link.near.counters().stalls, link.far.counters().stalls), (0, 0));
    check_messages(&link.receiver, 0, count, |_| KIB);
}

#[test]
fn slow_senders_inside_huge_messages_do_not_hold_up_a_fast_one(on: &Scheme) {
    let (mut slow, zeroes) = (on.reactor(config()), Region::new(64 * MIB).unwrap());
    let mut link = on.pair(config());
    let mut senders = [(); 4].map(|()| slow.sender(link.receiver.address()).unwrap());
    let mut turn = || slow.poll(millis(0));
    eventually("all are connected", || {
        (turn(), senders.iter().all(|sender| sender.peer().is_open())).1
    });
    let spans = [zeroes.span(..).unwrap()];
    senders.iter_mut().for_each(|sender| sender.try_send_spans(0, &[], &spans, 0).unwrap());
    let begun =
        || link.far.peers().iter().filter(|peer| peer.counters().frames_received > 0).count();
    eventually("all four have begun", || begun() == 4 || (turn(), false).1);

    Way::Copied.send(&mut link.sender, 0, MIB);
    check_messages(&link.receiver, 0, 1, |_| MIB);
    assert_eq!(link.far.counters().peers_lost, 0);
    let _ = slow.shutdown(millis(0));
}

#[test]
fn a_receiver_that_cannot_allocate_a_message_tells_both_ends_its_size(on: &Scheme) {
    let receiving = on.spawn("", |on, _| {
        let net = on.start(config());
        let receiver = net.receiver(on.url()).unwrap();
        say(receiver.address());
        drop(next_page(&receiver));
        let status = fs::read_to_string("/proc/self/statm").unwrap();
        let mapped = status.split(' ').next().unwrap().parse::<usize>().unwrap()
            * rustix::param::page_size();
        let limit = Some((mapped + 32 * MIB) as u64);
        setrlimit(Resource::As, Rlimit { current: limit, maximum: limit }).unwrap();
        say("limited");
        check_error(
            &until_end(&receiver, drop).1.unwrap(),
            ErrorKind::OutOfResources,
            &["67108864"],
        );
        hear();
    });
    let net = on.start(config());
    let (mut sender, events) = connect(&net, &receiving.hear().parse().unwrap());
    Way::Copied.send(&mut sender, 0, 64);
    receiving.hear();
    send_zeroes(&mut sender, &Region::new(64 * MIB).unwrap());
    check_error(
        &until_end(&events, drop).1.unwrap(),
        ErrorKind::PeerLost,
        &["cannot allocate", "67108864"],
    );
    receiving.finish();
}

/// Runs `watch` while each sender floods the link, under its own tag.
fn while_flooded(senders: Vec<Sender>, len: usize, watch: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);

    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let stopped = &AtomicBool::new(false);
    thread::scope(|scope| {
        for (tag, mut sender) in (0..).zip(senders) {
            scope.spawn(move || {
                while !stopped.load(Ordering::Relaxed) {
                    let _ = sender.send(tag, payload(tag, len), millis(100));
                }
            });
        }
        let _stop = Stop(stopped);
        watch();
    });
}

#[test]
fn a_flush_goes_behind_what_is_queued_although_another_sender_saturates_the_link(on: &Scheme) {
    let Pair { mut sender, receiver, near: _near, far: _far, .. } = on.pair(narrow());
    while_flooded(vec![sender.peer().sender().unwrap()], 4 * KIB, || {
        let slowly = || (thread::sleep(millis(2)), next_page(&receiver)).1;
        (0..20).for_each(|_| drop(slowly()));
        sender.send(99, b"urgent", patience()).unwrap();
        sender.flush();
        // A window at the receiver and one in the queue, in frames that may be far from full.
        let mut overtook = 0;
        for page in std::iter::repeat_with(slowly)
            .take_while(|page| page.iter().all(|message| message.tag != 99))
        {
            overtook += page.payload().len();
            assert!(overtook <= 3 * narrow().window * narrow().page_size, "it is still waiting");
        }
    });
}

#[test]
fn threads_on_one_link_take_turns(on: &Scheme) {
    for (threads, len) in [(64, 4 * KIB), (8, 40 * KIB)] {
        let link = on.pair(narrow());
        let senders = Vec::from_iter((0..threads).map(|_| link.sender.peer().sender().unwrap()));
        while_flooded(senders, len, || {
            let take = |counts: &mut [usize]| {
                thread::sleep(millis(1));
                next_page(&link.receiver)
                    .iter()
                    .for_each(|message| counts[message.tag as usize] += 1);
            };
            let mut counts = vec![0; threads];
            while counts.contains(&0) {
                take(&mut counts);
            }
            counts.fill(0);
            (0..12 * threads).for_each(|_| take(&mut counts));
            assert!(
                4 * counts.iter().min().unwrap() >= *counts.iter().max().unwrap(),
                "{counts:?}"
            );
        });
    }
}

/// From now on, every `membarrier` of the process has this outcome.
fn filter_membarrier(outcome: u32) {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_membarrier as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, outcome, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the kernel only reads the program, which outlives the call.
    let result = unsafe { libc::syscall(libc::SYS_seccomp, mode, all_threads, &raw const program) };
    assert_eq!(result, 0);
}

#[test]
fn sparse_traffic_interrupts_no_other_core(on: &Scheme) {
    on.alone(|on, _| {
        let mut link = on.pair(config());
        filter_membarrier(libc::SECCOMP_RET_KILL_PROCESS);
        for number in 0..100 {
            Way::Copied.send(&mut link.sender, number, 64);
            check_messages(&link.receiver, number, 1, |_| 64);
            thread::sleep(std::time::Duration::from_millis(10));
        }
        assert_eq!(link.sender.close(patience()).unwrap().delivered, 100);
    });
}

#[test]
fn a_setting_keeps_even_busy_traffic_from_interrupting_other_cores(on: &Scheme) {
    on.alone(|on, _| {
        filter_membarrier(libc::SECCOMP_RET_KILL_PROCESS);
        let mut link = on.pair(config_with(|config| config.membarrier = false));
        (0..1000).for_each(|number| Way::Copied.send(&mut link.sender, number, 64));
        check_messages(&link.receiver, 0, 1000, |_| 64);
        assert_eq!(link.sender.close(patience()).unwrap().delivered, 1000);
    });
}

#[test]
fn a_membarrier_that_fails_is_reported_and_loses_no_message(on: &Scheme) {
    on.alone(|on, _| {
        record_warnings();
        let mut link = on.pair(config());
        filter_membarrier(libc::SECCOMP_RET_ERRNO | libc::ENOMEM as u32);
        for burst in 0..5 {
            (0..1000)
                .for_each(|number| Way::Copied.send(&mut link.sender, 1000 * burst + number, 64));
            check_messages(&link.receiver, 1000 * burst, 1000, |_| 64);
            eventually("the failure is reported", || warnings_with("membarrier") == 1);
        }
        assert_eq!(link.sender.close(patience()).unwrap().delivered, 5000);
        assert!(matches!(link.receiver.next_event(), Event::Closed(..)));
    });
}
