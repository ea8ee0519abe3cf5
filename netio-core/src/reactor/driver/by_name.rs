//! Dials a host by its name: each attempt has the name looked up again, and takes the next answer.
//!
//! Nothing here waits. An attempt that has no answer yet fails, and the link makes another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Io, LinkDriver};
use crate::address::Address;
use crate::address::lookup::Host;
use crate::backend::Channel;
use crate::error::{Error, ErrorKind, Result};
use crate::link::Phase;
use crate::memory::FRAME_OVERHEAD;
use crate::time::{MILLISECOND, NEVER, Nanos};

/// How long a new link waits for a look-up before it tries where the host was last found.
const WAIT_FOR_ANSWER: Duration = Duration::from_millis(250);
/// How long an address may be silent before the host's next is tried. It doubles in each round.
const FIRST_PATIENCE: Nanos = 500 * MILLISECOND;

pub(crate) struct ByName {
    host: Arc<Host>,
    started: Instant,
    asked: Address,
    /// Where the latest attempt went.
    current: Option<Address>,
    rounds: u32,
    /// When to look for another address, if this one has not answered.
    move_on_at: Nanos,
}

impl ByName {
    pub fn new(host: Arc<Host>, asked: &Address, now: Nanos) -> ByName {
        let current = Some(asked.clone()).filter(Address::was_just_found);
        if current.is_none() {
            host.refresh();
        }
        let (started, move_on_at) = (Instant::now(), now + FIRST_PATIENCE);
        ByName { host, started, asked: asked.clone(), current, rounds: 0, move_on_at }
    }

    pub fn current(&self) -> Result<&Address> {
        self.current.as_ref().ok_or_else(|| self.host.unanswered())
    }

    /// The host's addresses as far as they are known, at least one.
    fn candidates(&self) -> Result<Vec<Address>> {
        self.host.refresh();
        let answer = self.host.answer(self.started);
        let has_waited = answer.is_some() || self.started.elapsed() >= WAIT_FOR_ANSWER;
        match answer.unwrap_or_else(|| Err(self.host.unanswered())) {
            Ok(found) => Ok(found.into_iter().map(|found| self.asked.at(found)).collect()),
            Err(error) => {
                let earlier = Some(&self.asked).filter(|it| has_waited && it.socket().is_ok());
                self.current.as_ref().or(earlier).map(|known| vec![known.clone()]).ok_or(error)
            }
        }
    }
}

impl LinkDriver {
    /// Opens a channel to the peer's address, or to the next that its host has.
    pub(super) fn dial(&mut self, io: &mut Io<'_>) -> Result<Channel> {
        let Some(by_name) = &mut self.by_name else {
            return io.backend.connect(self.peer.address());
        };
        let (candidates, is_dialing) = (by_name.candidates()?, self.link.phase == Phase::Dialing);
        // Another address may be another process, so a link that has been answered stays with its
        // own for as long as the name has it.
        let last = candidates.iter().position(|it| Some(it) == by_name.current.as_ref());
        let next = last.map_or(0, |last| (last + usize::from(is_dialing)) % candidates.len());
        by_name.move_on_at = io.now + (FIRST_PATIENCE << by_name.rounds.min(3));
        by_name.rounds += u32::from(candidates.len() > 1 && next + 1 == candidates.len());
        let opened = io.backend.connect(by_name.current.insert(candidates[next].clone()));
        match &opened {
            Ok(channel) if is_dialing => {
                let most = io.backend.limits(*channel).frame.saturating_sub(FRAME_OVERHEAD);
                let offered = &mut self.link.handshake.ours.offer.page_size;
                offered.set(most.min(offered.get() as usize) as u32);
            }
            Err(error)
                if is_dialing
                    && candidates.len() == 1
                    && error.kind() == ErrorKind::InvalidAddress =>
            {
                self.link.abort(io.now, error.clone());
            }
            _ => {}
        }
        opened
    }

    /// Gives up a silent address if the host has another. Returns when to look again.
    pub(super) fn leave_silent_address(&mut self, io: &mut Io<'_>) -> Nanos {
        let is_waiting = self.link.phase == Phase::Dialing && self.channel.is_some();
        let Some(by_name) = self.by_name.as_mut().filter(|_| is_waiting) else { return NEVER };
        if io.now < by_name.move_on_at {
            return by_name.move_on_at;
        }
        by_name.move_on_at = io.now + FIRST_PATIENCE / 2;
        let due = by_name.move_on_at;
        if let (Ok(all), Ok(current)) = (by_name.candidates(), by_name.current())
            && all.iter().any(|other| other != current)
        {
            let error = Error::new(ErrorKind::TimedOut, format_args!("{current} was silent"));
            self.handle_break(io, error);
        }
        due
    }
}
