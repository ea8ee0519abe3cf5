//! Event building: the readouts, their coordinator, and a builder that feeds the workers.

use std::time::Duration;

use netio::Handle;
use netio::events::{BuilderEvent, BuilderOptions, CoordinatorOptions, SourceOptions};
use netio::work::DispatcherOptions;

use crate::{PATIENCE, Result};

pub fn read_out(net: &Handle, url: &str, number: u32, coordinator: &str) -> Result {
    let mut source = net.event_source(url, coordinator, &SourceOptions::new(number), drop)?;
    for event in 0..10_000 {
        let energy = (event * u64::from(number + 1) % 100) as u8; // stands for the detector
        source.add(event, &[energy], PATIENCE)?;
    }
    source.close(Duration::MAX)?;
    Ok(())
}

pub fn coordinate(net: &Handle, url: &str, readouts: u32) -> Result {
    let coordinator = net.coordinator(url, &CoordinatorOptions::new(readouts), drop)?;
    let counts = coordinator.close(Duration::MAX)?; // waits for the end of the run
    println!("events: {} complete, {} incomplete", counts.complete, counts.incomplete);
    Ok(())
}

pub fn build(net: &Handle, url: &str, workers: usize, coordinator: &str) -> Result {
    let mut dispatcher = net.dispatcher(url, &DispatcherOptions::default(), drop)?;
    dispatcher.wait_workers(workers, PATIENCE)?;
    let builder = net.event_builder(coordinator, &BuilderOptions::default())?;
    let mut bytes = Vec::new();
    loop {
        match builder.recv(Duration::MAX)? {
            BuilderEvent::Event(event) => {
                bytes.clear();
                event.fragments().for_each(|fragment| bytes.extend(fragment.data));
                dispatcher.offer(event.number(), &bytes, PATIENCE)?;
                event.done();
            }
            BuilderEvent::Closed => break,
            BuilderEvent::Lost(error) => return Err(error.into()),
            _ => {}
        }
    }
    let counts = dispatcher.close(PATIENCE)?;
    println!("work: {} done, {} failed", counts.done, counts.failed);
    Ok(())
}
