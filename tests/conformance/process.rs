//! The library is a quiet guest in its process.

use std::io::{stderr, stdout};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, mem, ptr, thread};

use netio::{ErrorKind, Event, Handle};
use rustix::io::dup;
use rustix::process::{Pid, Signal, kill_process};
use rustix::time::{ClockId, clock_gettime};

use crate::harness::*;

fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap()
}

fn reactor_cpu_time(net: &Handle) -> Duration {
    let (tell, told) = mpsc::channel();
    let read = move || tell.send(cpu_time(ClockId::ThreadCPUTime)).unwrap();
    net.after(Duration::ZERO, read).detach();
    told.recv().unwrap()
}

#[test]
fn cpu_time_is_next_to_none_when_idle_deserted_or_back_pressured(on: &Scheme) {
    on.alone(|on, _| {
        let [mut idle, mut left, mut full] = [(); 3].map(|()| on.pair(config()));
        pass_one(&mut idle.sender, &idle.receiver, 0);
        pass_one(&mut left.sender, &left.receiver, 0);
        left.sender.close(patience()).unwrap();
        Way::Copied.fill(&mut full.sender, 0, 64 * KIB);
        thread::spawn(move || full.sender.send(0, payload(0, 64 * KIB), Duration::MAX));

        let nets = [&idle.near, &idle.far, &left.near, &left.far, &full.near, &full.far];
        let read = || (nets.map(|net| reactor_cpu_time(net)), cpu_time(ClockId::ProcessCPUTime));
        // libfabric's shared memory has no descriptor to wait on, and is polled.
        let (spell, limit) =
            (Duration::from_secs(1), millis(if on.name() == "ofi+shm" { 50 } else { 10 }));
        // The first spells may still hold the end of the set-up.
        let calm = (0..5).any(|_| {
            let before = read();
            thread::sleep(spell);
            let after = read();
            let each: Vec<_> = after.0.iter().zip(before.0).map(|(&a, b)| a - b).collect();
            let calm = each.iter().all(|used| *used < limit) && after.1 - before.1 < 6 * limit;
            calm || (eprintln!("in {spell:?}, the reactors used {each:?}"), false).1
        });
        assert!(calm);
        drop(full.receiver);
    });
}

/// The sockets, event descriptors and shared memory that a process has open.
fn kernel_objects(process: impl std::fmt::Display) -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("/proc/{process}/fd")).unwrap();
    let mut objects: Vec<_> = entries
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .filter(|target| {
            let kinds =
                ["socket:", "anon_inode:", "pipe:", "/memfd:", "/dev/shm", "/dev/infiniband"];
            kinds.iter().any(|kind| target.to_string_lossy().starts_with(kind))
        })
        .collect();
    objects.sort();
    objects
}

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// The handler of each signal.
fn signal_handlers() -> Vec<usize> {
    let handler = |signal| {
        // SAFETY: zeroes are a valid action, and with no new one the call only writes the old.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction
        }
    };
    (1..32).map(handler).collect()
}

#[test]
fn no_signal_handler_descriptor_or_thread_is_left_behind(on: &Scheme) {
    on.alone(|on, _| {
        let handlers = signal_handlers();
        let round = || {
            let mut link = on.pair(config());
            let _unanswered = link.near.sender(on.vacant_address()).unwrap();
            let _timer = link.far.every(millis(1), || {});
            Way::ZeroCopy.send(&mut link.sender, 0, MIB);
            check_messages(&link.receiver, 0, 1, |_| MIB);
            assert_eq!(signal_handlers(), handlers);
        };
        // A provider may keep what it opens once for the whole process.
        round();
        let before = (kernel_objects("self"), threads());
        (0..3).for_each(|_| round());
        assert_eq!(kernel_objects("self"), before.0);
        eventually("the threads have ended", || threads() <= before.1);
        assert_eq!(signal_handlers(), handlers);
    });
}

#[test]
fn nothing_is_printed_and_a_vanished_peer_raises_no_sigpipe(on: &Scheme) {
    on.alone(|on, _| {
        let (sink, address) = on.spawn_sink(on.url());
        let output = tempfile::NamedTempFile::new().unwrap();
        let usual = [dup(stdout()).unwrap(), dup(stderr()).unwrap()];
        let redirect = |[out, error]: [RawFd; 2]| {
            // SAFETY: the two standard descriptors stay open, and only name other files.
            assert_eq!(unsafe { (libc::dup2(out, 1), libc::dup2(error, 2)) }, (1, 2));
        };
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        redirect([output.as_raw_fd(); 2]);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let net = on.start(config());
            let (mut sender, _events) = connect(&net, &address);
            sink.kill();
            while Way::Copied.try_send(&mut sender, 0, 64 * KIB).is_ok() {}
            sender.close(millis(200)).unwrap_err();
        }));
        redirect(usual.each_ref().map(AsRawFd::as_raw_fd));
        assert_eq!(fs::read_to_string(&output).unwrap(), "");
        outcome.unwrap();
    });
}

