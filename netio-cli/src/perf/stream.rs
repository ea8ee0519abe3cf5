//! Messages in one direction, as fast as they will go.

use std::collections::HashMap;
use std::thread;

use netio::{Address, Event, Page, SendError, Sender};

use super::Ready;
use super::bench::{Bench, Verdict};
use super::meter::{Meter, Outcome, check, stamp};
use super::sizes::Sizes;
use super::source::{self, Buffers};
use crate::failure::{Failure, Result};

pub fn serve(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let (sizes, links, (report, verdict)) = (bench.plan.sizes(), bench.plan.links, Verdict::new());
    let (mut expected, mut meter, mut ended) = (HashMap::new(), Meter::default(), 0);
    let listener = bench.handle().listen(address, move |event| match event {
        Event::Page(page) => {
            // Link `n` carries every `links`th message from `n` on, under tag `n`.
            let first = || page.iter().next().map_or(0, |message| message.tag);
            match check_page(
                &page,
                sizes,
                expected.entry(page.peer().id()).or_insert_with(first),
                links as u64,
            ) {
                Ok(()) => meter.add(page.len()),
                Err(failure) => report.set(Err(failure)),
            }
        }
        Event::Closed(..) => {
            ended += 1;
            if ended == links {
                report.set(Ok(meter.outcome()));
            }
        }
        Event::Lost(_, _, error) => report.set(Err(Failure::new(error))),
        _ => {}
    })?;
    ready(listener.address())?;
    bench.start();
    bench.serve_until(|| verdict.take())
}

pub fn check_page(page: &Page, sizes: Sizes, expected: &mut u64, step: u64) -> Result {
    let mut sequence = *expected;
    for message in page {
        check(message.data, sizes.of(sequence), sequence)?;
        sequence += step;
    }
    *expected = sequence;
    Ok(())
}

pub fn drive(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let (handle, worker) = (bench.handle(), bench.plan.worker);
    let open = |_| {
        let driver = thread::current();
        handle.connect(address, move |event| {
            if worker && matches!(event, Event::Returned { .. }) {
                driver.unpark();
            }
        })
    };
    let mut senders = (0..bench.plan.links).map(open).collect::<Result<Vec<_>, _>>()?;
    bench.connect(&senders)?;
    if bench.plan.zero_copy {
        send_spans(bench, &mut senders)?
    } else {
        send_copies(bench, &mut senders)?
    }
    bench.close(&senders).map(|()| Outcome::default())
}

#[inline(never)]
fn send_copies(bench: &mut Bench, senders: &mut [Sender]) -> Result {
    let (mut buffers, stride) = (Buffers::new(bench.plan.sizes()), bench.stride() as u64);
    let (end, mut first, mut links) = (bench.start(), 0, (0..senders.len()).cycle());
    while bench.goes_on(end) {
        let mut sequences = first..first + stride;
        first += stride;
        match senders {
            [only] => sequences.try_for_each(|sequence| {
                buffers.with(sequence, |message| send_copy(bench, only, 0, message))
            })?,
            _ => sequences.zip(&mut links).try_for_each(|(sequence, link)| {
                let sender = &mut senders[link];
                buffers.with(sequence, |message| send_copy(bench, sender, link as u64, message))
            })?,
        }
    }
    Ok(())
}

#[inline(always)]
pub fn send_copy(bench: &mut Bench, sender: &mut Sender, tag: u64, message: &[u8]) -> Result {
    sender.try_send(tag, message).or_else(|refusal| resend(bench, sender, tag, message, refusal))
}

#[cold]
fn resend(
    bench: &mut Bench,
    sender: &mut Sender,
    tag: u64,
    message: &[u8],
    refusal: SendError,
) -> Result {
    bench.wait_for_room(sender, refusal)?;
    while let Err(refusal) = sender.try_send(tag, message) {
        bench.wait_for_room(sender, refusal)?;
    }
    Ok(())
}

fn send_spans(bench: &mut Bench, senders: &mut [Sender]) -> Result {
    let (mut regions, stride) = (source::regions(&bench.plan)?, bench.stride());
    bench.handle().register(&regions[0])?;
    let (end, mut sequence, count) = (bench.start(), 0, regions.len());
    while bench.goes_on(end) {
        for _ in 0..stride {
            let (region, link) = (&mut regions[sequence % count], sequence % senders.len());
            if region.is_lent() {
                senders.iter_mut().for_each(Sender::flush);
                bench.wait_for(|| (!region.is_lent()).then_some(Ok(())))?;
            }
            stamp(region.as_mut_slice()?, sequence as u64);
            let (sender, spans) = (&mut senders[link], [region.span(..)?]);
            while let Err(refusal) =
                sender.try_send_spans(link as u64, &[], &spans, sequence as u64)
            {
                bench.wait_for_room(sender, refusal)?;
            }
            sequence += 1;
        }
    }
    Ok(())
}
