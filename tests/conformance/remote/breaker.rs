//! A backend that breaks its channel in the middle of an operation, on any scheme.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use netio::backend::{
    Backend, Body, Channel, Completion, Grant, Limits, Memory, Origin, Port, Refusal, Transfer,
    Window,
};
use netio::{Address, Error, ErrorKind, ReactorThread, Result};

use crate::harness::*;

#[derive(Default)]
pub struct Switch {
    /// The channel breaks once so many more bytes have been posted. Zero is never.
    pub fuse: AtomicUsize,
    /// The bytes of all the direct operations that were posted.
    pub transferred: AtomicUsize,
}

struct Breaker {
    inner: Box<dyn Backend>,
    switch: Arc<Switch>,
    broken: Option<Channel>,
}

pub fn start(on: &Scheme) -> (ReactorThread, Arc<Switch>) {
    let (switch, mut open) = (Arc::<Switch>::default(), on.opener());
    let shared = switch.clone();
    let opener: netio::backend::Opener = Box::new(move |context| {
        Ok(Box::new(Breaker { inner: open(context)?, switch: shared.clone(), broken: None }))
    });
    (ReactorThread::with_opener(config(), opener).unwrap(), switch)
}

pub fn pair(on: &Scheme, near: ReactorThread, far: ReactorThread) -> Pair {
    let receiver = far.receiver(on.url()).unwrap();
    let (sender, events) = connect(&near, receiver.address());
    Pair { sender, events, peer: next_connected(&receiver), receiver, near, far }
}

impl Breaker {
    fn burn(&mut self, channel: Channel, bytes: usize) {
        let shorten = |left: usize| Some(left.saturating_sub(bytes));
        let left = self.switch.fuse.fetch_update(Ordering::SeqCst, Ordering::SeqCst, shorten);
        if (1..=bytes).contains(&left.unwrap()) {
            self.broken = Some(channel);
        }
    }
}

impl Backend for Breaker {
    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        self.inner.send(channel, head, body)?;
        self.burn(channel, body.map_or(0, Body::len));
        Ok(())
    }

    fn transfer(&mut self, channel: Channel, transfer: Transfer) -> Result<(), Refusal> {
        let size = transfer.size();
        self.inner.transfer(channel, transfer)?;
        self.switch.transferred.fetch_add(size, Ordering::SeqCst);
        self.burn(channel, size);
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let worked = self.inner.poll(completions);
        let cut =
            |channel| Completion::Broken(channel, Error::new(ErrorKind::Io, "cut by the test"));
        completions.extend(self.broken.take().map(cut));
        worked
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        self.broken.map(|_| Duration::ZERO).or_else(|| self.inner.sleep_limit())
    }

    fn is_direct(&self) -> bool {
        self.inner.is_direct()
    }

    fn grant(&mut self, channel: Channel, window: Window) -> Result<Grant> {
        self.inner.grant(channel, window)
    }

    fn withdraw(&mut self, window: u64, quiet: bool) {
        self.inner.withdraw(window, quiet);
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

    fn disconnect(&mut self, channel: Channel) {
        self.inner.disconnect(channel);
    }

    fn limits(&self, channel: Channel) -> Limits {
        self.inner.limits(channel)
    }

    fn register(&mut self, memory: &Memory) -> Result<()> {
        self.inner.register(memory)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inner.descriptor()
    }
}
