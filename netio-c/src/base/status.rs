//! Status codes, and the version.

use std::ffi::c_char;

use netio::ErrorKind;

use self::netio_status::*;

/// How a call ended.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum netio_status {
    /// It worked.
    NETIO_OK = 0,
    /// The link has no room now. One NETIO_EVENT_WRITABLE follows.
    NETIO_FULL = 1,
    /// The peer has not answered yet. NETIO_EVENT_CONNECTED follows.
    NETIO_NOT_CONNECTED = 2,
    /// There is nothing to take now.
    NETIO_EMPTY = 3,
    /// The link or the reactor has been closed.
    NETIO_CLOSED = 4,
    /// The message is over the limit. The link stays usable.
    NETIO_TOO_LARGE = 5,
    /// A deadline passed.
    NETIO_TIMED_OUT = 6,
    /// The peer went silent, restarted or gave up the link.
    NETIO_PEER_LOST = 7,
    /// The peer said no.
    NETIO_REFUSED = 8,
    /// The peer sent something impossible.
    NETIO_PROTOCOL = 9,
    /// A URL is malformed, does not resolve, or does not suit its scheme.
    NETIO_INVALID_ADDRESS = 10,
    /// A setting is unknown or out of range, or conflicts with another.
    NETIO_INVALID_CONFIG = 11,
    /// An argument is wrong, such as a span outside its region.
    NETIO_INVALID_INPUT = 12,
    /// A handle or pointer is NULL.
    NETIO_NULL_POINTER = 13,
    /// The scheme, its provider or libfabric itself cannot be used on this host.
    NETIO_UNAVAILABLE = 14,
    /// Something else listens there.
    NETIO_ADDRESS_IN_USE = 15,
    /// A limit of ours or of the host has been reached.
    NETIO_OUT_OF_RESOURCES = 16,
    /// Memory could not be locked or registered.
    NETIO_REGISTRATION = 17,
    /// The memory is still lent out or reserved.
    NETIO_IN_USE = 18,
    /// A call that waits was made on the thread that would have to complete it.
    NETIO_WOULD_DEADLOCK = 19,
    /// The reactor belongs to another thread.
    NETIO_WRONG_THREAD = 20,
    /// Any other failure of the operating system or the provider.
    NETIO_IO = 21,
    /// A fault in netio itself. Free the handle, and use it no further.
    NETIO_INTERNAL = 22,
    /// Nobody is subscribed to the tag.
    NETIO_NO_SUBSCRIBERS = 23,
    /// The server of a call reported a failure, with a code of its own.
    NETIO_REMOTE = 24,
    /// The server of a call has no such method.
    NETIO_UNKNOWN_METHOD = 25,
    /// No destination is open at that address.
    NETIO_NOT_OPEN = 26,
}

impl From<ErrorKind> for netio_status {
    fn from(kind: ErrorKind) -> netio_status {
        match kind {
            ErrorKind::InvalidAddress => NETIO_INVALID_ADDRESS,
            ErrorKind::InvalidConfig => NETIO_INVALID_CONFIG,
            ErrorKind::InvalidInput => NETIO_INVALID_INPUT,
            ErrorKind::Unavailable => NETIO_UNAVAILABLE,
            ErrorKind::AddressInUse => NETIO_ADDRESS_IN_USE,
            ErrorKind::OutOfResources => NETIO_OUT_OF_RESOURCES,
            ErrorKind::Registration => NETIO_REGISTRATION,
            ErrorKind::TooLarge => NETIO_TOO_LARGE,
            ErrorKind::InUse => NETIO_IN_USE,
            ErrorKind::Refused => NETIO_REFUSED,
            ErrorKind::TimedOut => NETIO_TIMED_OUT,
            ErrorKind::PeerLost => NETIO_PEER_LOST,
            ErrorKind::Protocol => NETIO_PROTOCOL,
            ErrorKind::Closed => NETIO_CLOSED,
            ErrorKind::WouldDeadlock => NETIO_WOULD_DEADLOCK,
            ErrorKind::NoSubscribers => NETIO_NO_SUBSCRIBERS,
            ErrorKind::Remote => NETIO_REMOTE,
            ErrorKind::UnknownMethod => NETIO_UNKNOWN_METHOD,
            ErrorKind::NotOpen => NETIO_NOT_OPEN,
            _ => NETIO_IO,
        }
    }
}

/// A few words for a netio_status, such as "timed out". They are never NULL, and last for ever.
#[unsafe(no_mangle)]
pub extern "C" fn netio_status_text(status: i32) -> *const c_char {
    let texts = [
        (NETIO_OK, c"ok"),
        (NETIO_FULL, c"full"),
        (NETIO_NOT_CONNECTED, c"not connected"),
        (NETIO_EMPTY, c"empty"),
        (NETIO_CLOSED, c"closed"),
        (NETIO_TOO_LARGE, c"too large"),
        (NETIO_TIMED_OUT, c"timed out"),
        (NETIO_PEER_LOST, c"peer lost"),
        (NETIO_REFUSED, c"refused"),
        (NETIO_PROTOCOL, c"protocol error"),
        (NETIO_INVALID_ADDRESS, c"invalid address"),
        (NETIO_INVALID_CONFIG, c"invalid setting"),
        (NETIO_INVALID_INPUT, c"invalid input"),
        (NETIO_NULL_POINTER, c"null pointer"),
        (NETIO_UNAVAILABLE, c"unavailable"),
        (NETIO_ADDRESS_IN_USE, c"address in use"),
        (NETIO_OUT_OF_RESOURCES, c"out of resources"),
        (NETIO_REGISTRATION, c"registration failed"),
        (NETIO_IN_USE, c"in use"),
        (NETIO_WOULD_DEADLOCK, c"would deadlock"),
        (NETIO_WRONG_THREAD, c"wrong thread"),
        (NETIO_IO, c"input or output error"),
        (NETIO_INTERNAL, c"internal fault"),
        (NETIO_NO_SUBSCRIBERS, c"no subscribers"),
        (NETIO_REMOTE, c"remote failure"),
        (NETIO_UNKNOWN_METHOD, c"unknown method"),
        (NETIO_NOT_OPEN, c"not open"),
    ];
    let found = texts.iter().find(|(code, _)| *code as i32 == status);
    found.map_or(c"unknown status", |(_, text)| text).as_ptr()
}

/// The version of the library that is loaded, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn netio_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
