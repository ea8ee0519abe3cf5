//! What a transport implements.
//!
//! A backend moves frames and knows nothing of their contents. It may lose, repeat or reorder
//! them, but never alter or cut them: order, flow control, liveness and accounting belong to the
//! link above it. It is called once a frame, on the reactor's thread, and never blocks.
//!
//! Implement [`Backend`], and give a reactor an [`Opener`] for it.

pub(crate) mod direct;
pub(crate) mod landing;
pub(crate) mod pull;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::address::Address;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
pub use crate::memory::{Body, Buffer, Memory, Piece, Pool, Quota};
#[doc(hidden)]
pub use crate::memory::{Borrowed, FrameBuffers, SharedFile, Token};
pub use crate::wire::limits::{MAX_HEAD, MAX_REPLY_ADDRESS};
pub use direct::{DirectAccess as Window, Grant, Transfer};
#[doc(hidden)]
pub use landing::{Announcement, Landing};
#[doc(hidden)]
pub use pull::{Exposure, MAX_JOINED, MAX_SOURCES, Pull, PullPart, PullRun};

/// A way to send to one peer: a connection, or an entry in an address vector.
/// The backend picks the number, and never uses it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channel(pub u64);

/// A receive endpoint. The backend picks the number, and never uses it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Port(pub u64);

/// Where a frame came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The listener, unless it came to an endpoint that only reaches out.
    pub port: Option<Port>,
    /// The connection, if the transport has connections.
    pub connection: Option<Channel>,
}

impl Origin {
    /// The origin of a frame that came to `port` through `connection`.
    #[inline]
    pub const fn new(port: Option<Port>, connection: Option<Channel>) -> Origin {
        Origin { port, connection }
    }
}

/// Something that [`Backend::poll`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum Completion {
    /// A whole frame arrived.
    Received(Origin, Buffer),
    /// The backend has dropped a body of this channel, or a refused send is worth another try.
    Ready(Channel),
    /// The channel will carry nothing more. [`Backend::disconnect`] follows. A connectionless
    /// backend seldom needs this: it can just drop the frames that failed.
    Broken(Channel, Error),
    /// The channel lost its connection, and the transport has made another by itself. This only
    /// feeds the count of resumes: the link finds lost frames without it.
    Reconnected(Channel),
    /// Bytes that were not a frame were thrown away.
    Discarded,
    /// So many more bytes of an unfinished frame have arrived on this connection, which shows that
    /// its peer is alive. A backend that cannot tell should set [`Limits::slow_start`].
    Progress(Channel, usize),
    /// The channel's next frame is a piece of a large message, and waits for [`Backend::place`].
    #[doc(hidden)]
    Announced(Channel, Announcement),
    /// The announced frame has arrived: its header in the buffer, and the rest in the landing.
    #[doc(hidden)]
    Placed(Channel, Buffer, Landing),
    /// A frame from [`Backend::lend`] has arrived: its head, and the body where the peer has it.
    #[doc(hidden)]
    Borrowed(Channel, Buffer, Borrowed),
    /// All of a [`Backend::pull`] has been read.
    #[doc(hidden)]
    Pulled(Channel, Pull),
    /// As [`Broken`](Completion::Broken), but the peer is known to have died or cannot be believed
    /// any more. An open link ends with this error at once, instead of waiting to resume.
    Gone(Channel, Error),
}

/// Why [`Backend::send`] did not take a frame.
#[derive(Debug)]
#[non_exhaustive]
pub enum Refusal {
    /// Not now. [`Completion::Ready`] or [`Completion::Broken`] must follow.
    Busy,
    /// As [`Completion::Broken`]: the link resumes on a new channel.
    Broken(Error),
    /// No channel could ever carry this frame, as when its memory cannot be registered. The link
    /// ends with this error.
    Fatal(Error),
}

/// The answer of [`Backend::offer`].
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    Accepted,
    /// The peer has been asked. [`Completion::Ready`] or the channel's end follows.
    Pending,
    Declined,
}

/// What one channel can carry. Start from the default, and set what differs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The longest frame, in bytes. Pages shrink to fit.
    pub frame: usize,
    /// The most pieces in a body. Every backend must take 3.
    pub pieces: usize,
    /// The longest [`Transfer`], in bytes. Longer reads and writes are cut to fit.
    pub transfer: usize,
    /// The path may be slow, and the backend reports no [`Completion::Progress`]. The link then
    /// starts with short frames, and sends only such as cross well within the peer timeout.
    pub slow_start: bool,
    /// The transport may hand over one peer's frames for as long as it has any, while others' wait.
    /// A receiver that cannot keep up then rations its links' credit.
    pub unfair: bool,
    /// Spans of shared regions are worth an [`offer`](Backend::offer).
    #[doc(hidden)]
    pub lends: bool,
    /// Every break is reported, so a silent channel is worth no less than a new one.
    #[doc(hidden)]
    pub reports_breaks: bool,
    /// Each write and each acknowledgement costs as much as a good part of a page, as over TCP.
    #[doc(hidden)]
    pub prefers_pairs: bool,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            frame: usize::MAX,
            pieces: 64,
            transfer: usize::MAX,
            slow_start: false,
            unfair: false,
            lends: false,
            reports_breaks: false,
            prefers_pairs: false,
        }
    }
}

