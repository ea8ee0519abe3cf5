//! `netio recv`.

use clap::Args;
use netio::{Address, Error, ErrorKind, Event, Page, Receiver};

use crate::console;
use crate::failure::{Failure, Result, TICK};
use crate::monitor::{Monitor, Progress};
use crate::options::parse_count;
use crate::output::{Output, OutputOptions};
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  netio recv 0.0.0.0:7000 --out run.raw
  netio recv ofi+tcp://daq1:7000 --senders 12 --format capture --out run.cap --json
  netio recv 127.0.0.1:0 --metrics 127.0.0.1:9100 | ./analysis";

#[derive(Args, Debug)]
pub struct Recv {
    /// Where to listen, as in tcp://HOST:PORT; port 0 picks a free one
    url: String,
    #[command(flatten)]
    output: OutputOptions,
    /// Stop when this many senders have ended
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_count)]
    senders: u64,
}

impl Recv {
    pub fn run(&self, session: &Session) -> Result {
        let summary = &session.summary;
        summary.declare("received", &["peers_closed", "peers_lost", "resumes"]);
        self.output.check(session)?;
        let address: Address = self.url.parse()?;
        let reactor = session.start_reactor()?;
        // In this order, a busy port leaves an existing file as it was.
        let receiver = reactor.receiver(&address)?;
        let output =
            (!self.output.opens_slowly()).then(|| self.output.open(summary)).transpose()?;
        let monitor = session.announce(&reactor, Some(receiver.address()))?;
        let mut output = output.map_or_else(|| self.output.open(summary), Ok)?;

        let received = self.receive(&receiver, &mut output, &monitor, session);
        if received.is_err() {
            // The senders must learn at once that the rest goes nowhere.
            receiver.listener().start_close(std::time::Duration::ZERO);
        }
        drop(receiver);
        summary.set("refused_frames", reactor.counters().refused_frames);
        received.and(monitor.finish())
    }

    fn receive(
        &self,
        receiver: &Receiver,
        output: &mut Output,
        monitor: &Monitor,
        session: &Session,
    ) -> Result {
        let (summary, signals) = (&session.summary, &session.signals);
        let counted = summary.clone();
        let written = move || (counted.count("messages"), counted.count("bytes"));
        let _progress = (!output.is_terminal()).then(|| Progress::start(None, written));
        let (mut ended, mut first_loss) = (0, None);
        loop {
            // The earliest deadline holds, so saying it again only matters after a second signal.
            if ended >= self.senders || signals.is_stopping() {
                receiver.listener().start_close(signals.drain_time());
            }
            // A sender's "delivered" then means "written", and it hears of a failed write.
            let store = |page: &Page| {
                output.write(page).map_err(|failure| Error::new(ErrorKind::Io, failure.message))
            };
            let peer = match receiver.recv_storing(TICK, store) {
                Ok(Event::Connected(peer)) => {
                    log::info!("{} connected", peer.address());
                    summary.start_clock();
                    continue;
                }
                Ok(Event::Closed(peer, _)) => {
                    summary.add("peers_closed", 1);
                    peer
                }
                Ok(Event::Lost(peer, _, error)) => {
                    summary.add("peers_lost", 1);
                    if self.senders > 1 || first_loss.is_some() {
                        console::say(format_args!("warn: {error}"));
                    }
                    first_loss.get_or_insert(error);
                    peer
                }
                Err(error) if error.kind() == ErrorKind::Closed => break,
                Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error.into()),
                _ => continue,
            };
            ended += 1;
            summary.add("resumes", peer.counters().resumes);
            summary.add_tags(&peer);
            monitor.link_ended(&peer);
        }
        match first_loss {
            Some(error) => Err(Failure::new(error)),
            None if ended >= self.senders || signals.is_stopping() => Ok(()),
            None => Err(Failure::new("the reactor stopped before every sender had ended")),
        }
    }
}
