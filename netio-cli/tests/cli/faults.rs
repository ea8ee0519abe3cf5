//! Peers that are killed, frozen or restarted, and strangers at the port.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::Signal;

use crate::harness::*;
use crate::stopping::FOREVER;

pub const PEER_TIMEOUT: [&str; 2] = ["--peer-timeout", "2s"];
/// The promise: the peer timeout, and a second.
pub const NOTICE: Duration = Duration::from_secs(3);

/// How long the thread with this folder of /proc has been ready to run, but has had no core.
fn time_without_core(thread: &Path) -> Option<Duration> {
    let counts = fs::read_to_string(thread.join("schedstat")).ok()?;
    counts.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}

/// Waits until the processes have ended. Returns how long that took, less the time for which a
/// loaded machine held up the worst-served thread, theirs or ours. A reactor does not count its own
/// pause as its peer's silence, so the promise is about the time in which it could run.
pub fn time_until_ended(processes: &[&Process]) -> Duration {
    let (start, mut first_seen, mut held_up) = (Instant::now(), HashMap::new(), Duration::ZERO);
    let mut look = || {
        let folders = processes.iter().flat_map(|it| fs::read_dir(format!("/proc/{}/task", it.id)));
        let threads = folders.flatten().flatten().map(|thread| thread.path());
        for thread in threads.chain(["/proc/thread-self".into()]) {
            if let Some(waited) = time_without_core(&thread) {
                let before = *first_seen.entry(thread).or_insert(waited);
                held_up = held_up.max(waited.saturating_sub(before));
            }
        }
    };
    until("the processes end", || {
        look();
        !processes.iter().any(|process| process.is_running())
    });
    let took = start.elapsed();
    look();
    took.saturating_sub(held_up)
}

#[test]
fn a_killed_or_frozen_receiver_is_noticed_in_time_with_exact_counts(scheme: &str) {
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    for (signal, mode) in [Signal::KILL, Signal::STOP].into_iter().zip(crate::transfer::MODES) {
        let (mut receiver, url) = recv(scheme, &PEER_TIMEOUT);
        let sender = send(&url, &[&[&*path], &FOREVER[..], &PEER_TIMEOUT, mode].concat());
        (0..10).for_each(|_| receiver.expect_output(&pattern));
        receiver.signal(signal);
        let (took, sent) = (time_until_ended(&[&sender]), sender.exit(1).says(&[&url]));
        assert!(took < NOTICE, "{scheme} took {took:?}");
        assert!(sent.balance() > 0 && sent.count("delivered") > 0);
    }
}

#[test]
fn a_killed_sender_is_a_loss_and_a_finished_one_is_not(scheme: &str) {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let flags = [&["--senders", "3", "--out", &out, "--json"], &PEER_TIMEOUT[..]].concat();
    let (receiver, url) = recv(scheme, &flags);
    let [first, killed, last] = [1, 2, 3].map(|len| {
        let mut sender = send(&url, &["--size", "1"]);
        sender.feed(&[len]);
        until("the byte is written", || fs::metadata(&out).unwrap().len() == u64::from(len));
        sender
    });
    killed.signal(Signal::KILL);
    first.success();
    last.success();
    let received = receiver.exit(1);
    assert_eq!(received.stderr.matches("silent").count(), 1, "an error is printed once");
    assert_eq!((received.count("peers_closed"), received.count("peers_lost")), (2, 1));
    assert_eq!(fs::read(&out).unwrap(), [1, 2, 3]);
}

#[test]
fn a_short_freeze_of_either_end_loses_nothing(scheme: &str) {
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let (mut receiver, url) = recv(scheme, &[]);
    let sender = send(&url, &[&path, "--repeat", "30", "--zero-copy"]);
    receiver.expect_output(&pattern);
    for process in [&receiver, &sender] {
        process.signal(Signal::STOP);
        std::thread::sleep(Duration::from_millis(500));
        process.signal(Signal::CONT);
    }
    assert_eq!(receiver.expect_repeats(&pattern, |_| {}), 29 * pattern.len() as u64);
    sender.success();
    receiver.success();
}

/// Listens, and starts a child that outlives it once a peer's sockets are there to be inherited.
pub fn serve_with_a_child(url: &str) -> ! {
    let reactor = netio::start(netio::Config::default()).unwrap();
    let receiver = reactor.receiver(url).unwrap();
    eprintln!("listening on {}", receiver.address());
    loop {
        if let netio::Event::Page(_) = receiver.recv(Duration::from_secs(60)).unwrap() {
            // It sleeps until the test closes our stdin.
            #[allow(clippy::zombie_processes)]
            let child = Command::new("cat").stdout(Stdio::null()).spawn().unwrap();
            eprintln!("child {}", child.id());
        }
    }
}

#[test]
fn a_killed_servers_child_holds_neither_its_port_nor_its_peers(scheme: &str) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env("NETIO_TEST_SERVE", any_url(scheme));
    let (server, url) = Process::start(&mut command).listening();
    let mut old = send(&url, &[&["--size", "3"], &PEER_TIMEOUT[..]].concat());
    old.feed(b"old");
    let descriptors = format!("/proc/{}/fd", server.line("child "));
    server.signal(Signal::KILL);
    until("the server is gone", || !server.is_running());

    for entry in fs::read_dir(&descriptors).unwrap() {
        let target = fs::read_link(entry.unwrap().path()).unwrap_or_default();
        let ours = ["socket:", "anon_inode:", "/dev/shm", "/dev/infiniband"];
        let leaked = ours.iter().any(|kind| target.to_str().unwrap().starts_with(kind));
        assert!(!leaked, "{scheme} leaked {target:?} to a child");
    }
    let (restarted, _) = netio(&["recv", &url]).listening();
    old.exit(1).balance();
    let mut new = send(&url, &[]);
    new.feed(b"new");
    new.success();
    assert_eq!(restarted.success().stdout, b"new");
    assert!(fs::read_dir(&descriptors).unwrap().count() > 0, "the child should still live");
}

