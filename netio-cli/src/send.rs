//! `netio send`.

use std::thread;

use clap::Args;
use netio::{Address, ErrorKind, Event, Handler, Label, Peer, SendError, Sender, Span};

use crate::drain::Drain;
use crate::failure::{Failure, Result, TICK};
use crate::input::{Input, InputOptions, Sink};
use crate::monitor::{Progress, describe};
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  netio send daq1:7000 run.raw
  netio send ofi+tcp://daq1:7000 run.raw --length u16@8 --tag u8@12 --zero-copy
  netio send daq1:7000 run.cap --format capture --repeat 100 --json
  ./readout | netio send daq1:7000 --size 1MiB";

#[derive(Args, Debug)]
pub struct Send {
    /// The receiver, as in tcp://HOST:PORT or ofi+tcp://HOST:PORT
    url: String,
    #[command(flatten)]
    input: InputOptions,
}

impl Send {
    pub fn run(&self, session: &Session) -> Result {
        let (summary, signals) = (&session.summary, &session.signals);
        summary.declare("sent", &["delivered", "unconfirmed", "resumes"]);
        summary.set("delivered_bytes", 0);
        let address: Address = self.url.parse()?;
        let mut input = self.input.open()?;
        let reactor = session.start_reactor()?;
        let sender = reactor.connect(&address, Waker(thread::current()))?;
        let peer = sender.peer().clone();
        let monitor = session.announce(&reactor, None)?;

        let counted = peer.clone();
        let confirmed = move || (counted.counters().delivered, counted.counters().delivered_bytes);
        let progress = Progress::start(input.total_bytes(), confirmed);
        let mut link = Link { sender, zero_copy: self.input.zero_copy, session, progress };
        let fed = link.feed(&mut input);
        link.drain();

        let (counters, totals) = (peer.counters(), peer.totals().unwrap_or_default());
        summary.set("messages", totals.accepted);
        summary.set("bytes", counters.submitted_bytes);
        summary.set("delivered", totals.delivered);
        summary.set("delivered_bytes", counters.delivered_bytes);
        summary.set("unconfirmed", totals.unconfirmed);
        summary.add_link(&peer);
        monitor.link_ended(&peer);
        let recorded = monitor.finish();
        let advise = |error: netio::Error| match error.kind() {
            ErrorKind::TimedOut if totals.unconfirmed > 0 && !signals.is_stopping() => {
                error.with_remedy("raise --close-timeout if the receiver is slow")
            }
            _ => error,
        };
        let ended = match (fed, peer.error().map(advise)) {
            (Err(failure), Some(error)) if totals.accepted > 0 => {
                Err(Failure::joined(failure, error.into()))
            }
            (Ok(()), Some(error)) => Err(error.into()),
            (fed, _) => fed,
        };
        ended.and(recorded)
    }
}

/// Wakes the main thread, which parks while it waits for a key or for the link's end.
struct Waker(thread::Thread);

impl Handler for Waker {
    fn handle(&mut self, _: Event) {}

    fn after_batch(&mut self) {
        self.0.unpark();
    }
}

struct Link<'a> {
    sender: Sender,
    zero_copy: bool,
    session: &'a Session,
    progress: Progress,
}

impl Link<'_> {
    fn feed(&mut self, input: &mut Input) -> Result {
        let peer = self.sender.peer().clone();
        let limit = loop {
            match (peer.max_message(), peer.error()) {
                (Some(limit), _) => break limit,
                (_, Some(error)) => return Err(error.into()),
                _ if self.session.signals.is_stopping() => {
                    let address = peer.address();
                    peer.start_close(std::time::Duration::ZERO);
                    return Err(Failure::new(format_args!("stopped before {address} answered")));
                }
                _ => self.progress.waiting_for(|| format!("{} to answer", peer.address())),
            }
            thread::park_timeout(TICK);
        };
        self.session.summary.start_clock();
        input.pump(self, limit, &self.session.signals)
    }

    /// Closes the link, and waits for its end. A signal may bring the deadline forward.
    fn drain(&self) {
        let (peer, mut drain) = (self.sender.peer(), Drain::new(self.session));
        while peer.totals().is_none() {
            drain.close(peer);
            self.progress.waiting_for(|| format!("{} to confirm the rest", describe(peer)));
            thread::park_timeout(TICK);
        }
    }

    /// Why a link that we did not close takes no more.
    fn explain_end(&self) -> Failure {
        self.drain();
        let peer: &Peer = self.sender.peer();
        let early = format!("{} closed the link before the input ended", peer.address());
        peer.error().map_or_else(|| Failure::new(early), Failure::from)
    }

    #[cold]
    fn wait_for_room(&mut self, refusal: SendError) -> Result {
        self.progress.waiting_for(|| format!("room at {}", describe(self.sender.peer())));
        match refusal {
            SendError::Closed => Err(self.explain_end()),
            SendError::Full if self.session.signals.is_overdue() => {
                Err(Failure::new("stopped by a signal, with input read but not sent"))
            }
            SendError::Full => match self.sender.wait_writable(TICK) {
                Err(error) if error.kind() != ErrorKind::TimedOut => Err(error.into()),
                _ => Ok(()),
            },
            _ => Err(Failure::new(refusal)),
        }
    }
}

impl Sink for Link<'_> {
    #[inline]
    fn send(&mut self, label: Label, span: Span<'_>) -> Result {
        loop {
            let sent = match self.zero_copy {
                true => self.sender.try_send_spans(label, &[], &[span], 0),
                false => self.sender.try_send(label, &span),
            };
            match sent {
                Ok(()) => return Ok(()),
                Err(refusal) => self.wait_for_room(refusal)?,
            }
        }
    }

    fn await_return(&mut self) -> Result {
        self.sender.flush();
        self.progress.waiting_for(|| format!("room at {}", describe(self.sender.peer())));
        thread::park_timeout(TICK);
        Ok(())
    }

    fn check(&mut self) -> Result {
        if self.sender.peer().is_open() { Ok(()) } else { Err(self.explain_end()) }
    }
}
