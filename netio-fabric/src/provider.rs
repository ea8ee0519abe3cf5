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
    // The longest frame on rxm: a page of 16 KiB and its header. See `Traits::eager_only`.
    c"FI_OFI_RXM_BUFFER_SIZE=16640",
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
    /// A frame must fit its own buffer. It moves a longer one in steps, and if the connection ends
    /// between two of them it loops for ever, or goes on with memory that it has freed.
    pub eager_only: bool,
    /// It writes to a socket for every completion, to wake a thread that might be waiting.
    pub signals: bool,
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
    eager_only: false,
    signals: false,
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
            Traits { stalls_spread: true, eager_only: true, queue: 256, ..TCP }
        }
        "verbs" => VERBS,
        "verbs;ofi_rxm" => Traits { eager_only: true, ..VERBS },
        "shm" => Traits { shared_memory: true, queue: 64, ..OTHER },
        "sockets" => refused("it crashes on stray bytes"),
        _ if provider == "udp" || provider.ends_with("rxd") => {
            refused("it crashes on stray bytes, and cuts messages short without an error")
        }
        _ => Traits { eager_only: provider.ends_with(";ofi_rxm"), ..OTHER },
    }
}

/// The row for a provider in one version of libfabric.
pub(crate) fn traits_in(provider: &str, version: (u32, u32)) -> Traits {
    Traits { signals: provider == "tcp" && version < (1, 18), ..traits(provider) }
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

/// The longest frame that is safe, where that is less than the provider claims.
pub(crate) fn longest_frame(traits: &Traits) -> usize {
    if !traits.eager_only {
        return usize::MAX;
    }
    let chosen = std::env::var("FI_OFI_RXM_BUFFER_SIZE").ok();
    chosen.and_then(|size| size.parse().ok()).unwrap_or(16640)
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
