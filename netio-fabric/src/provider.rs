//! How providers differ, beyond what `fi_getinfo` says. No other file names a provider.

use std::ffi::CStr;

/// The schemes that are listed even where they cannot be used.
pub(crate) const SCHEMES: [&str; 6] =
    ["ofi+tcp", "ofi+tcp+rxm", "ofi+tcp+msg", "ofi+verbs", "ofi+verbs+msg", "ofi+shm"];

/// The size of rxm's own buffers, which two ends must agree on.
pub(crate) const RXM_BUFFER_SIZE: &str = "FI_OFI_RXM_BUFFER_SIZE";
/// Whether rxm's connections share their receives. It reads this anew for each endpoint.
pub(crate) const RXM_SHARED_RECEIVES: &str = "FI_OFI_RXM_USE_SRX";
/// How seldom rxm looks for new connections, in microseconds.
pub(crate) const RXM_CONNECTION_INTERVAL: &str = "FI_OFI_RXM_CM_PROGRESS_INTERVAL";
/// The entries of the registration cache. With 0 there is none.
pub(crate) const CACHE_ENTRIES: &str = "FI_MR_CACHE_MAX_COUNT";
/// How the registration cache learns of unmapped memory. With `disabled` there is no cache.
pub(crate) const CACHE_MONITOR: &str = "FI_MR_CACHE_MONITOR";

/// The environment variables that a libfabric which netio loads sees, where the user has not set
/// them. `in_force` deals with one that lacks them.
pub(crate) const ENVIRONMENT: &[&CStr] = &[
    // With the cache, verbs gives peers all rights to all that is registered, and libfabric hooks
    // the allocator or starts a thread.
    c"FI_MR_CACHE_MAX_COUNT=0",
    c"FI_MR_CACHE_MONITOR=disabled",
    // rxm over tcp would post 4096 buffers of 16 KiB for each endpoint.
    c"FI_OFI_RXM_MSG_RX_SIZE=128",
    // Otherwise rxm posts a receive again to a connection that it has just freed. Over tcp this is
    // the default, and over verbs `rxm_guard` is in charge whatever this says.
    c"FI_OFI_RXM_USE_SRX=1",
    // A page of 16 KiB and its header. Released peers have this size, and refuse any other.
    c"FI_OFI_RXM_BUFFER_SIZE=16640",
    // rxm 2.6 otherwise sleeps through new connections.
    c"FI_OFI_RXM_CM_PROGRESS_INTERVAL=0",
];

/// What netio knows about one provider.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    /// Why the provider must not be used.
    pub refusal: Option<&'static str>,
    /// Why the provider may be used only with the setting `risky_providers`.
    pub risk: Option<&'static str>,
    /// The name of the fabric to use, where the provider offers several.
    pub fabric: Option<&'static str>,
    /// The end of the names of domains that must not be used.
    pub shunned_domains: Option<&'static str>,
    /// The provider is rxm, over a core provider.
    pub rxm: bool,
    /// The provider crashes unless [`RXM_SHARED_RECEIVES`] is on. This holds its default for that.
    pub needs_shared_receives: Option<bool>,
    /// The provider notices a new connection late unless [`RXM_CONNECTION_INTERVAL`] is 0.
    pub delays_connections: bool,
    /// The provider maps memory for each operation, unless the registration cache is on.
    pub needs_cache: bool,
    /// With the registration cache on, the provider registers everything with all rights.
    pub cache_ignores_rights: bool,
    /// Work may arrive with no signal on the provider's wait descriptor.
    pub loses_wakeups: bool,
    /// The provider needs an RDMA device.
    pub rdma: bool,
    /// The provider's addresses are files in /dev/shm.
    pub shared_memory: bool,
    /// The first byte of such a file, by which the provider knows it for one of its own format.
    pub file_format: u8,
    /// The provider rounds such a file up to 16 MiB, and fills the rest with zeroes as it opens,
    /// unless its import of `strncpy` has been redirected.
    pub pads_file: bool,
    /// As it closes, the provider writes to the sender of each frame that has found no receive. A sender
    /// in the same process may have been unmapped by then.
    pub answers_at_close: bool,
    /// The provider runs over TCP, so its path may be slow, and it shows nothing of a frame until
    /// all of it has arrived.
    pub over_tcp: bool,
    /// A frame waits in the provider until a receive is posted, at no cost. Then few receives are
    /// kept posted, and the same few pages stay in the cache.
    pub holds_frames: bool,
    /// How few that is, for an RDM endpoint.
    pub held_receives: usize,
    /// A stalled peer uses up what its endpoint needs to send to others.
    pub stalls_spread: bool,
    /// The provider silently replaces a broken connection, and refuses sends meanwhile. Otherwise
    /// it refuses them only when many are pending.
    pub reconnects: bool,
    /// Remote reads and writes are safe. The provider is known to check their key, bounds and rights.
    pub direct_access: bool,
    /// If a connection is closed while the answer to a read is arriving, the provider reports and
    /// frees that read twice: see `read_guard` and `replace_guard`.
    pub frees_read_twice: bool,
    /// The longest frame that is safe, which may be less than the provider claims. rxm moves a
    /// frame that exceeds its own buffer in steps. If the connection ends between two of them, it
    /// loops for ever, or goes on with memory that it has freed. `in_force` finds that size.
    pub max_frame: usize,
    /// Each read of a queue visits all of its connections, in a fixed order, and the first ones get
    /// the posted receives. So only a few connections may share a queue.
    pub scans_connections: bool,
    /// Each MSG connection needs receives of its own, and must know that its peer has posted one
    /// before it sends. The provider reports every one of them when the connection closes.
    pub own_receives: bool,
    /// rxm uses a connection that it has freed, and can overrun its queue: see `rxm_guard`.
    pub needs_rxm_guard: bool,
    /// The send and receive queue sizes to ask for, or 0 for the default.
    pub queue_size: usize,
}

