//! How providers differ, beyond what `fi_getinfo` says. No other file names a provider.

use std::ffi::CStr;
use std::sync::LazyLock;

/// The schemes that are listed even where they cannot be used.
pub(crate) const SCHEMES: [&str; 6] =
    ["ofi+tcp", "ofi+tcp+rxm", "ofi+tcp+msg", "ofi+verbs", "ofi+verbs+msg", "ofi+shm"];

/// The size of rxm's own buffers: a page of 16 KiB and its header.
const RXM_BUFFER_SETTING: &CStr = c"FI_OFI_RXM_BUFFER_SIZE=16640";

/// The size that rxm really uses, since the user's environment overrides our setting.
static RXM_BUFFER_SIZE: LazyLock<usize> = LazyLock::new(|| {
    let setting = RXM_BUFFER_SETTING.to_string_lossy();
    let (variable, default) = setting.split_once('=').expect("a setting is NAME=value");
    let chosen = std::env::var(variable).ok().and_then(|size| size.parse().ok());
    chosen.unwrap_or_else(|| default.parse().expect("the default is a number"))
});

/// The environment variables that libfabric sees, where the user has not set them.
pub(crate) const ENVIRONMENT: &[&CStr] = &[
    // We keep our own registrations. The cache would hook the allocator or start a thread.
    c"FI_MR_CACHE_MAX_COUNT=0",
    c"FI_MR_CACHE_MONITOR=disabled",
    // rxm over tcp would post 4096 buffers of 16 KiB for each endpoint.
    c"FI_OFI_RXM_MSG_RX_SIZE=128",
    // Otherwise rxm 1.17 over verbs crashes if a frame arrives as a connection closes: it posts the
    // receive again, to the endpoint that it has just freed. Over tcp this is the default.
    c"FI_OFI_RXM_USE_SRX=1",
    RXM_BUFFER_SETTING,
    // rxm 2.6 otherwise sleeps through new connections.
    c"FI_OFI_RXM_CM_PROGRESS_INTERVAL=0",
];

/// What netio knows about one provider.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    /// Why the provider must not be used.
    pub refusal: Option<&'static str>,
    /// The provider needs an RDMA device.
    pub rdma: bool,
    /// The provider's addresses are files in /dev/shm.
    pub shared_memory: bool,
    /// The provider runs over TCP, so its path may be slow, and it shows nothing of a frame until
    /// all of it has arrived.
    pub over_tcp: bool,
    /// A frame waits in the provider until a receive is posted, at no cost. Then few receives are
    /// kept posted, and the same few pages stay in the cache.
    pub holds_frames: bool,
    /// A stalled peer uses up what its endpoint needs to send to others.
    pub stalls_spread: bool,
    /// The provider silently replaces a broken connection, and refuses sends meanwhile. Otherwise
    /// it refuses them only when many are pending.
    pub reconnects: bool,
    /// The provider is known to check the key, the bounds and the rights of a remote read or write.
    pub enforces_keys: bool,
    /// The longest frame that is safe, which may be less than the provider claims. rxm moves a
    /// frame that exceeds its own buffer in steps. If the connection ends between two of them, it
    /// loops for ever, or goes on with memory that it has freed.
    pub max_frame: usize,
    /// The provider writes to a socket for every completion, to wake a thread that might be
    /// waiting.
    pub signals_completions: bool,
    /// Each read of a queue visits all of its connections, in a fixed order, and the first ones get
    /// the posted receives. So only a few connections may share a queue.
    pub scans_connections: bool,
    /// The send and receive queue sizes to ask for, or 0 for the default.
    pub queue_size: usize,
}

const OTHER: Traits = Traits {
    refusal: None,
    rdma: false,
    shared_memory: false,
    over_tcp: false,
    holds_frames: false,
    stalls_spread: true,
    reconnects: false,
    enforces_keys: false,
    max_frame: usize::MAX,
    signals_completions: false,
    scans_connections: false,
    queue_size: 0,
};

const TCP: Traits = Traits {
    over_tcp: true,
    holds_frames: true,
    stalls_spread: false,
    reconnects: true,
    enforces_keys: true,
    ..OTHER
};

const RXM: &str = "ofi_rxm";

