//! Random faults between two network namespaces, which `scripts/chaos` runs on a release build.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::Signal;

use crate::harness::*;
use crate::namespace::Namespace;
use crate::stopping::FOREVER;
use crate::transfer::MODES;

/// A sender and its receiver, whose output a thread checks.
struct Stream {
    name: String,
    sender: Process,
    receiver: Process,
    reader: thread::JoinHandle<u64>,
    written: &'static AtomicU64,
}

impl Stream {
    fn start([near, far]: &[Namespace; 2], scheme: &str, flags: &[&str], pattern: &[u8]) -> Stream {
        let (mut receiver, url) = far.recv(scheme, &[]);
        let sender = near.send(&url, &[flags, &FOREVER].concat());
        let (output, pattern) = (receiver.stdout.take().unwrap(), pattern.to_vec());
        let written: &AtomicU64 = Box::leak(Box::default());
        let reader = thread::spawn(move || {
            expect_repeats(output, &pattern, |so_far| written.store(so_far, Relaxed))
        });
        Stream { name: format!("{scheme} {:?}", &flags[1..]), sender, receiver, reader, written }
    }
}

/// Waits until each stream has moved more than all its buffers hold. Faults with no such pause
/// between them could add up to the peer timeout.
fn await_progress(streams: &[Stream]) {
    let marks: Vec<_> = streams.iter().map(|stream| stream.written.load(Relaxed)).collect();
    for (stream, mark) in streams.iter().zip(marks) {
        until(&format!("{} moves on", stream.name), || {
            assert!(!stream.reader.is_finished(), "{} has ended", stream.name);
            stream.written.load(Relaxed) > mark + 10 * MIB
        });
    }
}

fn strike(random: &mut fastrand::Rng, hosts: &[Namespace; 2], streams: &[Stream]) {
    let (side, spell) = (random.usize(..2), Duration::from_millis(random.u64(100..2500)));
    let (host, whose) = (&hosts[side], ["senders", "receivers"][side]);
    let kind = random.u8(..5);
    match kind {
        0 => {
            println!("cutting the connections of the {whose}");
            assert!(host.cut());
        }
        1 => {
            let percent = random.u8(1..20);
            println!("losing {percent}% of the packets to the {whose} for {spell:?}");
            host.lose(percent);
            thread::sleep(spell);
            host.heal();
        }
        2 | 3 => {
            println!("losing all packets to the {whose} for {spell:?}, with {} cuts", kind - 2);
            host.partition();
            // The other end does not hear of this cut.
            assert!(kind == 2 || hosts[1 - side].cut());
            thread::sleep(spell);
            host.heal();
        }
        _ => {
            println!("freezing the {whose} for {spell:?}");
            let all = || streams.iter().map(|stream| [&stream.sender, &stream.receiver][side]);
            all().for_each(|process| process.signal(Signal::STOP));
            thread::sleep(spell);
            all().for_each(|process| process.signal(Signal::CONT));
        }
    }
}

#[test]
#[ignore = "run by scripts/chaos"]
fn random_faults_lose_nothing_and_a_death_is_counted() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
    let mut random = fastrand::Rng::with_seed(setting("NETIO_CHAOS_SEED", 1));
    let duration = Duration::from_secs(setting("NETIO_CHAOS_SECONDS", 30));
    outlive(duration);
    let hosts = Namespace::pair();
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let start = |scheme: &String, mode| {
        Stream::start(&hosts, scheme, &[&[&*path][..], mode].concat(), &pattern)
    };
    let schemes = tcp_schemes();
    let streams: Vec<_> = schemes.iter().flat_map(|s| MODES.map(|mode| start(s, mode))).collect();

    await_progress(&streams);
    let end = Instant::now() + duration;
    while Instant::now() < end {
        strike(&mut random, &hosts, &streams);
        await_progress(&streams);
    }
    streams.iter().for_each(|stream| stream.sender.signal(Signal::INT));
    for Stream { name, sender, receiver, reader, .. } in streams {
        let (sent, written) = (sender.success(), reader.join().unwrap());
        receiver.success();
        assert_eq!((sent.count("bytes"), sent.balance()), (written, 0), "{name}");
        println!("{name}: {} MiB intact, {} resumes", written / MIB, sent.count("resumes"));
    }

    let begin = || schemes.iter().map(|scheme| start(scheme, MODES[1])).collect::<Vec<_>>();
    let (orphans, widows) = (begin(), begin());
    await_progress(&orphans);
    await_progress(&widows);
    orphans.iter().for_each(|stream| stream.sender.signal(Signal::KILL));
    widows.iter().for_each(|stream| stream.receiver.signal(Signal::KILL));
    for Stream { receiver, reader, .. } in orphans {
        receiver.exit(1).says(&["peers lost 1"]);
        reader.join().unwrap();
    }
    for Stream { name, sender, reader, .. } in widows {
        let (sent, written) = (sender.exit(1), reader.join().unwrap());
        assert!(sent.balance() > 0);
        assert!((sent.count("delivered_bytes")..=sent.count("bytes")).contains(&written), "{name}");
    }
}
