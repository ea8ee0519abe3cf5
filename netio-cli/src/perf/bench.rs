//! One side of a measurement: its reactor, and ways to wait on it.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use netio::{Address, Handle, Reactor, ReactorThread, SendError, Sender};
use rustix::time::{ClockId, clock_gettime};

use super::meter::Outcome;
use super::plan::Plan;
use crate::failure::{Failure, Result, TICK};
use crate::session::Session;
use crate::signals::Signals;

enum Engine {
    Here(Reactor),
    Thread(ReactorThread),
}

/// One side of one measurement.
pub struct Bench {
    pub plan: Plan,
    engine: Engine,
    pub signals: Signals,
    cpu_before: Duration,
    polled: Instant,
}

fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Bench {
    pub fn new(plan: &Plan, threaded: bool, session: &Session) -> Result<Bench> {
        let config = plan.config(&session.config)?;
        let engine = if threaded {
            Engine::Thread(netio::start(config)?)
        } else {
            Engine::Here(netio::reactor(config)?)
        };
        Ok(Bench {
            plan: plan.clone(),
            engine,
            signals: session.signals.clone(),
            cpu_before: cpu_time(),
            polled: Instant::now(),
        })
    }

    pub fn handle(&self) -> Handle {
        match &self.engine {
            Engine::Here(reactor) => reactor.handle(),
            Engine::Thread(thread) => thread.handle(),
        }
    }

    fn turn(&mut self) -> bool {
        match &mut self.engine {
            Engine::Here(reactor) => reactor.poll(TICK),
            Engine::Thread(_) => {
                std::thread::park_timeout(Duration::from_millis(1));
                false
            }
        }
    }

    /// Lets the reactor work until something has happened. If it has a thread of its own, this
    /// waits a millisecond, or until a handler unparks the caller.
    pub fn wait(&mut self) -> Result {
        self.turn();
        if self.signals.is_overdue() { Err(Failure::new("stopped by a signal")) } else { Ok(()) }
    }

    /// Waits until `result` has one.
    pub fn wait_for<T>(&mut self, mut result: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        loop {
            match result() {
                Some(result) => return result,
                None => self.wait()?,
            }
        }
    }

    /// As `wait_for` on a server, which must not wait for a driver that never comes.
    pub fn serve_until<T>(&mut self, mut result: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        let (handle, signals) = (self.handle(), self.signals.clone());
        let (mut seen, mut looks) = (Instant::now(), 0u32);
        loop {
            if let Some(result) = result() {
                return result;
            }
            let idle = !self.turn();
            looks = looks.wrapping_add(1);
            if idle || looks.is_multiple_of(1024) {
                seen = if handle.counters().peers > 0 { Instant::now() } else { seen };
                if signals.is_stopping() {
                    return Err(Failure::new("the server was stopped by a signal"));
                } else if seen.elapsed() > handle.config().connect_timeout {
                    return Err(Failure::new("the driver did not reach the job's port"));
                }
            }
        }
    }

    /// Waits out a refusal, if it is one that passes.
    #[cold]
    pub fn wait_for_room(&mut self, sender: &Sender, refusal: SendError) -> Result {
        match (refusal, &self.engine) {
            (SendError::Full | SendError::NotConnected, Engine::Here(_)) => self.wait(),
            (SendError::Full | SendError::NotConnected, Engine::Thread(_))
                if !self.signals.is_overdue() =>
            {
                // A timeout is only a chance to look at the signals.
                let _ = sender.wait_writable(TICK);
                Ok(())
            }
            _ => Err(sender.peer().error().unwrap_or(refusal.into()).into()),
        }
    }

    /// Waits until every link is ready.
    pub fn connect(&mut self, senders: &[Sender]) -> Result {
        for peer in senders.iter().map(Sender::peer) {
            self.wait_for(|| {
                peer.error().map(|error| Err(error.into())).or(peer.is_open().then_some(Ok(())))
            })?;
        }
        Ok(())
    }

    /// Closes every link, and fails unless all was delivered.
    pub fn close(&mut self, senders: &[Sender]) -> Result {
        senders.iter().for_each(|sender| sender.peer().start_close(self.signals.drain_time()));
        for peer in senders.iter().map(Sender::peer) {
            self.wait_for(|| {
                peer.totals().map(|_| peer.error().map_or(Ok(()), |error| Err(error.into())))
            })?;
        }
        Ok(())
    }

    /// Starts the count of CPU time, and returns when the measurement should end.
    pub fn start(&mut self) -> Instant {
        self.cpu_before = cpu_time();
        Instant::now() + self.plan.duration
    }

    /// False once it is time to stop. Call it now and then: it also keeps the reactor's timers going.
    pub fn goes_on(&mut self, end: Instant) -> bool {
        let now = Instant::now();
        if now >= self.polled + Duration::from_millis(1) {
            self.polled = now;
            self.poll();
            return now < end && !self.signals.is_stopping();
        }
        now < end
    }

    /// Lets the reactor do what is ready, unless it has a thread of its own.
    pub fn poll(&mut self) {
        if let Engine::Here(reactor) = &mut self.engine {
            reactor.poll(Duration::ZERO);
        }
    }

    /// The messages to send between calls of `goes_on`, so that the clock costs little.
    pub fn stride(&self) -> usize {
        1 + 65536 / self.plan.size
    }

    pub fn finish(self, outcome: Result<Outcome>) -> Result<Outcome> {
        let cpu_seconds = (cpu_time() - self.cpu_before).as_secs_f64();
        let timeout = if outcome.is_ok() { self.signals.drain_time() } else { Duration::ZERO };
        let ended = match self.engine {
            Engine::Here(reactor) => reactor.shutdown(timeout),
            Engine::Thread(thread) => thread.shutdown(timeout),
        };
        outcome.and_then(|outcome| Ok(ended.map(|()| Outcome { cpu_seconds, ..outcome })?))
    }
}

/// Where a handler leaves its result. The first one stays.
pub struct Verdict<T>(Arc<Mutex<Option<Result<T>>>>);

impl<T> Verdict<T> {
    pub fn new() -> (Verdict<T>, Verdict<T>) {
        let shared = Arc::new(Mutex::new(None));
        (Verdict(shared.clone()), Verdict(shared))
    }

    pub fn set(&self, result: Result<T>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(result);
    }

    pub fn take(&self) -> Option<Result<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// `address` with another port, or with `name`.
pub fn beside(address: &Address, port: u16, name: impl FnOnce(&str) -> String) -> Result<Address> {
    let text = address.to_string();
    let options = text.find('?').map_or("", |at| &text[at..]);
    let place = match address.socket() {
        Ok(socket) => SocketAddr::new(socket.ip(), port).to_string(),
        Err(_) => name(address.name()?),
    };
    Ok(format!("{}://{place}{options}", address.scheme()).parse()?)
}
