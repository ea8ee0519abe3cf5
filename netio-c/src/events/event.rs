//! The event struct that C reads, and its kinds. New kinds and fields go at the ends.

use std::ffi::{c_char, c_void};
use std::ptr;

use netio::work::FailureCause;

use crate::base::status::netio_status::{self, NETIO_OK};
use crate::events::tags::{netio_mode, netio_tag_range};
use crate::memory::region_handle::netio_region_handle;
use crate::runtime::address::netio_address;
use crate::runtime::counters::netio_totals;
use crate::runtime::peer::netio_peer;

/// What happened. A link's events start with CONNECTED, unless it never connects, and end with one
/// CLOSED or LOST. Only RETURNED can come later.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum netio_event_kind {
    /// Something that this version of the C interface cannot describe.
    NETIO_EVENT_OTHER = 0,
    /// The link is ready for messages.
    NETIO_EVENT_CONNECTED = 1,
    /// `messages` arrived. The peer gets its credit back when the event is freed.
    NETIO_EVENT_PAGE = 2,
    /// A link that was full has room. At a publisher it has no `peer`.
    NETIO_EVENT_WRITABLE = 3,
    /// The zero-copy send with `key` is over, and its memory may change. It has `delivered`, but
    /// no `peer`. Keys return once each. A sender's come in order, and with `peer_id`.
    NETIO_EVENT_RETURNED = 4,
    /// The link recovered from a broken connection. No message was lost.
    NETIO_EVENT_RESUMED = 5,
    /// The link ended with everything delivered, in both directions. It has `totals`.
    NETIO_EVENT_CLOSED = 6,
    /// The link ended in any other way, or never came up. It has `totals` and `error`.
    NETIO_EVENT_LOST = 7,
    /// A callback has had a run of events: the moment to flush its replies. It has no `peer`.
    NETIO_EVENT_BATCH_END = 8,
    /// At a publisher: a subscriber has added `tags`. It has `mode`. This is its first event, and
    /// CLOSED or LOST its last.
    NETIO_EVENT_SUBSCRIBED = 9,
    /// At a publisher: a subscriber has given up `tags`. It has `mode`.
    NETIO_EVENT_UNSUBSCRIBED = 10,
    /// At a subscriber: every publish from now on heeds the requests up to `request`.
    NETIO_EVENT_CONFIRMED = 11,
    /// At a lossy subscriber: `dropped` messages are missing at this point.
    NETIO_EVENT_DROPPED = 12,
    /// At a subscriber: all messages of `run` have come, or have been reported as dropped. It may
    /// have been `aborted`. At a dispatcher, a worker or a builder: all of the run is settled. A
    /// worker's has `info`, and a builder's has no `run`.
    NETIO_EVENT_END_OF_RUN = 13,
    /// At a subscriber: the publisher at `address` did not answer in time, or refused. It has
    /// `error` but no `peer`. The subscriber goes on trying, as it does after CLOSED and LOST.
    NETIO_EVENT_UNREACHABLE = 14,
    /// At a subscriber: it is back with all its tags, and has missed about `gap_ns` of messages.
    /// At a destination or an RPC client that follows its peer: it is back after `gap_ns`, and the
    /// old link left `unconfirmed` messages. It has no `peer` there, and CONNECTED comes next.
    NETIO_EVENT_GAP = 15,
    /// At an RPC client: a call is over. It has `error` and `remote_code`, or one message, which
    /// is the reply. It has no `peer`.
    NETIO_EVENT_OUTCOME = 16,
    /// A remote read, a remote write or a revocation is over. It has `outcome` and any `error`, but
    /// no `peer`. After a read or a revocation, netio_event_take_region gives the region back.
    NETIO_EVENT_FINISHED = 17,
    /// At an exposed region: `peer` has written `size` bytes at `offset`, and sent `value`.
    NETIO_EVENT_NOTICE = 18,
    /// In a group: the member `rank` has shared `buffer_id`. Use `handle` on `peer` to reach it.
    NETIO_EVENT_REGISTERED = 19,
    /// In a group: the member `rank` has withdrawn `buffer_id`.
    NETIO_EVENT_UNREGISTERED = 20,
    /// In a group: a link was refused, by either end, or could not be started. It has `error` but
    /// no `peer`. `rank` is whom we reached out to, or NETIO_NO_RANK. Attempts go on.
    /// At a destination or an RPC client: no link came up. It has `error` but no `peer`.
    NETIO_EVENT_REFUSED = 21,
    /// The free buffers have fallen to the threshold's low mark. At a publisher, `peer` is the first
    /// subscriber whose have.
    NETIO_EVENT_ROOM_LOW = 22,
    /// After ROOM_LOW, they have risen to the high mark. At a publisher it has no `peer`.
    NETIO_EVENT_ROOM_RESTORED = 23,
    /// A queue was left unread until it was full, and has counted `skipped` events from here on in
    /// place of keeping them. No page is ever skipped.
    NETIO_EVENT_SKIPPED = 24,
    /// At a subscriber: `run` has begun, with the publisher's `info`. If it is `late`, this link
    /// came up in mid-run, and the run's first messages may be missing. At a worker it has `run`
    /// and `info`.
    NETIO_EVENT_BEGIN_OF_RUN = 25,
    /// At a subscriber: a directory lists the publisher `name` at `address`, which is being asked
    /// for `tags`. It has no `peer`.
    NETIO_EVENT_FOUND = 26,
    /// At a subscriber: the publisher at `address` has left its directory, and is no longer tried.
    NETIO_EVENT_WITHDRAWN = 27,
    /// At a worker: `messages` are items, whose ids rise from `id`. It has `is_repeat` but no
    /// `peer`. Settle them with netio_event_settle or netio_event_settle_item.
    NETIO_EVENT_ITEMS = 28,
    /// At a builder: the detector's event number `id`. `messages` are its fragments, in order, each
    /// with its source as the tag. It has `is_repeat`, `missing` and `source_count`, but no `peer`.
    /// Settle it with netio_event_settle.
    NETIO_EVENT_BUILT = 29,
    /// At a dispatcher or a coordinator: the item or event `id` has used up its attempts, the last
    /// for `cause`. At a dispatcher, the one message is a copy of the item.
    NETIO_EVENT_FAILED = 30,
    /// At a coordinator: `source` has joined, on `peer`.
    NETIO_EVENT_SOURCE_JOINED = 31,
    /// At a coordinator: `source` has timed out, and is missing from events until it has caught up.
    NETIO_EVENT_SOURCE_SILENT = 32,
    /// At a coordinator: `source` has gone. It has `error` if it was lost.
    NETIO_EVENT_SOURCE_LEFT = 33,
    /// The last event of a dispatcher, a coordinator or a source, whose ledger is now final. A
    /// source's may have `error`.
    NETIO_EVENT_ENDED = 34,
}

