//! The server, and how a driver talks to it: one JSON request and answer on each short link.
//!
//! The server does not poll its control port during a job, so nothing competes with the
//! measurement, and a driver's request for the outcome simply waits until there is one.

use std::time::{Duration, Instant};

use clap::Args;
use netio::{Address, Config, Event, Inbox, Peer, Reactor, Wait};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bench::{Bench, beside};
use super::local;
use super::meter::Outcome;
use super::plan::Plan;
use crate::console;
use crate::failure::{Failure, Result, TICK};
use crate::session::Session;

#[derive(Args)]
pub struct Serve {
    /// Where to listen. Each job also takes a free port of the same host
    url: Address,
    /// Run on this CPU only
    #[arg(long, value_name = "N")]
    cpu: Option<usize>,
    /// End when the parent process does
    #[arg(long, hide = true)]
    follow_parent: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    /// Answered with the job's address.
    Start(Plan),
    /// Names a job by its port or name.
    Outcome(String),
}

/// Control traffic is a few small messages.
fn frugal(session: &Session) -> Config {
    let mut config = session.config.clone();
    (config.page_size, config.window, config.max_message, config.wait) =
        (4096, 2, 4096, Wait::Sleep);
    config
}

/// What identifies a job's listener, whichever of the server's addresses is used.
fn job_name(address: &Address) -> String {
    address.socket().map_or_else(|_| address.to_string(), |socket| socket.port().to_string())
}

fn ask<T: DeserializeOwned>(server: &Address, request: &Request, session: &Session) -> Result<T> {
    let (net, patience) = (netio::start(frugal(session))?, session.config.connect_timeout);
    let (feed, inbox) = net.inbox();
    let mut sender = net.connect(server, feed)?;
    let (malformed, asked) = (Failure::during("understand", server), Instant::now());
    loop {
        match inbox.recv(TICK) {
            Ok(Event::Connected(_)) => {
                sender.send(0, &serde_json::to_vec(request).map_err(&malformed)?, patience)?
            }
            Ok(Event::Page(page)) => {
                let answer: Result<T, String> =
                    serde_json::from_slice(page.payload()).map_err(&malformed)?;
                sender.close(patience)?;
                return answer.map_err(|why| {
                    Failure::new(format_args!("the server failed: {}", why.escape_debug()))
                });
            }
            Ok(Event::Lost(_, _, error)) => return Err(error.into()),
            _ if session.signals.is_stopping() && matches!(request, Request::Start(_)) => {
                return Err(Failure::new("stopped by a signal"));
            }
            _ if asked.elapsed() > patience + Duration::from_secs(10)
                || sender.peer().totals().is_some_and(|totals| totals.received == 0) =>
            {
                return Err(Failure::new(format_args!(
                    "{server} did not answer; is it `netio perf serve`?"
                )));
            }
            _ => {}
        }
    }
}

/// Has the server listen for a job, and returns where.
pub fn start(server: &Address, plan: &Plan, session: &Session) -> Result<Address> {
    let name: String = ask(server, &Request::Start(plan.clone()), session)?;
    // The server may know itself only by a wildcard.
    beside(server, name.parse().unwrap_or(0), |_| {
        name.rsplit('/').next().unwrap_or_default().into()
    })
}

pub fn outcome(server: &Address, job: &Address, session: &Session) -> Result<Outcome> {
    ask(server, &Request::Outcome(job_name(job)), session)
}

struct JobServer<'a> {
    reactor: Reactor,
    inbox: Inbox,
    address: Address,
    session: &'a Session,
    /// The last job's name and outcome.
    last: Option<(String, Result<Outcome, String>)>,
}

impl Serve {
    pub fn run(&self, session: &Session) -> Result {
        self.cpu.map_or(Ok(()), local::pin)?;
        if self.follow_parent {
            local::follow_parent()?;
        }
        let reactor = netio::reactor(frugal(session))?;
        let (feed, inbox) = reactor.inbox();
        let listener = reactor.listen(&self.url, feed)?;
        let monitor = session.announce(&reactor, Some(listener.address()))?;
        let mut server =
            JobServer { reactor, inbox, address: listener.address().clone(), session, last: None };
        while !session.signals.is_stopping() {
            match server.inbox.try_recv() {
                Some(Event::Page(page)) => server.take(page.peer(), page.payload()),
                Some(_) => {}
                None => drop(server.reactor.poll(TICK)),
            }
        }
        monitor.finish()
    }
}

impl JobServer<'_> {
    fn take(&mut self, driver: &Peer, request: &[u8]) {
        match serde_json::from_slice(request) {
            Ok(Request::Start(plan)) => self.run(driver, &plan),
            Ok(Request::Outcome(job)) => {
                let outcome =
                    self.last.take_if(|(name, _)| *name == job).map(|(_, outcome)| outcome);
                self.answer(
                    driver,
                    outcome.unwrap_or(Err("another driver's job came between".into())),
                );
            }
            Err(error) => {
                self.answer::<()>(driver, Err(format!("the request is not understood: {error}")))
            }
        }
    }

    fn run(&mut self, driver: &Peer, plan: &Plan) {
        let mut name = None;
        let served = Bench::new(plan, false, self.session).and_then(|mut bench| {
            let address = beside(&self.address, 0, |name| format!("{name}.job"))?;
            let served = plan.job.serve(&mut bench, &address, &mut |address| {
                self.answer(driver, Ok(name.insert(job_name(address))));
                Ok(())
            });
            bench.finish(served)
        });
        let served = served.map_err(|failure| failure.message);
        if let Err(message) = &served {
            console::say(format_args!("a job failed: {message}"));
        }
        match name {
            Some(name) => self.last = Some((name, served)),
            None => self.answer(driver, served),
        }
    }

    /// Returns when the link has ended. If that fails, it is the driver's to report.
    fn answer<T: Serialize>(&mut self, driver: &Peer, answer: Result<T, String>) {
        if let (Ok(mut sender), Ok(bytes)) = (driver.sender(), serde_json::to_vec(&answer)) {
            let _ = sender.try_send(0, &bytes);
        }
        driver.start_close(self.session.config.peer_timeout);
        while driver.totals().is_none() {
            self.reactor.poll(Duration::from_millis(1));
        }
    }
}
