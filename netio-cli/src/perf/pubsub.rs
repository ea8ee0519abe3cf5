//! A stream through a publisher. Publishers listen, so here the server sends and the driver counts.

use netio::pubsub::{Mode, Publisher, PublisherEvent, SubscriberEvent, Tags};
use netio::{Address, SendError};

use super::Ready;
use super::bench::{Bench, Verdict};
use super::meter::{Meter, Outcome};
use super::source::{self, Message};
use super::stream::check_page;
use crate::failure::{Failure, Result, TICK};

/// No two are neighbours, so that they do not merge into a range.
fn tag(channel: usize) -> u64 {
    2 * channel as u64
}

pub fn serve(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let (report, verdict) = Verdict::new();
    let mut publisher = bench.handle().publisher(address, move |event| {
        if let PublisherEvent::Left { error, .. } = event {
            report.set(error.map_or(Ok(()), |error| Err(Failure::new(error))));
        }
    })?;
    ready(publisher.address())?;
    bench.serve_until(|| publisher.subscribers().pop().map(Ok))?;
    let published = publish(bench, &mut publisher);
    published.map_err(|failure| verdict.take().and_then(Result::err).unwrap_or(failure))?;
    publisher.try_end_run(0).map_err(Failure::new)?;
    publisher.start_close(bench.signals.drain_time());
    bench.wait_for(|| verdict.take()).map(|()| Outcome::default())
}

/// Apart from the loop of copies, which then keeps its values in registers.
#[cold]
fn publish_waiting(
    bench: &mut Bench,
    publisher: &mut Publisher,
    tag: u64,
    message: Message,
) -> Result {
    loop {
        let outcome = match message {
            Message::Copy(bytes) => publisher.try_publish(tag, bytes),
            Message::Lend(span) => publisher.try_publish_spans(tag, &[], &[span], 0),
        };
        match outcome {
            Err(SendError::Full) => bench.wait()?,
            outcome => return outcome.map_err(Failure::new),
        }
    }
}

fn publish(bench: &mut Bench, publisher: &mut Publisher) -> Result {
    let (tags, mut channel) = (bench.plan.tags, 0);
    source::generate(
        bench,
        publisher,
        Publisher::flush,
        #[inline(always)]
        move |bench, publisher, _, message| {
            match message {
                Message::Copy(bytes) if publisher.try_publish(tag(channel), bytes).is_ok() => {}
                Message::Copy(bytes) => {
                    publish_waiting(bench, publisher, tag(channel), Message::Copy(bytes))?
                }
                Message::Lend(span) => {
                    publish_waiting(bench, publisher, tag(channel), Message::Lend(span))?
                }
            }
            channel = if channel + 1 == tags { 0 } else { channel + 1 };
            Ok(())
        },
    )
}

pub fn drive(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let subscriber = bench.handle().subscriber(Mode::Lossless);
    subscriber.subscribe(address, (0..bench.plan.tags).map(tag).collect::<Tags>())?;
    let (sizes, mut expected, mut meter) = (bench.plan.sizes(), 0, Meter::default());
    bench.start();
    loop {
        let event = match bench.plan.worker {
            true => subscriber.recv(TICK).ok(),
            false => subscriber.try_recv(),
        };
        match event {
            Some(SubscriberEvent::Page(page)) => {
                check_page(&page, sizes, &mut expected, 1)?;
                meter.add(page.len());
            }
            Some(SubscriberEvent::Left { error: None, .. }) => return Ok(meter.outcome()),
            Some(SubscriberEvent::Left { error: Some(error), .. })
            | Some(SubscriberEvent::Unreachable { error, .. }) => return Err(Failure::new(error)),
            Some(_) => {}
            None => bench.wait()?,
        }
    }
}