/// Passes connections on to `url`, and flips one bit in the first run of zeros that is sent to it.
fn damaging_relay(url: &str) -> String {
    let target: SocketAddr = url.strip_prefix("tcp://").unwrap().parse().unwrap();
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = relay.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut is_done = false;
        for mut near in relay.incoming().flatten() {
            let Ok(mut far) = TcpStream::connect(target) else { return };
            let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = near.read(&mut bytes) {
                if !is_done && bytes[..count] == [0; 4096] {
                    (bytes[2000], is_done) = (1, true);
                }
                let _ = far.write_all(&bytes[..count]);
            }
            let _ = far.shutdown(Shutdown::Both);
        }
    });
    address
}

#[test]
fn a_checksum_that_either_end_asks_for_catches_a_flipped_bit() {
    let (scratch, zeros) = (Scratch::new(), vec![0; 1 << 20]);
    let [input, out, csv] =
        [scratch.file("input", &zeros), scratch.path("out"), scratch.path("csv")];
    let (asks, does_not) = (&["--checksum"][..], &[][..]);
    for (receiving, sending, caught) in
        [(asks, does_not, 1), (does_not, asks, 1), (does_not, does_not, 0)]
    {
        let (receiver, url) =
            recv("tcp", &[&["-o", &out, "--json", "--stats-csv", &csv], receiving].concat());
        send(&damaging_relay(&url), &[&[&*input, "--name=crate"], sending].concat()).success();
        assert_eq!(receiver.success().count("corrupt_frames"), caught);
        assert_eq!(fs::read(&out).unwrap() == zeros, caught == 1);
        let rows = fs::read_to_string(&csv).unwrap();
        assert!(rows.lines().last().unwrap().contains(&format!(",crate,{caught},")), "{rows}");
    }
}

#[test]
fn a_sender_past_max_peers_is_told_why_and_gets_in_when_there_is_room() {
    let (mut receiver, url) = recv("tcp", &["--max-peers", "1", "--senders", "2"]);
    let mut first = send(&url, &["--size", "1"]);
    first.feed(b"a");
    receiver.expect_output(b"a");
    let refused = send(&url, &["--connect-timeout", "500ms"]).exit(1);
    assert!(refused.json()["error"].as_str().unwrap().contains("max_peers"));
    let mut second = send(&url, &["--connect-timeout", "60s"]);
    assert!(second.line("warn: ").contains("max_peers"));
    second.feed(b"b");
    first.success();
    second.success();
    assert_eq!(receiver.success().stdout, b"b");
}

/// Random bytes, a frame of them, a cut-off frame or an absurd length.
fn nonsense(random: &mut fastrand::Rng) -> Vec<u8> {
    let body = noise(random.usize(1..500));
    let len = match random.u8(..4) {
        0 => return noise(random.usize(1..5000)),
        1 => body.len() as u32,
        2 => body.len() as u32 + random.u32(1..200_000),
        _ => u32::MAX >> random.u32(..8),
    };
    [&len.to_le_bytes(), &body[..]].concat()
}

#[test]
fn nonsense_at_the_port_leaves_a_transfer_intact_and_memory_flat(scheme: &str) {
    only_over_tcp(scheme);
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let (mut receiver, url) = recv(scheme, &[]);
    let port: SocketAddr = url.split_once("://").unwrap().1.parse().unwrap();
    let sender = send(&url, &[&path, "--repeat", "40"]);
    let (mut random, mut resident, mut held) = (fastrand::Rng::with_seed(4), vec![], vec![]);
    for _ in 0..30 {
        receiver.expect_output(&pattern);
        for stranger in 0..40 {
            let mut stream = TcpStream::connect(port).unwrap();
            let _ = stream.write_all(&nonsense(&mut random));
            if stranger % 10 == 0 {
                held.push(stream);
            } else if stranger == 39 {
                // Its end shows that the listener has got this far.
                let _ = stream.shutdown(Shutdown::Write);
                stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
                let _ = stream.read(&mut [0]);
            }
        }
        resident.push(memory(receiver.id, "VmRSS").unwrap());
    }
    assert_eq!(receiver.expect_repeats(&pattern, |_| {}), 10 * pattern.len() as u64);
    assert_eq!(sender.success().count("resumes"), 0);
    receiver.success().says(&["peers closed 1, peers lost 0"]);
    assert!(resident[29] < resident[4] + 8 * MIB, "{scheme} grew: {resident:?}");
}

#[test]
fn a_listener_out_of_descriptors_warns_once_idles_and_serves_again() {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 32 && exec \"$0\" recv 127.0.0.1:0 --peer-timeout 1h", NETIO]);
    let (receiver, url) = Process::start(&mut limited).listening();
    let port = url.strip_prefix("tcp://").unwrap();
    let crowd: Vec<_> = (0..64).map(|_| TcpStream::connect(port).unwrap()).collect();
    assert!(receiver.line("warn: cannot accept").contains("ulimit -n"));
    let ticks = || -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", receiver.id)).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let before = ticks();
    std::thread::sleep(Duration::from_secs(1));
    assert!(ticks() - before < 10, "it spins");
    drop(crowd);
    let mut sender = send(&url, &[]);
    sender.feed(b"served");
    sender.success();
    let received = receiver.success();
    assert_eq!(received.stdout, b"served");
    assert!(!received.stderr.contains("cannot accept"), "{}", received.stderr);
}
