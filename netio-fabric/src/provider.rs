//! How providers differ, beyond what `fi_getinfo` says. No other file names a provider.

use std::ffi::CStr;

/// The schemes that are listed even where they cannot be used.
pub(crate) const SCHEMES: [&str; 6] =
    ["ofi+tcp", "ofi+tcp+rxm", "ofi+tcp+msg", "ofi+verbs", "ofi+verbs+msg", "ofi+shm"];

/// What libfabric is loaded with, where the user has set nothing.
pub(crate) const ENVIRONMENT: &[&CStr] = &[
    // We keep our own registrations. The cache would hook the allocator or start a thread.
    c"FI_MR_CACHE_MAX_COUNT=0",
    c"FI_MR_CACHE_MONITOR=disabled",
    // rxm over tcp would post 4096 buffers of 16 KiB for each endpoint.
    c"FI_OFI_RXM_MSG_RX_SIZE=128",
    // Otherwise rxm 1.17 over verbs crashes if a frame arrives as a connection closes: it posts the
    // receive again, to the endpoint that it has just freed. Over tcp this is the default.
    c"FI_OFI_RXM_USE_SRX=1",
    // rxm 1.17 loops for ever if a connection closes between two segments of a message. Without
    // segments, all that is over 16 KiB goes by rendezvous.
    c"FI_OFI_RXM_SAR_LIMIT=0",
    // rxm 2.6 otherwise sleeps through new connections.
    c"FI_OFI_RXM_CM_PROGRESS_INTERVAL=0",
];

/// One row of the table.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    /// Why it must not be used.
    pub refusal: Option<&'static str>,
    /// It needs an RDMA device.
    pub rdma: bool,
    /// Its addresses are files in /dev/shm.
    pub shared_memory: bool,
    /// A frame waits in the provider until a receive is posted, at no cost. Then few receives are
    /// kept posted, and the same few pages stay in the cache.
    pub patient: bool,
    /// A stalled peer uses up what its endpoint needs to send to others.
    pub stalls_spread: bool,
    /// It replaces a broken connection without a word, and refuses sends meanwhile. It refuses
    /// them otherwise only when many are pending.
    pub reconnects: bool,
    /// It is known to check the key, the bounds and the rights of a remote read or write.
    pub enforces_keys: bool,
    /// It fetches a large frame in steps, and crashes if one of them ends as the endpoint closes.
    pub fetches: bool,
    /// The send and receive queue sizes to ask for, or 0 for the default.
    pub queue: usize,
}

const OTHER: Traits = Traits {
    refusal: None,
    rdma: false,
    shared_memory: false,
    patient: false,
    stalls_spread: true,
    reconnects: false,
    enforces_keys: false,
    fetches: false,
    queue: 0,
};

const TCP: Traits =
    Traits { patient: true, stalls_spread: false, reconnects: true, enforces_keys: true, ..OTHER };

const VERBS: Traits = Traits { rdma: true, enforces_keys: true, ..OTHER };

/// The row for a provider, by its full name.
pub(crate) fn traits(provider: &str) -> Traits {
    let refused = |why| Traits { refusal: Some(why), ..OTHER };
    match provider {
        "tcp" | "net" => TCP,
        "tcp;ofi_rxm" | "net;ofi_rxm" => {
            Traits { stalls_spread: true, fetches: true, queue: 256, ..TCP }
        }
        "verbs" => VERBS,
        "verbs;ofi_rxm" => Traits { fetches: true, ..VERBS },
        "shm" => Traits { shared_memory: true, queue: 64, ..OTHER },
        "sockets" => refused("it crashes on stray bytes"),
        _ if provider == "udp" || provider.ends_with("rxd") => {
            refused("it crashes on stray bytes, and cuts messages short without an error")
        }
        _ => OTHER,
    }
}

/// Why the provider behind `ofi+CORE`, with `+msg` if `connected`, must not be used.
pub(crate) fn refusal(core: &str, connected: bool, version: (u32, u32)) -> Option<&'static str> {
    match core {
        "net" if connected && version < (1, 18) => {
            Some("its MSG endpoints crash as connections end")
        }
        _ => traits(core).refusal,
    }
}

/// True if pending frames of these lengths are far from filling the queue of a provider that
/// `reconnects`. The shortest holds 128 entries, and rxm takes one for every 16 KiB up to 128 KiB.
pub(crate) fn fit_easily(frames: impl Iterator<Item = usize>) -> bool {
    frames.map(|len| if len > 128 << 10 { 1 } else { 1 + len / (16 << 10) }).sum::<usize>() < 32
}

/// The scheme for a provider that none of `SCHEMES` stands for.
pub(crate) fn other_scheme(provider: &str) -> Option<String> {
    match provider.split_once(';').unwrap_or((provider, "")) {
        ("tcp" | "net" | "verbs" | "shm", _) => None,
        (core, "") => Some(format!("ofi+{core}")),
        (core, "ofi_rxm") => Some(format!("ofi+{core}+rxm")),
        _ => None,
    }
}

/// The full name of the provider behind `ofi+CORE`, with `+rxm` or `+msg` if given.
pub(crate) fn name(core: &str, rxm: bool, connected: bool, version: (u32, u32)) -> String {
    match core {
        _ if connected => core.into(),
        _ if rxm => format!("{core};ofi_rxm"),
        "verbs" => "verbs;ofi_rxm".into(),
        // Until 1.18, tcp had RDM only through rxm, which speaks another protocol.
        "tcp" if version < (1, 18) => "net".into(),
        _ => core.into(),
    }
}
