//! A backend that does what the contract allows and TCP never does.
//!
//! It holds frames back, passes them on out of order, and reads a body only when it passes it on.
//! It also keeps bodies for a while after that, and panics if their bytes change meanwhile.

use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use netio::backend::{
    Backend, Body, Channel, Completion, Context, Limits, Memory, Origin, Port, Quota, Refusal,
};
use netio::{Address, Result};

/// Each delayed arrival keeps a page of the pool.
const MOST_DELAYED: usize = 2;
const LONGEST_DELAY_MICROS: u64 = 400;

pub fn open(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Shuffle {
        inner: netio::open_backend(context)?,
        random: fastrand::Rng::with_seed(7),
        _delayed_pages: context.pool.reserve(MOST_DELAYED)?,
        outgoing: Vec::new(),
        lingering: Vec::new(),
        arrivals: Vec::new(),
        busy: HashSet::new(),
        fresh: Vec::new(),
    }))
}

struct Frame {
    due: Instant,
    channel: Channel,
    head: Vec<u8>,
    body: Option<Body>,
    fingerprint: u64,
}

struct Shuffle {
    inner: Box<dyn Backend>,
    random: fastrand::Rng,
    _delayed_pages: Quota,
    outgoing: Vec<Frame>,
    /// Passed on, but not yet completed.
    lingering: Vec<Frame>,
    arrivals: Vec<(Instant, Completion)>,
    busy: HashSet<Channel>,
    fresh: Vec<Completion>,
}

fn fingerprint(body: Option<&Body>) -> u64 {
    let pieces = body.into_iter().flat_map(Body::pieces);
    let samples = pieces.flat_map(|piece| piece.bytes.iter().step_by(piece.bytes.len() / 32 + 1));
    samples.fold(0, |sum, byte| sum.wrapping_mul(31).wrapping_add(u64::from(*byte)))
}

impl Shuffle {
    fn soon(&mut self) -> Instant {
        let delay = if self.random.bool() { 0 } else { self.random.u64(..LONGEST_DELAY_MICROS) };
        Instant::now() + Duration::from_micros(delay)
    }

    fn linger(&mut self, mut frame: Frame) {
        frame.due = self.soon();
        self.lingering.push(frame);
    }

    fn pass_on(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        let ready = |frame: &mut Frame| frame.due <= now && !self.busy.contains(&frame.channel);
        let mut due: Vec<_> = self.outgoing.extract_if(.., ready).collect();
        self.random.shuffle(&mut due);
        for frame in due {
            match self.inner.send(frame.channel, &frame.head, frame.body.as_ref()) {
                Err(Refusal::Busy) => {
                    self.busy.insert(frame.channel);
                    self.outgoing.push(frame);
                    continue;
                }
                Err(Refusal::Broken(error) | Refusal::Fatal(error)) => {
                    self.fresh.push(Completion::Broken(frame.channel, error));
                }
                _ => {}
            }
            self.linger(frame);
        }
        for frame in self.lingering.extract_if(.., |frame| frame.due <= now) {
            let unchanged = fingerprint(frame.body.as_ref()) == frame.fingerprint;
            assert!(unchanged, "a body changed while the backend held it");
            if frame.body.is_some() {
                completions.push(Completion::Ready(frame.channel));
            }
        }
    }
}

impl Backend for Shuffle {
    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let (due, fingerprint) = (self.soon(), fingerprint(body));
        let (head, body) = (head.to_vec(), body.cloned());
        self.outgoing.push(Frame { due, channel, head, body, fingerprint });
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (now, before) = (Instant::now(), completions.len());
        let moved = self.inner.poll(&mut self.fresh);
        self.pass_on(now, completions);
        let due = self.arrivals.extract_if(.., |(due, _)| *due <= now);
        completions.extend(due.map(|(_, arrival)| arrival));
        for completion in std::mem::take(&mut self.fresh) {
            match completion {
                Completion::Received(..) if self.arrivals.len() < MOST_DELAYED => {
                    let due = self.soon();
                    self.arrivals.push((due, completion));
                    continue;
                }
                Completion::Ready(channel) => drop(self.busy.remove(&channel)),
                // Nothing may follow the news that a channel has broken.
                Completion::Broken(..) => {
                    completions.extend(self.arrivals.drain(..).map(|(_, arrival)| arrival));
                }
                _ => {}
            }
            completions.push(completion);
        }
        moved || completions.len() > before
    }

    fn disconnect(&mut self, channel: Channel) {
        let last: Vec<_> = self.outgoing.extract_if(.., |frame| frame.channel == channel).collect();
        for frame in last {
            let _ = self.inner.send(channel, &frame.head, frame.body.as_ref());
            self.linger(frame);
        }
        self.busy.remove(&channel);
        self.inner.disconnect(channel);
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        let outgoing = self.outgoing.iter().filter(|frame| !self.busy.contains(&frame.channel));
        let frames = outgoing.chain(&self.lingering).map(|frame| frame.due);
        let due = frames.chain(self.arrivals.iter().map(|(due, _)| *due)).min();
        let ours = due.map(|due| due.saturating_duration_since(Instant::now()));
        ours.into_iter().chain(self.inner.sleep_limit()).min()
    }

    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        self.inner.listen(address)
    }

    fn close(&mut self, port: Port) {
        self.inner.close(port);
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        self.inner.connect(address)
    }

    fn reply_address(&self, channel: Channel) -> Vec<u8> {
        self.inner.reply_address(channel)
    }

    fn accept(&mut self, from: Origin, reply: &[u8], isolated: bool) -> Result<(Channel, Address)> {
        self.inner.accept(from, reply, isolated)
    }

    fn establish(&mut self, channel: Channel) {
        self.inner.establish(channel);
    }

    fn limits(&self, channel: Channel) -> Limits {
        // The fewest pieces that the contract allows.
        let mut limits = self.inner.limits(channel);
        limits.pieces = 3;
        limits
    }

    fn register(&mut self, memory: &Memory) -> Result<()> {
        self.inner.register(memory)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inner.descriptor()
    }
}
