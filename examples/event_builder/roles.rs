//! A readout and a builder.

use std::thread;
use std::time::Duration;

use netio::events::{BuilderEvent, BuilderOptions, SourceOptions};
use netio::{Config, Region, Ring};

use crate::{PATIENCE, Result, Setup};

/// What the detector produces: 56 to 6,055 bytes.
fn payload(readout: u32, event: u64) -> &'static [u8] {
    static NOISE: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
        (0..16384u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
    });
    let seed = event as usize * 31 + readout as usize * 977;
    &NOISE[seed % 8191..][..56 + seed % 6000]
}

/// Readouts listen on the ports after the coordinator's, or on numbered names.
fn url_of(url: &str, index: u32) -> String {
    let (place, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    match place.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<u32>().ok()?))) {
        Some((_, 0)) => url.into(),
        Some((host, port)) => format!("{host}:{}{query}", port + 1 + index),
        None => format!("{place}-{index}{query}"),
    }
}

/// An emulated card fills a ring, and its fragments stay there until their events are done.
pub fn read_out(setup: &Setup, index: u32, coordinator: &str) -> Result {
    let (net, card) = (netio::start(Config::default())?, thread::current());
    let (url, options) = (url_of(&setup.url, index), SourceOptions::new(index));
    let mut source = net.event_source(url, coordinator, &options, move |_| card.unpark())?;
    let mut ring = Ring::new(Region::new(4 << 20)?)?;
    for event in 0..setup.events {
        if setup.kill && index == 0 && event == setup.events / 2 {
            println!("readout 0: dies after {event} fragments");
            std::process::exit(1);
        }
        let fragment = payload(index, event);
        // If the source closes, its keys return, and the next fragment is refused.
        while ring.free() < fragment.len() {
            thread::park_timeout(Duration::from_millis(100));
        }
        // With a real card, its write pointer goes to `fill`, and `released` to its read pointer.
        let (before, after) = ring.space()?;
        let (head, tail) = fragment.split_at(fragment.len().min(before.len()));
        before[..head.len()].copy_from_slice(head);
        after[..tail.len()].copy_from_slice(tail);
        ring.fill(fragment.len())?;
        source.add_spans(event, &[], &ring.peek(fragment.len())?, event, PATIENCE)?;
        ring.advance(fragment.len())?;
    }
    println!("readout {index}: {} fragments released", source.close(PATIENCE)?.released);
    Ok(())
}

/// Checks each event where it lies, in the pages that its fragments came in.
pub fn build(index: u32, coordinator: &str) -> Result {
    let net = netio::start(Config::default())?;
    let (builder, mut events) = (net.event_builder(coordinator, &BuilderOptions::default())?, 0);
    loop {
        match builder.recv(Duration::MAX)? {
            BuilderEvent::Event(event) => {
                if event.fragments().any(|it| it.data != payload(it.source, event.number())) {
                    return Err(format!("event {} is wrong", event.number()).into());
                }
                event.done();
                events += 1;
            }
            BuilderEvent::Closed => break,
            BuilderEvent::Lost(error) => return Err(error.into()),
            _ => {}
        }
    }
    println!("builder {index}: {events} events");
    Ok(())
}
