//! A reactor's backends, one for each scheme that it has met.

use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry};

use crate::backend::{Backend, Context, Opener};
use crate::error::Result;
use crate::peer::shared::Shared;
use crate::reactor::rounds::Rounds;
use crate::reactor::sleeper::INTERNAL;

/// How often a backend is polled if its descriptor cannot be watched.
const BLIND_POLL: Duration = Duration::from_millis(1);

struct Transport {
    scheme: String,
    backend: Box<dyn Backend>,
    rounds: Rounds,
    watched: bool,
}

pub(crate) struct Transports {
    opener: Opener,
    open: Vec<Transport>,
}

impl Transports {
    pub fn new(opener: Opener) -> Transports {
        Transports { opener, open: Vec::new() }
    }

    pub fn open(&mut self, scheme: &str, shared: &Shared) -> Result<usize> {
        if let Some(index) = self.open.iter().position(|transport| transport.scheme == scheme) {
            return Ok(index);
        }
        let mut backend =
            (self.opener)(&Context { scheme, config: &shared.config, pool: &shared.pool })?;
        backend.announce_pieces();
        let rounds = Rounds::new(&shared.config);
        self.open.push(Transport { scheme: scheme.into(), backend, rounds, watched: false });
        Ok(self.open.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn get(&mut self, index: usize) -> &mut dyn Backend {
        &mut *self.open[index].backend
    }

    pub(in crate::reactor) fn with_rounds(
        &mut self,
        index: usize,
    ) -> (&mut dyn Backend, &mut Rounds) {
        let transport = &mut self.open[index];
        (&mut *transport.backend, &mut transport.rounds)
    }

    pub fn clear(&mut self) {
        self.open.clear();
    }

    /// How long all backends allow the reactor to sleep. Their descriptors are first watched here,
    /// since that costs a little on each packet, and a reactor that spins has no use for it.
    pub fn sleep_limit(&mut self, registry: &Registry) -> Option<Duration> {
        let limits = self.open.iter_mut().filter_map(|transport| {
            if !transport.watched {
                let watch = |fd| {
                    registry.register(&mut SourceFd(&fd), INTERNAL, Interest::READABLE).is_ok()
                };
                transport.watched =
                    transport.backend.descriptor().map(|fd| fd.as_raw_fd()).is_none_or(watch);
            }
            transport
                .backend
                .sleep_limit()
                .into_iter()
                .chain((!transport.watched).then_some(BLIND_POLL))
                .min()
        });
        limits.min()
    }
}
