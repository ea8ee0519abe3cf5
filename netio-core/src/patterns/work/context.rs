//! An endpoint's reactor, with the settings that the endpoint has chosen.

use std::time::Duration;

use crate::endpoint::Settings;
use crate::endpoint::pattern::{LinkOptions, Service};
use crate::patterns::wait::{NEVER, Nanos};
use crate::reactor::Handle;

/// How long a close waits past its deadlines. It only matters if nobody runs the reactor.
const CLOSE_MARGIN: Duration = Duration::from_secs(5);

/// `duration` on the reactor's clock. Add it to a time with `saturating_add`.
pub fn span_of(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

#[derive(Clone)]
pub struct Context {
    pub handle: Handle,
    pub flush_interval: Duration,
    pub close_timeout: Duration,
    settings: Settings,
}

impl Context {
    pub fn new(handle: &Handle, settings: &Settings) -> Context {
        Context {
            handle: handle.clone(),
            flush_interval: settings.flush_interval.unwrap_or(handle.config().flush_interval),
            close_timeout: settings.close_timeout.unwrap_or(handle.config().close_timeout),
            settings: settings.clone(),
        }
    }

    pub fn links(&self, service: Service) -> LinkOptions {
        let mut options = LinkOptions::new(service);
        options.settings = self.settings.clone();
        options
    }

    /// The most bytes that a link may have in flight.
    pub fn window_bytes(&self) -> usize {
        let (own, config) = (&self.settings, self.handle.config());
        own.window.unwrap_or(config.window) * own.page_size.unwrap_or(config.page_size)
    }

    /// How long to wait for links that start to close within `timeout`.
    pub fn longest_close(&self, timeout: Duration) -> Duration {
        timeout.saturating_add(self.close_timeout).saturating_add(CLOSE_MARGIN)
    }
}
