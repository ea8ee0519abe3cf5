//! The other end of a link.

use std::ffi::{c_char, c_void};

use netio::{Peer, SendError};

use crate::base::args::{duration, non_null};
use crate::base::call::{create, create_string, free, guard, output};
use crate::base::failure::Result;
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;

/// The other end of a link. It does not keep the link open, and can be read after the link's end.
pub struct netio_peer(pub(crate) Peer);

const _: () = assert_shared::<netio_peer>();

/// Takes one peer of a list, which is borrowed until this returns.
pub type netio_peer_fn = Option<extern "C" fn(user: *mut c_void, peer: *const netio_peer)>;

pub(crate) fn visit_each(peers: Vec<Peer>, visit: netio_peer_fn, user: *mut c_void) -> Result {
    let visit = non_null!(visit);
    peers.into_iter().for_each(|peer| visit(user, &netio_peer(peer)));
    Ok(())
}

/// Makes a handle of your own from a borrowed one.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_keep(
    peer: Option<&netio_peer>,
    out: Option<&mut *mut netio_peer>,
) -> netio_status {
    create(out, || Ok(netio_peer(non_null!(peer).0.clone())))
}

/// The number that the link's events have as `peer_id`.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_id(peer: Option<&netio_peer>, out: Option<&mut u64>) -> netio_status {
    output(out, 0, || Ok(non_null!(peer).0.id().into()))
}

/// The address that we reached out to, or that the peer first reached us from. Free with
/// netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_address(
    peer: Option<&netio_peer>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(peer).0.address()))
}

/// NETIO_OK while the link is open. Otherwise NETIO_NOT_CONNECTED, NETIO_CLOSED, or the error
/// with which it was lost.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_status(peer: Option<&netio_peer>) -> netio_status {
    guard(|| {
        let peer = &non_null!(peer).0;
        // Read first, or a link that comes up just now would look closed.
        let has_connected = peer.max_message().is_some();
        match (peer.is_open(), peer.totals(), peer.error()) {
            (true, ..) => Ok(()),
            (_, _, Some(error)) => Err(error.into()),
            (_, None, _) if !has_connected => Err(SendError::NotConnected.into()),
            _ => Err(SendError::Closed.into()),
        }
    })
}

/// The largest message that the two ends agreed. Fails with NETIO_NOT_CONNECTED before they have.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_max_message(
    peer: Option<&netio_peer>,
    out: Option<&mut usize>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(peer).0.max_message().ok_or(SendError::NotConnected)?))
}

/// Waits until the link is ready for messages.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_wait_connected(
    peer: Option<&netio_peer>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(peer).0.wait_connected(duration(timeout_ns))?))
}

/// Starts to close the link, in both directions, and returns at once. What was accepted drains,
/// and NETIO_EVENT_CLOSED or NETIO_EVENT_LOST follows within the timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_start_close(
    peer: Option<&netio_peer>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(peer).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// Closes the link and waits for its end. NETIO_OK means that everything was delivered. Either
/// way, netio_peer_get_totals then has the counts.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_close(peer: Option<&netio_peer>, timeout_ns: u64) -> netio_status {
    guard(|| Ok(non_null!(peer).0.close(duration(timeout_ns)).map(drop)?))
}

/// Frees a handle from netio_peer_keep.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_free(peer: Option<Box<netio_peer>>) -> netio_status {
    free(peer)
}

/// The setting `name` of the other end, with odd characters escaped. It is "" if there is none,
/// and until the link is up. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_name(
    peer: Option<&netio_peer>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(peer).0.name()))
}
