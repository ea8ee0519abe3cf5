//! A connectionless manager in the style of netio3: endpoints are opened, used and closed by their
//! address, and the readout raises BUSY before anything is refused.
//!
//! `cargo run --example by_address -- [URL]`

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use netio::{
    Address, Config, DestinationEvent, DestinationOptions, Destinations, Event, Region, Result,
    Threshold,
};

const PATIENCE: Duration = Duration::from_secs(10);
const CHANNELS: u64 = 4;
const FRAGMENTS: u64 = 5000;
const BLOCK: usize = 64 << 10;

#[derive(Default)]
struct Counts {
    received: AtomicU64,
    returned: AtomicU64,
    busy: AtomicU64,
}

fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("tcp://127.0.0.1:0".into());
    let (builder, readout) = (netio::start(Config::default())?, netio::start(Config::default())?);
    let counts = Arc::new(Counts::default());

    // Open a receive endpoint. Each channel's fragments arrive in order.
    let (counted, mut expected) = (counts.clone(), HashMap::new());
    let listener = builder.listen(url, move |event| {
        let Event::Page(page) = event else { return };
        for message in &page {
            let next = expected.entry(message.tag).or_insert(0u64);
            assert_eq!(message.data[..8], next.to_le_bytes(), "from {}", page.peer().name());
            *next += 1;
        }
        counted.received.fetch_add(page.len() as u64, Relaxed);
    })?;
    let address = listener.address();

    // One handler stands for the callbacks of every send endpoint.
    let counted = counts.clone();
    let destinations = readout.destinations(move |_, event| match event {
        DestinationEvent::Opened { address, .. } => println!("opened {address}"),
        DestinationEvent::Refused { error, .. } => println!("refused: {error}"),
        DestinationEvent::Closed { address, totals, .. } => {
            println!("closed {address}: {totals:?}")
        }
        DestinationEvent::Returned { .. } => _ = counted.returned.fetch_add(1, Relaxed),
        // A card would be told to raise BUSY here, and to lower it on `RoomRestored`.
        DestinationEvent::RoomLow { .. } => _ = counted.busy.fetch_add(1, Relaxed),
        _ => {}
    });

    // Open a send endpoint, with a buffer size and count of its own.
    let mut options = DestinationOptions::default();
    (options.settings.page_size, options.settings.window) = (Some(BLOCK * 2), Some(32));
    options.settings.name = Some("crate 12".into());
    options.threshold = Some(Threshold::new(8, 24)?);
    destinations.open(address, &options)?;

    let (dma, table) = (&Region::new(BLOCK)?, &destinations);
    thread::scope(|scope| {
        let channels: Vec<_> = (0..CHANNELS)
            .map(|channel| scope.spawn(move || read_out(table, address, channel, dma)))
            .collect();
        channels.into_iter().try_for_each(|channel| channel.join().expect("no channel panics"))
    })?;

    // Close the send endpoint, and then the receive endpoint.
    let delivered = destinations.close(address, PATIENCE)?.delivered;
    listener.close(PATIENCE)?;
    let [received, returned, busy] =
        [&counts.received, &counts.returned, &counts.busy].map(|count| count.load(Relaxed));
    println!("{returned} zero-copy sends completed, and BUSY was raised {busy} times");
    println!("{delivered} fragments delivered by address, {received} received");
    Ok(())
}

/// Sends only while a buffer is free, and so is never refused.
fn read_out(
    destinations: &Destinations,
    address: &Address,
    channel: u64,
    dma: &Region,
) -> Result<()> {
    // The first send waits for the link.
    destinations.send(address, channel, &0u64.to_le_bytes(), PATIENCE)?;
    let peer = destinations.get(address)?.peer();
    for number in 1..FRAGMENTS {
        while destinations.room(address)?.buffers == 0
            && peer.as_ref().is_some_and(|it| it.is_open())
        {
            thread::sleep(Duration::from_micros(100));
        }
        let header = number.to_le_bytes();
        if number % 10 == 0 {
            destinations.try_send_spans(address, channel, &header, &[dma.span(..)?], number)?;
        } else {
            destinations.try_send(address, channel, &header)?;
        }
    }
    Ok(destinations.flush(address)?)
}