/// The utility provider that is layered over a core provider.
#[derive(Clone, Copy, PartialEq)]
enum Layer {
    None,
    Rxm,
    Other,
}

/// Splits a full name, such as `tcp;ofi_rxm`, into the core provider and its layer.
fn split(provider: &str) -> (&str, Layer) {
    match provider.split_once(';') {
        None => (provider, Layer::None),
        Some((core, RXM)) => (core, Layer::Rxm),
        Some((core, _)) => (core, Layer::Other),
    }
}

/// The table: the traits of a provider, by its full name, in one `version` of libfabric.
/// `connected` is for MSG endpoints.
pub(crate) fn traits(provider: &str, connected: bool, version: (u32, u32)) -> Traits {
    let refused = |why| Traits { refusal: Some(why), ..OTHER };
    let (core, layer) = split(provider);
    let before_1_18 = version < (1, 18);
    let row = match (core, layer) {
        ("net", _) if connected && before_1_18 => {
            refused("its MSG endpoints crash as connections end")
        }
        ("net", Layer::None) => TCP,
        ("tcp", Layer::None) => {
            Traits { signals_completions: before_1_18, scans_connections: before_1_18, ..TCP }
        }
        ("tcp" | "net", Layer::Rxm) => Traits { stalls_spread: true, queue_size: 256, ..TCP },
        ("verbs", Layer::None | Layer::Rxm) => Traits { rdma: true, enforces_keys: true, ..OTHER },
        ("shm", Layer::None) => Traits { shared_memory: true, queue_size: 64, ..OTHER },
        ("sockets", _) => refused("it crashes on stray bytes"),
        _ if core == "udp" || core.ends_with("rxd") || provider.ends_with("rxd") => {
            refused("it crashes on stray bytes, and cuts messages short without an error")
        }
        _ => OTHER,
    };
    if layer == Layer::Rxm { Traits { max_frame: *RXM_BUFFER_SIZE, ..row } } else { row }
}

/// The scheme for a provider that none of `SCHEMES` stands for.
pub(crate) fn other_scheme(provider: &str) -> Option<String> {
    match split(provider) {
        ("tcp" | "net" | "verbs" | "shm", _) | (_, Layer::Other) => None,
        (core, Layer::None) => Some(format!("ofi+{core}")),
        (core, Layer::Rxm) => Some(format!("ofi+{core}+rxm")),
    }
}

/// The full name of the provider behind `ofi+CORE`, with `+rxm` or `+msg` if given.
pub(crate) fn name(core: &str, rxm: bool, connected: bool, version: (u32, u32)) -> String {
    match core {
        _ if connected => core.into(),
        _ if rxm || core == "verbs" => format!("{core};{RXM}"),
        // Until 1.18, tcp had RDM only through rxm, which speaks another protocol.
        "tcp" if version < (1, 18) => "net".into(),
        _ => core.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: (u32, u32) = (1, 17);
    const NEW: (u32, u32) = (2, 6);

    fn look_up(core: &str, rxm: bool, connected: bool, version: (u32, u32)) -> Traits {
        traits(&name(core, rxm, connected, version), connected, version)
    }

    #[test]
    fn frames_are_limited_exactly_where_rxm_is_used() {
        for (core, rxm) in [("tcp", true), ("verbs", false), ("psm3", true)] {
            assert_eq!(look_up(core, rxm, false, OLD).max_frame, *RXM_BUFFER_SIZE, "{core}");
        }
        for (core, connected) in [("tcp", false), ("verbs", true), ("shm", false)] {
            assert_eq!(look_up(core, false, connected, OLD).max_frame, usize::MAX, "{core}");
        }
    }

    #[test]
    fn a_refusal_covers_every_layer_but_only_the_faulty_version() {
        for (core, rxm) in [("sockets", false), ("sockets", true), ("udp", true), ("rxd", true)] {
            assert!(look_up(core, rxm, false, NEW).refusal.is_some(), "{core}");
        }
        assert!(traits("verbs;ofi_rxd", false, NEW).refusal.is_some());
        let refused = |connected, version| look_up("net", false, connected, version).refusal;
        assert!(refused(true, OLD).is_some());
        assert_eq!([refused(false, OLD), refused(true, NEW)], [None, None]);
    }
}
