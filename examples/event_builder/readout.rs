//! A readout: an emulated card fills a ring, and its fragments are published from where they lie.

use std::thread;
use std::time::Duration;

use netio::pubsub::PublisherEvent;
use netio::{Config, Region, Ring};

use crate::{PATIENCE, Result, Setup, payload};

/// A fragment starts with its length and its event's number, 8 bytes each.
pub const HEADER: usize = 16;

/// Writes fragments for as long as they fit. With a real card, this is where its write pointer
/// goes to `fill`, and `released` goes to its read pointer.
fn emulate_card(ring: &mut Ring, index: u64, events: &mut std::ops::Range<u64>) -> Result {
    while !events.is_empty() {
        let payload = payload(index, events.start);
        let len = HEADER + payload.len();
        if len > ring.free() {
            break;
        }
        let fragment = [&(len as u64).to_le_bytes(), &events.start.to_le_bytes(), payload].concat();
        let (before, after) = ring.space()?;
        let (head, tail) = fragment.split_at(len.min(before.len()));
        before[..head.len()].copy_from_slice(head);
        after[..tail.len()].copy_from_slice(tail);
        ring.fill(len)?;
        events.start += 1;
    }
    Ok(())
}

/// The next fragment's length and event. Even its header may lie across the wrap.
fn read_header(ring: &Ring) -> Result<(usize, u64)> {
    let (spans, mut header) = (ring.peek(HEADER)?, [0; HEADER]);
    let bytes = spans.iter().flat_map(|span| span.iter());
    header.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    let header = u128::from_le_bytes(header);
    Ok((header as u64 as usize, (header >> 64) as u64))
}

/// Readouts listen on consecutive ports, or on numbered names.
fn url_of(url: &str, index: u64) -> String {
    let (place, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    match place.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<u64>().ok()?))) {
        Some((_, 0)) => url.into(),
        Some((host, port)) => format!("{host}:{}{query}", port + index),
        None => format!("{place}-{index}{query}"),
    }
}

pub fn run(setup: &Setup, index: u64) -> Result {
    let (net, producer) = (netio::start(Config::default())?, thread::current());
    let mut publisher = net.publisher(url_of(&setup.url, index), move |event| {
        if let PublisherEvent::Returned { .. } = event {
            producer.unpark();
        }
    })?;
    let region = Region::new(1 << 20)?;
    net.register(&region)?;
    let mut ring = Ring::new(region)?;
    println!("{}", publisher.address());
    publisher.wait_subscribers(setup.builders as usize, PATIENCE)?;

    let (mut unwritten, mut published) = (0..setup.events, 0);
    while published < setup.events {
        emulate_card(&mut ring, index, &mut unwritten)?;
        if ring.taken() == ring.filled() {
            publisher.flush();
            thread::park_timeout(Duration::from_millis(100));
        }
        while ring.taken() < ring.filled() {
            if setup.kill && index == 0 && published == setup.events / 2 {
                println!("readout 0: has published {published} fragments");
                thread::sleep(PATIENCE);
            }
            let (len, event) = read_header(&ring)?;
            let builder = event % setup.builders;
            publisher.publish_spans(builder, &[], &ring.peek(len)?, event, PATIENCE)?;
            ring.advance(len)?;
            published += 1;
        }
    }
    publisher.end_run(1, PATIENCE)?;
    publisher.close(PATIENCE)?;
    println!(
        "readout {index}: {published} fragments delivered, {} bytes released",
        ring.released()
    );
    Ok(())
}
