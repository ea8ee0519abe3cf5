//! Event building. The server has the coordinator and the sources, and the driver is one builder,
//! which counts the fragments of complete events.

use std::time::Instant;

use netio::events::{
    AddError, BuilderEvent, BuilderOptions, Coordinator, CoordinatorEvent, CoordinatorOptions,
    Source, SourceOptions,
};
use netio::{Address, SendError};

use super::Ready;
use super::bench::{Bench, Verdict, beside};
use super::meter::{Outcome, check};
use super::source::{self, Message};
use crate::failure::{Failure, Result, TICK};

struct Run {
    coordinator: Coordinator,
    sources: Vec<Source>,
}

impl Run {
    fn check_peers(&self) -> Result {
        match self.coordinator.counts() {
            counts if counts.builders == 0 => Err(Failure::new("the builder has gone")),
            counts if counts.sources_lost > 0 => Err(Failure::new("a source was lost")),
            _ => Ok(()),
        }
    }

    fn flush(&mut self) {
        self.sources.iter_mut().for_each(Source::flush);
    }
}

pub fn serve(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let (handle, count, (report, verdict)) = (bench.handle(), bench.plan.links, Verdict::new());
    let options = CoordinatorOptions::new(count as u32);
    let coordinator = handle.coordinator(address, &options, move |event| match event {
        CoordinatorEvent::BuilderLeft { error: Some(error), .. } => report.set(Err(error.into())),
        CoordinatorEvent::Closed(_) => report.set(Ok(Outcome::default())),
        _ => {}
    })?;
    let open = |number: usize| {
        let mut options = SourceOptions::new(number as u32);
        // One process stands for all the sources' hosts, and takes no more memory than one of them.
        options.memory = (options.memory / count).max(512 << 10).max(4 * bench.plan.size);
        let own = beside(address, 0, |name| format!("{name}.{number}"))?;
        Ok(handle.event_source(own, coordinator.address(), &options, drop)?)
    };
    let mut run = Run { sources: (0..count).map(open).collect::<Result<_>>()?, coordinator };
    ready(run.coordinator.address())?;
    let (ledger, patience) = (run.coordinator.ledger(), handle.config().connect_timeout);
    let start = Instant::now();
    bench.serve_until(|| match ledger.counts() {
        counts if counts.builders > 0 && counts.sources == count as u64 => Some(Ok(())),
        _ => (start.elapsed() > patience).then(|| Err(Failure::new("the run did not start"))),
    })?;
    source::generate(bench, &mut run, Run::flush, add)?;
    run.sources.iter_mut().for_each(|source| source.start_close(std::time::Duration::MAX));
    bench.wait_for(|| verdict.take())
}

/// Every source adds the fragment.
#[inline(always)]
fn add(bench: &mut Bench, run: &mut Run, event: u64, fragment: Message<'_>) -> Result {
    let mut next = 0;
    while let Some(source) = run.sources.get_mut(next) {
        let result = match fragment {
            Message::Copy(bytes) => source.try_add(event, bytes),
            Message::Lend(span) => source.try_add_spans(event, &[], &[span], 0),
        };
        match result {
            Ok(()) => next += 1,
            Err(AddError::Refused(SendError::Full)) => {
                run.check_peers().and_then(|()| bench.wait())?
            }
            Err(error) => return Err(Failure::new(error)),
        }
    }
    Ok(())
}

pub fn drive(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let mut options = BuilderOptions::default();
    options.depth = bench.plan.depth.unwrap_or(options.depth);
    let builder = bench.handle().event_builder(address, &options)?;
    let (size, sources, mut events, mut first) = (bench.plan.size, bench.plan.links, 0, None);
    let mut last = bench.start();
    // The first range only starts the clock, since it has waited for the links to be made.
    let (mut uncounted, mut is_in_burst) = (0, false);
    loop {
        let event = match builder.try_recv() {
            None if std::mem::take(&mut is_in_burst) => {
                last = Instant::now();
                uncounted = if first.is_none() { events } else { uncounted };
                first.get_or_insert(last);
                continue;
            }
            None if bench.plan.worker => builder.recv(TICK).ok(),
            event => event,
        };
        match event {
            Some(BuilderEvent::Event(event)) => {
                for source in 0..sources as u32 {
                    check(event.fragment(source).map_or(&[], |it| it.data), size, events)?;
                }
                event.done();
                (events, is_in_burst) = (events + 1, true);
            }
            Some(BuilderEvent::Closed) => break,
            Some(BuilderEvent::Lost(error)) => return Err(error.into()),
            Some(_) => {}
            None => bench.wait()?,
        }
    }
    let last = if is_in_burst { Instant::now() } else { last };
    let seconds = first.map_or(0.0, |first| (last - first).as_secs_f64());
    let messages = first.map_or(0, |_| (events - uncounted) * sources as u64);
    Ok(Outcome { messages, seconds, ..Outcome::default() })
}
