//! One endpoint's choices by name, so that a new one needs no new function.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use netio::pattern::LinkOptions;
use netio::units::{parse_size, parse_time};
use netio::{Settings, Slots};

use crate::base::args::{non_null, string};
use crate::base::call::{create, free, guard};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_CONFIG};
use crate::base::threads::assert_shared;

/// Choices for one endpoint: link settings that replace the reactor's, and those that the opening
/// call names. That call fails with NETIO_INVALID_CONFIG if a name or a value does not suit it.
/// Wherever a call takes `options`, they may be NULL.
///
/// The link settings are window, page_size, flush_interval, connect_timeout (which may be
/// "forever"), peer_timeout, close_timeout, checksum and name.
#[derive(Default)]
pub struct netio_options(pub(crate) Unread);

const _: () = assert_shared::<netio_options>();

/// The options that an opening call has not read yet.
#[derive(Clone, Default)]
pub(crate) struct Unread {
    by_name: BTreeMap<String, String>,
    pub slots: Option<Slots>,
}

/// Has `read` take the options that it knows. Any other is an error.
pub(crate) fn read_options<T>(
    options: Option<&netio_options>,
    read: impl FnOnce(&mut Unread) -> Result<T>,
) -> Result<T> {
    let mut unread = options.map(|options| options.0.clone()).unwrap_or_default();
    let known = read(&mut unread)?;
    match unread.by_name.keys().next() {
        Some(name) => Err(invalid_option(name, "this endpoint has no such option")),
        None => Ok(known),
    }
}

/// The options of an endpoint that has only link settings.
pub(crate) fn link_options(options: Option<&netio_options>) -> Result<LinkOptions> {
    let mut link = LinkOptions::default();
    link.settings = read_options(options, Unread::settings)?;
    Ok(link)
}

fn invalid_option(name: &str, cause: impl Display) -> Failure {
    Failure::new(NETIO_INVALID_CONFIG, format_args!("cannot set {name}: {cause}"))
}

impl Unread {
    pub fn take<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let value = self.by_name.remove(name).map(|text| parse(text.trim()));
        value.transpose().map_err(|cause| invalid_option(name, cause))
    }

    /// A number, a flag or text.
    pub fn plain<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        self.take(name, str::parse)
    }

    pub fn size(&mut self, name: &str) -> Result<Option<usize>> {
        self.take(name, parse_size)
    }

    pub fn time(&mut self, name: &str) -> Result<Option<Duration>> {
        self.take(name, parse_time)
    }

    pub fn settings(&mut self) -> Result<Settings> {
        let endless =
            |text: &str| if text == "forever" { Ok(Duration::MAX) } else { parse_time(text) };
        let mut settings = Settings::default();
        settings.window = self.plain("window")?;
        settings.page_size = self.size("page_size")?;
        settings.flush_interval = self.time("flush_interval")?;
        settings.connect_timeout = self.take("connect_timeout", endless)?;
        settings.peer_timeout = self.time("peer_timeout")?;
        settings.close_timeout = self.time("close_timeout")?;
        settings.checksum = self.plain("checksum")?;
        settings.name = self.plain("name")?;
        settings.slots = self.slots.take();
        Ok(settings)
    }
}

/// Makes options that change nothing.
#[unsafe(no_mangle)]
pub extern "C" fn netio_options_new(out: Option<&mut *mut netio_options>) -> netio_status {
    create(out, || Ok(netio_options::default()))
}

/// Sets one option, written as for netio_config_set. It is checked when an endpoint is opened.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_options_set(
    options: Option<&mut netio_options>,
    name: *const c_char,
    value: *const c_char,
) -> netio_status {
    guard(|| {
        // SAFETY: they are C strings or null.
        let (name, value) = unsafe { (string(name, "name")?, string(value, "value")?) };
        non_null!(options).0.by_name.insert(name.into(), value.into());
        Ok(())
    })
}

/// Frees options. An endpoint has its own copy.
#[unsafe(no_mangle)]
pub extern "C" fn netio_options_free(options: Option<Box<netio_options>>) -> netio_status {
    free(options)
}
