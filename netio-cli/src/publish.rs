//! `netio pub`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;
use netio::pubsub::{Folder, Mode, Publisher, PublisherEvent, Tags};
use netio::{Address, ErrorKind, Handle, Label, SendError, Span};
use serde_json::json;

use crate::console;
use crate::drain::Drain;
use crate::failure::{Failure, Result, TICK};
use crate::faults::Faults;
use crate::input::{InputOptions, Sink};
use crate::monitor::{Monitor, Progress, describe, list_some, list_tags};
use crate::options::union;
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  netio pub 0.0.0.0:7000 run.raw --length u16@8 --tag u8@12 --subscribers 3
  netio pub daq1:0 run.raw --tag 5 --run 42 --require 5 --directory /daq/readout --offer 5
  ./readout | netio pub ofi+tcp://daq1:7000 --format capture --zero-copy --json";

/// A run that is held up for this long says why in a warning, for those who see no live line.
const LONG_WAIT: Duration = Duration::from_secs(3);

#[derive(Args, Debug)]
pub struct Publish {
    /// Where to listen, as in tcp://HOST:PORT; port 0 picks a free one
    url: String,
    #[command(flatten)]
    input: InputOptions,
    /// Start when this many subscribers are confirmed; with 0, run whether or not there are any
    #[arg(long, value_name = "N", default_value = "1")]
    subscribers: usize,
    /// The run's number
    #[arg(long, value_name = "N", default_value = "0")]
    run: u64,
    /// Hold the run while one of these tags has no lossless subscriber
    #[arg(long, value_name = "TAGS")]
    require: Vec<Tags>,
    /// Announce this publisher in a folder, where subscribers find it by its tags
    #[arg(long, value_name = "DIR", requires = "offer")]
    directory: Option<PathBuf>,
    /// The tags to announce
    #[arg(long, value_name = "TAGS", requires = "directory")]
    offer: Vec<Tags>,
}

impl Publish {
    pub fn run(&self, session: &Session) -> Result {
        let summary = &session.summary;
        let counts = &["delivered", "unconfirmed", "dropped", "no_subscribers", "resumes"];
        summary.declare("published", counts);
        summary.set("unconfirmed_lossy", 0);
        summary.set("run", self.run);
        summary.set("subscribers", json!([]));
        let address: Address = self.url.parse()?;
        let mut input = self.input.open()?;
        let reactor = session.start_reactor()?;
        let ((report, events), main) = (mpsc::channel(), thread::current());
        let publisher = reactor.publisher(&address, move |event| {
            if matches!(event, PublisherEvent::Subscribed { .. } | PublisherEvent::Left { .. }) {
                let _ = report.send(event);
            }
            main.unpark();
        })?;
        publisher.require(union(&self.require));
        if let Some(directory) = &self.directory {
            publisher.announce(Folder::new(directory), union(&self.offer))?;
        }
        let observer = publisher.observer();
        let monitor =
            session.announce_with(&reactor, Some(publisher.address()), move |report| {
                report.publisher(observer.status())
            })?;

        let mut run = Run {
            options: self,
            publisher,
            handle: reactor.handle(),
            events,
            session,
            monitor,
            progress: Progress::of_summary(input.total_bytes(), summary),
            counts: Counts::default(),
            limit: session.config.max_message,
            losses: Faults::default(),
        };
        let begun = run.begin();
        let limit = run.limit;
        let fed =
            if begun.is_ok() { input.pump(&mut run, limit, &session.signals) } else { Ok(()) };
        let drained = run.end(fed.as_ref().err());
        run.losses.finish(begun.and(fed)).and(drained).and(run.monitor.finish())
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
    options: &'a Publish,
    publisher: Publisher,
    handle: Handle,
    events: mpsc::Receiver<PublisherEvent>,
    session: &'a Session,
    monitor: Monitor,
    progress: Progress,
    counts: Counts,
    /// The largest message that every lossless subscriber takes.
    limit: usize,
    /// Of lossless subscribers. A lossy one may go as it likes.
    losses: Faults,
}

impl Run<'_> {
    fn begin(&mut self) -> Result {
        let (signals, wanted) = (&self.session.signals, self.options.subscribers);
        let mut warn_at = Some(Instant::now() + LONG_WAIT);
        loop {
            let there = self.publisher.subscribers().len();
            let is_ready = there >= wanted && self.publisher.missing_tags().is_empty();
            self.update_summary();
            // Whoever comes and goes before the run misses nothing of it.
            std::mem::take(&mut self.losses).warn();
            if is_ready {
                self.session.summary.start_clock();
                return Ok(self.publisher.begin_run(
                    self.options.run,
                    &[],
                    signals.drain_time(),
                )?);
            }
            let awaited = match there < wanted {
                true => format!("subscribers ({there} of {wanted} have come)"),
                false => self.awaited(),
            };
            if signals.is_stopping() {
                return Err(Failure::new(format_args!(
                    "stopped before enough subscribers had come, waiting for {awaited}"
                )));
            } else if there >= wanted {
                warn_when_due(&mut warn_at, || awaited.clone());
            }
            self.progress.waiting_for(|| awaited);
            thread::park_timeout(TICK);
        }
    }

