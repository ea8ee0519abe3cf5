//! `netio push`.

use std::sync::mpsc;
use std::thread;

use clap::Args;
use netio::work::{Dispatcher, DispatcherEvent, DispatcherOptions, WorkCounts};
use netio::{Address, Label, SendError, Span};

use crate::console;
use crate::drain::Drain;
use crate::failure::{Failure, Result, TICK};
use crate::faults::Faults;
use crate::input::{Input, InputOptions, Sink};
use crate::monitor::{Monitor, Progress, describe};
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  netio push 0.0.0.0:7000 run.xtc2 --length u32@20+12 --workers 4
  ./readout | netio push ofi+tcp://daq1:7000 --size 8MiB --zero-copy --json";

#[derive(Args, Debug)]
pub struct Push {
    /// Where to listen, as in tcp://HOST:PORT; port 0 picks a free one
    url: String,
    #[command(flatten)]
    input: InputOptions,
    /// Start when this many workers have joined
    #[arg(long, value_name = "N", default_value = "1")]
    workers: u64,
}

impl Push {
    pub fn run(&self, session: &Session) -> Result {
        let summary = &session.summary;
        let counts = &["done", "repeated", "failed", "unsettled", "workers_lost", "resumes"];
        summary.declare("pushed", counts);
        let address: Address = self.url.parse()?;
        let mut input = self.input.open()?;
        let reactor = session.start_reactor()?;
        let ((report, events), main) = (mpsc::channel(), thread::current());
        let handler = move |event| {
            if !matches!(event, DispatcherEvent::Returned { .. } | DispatcherEvent::Writable) {
                let _ = report.send(event);
            }
            main.unpark();
        };
        let dispatcher = reactor.dispatcher(&address, &DispatcherOptions::default(), handler)?;
        let (ledger, listening) = (dispatcher.ledger(), dispatcher.address().clone());
        let monitor =
            session.announce_with(&reactor, Some(dispatcher.address()), move |report| {
                report.dispatcher(&listening, ledger.counts())
            })?;

        let mut run = Run {
            dispatcher,
            events,
            session,
            monitor,
            progress: Progress::of_summary(input.total_bytes(), summary),
            zero_copy: self.input.zero_copy,
            bytes: 0,
            faults: Faults::default(),
            is_closed: false,
        };
        let fed = run.feed(&mut input, self.workers);
        if let Err(unsettled) = run.drain() {
            run.faults.add(unsettled);
        }
        run.faults.finish(fed).and(run.monitor.finish())
    }
}

struct Run<'a> {
    dispatcher: Dispatcher,
    events: mpsc::Receiver<DispatcherEvent>,
    session: &'a Session,
    monitor: Monitor,
    progress: Progress,
    zero_copy: bool,
    bytes: u64,
    faults: Faults,
    is_closed: bool,
}

impl Run<'_> {
    fn feed(&mut self, input: &mut Input, workers: u64) -> Result {
        let Session { summary, signals, config, .. } = self.session;
        while let there = self.update_summary().workers
            && there < workers
        {
            if signals.is_stopping() {
                return Err(Failure::new("stopped before enough workers had come"));
            }
            self.progress.waiting_for(|| format!("workers ({there} of {workers} have come)"));
            thread::park_timeout(TICK);
        }
        summary.start_clock();
        self.dispatcher.begin_run(0, &[])?;
        let fed = input.pump(self, config.max_message, signals);
        fed.and(self.dispatcher.end_run(&[]).map_err(Failure::from))
    }

    /// Waits until every message is settled, and then until the workers have left.
    fn drain(&mut self) -> Result {
        let mut drain = Drain::new(self.session);
        loop {
            let WorkCounts { offered, unsettled, done, repeated, workers, workers_lost, .. } =
                self.update_summary();
            if self.is_closed && unsettled == 0 {
                return Ok(());
            } else if self.is_closed {
                return Err(Failure::new(format_args!(
                    "{unsettled} of {offered} messages were not done in time; start workers, or \
                     raise --close-timeout"
                )));
            }
            // A worker's death counts as progress, since its messages can then go to others.
            let timeout = drain.timeout(done + repeated + workers_lost);
            // Until all is settled, new workers must be able to join.
            if unsettled == 0 || timeout.is_zero() {
                self.dispatcher.start_close(timeout);
            }
            self.wait_for_workers(workers);
        }
    }

    fn wait_for_workers(&self, workers: u64) {
        self.progress.waiting_for(|| match workers {
            0 => "a worker to join".into(),
            _ => format!("the {workers} workers"),
        });
        thread::park_timeout(TICK);
    }

    fn update_summary(&mut self) -> WorkCounts {
        let summary = &self.session.summary;
        for event in self.events.try_iter() {
            match event {
                DispatcherEvent::Joined(worker) => log::info!("{} joined", describe(&worker)),
                DispatcherEvent::Left { worker, error, .. } => {
                    summary.add_link(&worker);
                    self.monitor.link_ended(&worker);
                    if let Some(error) = error {
                        console::warn(format_args!("{error}; what it held goes to other workers"));
                    }
                }
                // The summary counts the others, of which there may be millions.
                DispatcherEvent::Failed(item) if self.faults.first().is_none() => {
                    let (id, tag) = (item.id, item.tag);
                    let message = format!("message {id}, with tag {tag}, failed at every attempt");
                    self.faults.add(Failure::new(message));
                }
                DispatcherEvent::Closed(_) => self.is_closed = true,
                _ => {}
            }
        }
        let counts = self.dispatcher.counts();
        for (key, count) in [
            ("messages", counts.offered),
            ("bytes", self.bytes),
            ("done", counts.done),
            ("repeated", counts.repeated),
            ("failed", counts.failed),
            ("unsettled", counts.unsettled),
            ("workers_lost", counts.workers_lost),
        ] {
            summary.set(key, count);
        }
        counts
    }
}

impl Sink for Run<'_> {
    #[inline]
    fn send(&mut self, label: Label, span: Span<'_>) -> Result {
        loop {
            let offered = match self.zero_copy {
                true => self.dispatcher.try_offer_spans(label, &[], &[span], 0),
                false => self.dispatcher.try_offer(label, &span),
            };
            match offered {
                Ok(_) => break,
                Err(SendError::Full) if self.session.signals.is_overdue() => {
                    return Err(Failure::new(
                        "stopped by a signal, with input read but not pushed",
                    ));
                }
                Err(SendError::Full) => self.await_return()?,
                Err(refusal) => return Err(Failure::new(refusal)),
            }
        }
        self.bytes += span.len() as u64;
        Ok(())
    }

    fn await_return(&mut self) -> Result {
        self.dispatcher.flush();
        let workers = self.update_summary().workers;
        self.wait_for_workers(workers);
        Ok(())
    }

    fn check(&mut self) -> Result {
        self.update_summary();
        self.faults.warn();
        Ok(())
    }
}
