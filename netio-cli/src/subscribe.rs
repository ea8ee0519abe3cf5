//! `netio sub`.

use std::time::Duration;

use clap::Args;
use netio::pubsub::{Mode, Subscriber, SubscriberEvent, Tags};
use netio::{Address, Error, ErrorKind, Page};

use crate::console;
use crate::failure::{Failure, Result, TICK};
use crate::monitor::Monitor;
use crate::options::union;
use crate::output::series::Rotation;
use crate::output::{OutputOptions, Recording, show_progress};
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  netio sub daq1:7000 --tags 1,5-9,0x1f --out part.raw
  netio sub ofi+tcp://daq1:7000 --tags all --lossy --format capture | ./monitor";

#[derive(Args, Debug)]
pub struct Subscribe {
    /// The publisher, as in tcp://HOST:PORT or ofi+tcp://HOST:PORT
    url: String,
    /// `all`, or tags and inclusive ranges such as 1,5-9,0x1f
    #[arg(long, required = true)]
    tags: Vec<Tags>,
    /// Start the next file at this size or after this time; --out needs {part}
    #[arg(long, value_name = "SIZE|TIME")]
    rotate: Option<Rotation>,
    /// Have messages dropped, and counted, rather than slow the publisher
    #[arg(long)]
    lossy: bool,
    #[command(flatten)]
    output: OutputOptions,
}

impl Subscribe {
    pub fn run(&self, session: &Session) -> Result {
        let summary = &session.summary;
        summary.declare("received", &["dropped", "gaps", "resumes"]);
        self.output.check(session)?;
        let address: Address = self.url.parse()?;
        let reactor = session.start_reactor()?;
        let monitor = session.announce(&reactor, None)?;
        // A run must not start before there is somewhere to write it.
        let mut output = self.output.open_recording(self.rotate, summary)?;
        let subscriber = reactor.subscriber(if self.lossy { Mode::Lossy } else { Mode::Lossless });
        subscriber.subscribe(&address, union(&self.tags))?;

        let received = self.receive(&subscriber, &mut output, &monitor, session);
        subscriber.start_close(Duration::ZERO);
        received.and(monitor.finish())
    }

    fn receive(
        &self,
        subscriber: &Subscriber,
        output: &mut Recording,
        monitor: &Monitor,
        session: &Session,
    ) -> Result {
        let (summary, signals) = (&session.summary, &session.signals);
        let _progress = show_progress(output.single_file().as_deref(), summary);
        let (mut link, mut run_ended) = (None::<netio::Peer>, false);
        // Why there is no link now, if that is a fault.
        let mut outage = Some(Failure::new(format_args!("stopped before {} answered", self.url)));
        loop {
            if run_ended || signals.is_stopping() {
                subscriber.start_close(signals.drain_time());
                // A second signal brings the deadline forward.
                link.iter().for_each(|link| link.start_close(signals.drain_time()));
            }
            let store = |page: &Page| match run_ended {
                true => Err(Error::new(ErrorKind::Closed, "the subscriber takes only one run")),
                false => {
                    output.write(None, page).map_err(|why| Error::new(ErrorKind::Io, why.message))
                }
            };
            match subscriber.recv_storing(TICK, store) {
                Ok(SubscriberEvent::Confirmed { publisher, .. }) => {
                    log::info!("{} confirmed the subscription", publisher.address());
                    summary.start_clock();
                    output.begin(None)?;
                    (link, outage) = (Some(publisher), None);
                }
                Ok(SubscriberEvent::Dropped { messages, .. }) if !run_ended => {
                    summary.add("dropped", messages);
                }
                Ok(SubscriberEvent::EndOfRun { run, .. }) => {
                    output.end(None, Some(run));
                    run_ended = true;
                }
                Ok(SubscriberEvent::Gap { duration, .. }) => {
                    console::say(format_args!("warn: back after a gap of {duration:.1?}"));
                    summary.add("gaps", 1);
                }
                Ok(SubscriberEvent::Left { publisher, error, .. }) => {
                    summary.add_link(&publisher);
                    monitor.link_ended(&publisher);
                    let early = format!("{} closed the link in mid-run", publisher.address());
                    outage = match error {
                        _ if run_ended => None,
                        Some(error) if error.kind() == ErrorKind::Refused => {
                            return Err(error.into());
                        }
                        None if signals.is_stopping() => None,
                        error => Some(error.map_or(Failure::new(early), Failure::new)),
                    };
                    if let Some(outage) = outage.as_ref().filter(|_| !signals.is_stopping()) {
                        console::say(format_args!("warn: {}; trying again", outage.message));
                    }
                }
                Ok(SubscriberEvent::Unreachable { error, .. }) => {
                    return Err(match outage.filter(|_| link.is_some()) {
                        Some(loss) => Failure::joined(loss, error.into()),
                        None => error.into(),
                    });
                }
                Err(error) if error.kind() == ErrorKind::Closed => break,
                Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error.into()),
                _ => {}
            }
        }
        match outage {
            Some(failure) => Err(failure),
            None if !self.lossy && summary.count("gaps") > 0 => {
                Err(Failure::new("the link broke off in mid-run, so messages may be missing"))
            }
            None if run_ended || signals.is_stopping() => Ok(()),
            None => Err(Failure::new("the reactor stopped before the run had ended")),
        }
    }
}