/// How a remote read or write ended.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum netio_outcome {
    /// The event is of another kind.
    NETIO_OUTCOME_NONE = 0,
    /// The data is there.
    NETIO_OUTCOME_DONE = 1,
    /// No byte changed, at either end.
    NETIO_OUTCOME_REFUSED = 2,
    /// It was cut short. Any part of it may have taken effect, and it is not tried again.
    NETIO_OUTCOME_UNKNOWN = 3,
}

/// What ended the last attempt at an item or an event.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum netio_cause {
    /// The event is of another kind, or this version cannot name the cause.
    NETIO_CAUSE_NONE = 0,
    /// The worker or builder settled it as failed, or freed it unsettled.
    NETIO_CAUSE_REJECTED = 1,
    /// The worker or builder was lost while it held it.
    NETIO_CAUSE_WORKER_LOST = 2,
    /// It was held past the deadline.
    NETIO_CAUSE_DEADLINE = 3,
    /// It is over the worker's max_message.
    NETIO_CAUSE_TOO_LARGE = 4,
}

impl From<FailureCause> for netio_cause {
    fn from(cause: FailureCause) -> netio_cause {
        match cause {
            FailureCause::Rejected => netio_cause::NETIO_CAUSE_REJECTED,
            FailureCause::WorkerLost => netio_cause::NETIO_CAUSE_WORKER_LOST,
            FailureCause::Deadline => netio_cause::NETIO_CAUSE_DEADLINE,
            FailureCause::TooLarge => netio_cause::NETIO_CAUSE_TOO_LARGE,
            _ => netio_cause::NETIO_CAUSE_NONE,
        }
    }
}

/// One message, which borrows its event. `data` has no particular alignment, but that of a
/// message which is larger than a page, and in no slot, starts at a multiple of 4 KiB.
#[repr(C)]
pub struct netio_message {
    pub data: *const c_void,
    pub size: usize,
    pub tag: u64,
    pub status: u8,
}