    /// Who or what keeps the run from going on.
    fn awaited(&self) -> String {
        let status = self.publisher.status();
        if !status.missing_tags.is_empty() {
            return format!("a lossless subscriber of tags {}", list_tags(&status.missing_tags));
        }
        let all = || status.subscribers.iter();
        let in_the_way = Vec::from_iter(all().filter(|it| it.holding_up.is_some()));
        if !in_the_way.is_empty() {
            return list_some(in_the_way);
        }
        // Lent memory and the end of a run wait for confirmations instead.
        let behind = all().filter(|it| {
            let counters = it.peer.counters();
            it.mode == Mode::Lossless && counters.delivered < counters.submitted
        });
        Some(list_some(behind)).filter(|list| !list.is_empty()).unwrap_or("the subscribers".into())
    }

    /// Ends the run, or aborts it over `failure`, and waits until every subscriber has left.
    fn end(&mut self, failure: Option<&Failure>) -> Result {
        let (run, signals) = (self.options.run, &self.session.signals);
        let marked = match failure {
            Some(why) => self.publisher.abort_run(run, &why.message, signals.drain_time()),
            None => self.publisher.end_run(run, signals.drain_time()),
        };
        // Each subscriber has the close timeout from its own last progress.
        self.publisher.start_close(Drain::NO_DEADLINE);
        let mut drains = HashMap::new();
        while let peers @ [_, ..] = &self.handle.peers()[..] {
            for peer in peers {
                drains.entry(peer.id()).or_insert_with(|| Drain::new(self.session)).close(peer);
            }
            self.progress.waiting_for(|| self.awaited());
            thread::park_timeout(TICK);
        }
        let closed = self.publisher.close(signals.drain_time());
        self.update_summary();
        Ok(marked.and(closed)?)
    }

    fn update_summary(&mut self) {
        let (summary, counts) = (&self.session.summary, std::mem::take(&mut self.counts));
        summary.add("messages", counts.messages);
        summary.add("bytes", counts.bytes);
        summary.add("no_subscribers", counts.no_subscribers);
        for event in self.events.try_iter() {
            match event {
                PublisherEvent::Subscribed { subscriber, mode, tags, .. } => {
                    log::info!(
                        "{} subscribed to {}, {mode}",
                        describe(&subscriber),
                        list_tags(&tags)
                    );
                    let limit = subscriber.max_message().filter(|_| mode == Mode::Lossless);
                    self.limit = self.limit.min(limit.unwrap_or(usize::MAX));
                }
                PublisherEvent::Left { subscriber, mode, totals, error, held_up, .. } => {
                    let (dropped, lossless) =
                        (subscriber.counters().dropped, mode == Mode::Lossless);
                    let unconfirmed = if lossless { "unconfirmed" } else { "unconfirmed_lossy" };
                    summary.add("delivered", totals.delivered);
                    summary.add(unconfirmed, totals.unconfirmed);
                    summary.add("dropped", dropped);
                    summary.add_link(&subscriber);
                    let entry = json!({
                        "name": subscriber.name(),
                        "address": subscriber.address().to_string(),
                        "mode": mode.to_string(),
                        "delivered": totals.delivered,
                        "unconfirmed": totals.unconfirmed,
                        "dropped": dropped,
                        "held_up_s": held_up.as_secs_f64(),
                    });
                    summary.append("subscribers", entry);
                    self.monitor.link_ended(&subscriber);
                    match error {
                        Some(error) if lossless => self.losses.add(Failure::new(error)),
                        Some(error) => console::warn(error),
                        None => {}
                    }
                }
                _ => {}
            }
        }
    }

    #[cold]
    fn wait_for_room(&mut self) -> Result {
        let mut warn_at = Some(Instant::now() + LONG_WAIT);
        loop {
            if self.session.signals.is_overdue() {
                return Err(Failure::new(format_args!(
                    "stopped by a signal, with input read but not published, waiting for {}",
                    self.awaited()
                )));
            }
            self.progress.waiting_for(|| self.awaited());
            match self.publisher.wait_writable(TICK) {
                Ok(()) => return self.check(),
                Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error.into()),
                Err(_) => self.check()?,
            }
            warn_when_due(&mut warn_at, || self.awaited());
        }
    }
}

fn warn_when_due(due: &mut Option<Instant>, awaited: impl FnOnce() -> String) {
    if due.take_if(|due| *due <= Instant::now()).is_some() {
        console::warn(format_args!("the run is waiting for {}", awaited()));
    }
}

impl Sink for Run<'_> {
    #[inline]
    fn send(&mut self, label: Label, span: Span<'_>) -> Result {
        loop {
            let published = match self.options.input.zero_copy {
                true => self.publisher.try_publish_spans(label, &[], &[span], 0),
                false => self.publisher.try_publish(label, &span),
            };
            match published {
                Ok(()) => break,
                Err(SendError::NoSubscribers) => break self.counts.no_subscribers += 1,
                Err(SendError::Full | SendError::NotConnected) => self.wait_for_room()?,
                Err(refusal) => return Err(Failure::new(refusal)),
            }
        }
        self.counts.messages += 1;
        self.counts.bytes += span.len() as u64;
        Ok(())
    }

    fn await_return(&mut self) -> Result {
        self.publisher.flush();
        self.progress.waiting_for(|| self.awaited());
        thread::park_timeout(TICK);
        Ok(())
    }

    fn check(&mut self) -> Result {
        self.update_summary();
        let needs_company = self.options.subscribers > 0 && self.options.require.is_empty();
        match self.losses.first() {
            // Any link counts, since a successor replaces its namesake before it subscribes.
            Some(loss) if needs_company && self.handle.counters().peers == 0 => Err(loss.clone()),
            _ => {
                self.losses.warn();
                Ok(())
            }
        }
    }
}
