//! A worker, which picks the events that are worth recording.

use std::time::Duration;

use netio::Handle;
use netio::work::{WorkerEvent, WorkerOptions};

use crate::{PATIENCE, Result};

pub fn select(net: &Handle, builder: &str, recorder: &str) -> Result {
    let mut sender = net.sender(recorder)?;
    let worker = net.worker(builder, &WorkerOptions::new(1000))?; // holds up to 1,000 events
    loop {
        match worker.recv(Duration::MAX)? {
            WorkerEvent::Items(events) => {
                for event in events.iter() {
                    let energy: u32 = event.data.iter().map(|&part| u32::from(part)).sum();
                    if energy > 180 {
                        sender.send(event.tag, format!("energy {energy}").as_bytes(), PATIENCE)?;
                    }
                }
                events.done();
            }
            WorkerEvent::Closed => break,
            WorkerEvent::Lost(error) => return Err(error.into()),
            _ => {}
        }
    }
    sender.close(PATIENCE)?;
    Ok(())
}