/// A process that a child of ours has started.
struct Grandchild(Pid);

impl Drop for Grandchild {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
    }
}

#[test]
fn the_child_of_a_killed_server_holds_neither_its_links_nor_its_port(on: &Scheme) {
    let (net, address) = (on.start(impatient()), on.vacant_address());
    let server = on.spawn(&address, |on, address| {
        let (inherited, net) = (kernel_objects("self"), on.start(config()));
        let receiver = net.receiver(address).unwrap();
        say("listening");
        next_page(&receiver);
        let mut command = Command::new("sleep");
        command.arg("600").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut sleeper = command.spawn().unwrap();
        say(sleeper.id());
        eventually("the child holds nothing of ours", || {
            kernel_objects(sleeper.id()).iter().all(|object| inherited.contains(object))
        });
        say("checked");
        sleeper.wait().unwrap();
    });
    server.hear();
    let (mut sender, events) = connect(&net, &address);
    Way::Copied.send(&mut sender, 0, 64);
    let _sleeper = Grandchild(Pid::from_raw(server.hear().parse().unwrap()).unwrap());
    server.hear();
    server.kill();
    let start = Instant::now();

    let successor = on.start(config());
    let receiver = successor.receiver(&address).unwrap();
    assert_eq!(until_end(&events, drop).1.unwrap().kind(), ErrorKind::PeerLost);
    check_within(start, net.config().peer_timeout);
    pass_one(&mut net.sender(&address).unwrap(), &receiver, 0);
}

/// On a starved machine, a crowd's heartbeats can be later than any ordinary timeout. A visitor
/// whose last frame is lost goes only at the peer timeout, so that must lie within the watchdog.
fn patient() -> netio::Config {
    config_with(|it| (it.peer_timeout, it.connect_timeout) = (patience() / 3, patience()))
}

/// Listens, and answers each line with its counts. Its second address is for visitors that will be
/// killed, and soon gives them up.
fn count_visitors(on: &Scheme, _: &str) {
    use_small_pages();
    let net = on.start(patient());
    let _listeners = [None, Some(millis(2000))].map(|peer_timeout| {
        let mut options = netio::pattern::LinkOptions::default();
        options.settings.peer_timeout = peer_timeout;
        let listener = net.listen_with(on.url(), &options, |event| {
            if let Event::Page(page) = event {
                check_page(&page, &mut 0, |_| 64);
            }
        });
        listener.inspect(|listener| say(listener.address())).unwrap()
    });
    while !hear().is_empty() {
        eventually("every peer has gone", || net.counters().peers == 0);
        let counters = net.counters();
        say(format_args!("{} closed, {} lost", counters.peers_closed, counters.peers_lost));
        say(counters.pool.reserved);
    }
}

/// Opens `count` links at once from a new reactor, and sends one message on each.
fn visit(on: &Scheme, address: &str, count: usize, meanwhile: impl FnOnce()) {
    let net = on.start(patient());
    let mut senders: Vec<_> = (0..count).map(|_| net.sender(address).unwrap()).collect();
    senders.iter_mut().for_each(|sender| Way::Copied.send(sender, 0, 64));
    meanwhile();
    senders.iter().for_each(|sender| sender.peer().start_close(patience()));
    for mut sender in senders {
        assert_eq!(sender.close(patience()).unwrap().delivered, 1);
    }
}

#[test]
fn resident_memory_and_descriptors_return_after_thousands_of_clients(on: &Scheme) {
    let mut server = on.spawn("", count_visitors);
    let (address, brief) = (server.hear(), server.hear());
    visit(on, &address, 9, || {});
    visit(on, &brief, 1, || {});
    server.tell("count");
    assert_eq!(server.hear(), "10 closed, 0 lost");
    let (reserved, descriptors) = (server.hear(), server.descriptors());
    let resident = server.resident();

    let doomed = on.spawn(&brief, |on, address| {
        visit(on, address, 20, || {
            say("connected");
            hear();
        })
    });
    doomed.hear();
    doomed.kill();
    // The test backend's connections are those of tcp.
    let (rounds, crowd) = (volume(if on.name() == "shuffle" { 10 } else { 200 }), volume(256));
    (0..rounds).for_each(|_| visit(on, &address, 10, || {}));
    visit(on, &address, crowd, || {});

    server.tell("count");
    assert_eq!(server.hear(), format!("{} closed, 20 lost", 10 + 10 * rounds + crowd));
    eventually("the pool is as it was", || {
        let same = server.hear().parse::<usize>().unwrap() <= reserved.parse().unwrap();
        server.tell("count");
        server.hear();
        same
    });
    eventually("the descriptors are closed", || server.descriptors() <= descriptors);
    // On ofi+shm, another thread gives the heap back.
    eventually("it has grown by under 24 MiB", || server.resident() < resident + 24 * MIB);
    server.finish();
}
