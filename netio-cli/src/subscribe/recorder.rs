//! Takes a subscriber's events: writes each page to its run's file, and notes what is missing.

use std::time::Instant;

use netio::pubsub::{Subscriber, SubscriberEvent};
use netio::{Address, Error, ErrorKind, Page, Peer};

use super::runs::{Lack, Runs};
use crate::console;
use crate::failure::{Failure, Result, TICK};
use crate::faults::Faults;
use crate::monitor::{Monitor, describe, list_some};
use crate::output::series::RunNumber;
use crate::output::{Recording, show_progress};
use crate::session::Session;

pub struct Recorder<'a> {
    subscriber: &'a Subscriber,
    runs: Runs,
    output: Recording,
    is_lossless: bool,
    monitor: &'a Monitor,
    session: &'a Session,
    faults: Faults,
    /// A publisher has confirmed a subscription.
    was_linked: bool,
}

fn name_run(run: RunNumber) -> String {
    run.map_or("the run".into(), |number| format!("run {number}"))
}

impl<'a> Recorder<'a> {
    pub fn new(
        subscriber: &'a Subscriber,
        runs: Runs,
        output: Recording,
        is_lossless: bool,
        monitor: &'a Monitor,
        session: &'a Session,
    ) -> Recorder<'a> {
        let faults = Faults::default();
        Recorder {
            subscriber,
            runs,
            output,
            is_lossless,
            monitor,
            session,
            faults,
            was_linked: false,
        }
    }

    pub fn record(mut self) -> Result {
        let ended = self.take_events();
        // After a signal, these publishers did not get to the end of their runs.
        for outage in self.runs.sources.values().filter_map(|source| source.outage.clone()) {
            self.faults.add(outage);
        }
        self.faults.finish(ended)
    }

    fn take_events(&mut self) -> Result {
        let (subscriber, Session { summary, signals, config, .. }) =
            (self.subscriber, self.session);
        let progress = show_progress(self.output.single_file().as_deref(), summary);
        let (started, mut looked) = (Instant::now(), Instant::now());
        while !(self.runs.is_over() || signals.is_stopping()) {
            self.faults.warn();
            let event = self.take_event()?;
            let is_end = matches!(event, Some(SubscriberEvent::EndOfRun { .. }));
            match event {
                Some(event) => self.handle(event)?,
                None => progress.waiting_for(|| self.runs.awaited()),
            }
            // A look at all publishers takes too long to follow every event.
            if is_end || looked.elapsed() >= TICK {
                looked = Instant::now();
                self.complete_runs();
            }
            if !self.was_linked
                && self.runs.sought.is_some()
                && started.elapsed() > config.connect_timeout
            {
                return Err(Failure::new(format_args!(
                    "found no publisher in {:?}, waiting for {}; `netio list` shows the directory",
                    config.connect_timeout,
                    self.runs.awaited()
                )));
            }
        }
        if !self.was_linked {
            let given = list_some(self.runs.sources.keys());
            let awaited = if given.is_empty() { "a publisher" } else { &given };
            return Err(Failure::new(format_args!("stopped before {awaited} answered")));
        }
        subscriber.start_close(signals.drain_time());
        while self.runs.sources.values().any(|source| source.link.is_some()) {
            // A second signal brings the deadline forward.
            let links = self.runs.sources.values().filter_map(|source| source.link.as_ref());
            links.for_each(|link| link.start_close(signals.drain_time()));
            if let Some(event) = self.take_event()? {
                self.handle(event)?;
            }
        }
        self.complete_runs();
        Ok(())
    }

    /// The next event, if one comes within a tick. A page has been written by then.
    fn take_event(&mut self) -> Result<Option<SubscriberEvent>> {
        let (subscriber, mut is_refused) = (self.subscriber, false);
        let store = |page: &Page| match self.store(page) {
            Ok(true) => Ok(()),
            Ok(false) => {
                is_refused = true;
                Err(Error::new(ErrorKind::Closed, "the subscriber takes no more runs"))
            }
            Err(failure) => Err(Error::new(ErrorKind::Io, failure.message)),
        };
        match subscriber.recv_storing(TICK, store) {
            Ok(event) => Ok(Some(event)),
            Err(error) if is_refused || error.kind() == ErrorKind::TimedOut => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// False if the page belongs to a run after the last that we take.
    fn store(&mut self, page: &Page) -> Result<bool> {
        let address = page.peer().address();
        let run = match self.runs.sources.get(address).and_then(|source| source.run) {
            Some(run) => run,
            // This publisher marks only the ends of its runs.
            None if self.enter(address, None)? => None,
            None => return Ok(false),
        };
        self.output.write(run, page).map(|()| true)
    }

    fn enter(&mut self, address: &Address, run: RunNumber) -> Result<bool> {
        for old in self.runs.predecessors(address) {
            if self.runs.source(&old).run.is_some() {
                self.add_gap(format!("{address} took over from {old} in mid-run"));
                self.leave(&old, None);
            }
        }
        let is_wanted = self.runs.enter(address, run);
        if is_wanted {
            log::info!("{} began at {address}", name_run(run));
            self.output.begin(run)?;
        }
        Ok(is_wanted)
    }

    /// Ends a publisher's part in its run, which has turned out to have `number`.
    fn leave(&mut self, address: &Address, number: RunNumber) {
        self.runs.source(address).outage = None;
        if let Some(run) = self.runs.leave(address).filter(|run| !self.runs.is_anyone_in(*run)) {
            self.output.end(run, number);
        }
        if !self.runs.wants_more_from(address) {
            // Its next run must not count on us. Only a malformed address could make this fail.
            let _ = self.subscriber.disconnect(address, self.session.signals.drain_time());
        }
    }

    fn add_gap(&mut self, what: String) {
        self.session.summary.add("gaps", 1);
        self.add_missing(format!("{what}, so messages may be missing"));
    }

    /// Only a lossless subscriber fails over what it has missed.
    fn add_missing(&mut self, what: String) {
        if self.is_lossless { self.faults.add(Failure::new(what)) } else { console::warn(what) }
    }

    fn complete_runs(&mut self) {
        while let Some(lack) = self.runs.complete(Instant::now()) {
            self.session.summary.add("runs", 1);
            match lack {
                Lack::Nothing => {}
                Lack::Publishers(names) => self.add_missing(format!("a run ended without {names}")),
                Lack::Offers(tags) => console::warn(format_args!("nobody offered tags {tags}")),
            }
        }
    }

    fn handle(&mut self, event: SubscriberEvent) -> Result {
        match event {
            SubscriberEvent::Found { address, tags, .. } => {
                let tags = self.runs.sought.as_ref().map(|sought| tags.intersection(sought));
                let source = self.runs.source(&address);
                (source.tags, source.is_withdrawn) = (tags.unwrap_or_default(), false);
            }
            SubscriberEvent::Withdrawn { address, .. } => {
                self.give_up(
                    &address,
                    Failure::new(format_args!("{address} has left the directory")),
                );
                self.runs.withdraw(&address);
            }
            SubscriberEvent::Confirmed { publisher, .. } => {
                log::info!("{} confirmed the subscription", describe(&publisher));
                self.session.summary.start_clock();
                self.was_linked = true;
                let source = self.runs.source(publisher.address());
                (source.link, source.outage, source.was_unreachable) =
                    (Some(publisher), None, false);
                self.output.single_file().map_or(Ok(()), |file| file.start())?;
            }
            SubscriberEvent::BeginOfRun { publisher, run, late, .. } => {
                self.handle_begin(&publisher, run, late)?;
            }
            SubscriberEvent::EndOfRun { publisher, run, aborted, .. } => {
                self.handle_end(&publisher, run, aborted)?;
            }
            SubscriberEvent::Dropped { publisher, messages, .. }
                if self.runs.wants_more_from(publisher.address()) =>
            {
                self.session.summary.add("dropped", messages);
            }
            SubscriberEvent::Gap { publisher, duration, .. } => {
                // Between runs, a publisher may be away without any loss.
                let source = self.runs.source(publisher.address());
                if source.run.is_some() || source.ended == 0 {
                    self.add_gap(format!(
                        "{} is back after a gap of {duration:.1?}",
                        describe(&publisher)
                    ));
                }
            }
            SubscriberEvent::Left { publisher, error, .. } => {
                self.handle_left(&publisher, error)?
            }
            SubscriberEvent::Unreachable { address, error, .. } => {
                self.handle_unreachable(&address, error)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn handle_begin(&mut self, publisher: &Peer, run: u64, late: bool) -> Result {
        let (address, name) = (publisher.address(), describe(publisher));
        match self.runs.source(address).run {
            Some(current) if current == Some(run) => return Ok(()),
            Some(current) => {
                self.add_missing(format!("{name} did not end {}", name_run(current)));
                self.leave(address, None);
            }
            None => {}
        }
        if self.enter(address, Some(run))? && late && self.is_lossless {
            let what = format!("run {run} had begun at {name} before the subscription");
            // To join a run that is under way is the user's choice only at the start.
            if self.runs.source(address).ended > 0 {
                self.add_gap(what)
            } else {
                console::warn(what)
            }
        }
        Ok(())
    }

    fn handle_end(&mut self, publisher: &Peer, run: u64, aborted: Option<String>) -> Result {
        let address = publisher.address();
        if self.runs.source(address).run.is_some() || self.enter(address, Some(run))? {
            if let Some(reason) = aborted {
                self.session.summary.add("aborted", 1);
                let name = describe(publisher);
                self.faults
                    .add(Failure::new(format_args!("run {run} was aborted by {name}: {reason}")));
            }
            log::info!("run {run} ended at {address}");
            self.leave(address, Some(run));
        }
        Ok(())
    }

    fn handle_left(&mut self, publisher: &Peer, error: Option<Error>) -> Result {
        self.session.summary.add_link(publisher);
        self.monitor.link_ended(publisher);
        let (address, is_stopping) = (publisher.address(), self.session.signals.is_stopping());
        let is_wanted = self.runs.wants_more_from(address);
        let source = self.runs.source(address);
        source.link = None;
        let outage = match error {
            _ if !is_wanted => return Ok(()),
            Some(error) if error.kind() == ErrorKind::Refused => return Err(error.into()),
            _ if source.run.is_none() && source.ended > 0 => return Ok(()),
            None if is_stopping => return Ok(()),
            Some(error) => Failure::new(error),
            None => {
                Failure::new(format_args!("{} closed the link in mid-run", describe(publisher)))
            }
        };
        if !is_stopping {
            console::warn(format_args!("{}; trying again", outage.message));
        }
        source.outage = Some(outage);
        Ok(())
    }

    fn handle_unreachable(&mut self, address: &Address, error: Error) -> Result {
        let source = self.runs.source(address);
        let is_news = !std::mem::replace(&mut source.was_unreachable, true);
        // Between runs, a publisher may stay away for any time.
        let is_expected = source.ended == 0 || error.kind() == ErrorKind::Refused;
        if source.outage.is_some() {
            self.give_up(address, error.into());
        } else if !self.was_linked
            && self.runs.sought.is_none()
            && self.runs.sources.values().all(|source| source.was_unreachable)
        {
            return Err(error.into());
        } else if is_news && is_expected {
            console::warn(format_args!("{error}; trying again"));
        }
        Ok(())
    }

    /// A publisher whose link broke off in mid-run is not coming back for that run.
    fn give_up(&mut self, address: &Address, why: Failure) {
        if let Some(outage) = self.runs.source(address).outage.take() {
            self.faults.add(Failure::joined(outage, why));
            self.leave(address, None);
            self.complete_runs();
        }
    }
}
