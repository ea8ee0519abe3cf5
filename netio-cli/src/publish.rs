//! `netio pub`.

use std::sync::mpsc;
use std::thread;

use clap::Args;
use netio::pubsub::{Mode, Publisher, PublisherEvent};
use netio::{Address, ErrorKind, Label, SendError, Span};

use crate::console;
use crate::failure::{Failure, Result, TICK};
use crate::input::{Input, InputOptions, Sink};
use crate::monitor::{Monitor, Progress};
use crate::options::parse_count;
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  netio pub 0.0.0.0:7000 run.raw --length u16@8 --tag u8@12 --subscribers 3
  ./readout | netio pub ofi+tcp://daq1:7000 --format capture --zero-copy --json";

#[derive(Args, Debug)]
pub struct Publish {
    /// Where to listen, as in tcp://HOST:PORT; port 0 picks a free one
    url: String,
    #[command(flatten)]
    input: InputOptions,
    /// Start when this many subscribers are confirmed
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_count)]
    subscribers: u64,
}

impl Publish {
    pub fn run(&self, session: &Session) -> Result {
        let summary = &session.summary;
        let counts = &["delivered", "unconfirmed", "dropped", "no_subscribers", "resumes"];
        summary.declare("published", counts);
        summary.set("unconfirmed_lossy", 0);
        let address: Address = self.url.parse()?;
        let mut input = self.input.open()?;
        let reactor = session.start_reactor()?;
        let ((report, events), main) = (mpsc::channel(), thread::current());
        let publisher = reactor.publisher(&address, move |event| match event {
            PublisherEvent::Returned { .. } => main.unpark(),
            PublisherEvent::Subscribed { .. } | PublisherEvent::Left { .. } => {
                _ = report.send(event)
            }
            _ => {}
        })?;
        let monitor = session.announce(&reactor, Some(publisher.address()))?;

        let mut run = Run {
            publisher,
            events,
            session,
            monitor,
            zero_copy: self.input.zero_copy,
            counts: Counts::default(),
            limit: session.config.max_message,
            first_loss: None,
        };
        let fed = run.feed(&mut input, self.subscribers);
        let drained = run.drain();
        let ended = match (fed, run.first_loss) {
            (Err(failure), Some(loss)) => Err(Failure::joined(failure, loss)),
            (fed, loss) => fed.and(loss.map_or(drained, Err)),
        };
        ended.and(run.monitor.finish())
    }
}

/// What has not been added to the summary yet.
#[derive(Default)]
struct Counts {
    messages: u64,
    bytes: u64,
    no_subscribers: u64,
}

struct Run<'a> {
    publisher: Publisher,
    events: mpsc::Receiver<PublisherEvent>,
    session: &'a Session,
    monitor: Monitor,
    zero_copy: bool,
    counts: Counts,
    /// The largest message that every lossless subscriber takes.
    limit: usize,
    /// Of a lossless subscriber. A lossy one may go as it likes.
    first_loss: Option<Failure>,
}

impl Run<'_> {
    fn feed(&mut self, input: &mut Input, subscribers: u64) -> Result {
        let (summary, signals) = (&self.session.summary, &self.session.signals);
        while let Err(error) = self.publisher.wait_subscribers(subscribers as usize, TICK) {
            self.take_stock();
            if error.kind() != ErrorKind::TimedOut {
                return Err(error.into());
            } else if signals.is_stopping() {
                return Err(Failure::new("stopped before enough subscribers had come"));
            }
        }
        self.take_stock();
        // Whoever came and went before the run has missed nothing of it.
        self.first_loss = None;
        summary.start_clock();
        let _progress = Progress::of_summary(input.total_bytes(), summary);
        input.pump(self, self.limit, signals)
    }

    /// Ends the run, and waits until every subscriber has left. A signal may hasten that.
    fn drain(&mut self) -> Result {
        let signals = &self.session.signals;
        let marked = self.publisher.end_run(0, signals.drain_time());
        while !self.publisher.subscribers().is_empty() {
            self.publisher.start_close(signals.drain_time());
            thread::sleep(TICK / 50);
        }
        let closed = self.publisher.close(signals.drain_time());
        self.take_stock();
        Ok(marked.and(closed)?)
    }

    /// Brings the summary up to date.
    fn take_stock(&mut self) {
        let (summary, counts) = (&self.session.summary, std::mem::take(&mut self.counts));
        summary.add("messages", counts.messages);
        summary.add("bytes", counts.bytes);
        summary.add("no_subscribers", counts.no_subscribers);
        for event in self.events.try_iter() {
            match event {
                PublisherEvent::Subscribed { subscriber, mode, tags, .. } => {
                    log::info!("{} subscribed to {tags:?}, {mode:?}", subscriber.address());
                    let limit = subscriber.max_message().filter(|_| mode == Mode::Lossless);
                    self.limit = self.limit.min(limit.unwrap_or(usize::MAX));
                }
                PublisherEvent::Left { subscriber, mode, totals, error, .. } => {
                    let (counters, lossless) = (subscriber.counters(), mode == Mode::Lossless);
                    let unconfirmed = if lossless { "unconfirmed" } else { "unconfirmed_lossy" };
                    summary.add("delivered", totals.delivered);
                    summary.add(unconfirmed, totals.unconfirmed);
                    summary.add("dropped", counters.dropped);
                    summary.add_link(&subscriber);
                    self.monitor.link_ended(&subscriber);
                    if let Some(error) = error {
                        console::say(format_args!("warn: {error}"));
                        let loss = lossless.then(|| Failure::new(error));
                        self.first_loss = self.first_loss.take().or(loss);
                    }
                }
                _ => {}
            }
        }
    }

    #[cold]
    fn await_room(&mut self) -> Result {
        if self.session.signals.is_overdue() {
            return Err(Failure::new("stopped by a signal, with input read but not published"));
        }
        match self.publisher.wait_writable(TICK) {
            Err(error) if error.kind() != ErrorKind::TimedOut => Err(error.into()),
            _ => self.check(),
        }
    }
}

impl Sink for Run<'_> {
    #[inline]
    fn send(&mut self, label: Label, span: Span<'_>) -> Result {
        loop {
            let published = match self.zero_copy {
                true => self.publisher.try_publish_spans(label, &[], &[span], 0),
                false => self.publisher.try_publish(label, &span),
            };
            match published {
                Ok(()) => break,
                Err(SendError::NoSubscribers) => break self.counts.no_subscribers += 1,
                Err(SendError::Full) => self.await_room()?,
                Err(refusal) => return Err(Failure::new(refusal)),
            }
        }
        self.counts.messages += 1;
        self.counts.bytes += span.len() as u64;
        Ok(())
    }

    fn await_return(&mut self) -> Result {
        self.publisher.flush();
        thread::park_timeout(TICK);
        Ok(())
    }

    fn check(&mut self) -> Result {
        self.take_stock();
        match &self.first_loss {
            Some(loss) if self.publisher.subscribers().is_empty() => Err(loss.clone()),
            _ => Ok(()),
        }
    }
}
