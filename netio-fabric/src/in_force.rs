//! Finds out which settings libfabric really runs with, and keeps a scheme safe under them.
//!
//! netio's defaults are missing from a libfabric that the program has loaded, and the user can
//! override them. libfabric reads most variables once, as it starts, so the environment does not
//! prove what it has. Where safety depends on a value, the provider itself is asked.

use std::rc::Rc;
use std::sync::OnceLock;

use libfabric_sys::{FI_REMOTE_READ, Library, Patch};
use netio_core::{Error, ErrorKind, Result};

use crate::ofi::{self, Domain, Fabric, Hints, Info, Registration};
use crate::provider::{
    CACHE_ENTRIES, CACHE_MONITOR, RXM_BUFFER_SIZE, RXM_CONNECTION_INTERVAL, RXM_SHARED_RECEIVES,
    Traits,
};

/// The table's `traits`, as they hold in this process, or why the provider cannot be used here.
/// `offer` is what it gave for `hints`.
pub(crate) fn adjust(
    mut traits: Traits,
    library: &'static Library,
    hints: Hints,
    offer: &Info,
) -> Result<Traits> {
    let is = |name, value| ofi::setting(library, name).is_some_and(|found| found == value);
    if traits.needs_cache && (is(CACHE_ENTRIES, "0") || is(CACHE_MONITOR, "disabled")) {
        let cause = "with libfabric's registration cache off, this provider would map memory anew \
                     for each frame";
        let remedy = format!("export {CACHE_ENTRIES}=1024 {CACHE_MONITOR}=userfaultfd");
        return Err(Error::new(ErrorKind::Unavailable, cause).with_remedy(remedy));
    }
    if let Some(default) = traits.needs_shared_receives {
        let fault = format!("without {RXM_SHARED_RECEIVES}, rxm can crash as a connection closes");
        let is_off = |value: &str| ["0", "false", "no", "off"].contains(&&*value.to_lowercase());
        match ofi::setting(library, RXM_SHARED_RECEIVES) {
            None if !default => return Err(missing_setting(library, fault)),
            Some(value) if is_off(&value) => {
                return Err(Error::new(ErrorKind::Unavailable, fault).with_remedy("set it to 1"));
            }
            _ => {}
        }
    }
    if traits.rxm {
        traits.max_frame = rxm_buffer_size(library, hints)?;
    }
    traits.loses_wakeups |= traits.delays_connections && !is(RXM_CONNECTION_INTERVAL, "0");
    traits.pads_file &= library.patch != Patch::Applied;
    let has_no_cache = library.patch == Patch::Applied && is(CACHE_ENTRIES, "0");
    if traits.cache_ignores_rights && !has_no_cache {
        traits.direct_access &= rights_hold(offer);
    }
    Ok(traits)
}

/// The error for a `fault` that netio's default settings for rxm would have prevented.
fn missing_setting(library: &Library, fault: String) -> Error {
    let why = ofi::why_unpatched(library).unwrap_or("it was set after libfabric started".into());
    let for_rxm = ofi::defaults().filter(|(name, _)| name.starts_with("FI_OFI_RXM_"));
    let settings = Vec::from_iter(for_rxm.map(|(name, value)| format!("{name}={value}")));
    Error::new(ErrorKind::Unavailable, format_args!("{fault} ({why})"))
        .with_remedy(format!("before the program starts, export {}", settings.join(" ")))
}

/// The size of rxm's buffers. Peers with another size refuse a connection and report nothing, so
/// it is an error to have a size that neither netio nor the user has chosen.
fn rxm_buffer_size(library: &'static Library, hints: Hints) -> Result<usize> {
    let default = || ofi::defaults().find(|it| it.0 == RXM_BUFFER_SIZE).map(|it| it.1.into());
    let text = std::env::var(RXM_BUFFER_SIZE).ok().or_else(default).unwrap_or_default();
    let chosen = match text.strip_prefix("0x") {
        Some(digits) => usize::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let chosen = chosen.ok().filter(|size| (1..1 << 31).contains(size)).ok_or_else(|| {
        let cause = format_args!("{RXM_BUFFER_SIZE} is {text:?}, which is not a size in bytes");
        Error::new(ErrorKind::Unavailable, cause).with_remedy("correct it, or unset it")
    })?;

    // rxm reports a smaller inject size, but grants any up to that of its buffers.
    let grants = |inject_size| -> Result<bool> {
        Ok(!Info::find(library, &Hints { inject_size, ..hints })?.is_empty())
    };
    if grants(chosen)? && !grants(chosen + 1)? {
        return Ok(chosen);
    }
    let fault = format!(
        "rxm does not run with {RXM_BUFFER_SIZE}={chosen}, so peers that do would refuse this process"
    );
    Err(missing_setting(library, fault))
}

/// Whether a registration gets only the rights that it asks for, and loses them when it closes.
fn rights_hold(offer: &Info) -> bool {
    static HOLD: OnceLock<bool> = OnceLock::new();
    match HOLD.get().copied().map_or_else(|| registers_as_asked(offer), Ok) {
        Ok(hold) if HOLD.set(hold).is_ok() && !hold => {
            log::warn!(
                "libfabric's registration cache is on, which lets a peer that has a key write to \
                 any registered memory. So no key is given out, and remote memory travels in \
                 frames; export {CACHE_ENTRIES}=0 before the program starts"
            );
            false
        }
        Ok(hold) => hold,
        Err(error) => {
            log::warn!("remote memory travels in frames, since its rights are unproven: {error}");
            false
        }
    }
}

/// Registers a read-only page twice. The cache asks the kernel for the right to write, which is
/// refused, or else it answers both calls with one key.
fn registers_as_asked(offer: &Info) -> Result<bool> {
    let domain = Domain::open(&Fabric::open(offer)?)?;
    let page = Rc::new(memmap2::MmapMut::map_anon(1)?.make_read_only()?);
    // SAFETY: the mapping is its own owner, and may be read.
    let register = |key| unsafe {
        Registration::new(&domain, page.as_ptr(), page.len(), FI_REMOTE_READ, key, page.clone())
    };
    match register(1).and_then(|first| Ok(first.key() != register(2)?.key())) {
        Err(error) if error.code == libc::EFAULT => Ok(false),
        outcome => Ok(outcome?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::traits;
    use crate::scheme::Scheme;

    #[test]
    fn a_provider_that_needs_the_cache_or_a_setting_says_so() {
        let library = match ofi::library() {
            Ok(library) => library,
            Err(error) => return assert!(std::env::var_os("CI").is_none(), "{error}"),
        };
        let hints = Hints { provider: "tcp", ..Hints::default() };
        let offer = &Info::find(library, &hints).unwrap()[0];
        let cxi = adjust(traits("cxi", false, library.version), library, hints, offer);
        assert!(cxi.err().unwrap().remedy().unwrap().contains(CACHE_ENTRIES));

        let names_setting = |risky| {
            Scheme::new("ofi+psm3", risky)
                .is_err_and(|it| it.to_string().contains("risky_providers"))
        };
        assert_eq!([names_setting(false), names_setting(true)], [true, false]);
    }
}
