//! Many threads and many destinations, while other destinations come and go.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use netio::{Event, Totals};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::*;

const THREADS: usize = 8;
const ROUNDS: u64 = 8;

fn allow_many_descriptors() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
}

/// Listens at `count` addresses. A message's tag is its thread, and its bytes are its number among
/// those of that thread to that address. On each link, those numbers must count up by one. Says the
/// number of messages in all when it is asked.
fn serve(on: &Scheme, count: &str) {
    allow_many_descriptors();
    let (net, total) = (on.start(config()), Arc::new(Mutex::new(0)));
    let listen = |_| {
        let (total, mut expected) = (total.clone(), HashMap::new());
        let check = move |event| {
            let Event::Page(page) = event else { return };
            for message in &page {
                let number = u64::from_le_bytes(message.data[..8].try_into().unwrap());
                let next = expected.entry((page.peer().id(), message.tag)).or_insert(number);
                assert_eq!(std::mem::replace(next, number + 1), number);
            }
            *total.lock().unwrap() += page.len();
        };
        net.listen(on.url(), check).inspect(|listener| say(listener.address())).unwrap()
    };
    let _listeners: Vec<_> = (0..count.parse().unwrap()).map(listen).collect();
    while !hear().is_empty() {
        say(total.lock().unwrap());
    }
}

fn spawn_server(on: &Scheme, count: usize) -> (Child, Vec<Address>) {
    let child = on.spawn(count, serve);
    let addresses = (0..count).map(|_| child.hear().parse().unwrap()).collect();
    (child, addresses)
}

/// Sends `ROUNDS` to every address, and goes on with the `others` until told to stop. Returns
/// how many messages each address accepted.
fn send_rounds(
    table: &Destinations,
    thread: u64,
    (steady, others): (&[Address], &[Address]),
    stop: &AtomicBool,
) -> Vec<u64> {
    let mut accepted = vec![0u64; steady.len() + others.len()];
    let mut message = [0; 64];
    while !stop.load(Ordering::Relaxed) || accepted[0] < ROUNDS {
        let finished = if accepted[0] < ROUNDS { 0 } else { steady.len() };
        for (place, address) in steady.iter().chain(others).enumerate().skip(finished) {
            message[..8].copy_from_slice(&accepted[place].to_le_bytes());
            let sent = if place < steady.len() {
                table.send(address, thread, &message, patience()).unwrap();
                true
            } else {
                table.try_send(address, thread, &message).is_ok()
            };
            accepted[place] += u64::from(sent);
        }
        thread::sleep(millis(20));
    }
    accepted
}

#[test]
fn eight_threads_send_to_500_destinations_while_others_are_opened_closed_and_killed(on: &Scheme) {
    on.alone(|on, _| {
        allow_many_descriptors();
        // A provider is slow to open a listener, so on loopback each is reached from 20 sources.
        let sources = if host() == "127.0.0.1" { 20 } else { 1 };
        let (mut server, listeners) = spawn_server(on, volume(500 / sources));
        let from = |source| {
            move |listener| -> Address {
                format!("{listener}?source=127.0.0.{source}").parse().unwrap()
            }
        };
        let mut steady = listeners.clone();
        (2..=sources).for_each(|source| steady.extend(listeners.iter().map(from(source))));
        let (mut lasting, reopened) = spawn_server(on, 4);
        let (victim, killed) = spawn_server(on, 4);
        let (net, others) = (on.start(config()), [&reopened[..], &killed].concat());
        let (table, events) = net.destinations_with_inbox();
        let brief = options_with(|options| options.settings.close_timeout = Some(millis(200)));
        steady.iter().chain(&others).for_each(|address| table.open(address, &brief).unwrap());

        let stop = AtomicBool::new(false);
        let accepted: Vec<Vec<u64>> = thread::scope(|scope| {
            let (table, targets, stop) = (&table, (&steady[..], &others[..]), &stop);
            let threads: Vec<_> = (0..THREADS as u64)
                .map(|it| scope.spawn(move || send_rounds(table, it, targets, stop)))
                .collect();
            let await_traffic = |address| {
                let kept = table.get(address).unwrap();
                let peer = kept.peer().expect("the link has not ended");
                eventually("a message is delivered", || {
                    assert!(peer.error().is_none(), "{:?}", peer.error());
                    peer.counters().delivered > 0
                });
            };
            killed.iter().for_each(await_traffic);
            victim.kill();
            for _ in 0..3 {
                for address in &reopened {
                    table.close(address, patience()).unwrap();
                    table.open(address, &brief).unwrap();
                }
                reopened.iter().for_each(await_traffic);
            }
            stop.store(true, Ordering::Relaxed);
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        steady
            .iter()
            .chain(&reopened)
            .for_each(|address| table.start_close(address, patience()).unwrap());
        drop(table);

        let mut sums: HashMap<Address, Totals> = HashMap::new();
        while !events.is_finished() {
            match events.recv(patience()) {
                Ok(DestinationEvent::Closed { address, totals, error, .. }) => {
                    assert_eq!(error.is_some(), killed.contains(&address), "{error:?}");
                    assert_eq!(totals.accepted, totals.delivered + totals.unconfirmed);
                    let sum = sums.entry(address).or_default();
                    (sum.accepted, sum.delivered) =
                        (sum.accepted + totals.accepted, sum.delivered + totals.delivered);
                }
                Ok(_) => {}
                Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
            }
        }
        for (place, address) in steady.iter().chain(&others).enumerate() {
            assert_eq!(
                sums[address].accepted,
                accepted.iter().map(|counts| counts[place]).sum::<u64>(),
                "{address}"
            );
        }
        for (child, addresses) in [(&mut server, &steady), (&mut lasting, &reopened)] {
            let sent: u64 = addresses.iter().map(|address| sums[address].accepted).sum();
            assert_eq!(sent, addresses.iter().map(|address| sums[address].delivered).sum::<u64>());
            child.tell("count");
            assert_eq!(child.hear(), sent.to_string());
        }
    });
}
