//! Items through a dispatcher to one worker. The server offers them, and counts those that are done.

use std::time::Instant;

use netio::work::{Dispatcher, DispatcherOptions, WorkerEvent, WorkerOptions};
use netio::{Address, SendError};

use super::Ready;
use super::bench::Bench;
use super::meter::{Outcome, check};
use super::source::{self, Message};
use crate::failure::{Failure, Result, TICK};

pub fn serve(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let mut dispatcher = bench.handle().dispatcher(address, &DispatcherOptions::default(), drop)?;
    ready(dispatcher.address())?;
    bench.serve_until(|| (dispatcher.counts().workers > 0).then_some(Ok(())))?;
    let start = Instant::now();
    let offered = source::generate(bench, &mut dispatcher, Dispatcher::flush, offer);
    dispatcher.flush();
    let settled = offered.and_then(|()| {
        bench.wait_for(|| match dispatcher.counts() {
            counts if counts.unsettled == 0 => Some(Ok(counts.done)),
            _ => check_worker(&dispatcher).err().map(Err),
        })
    });
    let seconds = start.elapsed().as_secs_f64();
    dispatcher.start_close(std::time::Duration::ZERO);
    Ok(Outcome { messages: settled?, seconds, ..Outcome::default() })
}

fn check_worker(dispatcher: &Dispatcher) -> Result {
    if dispatcher.counts().workers > 0 { Ok(()) } else { Err(Failure::new("the worker has gone")) }
}

#[inline(always)]
fn offer(bench: &mut Bench, dispatcher: &mut Dispatcher, _: u64, item: Message<'_>) -> Result {
    loop {
        let result = match item {
            Message::Copy(bytes) => dispatcher.try_offer(0, bytes),
            Message::Lend(span) => dispatcher.try_offer_spans(0, &[], &[span], 0),
        };
        match result {
            Ok(_) => return Ok(()),
            Err(SendError::Full) => check_worker(dispatcher).and_then(|()| bench.wait())?,
            Err(refusal) => return Err(Failure::new(refusal)),
        }
    }
}

pub fn drive(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let size = bench.plan.size;
    let depth = bench.plan.depth.unwrap_or(((4 << 20) / size).clamp(4, 1 << 16));
    let worker = bench.handle().worker(address, &WorkerOptions::new(depth))?;
    bench.start();
    loop {
        match if bench.plan.worker { worker.recv(TICK).ok() } else { worker.try_recv() } {
            Some(WorkerEvent::Items(items)) => {
                items.iter().try_for_each(|item| check(item.data, size, item.id))?;
                items.done();
            }
            Some(WorkerEvent::Closed) => return Ok(Outcome::default()),
            Some(WorkerEvent::Lost(error)) => return Err(error.into()),
            Some(_) => {}
            None => bench.wait()?,
        }
    }
}
