//! What sending by address costs beside a `Sender`, for messages of 64 bytes over loopback TCP.
//!
//! `cargo bench --bench by_address`
//!
//! - *stream* counts messages until they are confirmed, with each end's reactor on its own thread.
//! - *calls* times only sends into an open page, where the look-up weighs most.
//!
//! The table holds 100 destinations that this thread has used. The ways take turns, and each ratio
//! is the median of the rounds' ratios. The run fails if one of the stream's misses its target.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use netio::{Config, DestinationOptions, Peer, Result, SendError};

const PATIENCE: Duration = Duration::from_secs(30);
const ROUNDS: usize = 21;
const STREAM: u64 = 4_000_000;
/// Under half a page, so that most bursts turn none.
const BURST: u64 = 1000;

type Sent = std::result::Result<(), SendError>;

/// Messages a second, until the last is confirmed.
#[inline(never)]
fn stream(peer: &Peer, send: &mut impl FnMut(&[u8]) -> Sent) -> f64 {
    let (goal, start) = (peer.counters().delivered + STREAM, Instant::now());
    for _ in 0..STREAM {
        while let Err(refusal) = send(black_box(&[7; 64])) {
            assert_eq!(refusal, SendError::Full);
            std::thread::yield_now();
        }
    }
    await_delivered(peer, goal);
    STREAM as f64 / start.elapsed().as_secs_f64()
}

/// Calls a second, in the median burst.
#[inline(never)]
fn calls(peer: &Peer, send: &mut impl FnMut(&[u8]) -> Sent) -> f64 {
    let goal = peer.counters().delivered + 41 * BURST;
    let burst = |_| {
        let start = Instant::now();
        for _ in 0..BURST {
            send(black_box(&[7; 64])).expect("the bursts fit the window");
        }
        BURST as f64 / start.elapsed().as_secs_f64()
    };
    let rate = median((0..41).map(burst));
    await_delivered(peer, goal);
    rate
}

fn await_delivered(peer: &Peer, goal: u64) {
    while peer.counters().delivered < goal {
        assert!(peer.is_open(), "{:?}", peer.error());
        std::thread::sleep(Duration::from_micros(100));
    }
}

fn measure(peer: &Peer, mut send: impl FnMut(&[u8]) -> Sent) -> [f64; 2] {
    [stream(peer, &mut send), calls(peer, &mut send)]
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<ExitCode> {
    let (near, far) = (netio::start(Config::default())?, netio::start(Config::default())?);
    let listeners: Vec<_> =
        (0..100).map(|_| far.listen("tcp://127.0.0.1:0", |_| {})).collect::<Result<_>>()?;
    let table = near.destinations(|_, _| {});
    for listener in &listeners {
        table.open(listener.address(), &DestinationOptions::default())?;
        table.send(listener.address(), 0, &[], PATIENCE)?;
    }
    let mut sender = near.sender(listeners[0].address())?;
    let (mut kept, address) = (table.get(listeners[1].address())?, listeners[2].address());
    sender.send(0, &[], PATIENCE)?;
    let peers =
        [Some(sender.peer().clone()), kept.peer(), table.get(address)?.peer()].map(Option::unwrap);
    peers.iter().for_each(|peer| await_delivered(peer, 1));

    let round = |_| {
        [
            measure(&peers[0], |data| sender.try_send(0, data)),
            measure(&peers[1], |data| kept.try_send(0, data)),
            measure(&peers[2], |data| table.try_send(black_box(address), 0, data)),
        ]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();

    let mut met = true;
    println!(
        "{:18}{:>14}{:>7}{:>14}{:>7}{:>8}",
        "", "stream, M/s", "ratio", "calls, M/s", "ratio", "target"
    );
    for (way, (name, target)) in
        [("Sender", 1.0), ("kept destination", 0.9), ("by address", 0.5)].into_iter().enumerate()
    {
        let [(stream, ratio), (calls, call_ratio)] = [0, 1].map(|kind| {
            let rate = median(rounds.iter().map(|round| round[way][kind]));
            (rate / 1e6, median(rounds.iter().map(|round| round[way][kind] / round[0][kind])))
        });
        println!("{name:18}{stream:14.1}{ratio:7.2}{calls:14.1}{call_ratio:7.2}{target:8.2}");
        met &= ratio >= target;
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
