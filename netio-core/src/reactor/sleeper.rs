//! The one descriptor that a reactor sleeps on.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::time::{NEVER, Nanos};

/// The token of all that only needs to wake the reactor.
pub(super) const INTERNAL: Token = Token(usize::MAX);

pub(super) struct Sleeper {
    poll: Poll,
    events: Events,
    /// mio rounds its own timeouts up to a millisecond.
    timer: OwnedFd,
    armed: Nanos,
}

impl Sleeper {
    pub fn new() -> io::Result<Sleeper> {
        let poll = Poll::new()?;
        let timer = timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?;
        poll.registry().register(
            &mut SourceFd(&timer.as_raw_fd()),
            INTERNAL,
            Interest::READABLE,
        )?;
        Ok(Sleeper { poll, events: Events::with_capacity(256), timer, armed: NEVER })
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.poll.registry().as_fd()
    }

    /// Makes the descriptor readable by `due`, which is after `now`. An earlier alarm is left
    /// alone, since one needless turn costs less than setting the timer for every frame.
    pub fn arm(&mut self, now: Nanos, due: Nanos) -> io::Result<()> {
        if due == NEVER || (now < self.armed && self.armed <= due) {
            return Ok(());
        }
        let timespec = |nanos: Nanos| Timespec {
            tv_sec: (nanos / 1_000_000_000) as _,
            tv_nsec: (nanos % 1_000_000_000) as _,
        };
        let once = Itimerspec { it_interval: timespec(0), it_value: timespec(due - now) };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        self.armed = due;
        Ok(())
    }

    /// The tokens of the user's descriptors that are ready. A signal to the process only makes
    /// this return early.
    pub fn wait(&mut self, block: bool) -> impl Iterator<Item = Token> {
        if self.poll.poll(&mut self.events, (!block).then_some(Duration::ZERO)).is_err() {
            self.events.clear();
        }
        self.events.iter().map(|event| event.token()).filter(|token| *token != INTERNAL)
    }
}
