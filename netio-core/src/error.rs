//! Errors: what failed, where, why, and what to do about it.

use std::sync::Arc;
use std::{fmt, io};

/// The result of most calls in this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of [`Error`] that a program can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL is malformed, does not resolve, or does not suit its scheme.
    InvalidAddress,
    /// A setting is out of range, or conflicts with another.
    InvalidConfig,
    /// An argument is wrong, such as a span outside its region.
    InvalidInput,
    /// The scheme, its provider or libfabric itself cannot be used on this host.
    Unavailable,
    /// Something else listens there, or a destination with that address is already open.
    AddressInUse,
    /// A limit of ours or of the host has been reached.
    OutOfResources,
    /// Memory could not be locked or registered.
    Registration,
    /// The message is over the limit.
    TooLarge,
    /// The memory is still lent out.
    InUse,
    /// The peer said no.
    Refused,
    /// A deadline passed.
    TimedOut,
    /// The peer went silent, restarted or gave up the link.
    PeerLost,
    /// The peer sent something impossible.
    Protocol,
    /// The link or the reactor has been closed.
    Closed,
    /// A blocking call was made on the thread that would have to complete it.
    WouldDeadlock,
    /// The server of a call reported a failure. See [`Error::remote_code`].
    Remote,
    /// The server of a call has no such method.
    UnknownMethod,
    /// Nobody is subscribed to the tag.
    NoSubscribers,
    /// Any other failure of the operating system or the provider.
    Io,
    /// No destination with that address is open.
    NotOpen,
}

/// A failure. Its text names the operation, the address, the cause and, if known, the remedy.
/// The wording may change, so a program should act on the [`kind`](Error::kind).
///
/// ```
/// # use netio_core::{Address, ErrorKind};
/// let error = "tcp://127.0.0.1:99999".parse::<Address>().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidAddress);
/// eprintln!("{error}");
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    cause: String,
    operation: Option<&'static str>,
    address: Option<String>,
    remedy: Option<String>,
    remote_code: Option<u16>,
}

impl Error {
    /// An error with a cause in words.
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Error {
        let cause = cause.to_string();
        let (operation, address, remedy, remote_code) = Default::default();
        Error(Arc::new(Details { kind, cause, operation, address, remedy, remote_code }))
    }

    /// Sets the [`remote_code`](Error::remote_code).
    #[must_use]
    pub fn with_remote_code(mut self, code: u16) -> Error {
        Arc::make_mut(&mut self.0).remote_code = Some(code);
        self
    }

    /// Names the operation, as in "listen on", and its address, unless they are already named.
    #[must_use]
    pub fn during(mut self, operation: &'static str, address: impl fmt::Display) -> Error {
        let details = Arc::make_mut(&mut self.0);
        details.operation.get_or_insert(operation);
        details.address.get_or_insert_with(|| address.to_string());
        self
    }

    /// Says what the user can do.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl fmt::Display) -> Error {
        Arc::make_mut(&mut self.0).remedy = Some(remedy.to_string());
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause alone.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The address concerned, if there is one.
    pub fn address(&self) -> Option<&str> {
        self.0.address.as_deref()
    }

    /// What the user can do, if that is known.
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    /// The code that a server gave to [`Call::fail`](crate::rpc::Call::fail).
    pub fn remote_code(&self) -> Option<u16> {
        self.0.remote_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(operation), Some(address)) = (self.0.operation, self.address()) {
            write!(f, "cannot {operation} {address}: ")?;
        }
        f.write_str(self.cause())?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        use rustix::io::Errno;
        if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) {
            return Error::new(ErrorKind::OutOfResources, error).with_remedy("raise `ulimit -n`");
        }
        match error.kind() {
            io::ErrorKind::AddrInUse => Error::new(ErrorKind::AddressInUse, error)
                .with_remedy("choose another port, or port 0 for any free one"),
            io::ErrorKind::AddrNotAvailable => Error::new(ErrorKind::InvalidAddress, error)
                .with_remedy("use an address of this host"),
            io::ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfResources, error),
            _ => Error::new(ErrorKind::Io, error),
        }
    }
}

/// Why a message was not accepted. The data stays with the caller.
///
/// ```
/// # use netio_core::{Result, SendError, Sender};
/// fn offer(sender: &mut Sender, fragment: &[u8]) -> Result<bool> {
///     match sender.try_send(7, fragment) {
///         Ok(()) => Ok(true),
///         Err(SendError::Full | SendError::NotConnected) => Ok(false), // an event says when
///         Err(refusal) => Err(refusal.into()),
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The link has no room now. One [`Event::Writable`](crate::Event::Writable) follows.
    #[error("the link is full")]
    Full,
    /// The peer has not answered yet. [`Event::Connected`](crate::Event::Connected) follows.
    #[error("the peer has not answered yet")]
    NotConnected,
    /// The link is closing, closed or lost.
    #[error("the link is closed")]
    Closed,
    /// The message is over the limit that the two ends agreed. The link stays usable.
    #[error("a message of {size} bytes is over the limit of {limit} bytes")]
    TooLarge {
        /// The size that was offered, in bytes.
        size: usize,
        /// The most that is allowed, in bytes.
        limit: usize,
    },
    /// The host has no memory for a copy of a message larger than a page.
    #[error("there is no memory for a copy of the message")]
    OutOfMemory,
    /// Nobody is subscribed to the tag. Only a [`Publisher`](crate::pubsub::Publisher) says this.
    #[error("nobody is subscribed to the tag")]
    NoSubscribers,
    /// The address was never [opened](crate::Destinations::open), or has been closed since.
    #[error("no destination with this address is open")]
    NotOpen,
    /// The destination's [mode](crate::SendMode) does not allow this way of sending.
    #[error("the destination was not opened for this way of sending")]
    WrongMode,
}

impl From<SendError> for Error {
    fn from(error: SendError) -> Error {
        let kind = match error {
            SendError::Full | SendError::OutOfMemory => ErrorKind::OutOfResources,
            SendError::NotConnected => ErrorKind::TimedOut,
            SendError::Closed => ErrorKind::Closed,
            SendError::NoSubscribers => ErrorKind::NoSubscribers,
            SendError::NotOpen => ErrorKind::NotOpen,
            SendError::WrongMode => ErrorKind::InvalidInput,
            SendError::TooLarge { .. } => ErrorKind::TooLarge,
        };
        Error::new(kind, error)
    }
}

/// A peer's text, made safe for logs and terminals.
pub fn printable(text: &[u8]) -> String {
    let mut safe = String::new();
    for character in String::from_utf8_lossy(text).chars() {
        match character {
            ' '..='~' => safe.push(character),
            _ => safe.extend(character.escape_default()),
        }
    }
    safe
}
