//! A stream through a publisher. Publishers listen, so here the server sends and the driver counts.

use netio::pubsub::{Mode, Publisher, PublisherEvent, SubscriberEvent, Tags};
use netio::{Address, SendError};

use super::Ready;
use super::bench::{Bench, Verdict};
use super::meter::{Meter, Outcome, stamp};
use super::source::{self, Buffers};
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
    let published = match bench.plan.zero_copy {
        true => publish_spans(bench, &mut publisher),
        false => publish_copies(bench, &mut publisher),
    };
    published.map_err(|failure| verdict.take().and_then(Result::err).unwrap_or(failure))?;
    publisher.try_end_run(0).map_err(Failure::new)?;
    publisher.start_close(bench.signals.drain_time());
    bench.wait_for(|| verdict.take()).map(|()| Outcome::default())
}

#[cold]
fn outlast(bench: &mut Bench, refusal: SendError) -> Result {
    if refusal == SendError::Full { bench.wait() } else { Err(Failure::new(refusal)) }
}

fn publish_copies(bench: &mut Bench, publisher: &mut Publisher) -> Result {
    let (mut buffers, stride) = (Buffers::new(bench.plan.size), bench.stride());
    let (end, tags, mut sequence, mut channel) = (bench.start(), bench.plan.tags, 0, 0);
    while bench.goes_on(end) {
        for _ in 0..stride {
            buffers.with(sequence, |message| {
                while let Err(refusal) = publisher.try_publish(tag(channel), message) {
                    outlast(bench, refusal)?;
                }
                Ok(())
            })?;
            sequence += 1;
            channel = if channel + 1 == tags { 0 } else { channel + 1 };
        }
    }
    Ok(())
}

fn publish_spans(bench: &mut Bench, publisher: &mut Publisher) -> Result {
    let (mut regions, stride) = (source::regions(&bench.plan)?, bench.stride());
    bench.handle().register(&regions[0])?;
    let (end, mut sequence, count) = (bench.start(), 0, regions.len());
    while bench.goes_on(end) {
        for _ in 0..stride {
            let (region, tag) = (&mut regions[sequence % count], tag(sequence % bench.plan.tags));
            if region.is_lent() {
                publisher.flush();
                bench.wait_for(|| (!region.is_lent()).then_some(Ok(())))?;
            }
            stamp(region.as_mut_slice()?, sequence as u64);
            let spans = [region.span(..)?];
            while let Err(refusal) = publisher.try_publish_spans(tag, &[], &spans, 0) {
                outlast(bench, refusal)?;
            }
            sequence += 1;
        }
    }
    Ok(())
}

pub fn drive(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let subscriber = bench.handle().subscriber(Mode::Lossless);
    subscriber.subscribe(address, (0..bench.plan.tags).map(tag).collect::<Tags>())?;
    let (size, mut expected, mut meter) = (bench.plan.size, 0, Meter::default());
    bench.start();
    loop {
        let event = match bench.plan.worker {
            true => subscriber.recv(TICK).ok(),
            false => subscriber.try_recv(),
        };
        match event {
            Some(SubscriberEvent::Page(page)) => {
                check_page(&page, size, &mut expected, 1)?;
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
