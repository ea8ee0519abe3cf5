//! Opens a listener, whose host may first have to be looked up.
//!
//! A reactor that is at work must not wait for a name server. So if the answer is slow, the caller
//! gets its listener at once, and the port opens when the answer comes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::listener::{Binding, Listener};
use crate::address::lookup::Host;
use crate::address::{Address, ToAddress};
use crate::error::Result;
use crate::peer::event::Handler;
use crate::reactor::Handle;
use crate::reactor::core::Options;

/// Enough for the hosts file or a healthy name server, so that the call itself reports any error.
const PROMPT: Duration = Duration::from_millis(10);

impl Handle {
    pub(super) fn open_listener(
        &self,
        address: impl ToAddress,
        options: Result<Options>,
        handler: Box<dyn Handler>,
    ) -> Result<Listener> {
        let is_at_work = self.0.may_block().is_err()
            && (self.0.has_dispatched.get().is_some() || self.counters().peers > 0);
        let address = if is_at_work { address.to_remote()? } else { address.to_address()? };
        crate::support::preload::run(address.scheme());
        let opened = self.0.check_process().and(options).and_then(|options| {
            let (listener, binding) = Listener::new(&self.0, address.clone(), options, handler);
            let Some(host) = address.unresolved_host().map(Host::new) else {
                return self.bind(binding, address.clone()).map(|()| listener);
            };
            // Only binding shows what port 0 becomes, and the caller is about to ask.
            let may_open_later = is_at_work && address.port() != Some(0);
            let patience = match is_at_work {
                true if may_open_later => PROMPT,
                true => self.config().peer_timeout / 10,
                false => Duration::MAX,
            };
            let asked = Instant::now();
            match host.answer_within(patience) {
                Some(found) => self.bind(binding, address.at(found?[0]))?,
                None if may_open_later => self.bind_later(binding, address.clone(), host, asked),
                None => return Err(host.unanswered()),
            }
            Ok(listener)
        });
        opened.map_err(|error| error.during("listen on", address))
    }

    fn bind(&self, binding: Binding, address: Address) -> Result<()> {
        self.0.call(move |core| binding.bind(core, &address))
    }

    fn bind_later(&self, binding: Binding, address: Address, host: Arc<Host>, asked: Instant) {
        let handle = self.clone();
        let look = move || match host.answer(asked) {
            _ if binding.is_cancelled() => {}
            None => handle.bind_later(binding, address, host, asked),
            Some(found) => {
                let bound = match found {
                    Ok(found) => handle.bind(binding, address.at(found[0])),
                    Err(error) => Err(binding.fail(error, &address)),
                };
                bound.unwrap_or_else(|error| log::error!("{}", error.during("listen on", address)));
            }
        };
        self.after(PROMPT, look).detach();
    }
}