/// Something that happened. Fields that its kind does not have are 0 or NULL. Only the library
/// makes one, and later versions add fields: pass the pointer on, never a copy.
#[repr(C)]
pub struct netio_event {
    pub kind: netio_event_kind,
    /// Why it failed, or NETIO_OK.
    pub error: netio_status,
    /// The same in words, or "".
    pub error_message: *const c_char,
    pub peer: *const netio_peer,
    /// Names the link. No two links of a process have the same.
    pub peer_id: u64,
    pub messages: *const netio_message,
    pub message_count: usize,
    pub totals: *const netio_totals,
    pub key: u64,
    /// False if the link ended before the peer confirmed the message.
    pub delivered: bool,
    pub mode: netio_mode,
    pub tags: *const netio_tag_range,
    pub tag_range_count: usize,
    pub request: u64,
    pub dropped: u64,
    pub run: u64,
    pub gap_ns: u64,
    pub address: *const c_char,
    /// What starting the call gave, if the event is from netio_rpc_recv or netio_rpc_try_recv.
    pub ticket: u64,
    pub remote_code: u16,
    pub outcome: netio_outcome,
    pub offset: usize,
    pub size: usize,
    pub value: u64,
    /// In a group, the member. There, WRITABLE, CLOSED and LOST have this in place of `peer` and
    /// `peer_id`, and RETURNED has NETIO_NO_RANK.
    pub rank: u32,
    pub buffer_id: u64,
    pub handle: *const netio_region_handle,
    /// Among destinations, the one that it is about. There, only CONNECTED has `peer`.
    pub destination: *const netio_address,
    /// At a destination's CLOSED or LOST: it follows its peer, and will start another link.
    pub reopening: bool,
    pub unconfirmed: u64,
    pub skipped: u64,
    /// The returned keys among the `skipped` events, and those of them that were not delivered.
    pub skipped_keys: u64,
    pub skipped_undelivered_keys: u64,
    pub info: *const c_void,
    pub info_size: usize,
    pub late: bool,
    /// The publisher's reason if it aborted the run, or NULL.
    pub aborted: *const c_char,
    pub name: *const c_char,
    /// At a publisher's CLOSED or LOST: the time for which that subscriber held it up.
    pub held_up_ns: u64,
    /// A repeat has the same, so a writer can drop duplicates by it.
    pub id: u64,
    /// A worker or builder may have seen it before.
    pub is_repeat: bool,
    pub cause: netio_cause,
    pub source: u32,
    /// How many sources the run has.
    pub source_count: u32,
    /// The sources that were silent or lost, and may have had a fragment.
    pub missing: *const u32,
    pub missing_count: usize,
    /// At a PAGE: its one message lies in the slot of this number. See netio_slots.
    pub in_slot: bool,
    pub slot: usize,
}

/// An event with no field set.
pub(crate) const BLANK: netio_event = netio_event {
    kind: netio_event_kind::NETIO_EVENT_OTHER,
    error: NETIO_OK,
    error_message: c"".as_ptr(),
    peer: ptr::null(),
    peer_id: 0,
    messages: ptr::null(),
    message_count: 0,
    totals: ptr::null(),
    key: 0,
    delivered: false,
    mode: netio_mode::NETIO_LOSSLESS,
    tags: ptr::null(),
    tag_range_count: 0,
    request: 0,
    dropped: 0,
    run: 0,
    gap_ns: 0,
    address: ptr::null(),
    ticket: 0,
    remote_code: 0,
    outcome: netio_outcome::NETIO_OUTCOME_NONE,
    offset: 0,
    size: 0,
    value: 0,
    rank: 0,
    buffer_id: 0,
    handle: ptr::null(),
    destination: ptr::null(),
    reopening: false,
    unconfirmed: 0,
    skipped: 0,
    skipped_keys: 0,
    skipped_undelivered_keys: 0,
    info: ptr::null(),
    info_size: 0,
    late: false,
    aborted: ptr::null(),
    name: ptr::null(),
    held_up_ns: 0,
    id: 0,
    is_repeat: false,
    cause: netio_cause::NETIO_CAUSE_NONE,
    source: 0,
    source_count: 0,
    missing: ptr::null(),
    missing_count: 0,
    in_slot: false,
    slot: 0,
};
