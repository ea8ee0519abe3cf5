//! `netio recv`.

use clap::Args;
use netio::{Address, Error, ErrorKind, Event, Listener};

use crate::drain::Drain;
use crate::failure::{Failure, Result, TICK};
use crate::fair_queue::FairQueue;
use crate::faults::Faults;
use crate::monitor::{Monitor, describe};
use crate::options::parse_count;
use crate::output::file::OutputFile;
use crate::output::{OutputOptions, show_progress};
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
        let (feed, events) = FairQueue::new(&reactor);
        let listener = reactor.listen(&address, feed)?;
        let output =
            (!self.output.opens_slowly()).then(|| self.output.open(summary)).transpose()?;
        let monitor = session.announce(&reactor, Some(listener.address()))?;
        let mut output = output.map_or_else(|| self.output.open(summary), Ok)?;

        let received = self.receive(&listener, events, &mut output, &monitor, session);
        // After a failure, the senders must learn at once that the rest goes nowhere.
        listener.start_close(std::time::Duration::ZERO);
        summary.set("refused_frames", reactor.counters().refused_frames);
        received.and(monitor.finish())
    }

    fn receive(
        &self,
        listener: &Listener,
        mut events: FairQueue,
        output: &mut OutputFile,
        monitor: &Monitor,
        session: &Session,
    ) -> Result {
        let (summary, signals) = (&session.summary, &session.signals);
        let (progress, mut drain) = (show_progress(Some(output), summary), Drain::new(session));
        let (mut came, mut ended, mut losses) = (0, 0, Faults::default());
        loop {
            // The earliest deadline holds, so saying it again can only bring it forward.
            if ended >= self.senders || signals.is_stopping() {
                listener.start_close(drain.timeout(summary.count("messages")));
            } else {
                losses.warn();
            }
            if came < self.senders {
                progress.waiting_for(|| format!("senders ({came} of {} have come)", self.senders));
            }
            let peer = match events.recv(TICK) {
                Ok(Event::Page(page)) => {
                    // A sender's "delivered" thus means "written", and it hears of a failed write.
                    let tell =
                        |why: &Failure| page.peer().abort(Error::new(ErrorKind::Io, &why.message));
                    output.write_page(&page).inspect_err(tell)?;
                    page.mark_delivered();
                    continue;
                }
                Ok(Event::Connected(peer)) => {
                    log::info!("{} connected", describe(&peer));
                    summary.start_clock();
                    output.start()?;
                    came += 1;
                    continue;
                }
                Ok(Event::Closed(peer, _)) => {
                    summary.add("peers_closed", 1);
                    peer
                }
                Ok(Event::Lost(peer, _, error)) => {
                    summary.add("peers_lost", 1);
                    losses.add(Failure::new(error));
                    peer
                }
                Err(error) if error.kind() == ErrorKind::Closed => break,
                Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error.into()),
                _ => continue,
            };
            ended += 1;
            summary.add_link(&peer);
            monitor.link_ended(&peer);
        }
        losses.finish(match ended >= self.senders || signals.is_stopping() {
            true => Ok(()),
            false => Err(Failure::new("the reactor stopped before every sender had ended")),
        })
    }
}
