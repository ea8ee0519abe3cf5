//! What a reactor's thread publishes about its links, for any thread to read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::peer::{Peer, PeerId};
use crate::remote::Exposures;
use crate::sync::{AtomicU64, Mutex};

#[derive(Default)]
pub(crate) struct Registry {
    /// The links that are open.
    pub peers: Mutex<BTreeMap<PeerId, Peer>>,
    pub exposures: Arc<Exposures>,
    pub peers_closed: AtomicU64,
    pub peers_lost: AtomicU64,
    pub peers_refused: AtomicU64,
    pub refused_frames: AtomicU64,
    pub corrupt_frames: AtomicU64,
    pub stalls: AtomicU64,
}
