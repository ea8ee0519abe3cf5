//! Writing a pattern of your own. Publish/subscribe, RPC and groups use nothing more than this
//! module and the rest of the public API.
//!
//! A pattern is a [`Handler`](crate::Handler) at each end of links that name the same [`Service`].
//! The links keep order, flow control, liveness and the counts.
//!
//! | To | Use |
//! |---|---|
//! | Open links | [`LinkOptions`], [`Handle::listen_with`], [`Handle::connect_with`] |
//! | Learn who the peer is | [`Peer::introduction`] |
//! | Send control data, in order with the messages | [`Peer::send_note`], [`Peer::prepare_note`], [`Handler::handle_note`] |
//! | End a link, with a reason | [`Peer::abort`] |
//! | Send to several links or to none | [`FanOut`] |
//! | Decide when a page counts as delivered | [`Handler::marks_delivered`], [`Page::mark_delivered`] |
//! | Send bytes later, or again, without a copy | [`KeptSpan`] |
//! | Keep many small messages side by side, and send them without a copy | [`Sender::try_send_run`](crate::Sender::try_send_run), [`prefetch`] |
//! | Take a page apart | [`Page::pop_front`], [`Page::detach_large`] |
//! | Queue items for the application's threads | [`Handle::inbox_of`], [`Feed::push`], [`Feed::commit`] |
//! | Offer a blocking call | [`Handle::check_may_block`], [`retry_until`] |
//! | Let tasks, threads or a descriptor wait for something other than a queue | [`Notifier`] |
//! | Follow a restarted peer | [`Follower`] |
//! | Keep deadlines | [`Handle::now_nanos`], [`Handle::deadline_nanos`] |
//! | Send a last note before the reactor stops | [`Handle::before_shutdown`](crate::Handle::before_shutdown) |
//! | Report | [`Peer::add_dropped`], [`printable`] |
//!
//! [`Handle::listen_with`]: crate::Handle::listen_with
//! [`Handle::connect_with`]: crate::Handle::connect_with
//! [`Handle::inbox_of`]: crate::Handle::inbox_of
//! [`Handle::check_may_block`]: crate::Handle::check_may_block
//! [`Handle::now_nanos`]: crate::Handle::now_nanos
//! [`Handle::deadline_nanos`]: crate::Handle::deadline_nanos
//! [`Peer::introduction`]: crate::Peer::introduction
//! [`Peer::send_note`]: crate::Peer::send_note
//! [`Peer::prepare_note`]: crate::Peer::prepare_note
//! [`Peer::abort`]: crate::Peer::abort
//! [`Peer::add_dropped`]: crate::Peer::add_dropped
//! [`Handler::handle_note`]: crate::Handler::handle_note
//! [`Handler::marks_delivered`]: crate::Handler::marks_delivered
//! [`Page::mark_delivered`]: crate::Page::mark_delivered
//! [`Page::pop_front`]: crate::Page::pop_front
//! [`Page::detach_large`]: crate::Page::detach_large
//! [`Feed::push`]: crate::Feed::push
//! [`Feed::commit`]: crate::Feed::commit

mod fan_out;
mod follower;
mod kept_span;
mod options;
mod peer;
mod reactor;
mod run;

pub use fan_out::FanOut;
pub use follower::{Ending, Follower, Gap};
pub use kept_span::KeptSpan;
pub use options::{LinkOptions, Service};

#[doc(hidden)]
pub use crate::endpoint::backlog::{Bounded, Class};
pub use crate::endpoint::retry::retry_until;
pub use crate::error::printable;
pub use crate::memory::prefetch;
pub use crate::notifier::Notifier;
pub use crate::peer::page::DetachedMessage;
pub use crate::wire::limits::{MAX_INTRODUCTION, MAX_NOTE};