const OTHER: Traits = Traits {
    refusal: None,
    risk: None,
    fabric: None,
    shunned_domains: None,
    rxm: false,
    needs_shared_receives: None,
    delays_connections: false,
    needs_cache: false,
    cache_ignores_rights: false,
    loses_wakeups: false,
    rdma: false,
    shared_memory: false,
    file_format: 0,
    pads_file: false,
    answers_at_close: false,
    over_tcp: false,
    holds_frames: false,
    held_receives: 2,
    stalls_spread: true,
    reconnects: false,
    direct_access: false,
    frees_read_twice: false,
    max_frame: usize::MAX,
    scans_connections: false,
    own_receives: false,
    needs_rxm_guard: false,
    queue_size: 0,
};

const TCP: Traits = Traits {
    over_tcp: true,
    holds_frames: true,
    stalls_spread: false,
    reconnects: true,
    direct_access: true,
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
    let (rxm, before_1_18) = (layer == Layer::Rxm, version < (1, 18));
    let tcp = Traits { frees_read_twice: before_1_18, ..TCP };
    let row = match (core, layer) {
        ("net", _) if connected && before_1_18 => {
            refused("its MSG endpoints crash as connections end")
        }
        ("net", Layer::None) => tcp,
        ("tcp", Layer::None) => Traits { scans_connections: before_1_18, ..tcp },
        ("tcp" | "net", Layer::Rxm) => Traits {
            stalls_spread: true,
            needs_shared_receives: Some(core == "tcp"),
            queue_size: 256,
            // rxm takes so many frames from tcp at a time. With fewer receives it would draw a whole
            // backlog into buffers of its own, at 16 KiB for each frame however short.
            held_receives: 32,
            // net also moves data as its events are read, which `read_guard` does not stop.
            direct_access: core == "tcp" || !before_1_18,
            ..tcp
        },
        ("verbs", Layer::None | Layer::Rxm) => Traits {
            rdma: true,
            direct_access: true,
            cache_ignores_rights: true,
            // A card with XRC is offered a second time, and that works only with shared receives.
            shunned_domains: Some("-xrc"),
            own_receives: !rxm,
            needs_rxm_guard: rxm,
            ..OTHER
        },
        ("shm", Layer::None) => Traits {
            shared_memory: true,
            queue_size: 64,
            file_format: match version {
                (1, ..=18) => 4,
                (1, 19) => 5,
                (1, 20) => 6,
                (1, _) => 7,
                (2, ..=4) => 8,
                // That of 2.5.1 and 2.6. `shm::room` finds out if it is wrong, as it is for 2.5.0.
                _ => 10,
            },
            pads_file: version < (2, 5),
            answers_at_close: ((1, 21)..(2, 6)).contains(&version),
            ..OTHER
        },
        // From 2.1 the first offer is `efa-direct`, whose frames hold only about 8 KiB.
        ("efa", Layer::None) => Traits { fabric: Some("efa"), ..OTHER },
        ("cxi", _) => Traits { needs_cache: true, ..OTHER },
        ("psm3", _) => Traits {
            risk: Some("it ends the whole process when a peer is absent or dies"),
            loses_wakeups: true,
            ..OTHER
        },
        ("ucx", _) => refused("its addresses have 1,024 bytes, and do not fit netio's greeting"),
        ("sockets", _) => refused("it crashes on stray bytes"),
        _ if core == "udp" || core.ends_with("rxd") || provider.ends_with("rxd") => {
            refused("it crashes on stray bytes, and cuts messages short without an error")
        }
        _ => OTHER,
    };
    Traits { rxm, delays_connections: rxm && !before_1_18, ..row }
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
    fn rxm_is_recognised_exactly_where_it_is_used() {
        for (core, rxm) in [("tcp", true), ("verbs", false), ("psm3", true)] {
            assert!(look_up(core, rxm, false, OLD).rxm, "{core}");
        }
        for (core, connected) in [("tcp", false), ("verbs", true), ("shm", false)] {
            assert!(!look_up(core, false, connected, OLD).rxm, "{core}");
        }
    }

    #[test]
    fn nothing_is_read_where_no_guard_covers_a_read_that_is_freed_twice() {
        let is_direct = |core, rxm, version| look_up(core, rxm, false, version).direct_access;
        assert!(!is_direct("net", true, OLD));
        assert!(is_direct("net", true, NEW) && is_direct("tcp", true, OLD));
        assert!(is_direct("net", false, OLD));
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
