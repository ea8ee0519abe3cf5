//! What one endpoint sets differently from its reactor.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Slots;

/// Settings for one endpoint's links. Each that is `None` is the reactor's, from its [`Config`].
///
/// ```
/// # use std::time::Duration;
/// # use netio_core::Settings;
/// let mut settings = Settings::default();
/// settings.name = Some("crate 12".into());
/// settings.connect_timeout = Some(Duration::MAX);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// As [`Config::window`].
    pub window: Option<usize>,
    /// As [`Config::page_size`], and no larger than the reactor's.
    pub page_size: Option<usize>,
    /// As [`Config::flush_interval`].
    pub flush_interval: Option<Duration>,
    /// As [`Config::connect_timeout`]. With [`Duration::MAX`], it never ends.
    pub connect_timeout: Option<Duration>,
    /// As [`Config::peer_timeout`].
    pub peer_timeout: Option<Duration>,
    /// As [`Config::close_timeout`], for when the endpoint is dropped.
    pub close_timeout: Option<Duration>,
    /// As [`Config::checksum`].
    pub checksum: Option<bool>,
    /// As [`Config::name`]: what the other end reads with [`Peer::name`](crate::Peer::name).
    pub name: Option<String>,
    /// The application's own memory, to receive messages into. A reactor has no such setting.
    pub slots: Option<Slots>,
}

impl Settings {
    /// Fails, naming the setting, if these are impossible on a reactor with those settings.
    pub fn check(&self, reactor: &Config) -> Result<()> {
        self.over(reactor).map(drop)
    }

    /// The settings that result, unless they are the reactor's own. An error names the setting.
    pub(super) fn over(&self, reactor: &Config) -> Result<Option<Arc<Config>>> {
        let config = Config {
            window: self.window.unwrap_or(reactor.window),
            page_size: self.page_size.unwrap_or(reactor.page_size),
            flush_interval: self.flush_interval.unwrap_or(reactor.flush_interval),
            connect_timeout: self.connect_timeout.unwrap_or(reactor.connect_timeout),
            peer_timeout: self.peer_timeout.unwrap_or(reactor.peer_timeout),
            close_timeout: self.close_timeout.unwrap_or(reactor.close_timeout),
            checksum: self.checksum.unwrap_or(reactor.checksum),
            name: self.name.as_ref().unwrap_or(&reactor.name).clone(),
            ..reactor.clone()
        };
        if config.page_size > reactor.page_size {
            let (asked, most) = (config.page_size, reactor.page_size);
            let cause = format!("page_size is {asked}, but the reactor's pages hold {most}");
            return Err(Error::new(ErrorKind::InvalidConfig, cause)
                .with_remedy("raise the reactor's page_size"));
        }
        config.validate()?;
        Ok((config != *reactor).then(|| Arc::new(config)))
    }
}