/// What a backend is opened with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context<'a> {
    /// The scheme that it is to serve, in lower case.
    pub scheme: &'a str,
    /// The reactor's settings.
    pub config: &'a Config,
    /// Where its receive buffers come from.
    pub pool: &'a Pool,
}

/// A transport. Later releases add only methods whose default keeps a backend correct.
///
/// # Memory
///
/// A backend that still needs a frame's bytes when `send` returns keeps a clone of the [`Body`],
/// and drops it only once the provider can no longer read them. Nothing is reused before then, so
/// a backend written in safe code cannot complete a send early.
///
/// Frames arrive in buffers from [`Pool::take`] or [`Pool::take_for`]. The links reserve
/// the buffers that stand behind
/// their credits. The backend [reserves](Pool::reserve) those that it keeps posted, and at least
/// one for control frames. When `take` fails, it tries again at a later poll.
pub trait Backend {
    /// Opens a receive endpoint, and returns the address that it really has.
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)>;

    /// Closes a receive endpoint. Its accepted channels have been disconnected.
    fn close(&mut self, port: Port);

    /// Starts to open a channel to a listener. An error means that trying again is useless; a peer
    /// that is not there yet shows as [`Completion::Broken`], [`Refusal::Busy`] or silence.
    fn connect(&mut self, address: &Address) -> Result<Channel>;

    /// What the peer's [`accept`](Backend::accept) needs in order to answer on a channel from
    /// [`connect`](Backend::connect). Empty if the transport has connections.
    fn reply_address(&self, _channel: Channel) -> Vec<u8> {
        Vec::new()
    }

    /// Opens the way back to the sender of a frame, and says who that is. With connections, this
    /// is `origin.connection`; without, a new channel to `reply`, which is untrusted.
    ///
    /// `isolated` asks that this peer, should it stall, holds up no other.
    fn accept(
        &mut self,
        origin: Origin,
        reply: &[u8],
        isolated: bool,
    ) -> Result<(Channel, Address)>;

    /// Says that a link has been established on the channel. An incoming connection that gets no
    /// such word within the peer timeout is the backend's to break, as is the oldest of more than
    /// `max_handshakes`.
    fn establish(&mut self, _channel: Channel) {}

    /// Gives up a channel; an unknown one is ignored. Its bodies must be dropped soon, even if
    /// that takes closing and reopening an endpoint.
    fn disconnect(&mut self, channel: Channel);

    /// What the channel can carry.
    fn limits(&self, _channel: Channel) -> Limits {
        Limits::default()
    }

    /// Registers memory ahead of its first send, so that a refusal is seen early. A registration
    /// keeps a clone of `memory`, and ends some time after [`Memory::is_retired`].
    fn register(&mut self, _memory: &Memory) -> Result<()> {
        Ok(())
    }

    /// Sends one frame: a copy of `head`, then the pieces of `body`.
    ///
    /// A buffered frame's pieces lie in a page, and a zero-copy frame's in the user's regions too.
    /// A control frame has an empty body, which the backend holds like any other while the frame
    /// is pending. Without a body, nobody waits for the send to complete.
    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal>;

    /// As [`send`](Backend::send), for a frame that another is about to follow. It may
    /// wait for the channel's next `send`, or for the next [`poll`](Backend::poll).
    #[doc(hidden)]
    fn send_more(&mut self, channel: Channel, head: &[u8], body: &Body) -> Result<(), Refusal> {
        self.send(channel, head, Some(body))
    }

    /// True if the provider reads and writes remote memory by itself, and enforces keys, bounds and
    /// rights. Otherwise remote memory travels in frames, and needs nothing of the backend.
    fn is_direct(&self) -> bool {
        false
    }

    /// Opens `window` to the channel's peer, with a random key if the provider lets us choose.
    /// The backend keeps the window for as long as the provider may touch its bytes.
    /// After an error, the peer uses frames.
    fn grant(&mut self, _channel: Channel, _window: Window) -> Result<Grant> {
        Err(indirect())
    }

    /// Ends the grant of the window with this [id](Window::id); an unknown one is ignored.
    ///
    /// `quiet` says that the peer has nothing in flight. Otherwise an operation may have begun, and
    /// only closing the endpoint stops it: that must happen soon after [`Window::is_revoked`].
    fn withdraw(&mut self, _window: u64, _quiet: bool) {}

    /// Starts a direct read or write, and never repeats it. The backend keeps `transfer` until the
    /// provider has finished with it, confirms it if the data has arrived, and reports
    /// [`Completion::Ready`]. [`disconnect`](Backend::disconnect) treats it like a body.
    ///
    /// Nothing need follow [`Refusal::Busy`]. Any other refusal fails only this operation.
    fn transfer(&mut self, _channel: Channel, _transfer: Transfer) -> Result<(), Refusal> {
        Err(Refusal::Fatal(indirect()))
    }

    /// Allows [`Completion::Announced`]. A backend that is wrapped in a user's never hears this, so
    /// it never waits for an answer that would not be passed on.
    #[doc(hidden)]
    fn announce_pieces(&mut self) {}

    /// Answers [`Completion::Announced`]; an unknown channel is ignored.
    /// [`disconnect`](Backend::disconnect) treats the landing like a body.
    #[doc(hidden)]
    fn place(&mut self, _channel: Channel, _landing: Option<Landing>) {}

    /// Whether `body`, which is one span of a shared region, can be [lent](Backend::lend). If it is
    /// declined, it is sent in pieces.
    #[doc(hidden)]
    fn offer(&mut self, _channel: Channel, _body: &Body) -> Offer {
        Offer::Declined
    }

    /// As [`send`](Backend::send), but the peer reads `body` where it lies. The backend keeps a clone
    /// for as long as any process may do that, even after the channel's end and its own.
    ///
    /// If `more` frames wait, it may hold this one back until the next, or until it is polled.
    #[doc(hidden)]
    fn lend(
        &mut self,
        _channel: Channel,
        _head: &[u8],
        _body: &Body,
        _more: bool,
    ) -> Result<(), Refusal> {
        Err(Refusal::Fatal(indirect()))
    }

    /// True if the backend has the five methods below. Frames may then exceed [`Limits::frame`], on
    /// a link whose other end has them too.
    #[doc(hidden)]
    fn pulls(&self) -> bool {
        false
    }

    /// Lets the channel's peer read `body`, which belongs to the frame of this `number`. A second
    /// call for a frame gives the same answer, for as long as that holds. The next frames'
    /// bodies lie in the bytes `ahead` of its last piece, so one key may open them all.
    #[doc(hidden)]
    fn expose(
        &mut self,
        _channel: Channel,
        _number: u64,
        _body: &Body,
        _ahead: usize,
    ) -> Result<Exposure, Refusal> {
        Err(Refusal::Fatal(indirect()))
    }

    /// Drops the exposed bodies of the frames that the peer has `received`. If the link `has_ended`,
    /// changes the guard and drops the others too, as [`disconnect`](Backend::disconnect) does.
    #[doc(hidden)]
    fn release_exposed(&mut self, _channel: Channel, _received: u64, _has_ended: bool) {}

    /// True if the provider can read into `memory`, which is not the pool's.
    #[doc(hidden)]
    fn can_pull_into(&mut self, _channel: Channel, _memory: &Memory) -> bool {
        false
    }

    /// Reads from the channel's peer, and reports [`Completion::Pulled`]. After a failure it drops
    /// `pull`, and reports [`Completion::Ready`]. [`disconnect`](Backend::disconnect) treats it like
    /// a body.
    #[doc(hidden)]
    fn pull(&mut self, _channel: Channel, _pull: Pull) {}

    /// How many pulls wait for room in a queue that links share.
    #[doc(hidden)]
    fn waiting_pulls(&self) -> usize {
        0
    }

    /// Makes progress, and appends a bounded batch of completions, fairly among peers.
    /// True if bytes moved, even with nothing to report.
    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool;

    /// A descriptor that becomes readable when there is new work. It is the same for the
    /// backend's life, and is watched edge-triggered.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

    /// Called just before sleeping: how long the reactor may sleep if the descriptor stays quiet.
    /// Zero means that sleeping is not safe, and `None` that there is no limit.
    fn sleep_limit(&mut self) -> Option<Duration>;
}

fn indirect() -> Error {
    Error::new(ErrorKind::Unavailable, "the transport has no direct access to memory")
}

/// Opens the backend for a scheme, the first time that a reactor meets it.
///
/// ```
/// # use netio_core as netio;
/// use netio::backend::{Backend, Context};
/// # type Opened = netio::Result<Box<dyn Backend>>;
/// # fn open_pcie(_: &Context<'_>) -> Opened { unimplemented!() }
/// # fn open_backend(_: &Context<'_>) -> Opened { unimplemented!() }
///
/// let opener = |context: &Context<'_>| match context.scheme {
///     "pcie" => open_pcie(context),
///     _ => open_backend(context), // netio's own
/// };
/// let reactor = netio::Reactor::with_opener(netio::Config::default(), Box::new(opener))?;
/// # Ok::<(), netio::Error>(())
/// ```
pub type Opener = Box<dyn FnMut(&Context<'_>) -> Result<Box<dyn Backend>> + Send>;
