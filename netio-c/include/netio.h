// netio: messaging for data-acquisition readout. The manual for this header is docs/c.md.
//
// Errors    A call returns NETIO_OK or a code, and netio_last_error() then has the message. A
//           pointer may be NULL only where that is stated, or if its size is 0. A call that makes
//           a handle sets it to NULL on failure.
// Handles   What `out` gives is yours, and has a netio_*_free. What a `const` result gives is
//           borrowed. Handles may be freed in any order, but not while a call uses them. Freeing
//           NULL returns NETIO_NULL_POINTER and changes nothing, not even the message.
// Threads   A handle passed as `const` may be used by many threads at once, and any other by one
//           at a time. A call that waits fails on the reactor's own thread.
// Callbacks They run on the reactor's thread. They may open, close and send, but must not block,
//           throw or longjmp. No call is safe in a signal handler.
// Growth    Later versions add functions, codes, event kinds, settings, and fields at the end of
//           the structs that say so. Treat an unknown code as a failure, and skip an unknown event.
//
// cbindgen writes this file: NETIO_WRITE_HEADER=1 cargo test -p netio-c --test header

#ifndef NETIO_H
#define NETIO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Times are in nanoseconds, as in 500 * NETIO_MILLISECOND.
#define NETIO_MILLISECOND UINT64_C(1000000)
#define NETIO_SECOND UINT64_C(1000000000)
#define NETIO_FOREVER UINT64_MAX

// The `rank` of a group's event that is about no known member.
#define NETIO_NO_RANK UINT32_MAX

// How a call ended.
enum netio_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It worked.
    NETIO_OK = 0,
    // The link has no room now. One NETIO_EVENT_WRITABLE follows.
    NETIO_FULL = 1,
    // The peer has not answered yet. NETIO_EVENT_CONNECTED follows.
    NETIO_NOT_CONNECTED = 2,
    // There is nothing to take now.
    NETIO_EMPTY = 3,
    // The link or the reactor has been closed.
    NETIO_CLOSED = 4,
    // The message is over the limit. The link stays usable.
    NETIO_TOO_LARGE = 5,
    // A deadline passed.
    NETIO_TIMED_OUT = 6,
    // The peer went silent, restarted or gave up the link.
    NETIO_PEER_LOST = 7,
    // The peer said no.
    NETIO_REFUSED = 8,
    // The peer sent something impossible.
    NETIO_PROTOCOL = 9,
    // A URL is malformed, does not resolve, or does not suit its scheme.
    NETIO_INVALID_ADDRESS = 10,
    // A setting is unknown or out of range, or conflicts with another.
    NETIO_INVALID_CONFIG = 11,
    // An argument is wrong, such as a span outside its region.
    NETIO_INVALID_INPUT = 12,
    // A handle or pointer is NULL.
    NETIO_NULL_POINTER = 13,
    // The scheme, its provider or libfabric itself cannot be used on this host.
    NETIO_UNAVAILABLE = 14,
    // Something else listens there.
    NETIO_ADDRESS_IN_USE = 15,
    // A limit of ours or of the host has been reached.
    NETIO_OUT_OF_RESOURCES = 16,
    // Memory could not be locked or registered.
    NETIO_REGISTRATION = 17,
    // The memory is still lent out or reserved.
    NETIO_IN_USE = 18,
    // A call that waits was made on the thread that would have to complete it.
    NETIO_WOULD_DEADLOCK = 19,
    // The reactor belongs to another thread.
    NETIO_WRONG_THREAD = 20,
    // Any other failure of the operating system or the provider.
    NETIO_IO = 21,
    // A fault in netio itself. Free the handle, and use it no further.
    NETIO_INTERNAL = 22,
    // Nobody is subscribed to the tag.
    NETIO_NO_SUBSCRIBERS = 23,
    // The server of a call reported a failure, with a code of its own.
    NETIO_REMOTE = 24,
    // The server of a call has no such method.
    NETIO_UNKNOWN_METHOD = 25,
    // No destination is open at that address.
    NETIO_NOT_OPEN = 26,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum netio_status netio_status;
#else
typedef int32_t netio_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How much a line of the log matters.
enum netio_log_level
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    NETIO_LOG_OFF = 0,
    NETIO_LOG_ERROR = 1,
    NETIO_LOG_WARN = 2,
    NETIO_LOG_INFO = 3,
    NETIO_LOG_DEBUG = 4,
    NETIO_LOG_TRACE = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum netio_log_level netio_log_level;
#else
typedef int32_t netio_log_level;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What peers may do with an exposed region.
enum netio_access
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    NETIO_ACCESS_READ = 1,
    NETIO_ACCESS_WRITE = 2,
    NETIO_ACCESS_READ_WRITE = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum netio_access netio_access;
#else
typedef int32_t netio_access;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What happened. A link's events start with CONNECTED, unless it never connects, and end with one
// CLOSED or LOST. Only RETURNED can come later.
enum netio_event_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Something that this version of the C interface cannot describe.
    NETIO_EVENT_OTHER = 0,
    // The link is ready for messages.
    NETIO_EVENT_CONNECTED = 1,
    // `messages` arrived. The peer gets its credit back when the event is freed.
    NETIO_EVENT_PAGE = 2,
    // A link that was full has room. At a publisher it has no `peer`.
    NETIO_EVENT_WRITABLE = 3,
    // The zero-copy send with `key` is over, and its memory may change. It has `delivered`, but
    // no `peer`. Keys return once each. A sender's come in order, and with `peer_id`.
    NETIO_EVENT_RETURNED = 4,
    // The link recovered from a broken connection. No message was lost.
    NETIO_EVENT_RESUMED = 5,
    // The link ended with everything delivered, in both directions. It has `totals`.
    NETIO_EVENT_CLOSED = 6,
    // The link ended in any other way, or never came up. It has `totals` and `error`.
    NETIO_EVENT_LOST = 7,
    // A callback has had a run of events: the moment to flush its replies. It has no `peer`.
    NETIO_EVENT_BATCH_END = 8,
    // At a publisher: a subscriber has added `tags`. It has `mode`. This is its first event, and
    // CLOSED or LOST its last.
    NETIO_EVENT_SUBSCRIBED = 9,
    // At a publisher: a subscriber has given up `tags`. It has `mode`.
    NETIO_EVENT_UNSUBSCRIBED = 10,
    // At a subscriber: every publish from now on heeds the requests up to `request`.
    NETIO_EVENT_CONFIRMED = 11,
    // At a lossy subscriber: `dropped` messages are missing at this point.
    NETIO_EVENT_DROPPED = 12,
    // At a subscriber: all messages of `run` have come, or have been reported as dropped. It may
    // have been `aborted`. At a dispatcher, a worker or a builder: all of the run is settled. A
    // worker's has `info`, and a builder's has no `run`.
    NETIO_EVENT_END_OF_RUN = 13,
    // At a subscriber: the publisher at `address` did not answer in time, or refused. It has
    // `error` but no `peer`. The subscriber goes on trying, as it does after CLOSED and LOST.
    NETIO_EVENT_UNREACHABLE = 14,
    // At a subscriber: it is back with all its tags, and has missed about `gap_ns` of messages.
    // At a destination or an RPC client that follows its peer: it is back after `gap_ns`, and the
    // old link left `unconfirmed` messages. It has no `peer` there, and CONNECTED comes next.
    NETIO_EVENT_GAP = 15,
    // At an RPC client: a call is over. It has `error` and `remote_code`, or one message, which
    // is the reply. It has no `peer`.
    NETIO_EVENT_OUTCOME = 16,
    // A remote read, a remote write or a revocation is over. It has `outcome` and any `error`, but
    // no `peer`. After a read or a revocation, netio_event_take_region gives the region back.
    NETIO_EVENT_FINISHED = 17,
    // At an exposed region: `peer` has written `size` bytes at `offset`, and sent `value`.
    NETIO_EVENT_NOTICE = 18,
    // In a group: the member `rank` has shared `buffer_id`. Use `handle` on `peer` to reach it.
    NETIO_EVENT_REGISTERED = 19,
    // In a group: the member `rank` has withdrawn `buffer_id`.
    NETIO_EVENT_UNREGISTERED = 20,
    // In a group: a link was refused, by either end, or could not be started. It has `error` but
    // no `peer`. `rank` is whom we reached out to, or NETIO_NO_RANK. Attempts go on.
    // At a destination or an RPC client: no link came up. It has `error` but no `peer`.
    NETIO_EVENT_REFUSED = 21,
    // The free buffers have fallen to the threshold's low mark. At a publisher, `peer` is the first
    // subscriber whose have.
    NETIO_EVENT_ROOM_LOW = 22,
    // After ROOM_LOW, they have risen to the high mark. At a publisher it has no `peer`.
    NETIO_EVENT_ROOM_RESTORED = 23,
    // A queue was left unread until it was full, and has counted `skipped` events from here on in
    // place of keeping them. No page is ever skipped.
    NETIO_EVENT_SKIPPED = 24,
    // At a subscriber: `run` has begun, with the publisher's `info`. If it is `late`, this link
    // came up in mid-run, and the run's first messages may be missing. At a worker it has `run`
    // and `info`.
    NETIO_EVENT_BEGIN_OF_RUN = 25,
    // At a subscriber: a directory lists the publisher `name` at `address`, which is being asked
    // for `tags`. It has no `peer`.
    NETIO_EVENT_FOUND = 26,
    // At a subscriber: the publisher at `address` has left its directory, and is no longer tried.
    NETIO_EVENT_WITHDRAWN = 27,
    // At a worker: `messages` are items, whose ids rise from `id`. It has `is_repeat` but no
    // `peer`. Settle them with netio_event_settle or netio_event_settle_item.
    NETIO_EVENT_ITEMS = 28,
    // At a builder: the detector's event number `id`. `messages` are its fragments, in order, each
    // with its source as the tag. It has `is_repeat`, `missing` and `source_count`, but no `peer`.
    // Settle it with netio_event_settle.
    NETIO_EVENT_BUILT = 29,
    // At a dispatcher or a coordinator: the item or event `id` has used up its attempts, the last
    // for `cause`. At a dispatcher, the one message is a copy of the item.
    NETIO_EVENT_FAILED = 30,
    // At a coordinator: `source` has joined, on `peer`.
    NETIO_EVENT_SOURCE_JOINED = 31,
    // At a coordinator: `source` has timed out, and is missing from events until it has caught up.
    NETIO_EVENT_SOURCE_SILENT = 32,
    // At a coordinator: `source` has gone. It has `error` if it was lost.
    NETIO_EVENT_SOURCE_LEFT = 33,
    // The last event of a dispatcher, a coordinator or a source, whose ledger is now final. A
    // source's may have `error`.
    NETIO_EVENT_ENDED = 34,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum netio_event_kind netio_event_kind;
#else
typedef int32_t netio_event_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What happens when a subscriber falls behind.
enum netio_mode
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The publisher is told NETIO_FULL.
    NETIO_LOSSLESS = 0,
    // The publisher drops this subscriber's messages, and tells it how many.
    NETIO_LOSSY = 1,
    // As NETIO_LOSSY, but a new message replaces the one of its tag that still waits.
    NETIO_LATEST = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum netio_mode netio_mode;
#else
typedef int32_t netio_mode;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a remote read or write ended.
enum netio_outcome
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The event is of another kind.
    NETIO_OUTCOME_NONE = 0,
    // The data is there.
    NETIO_OUTCOME_DONE = 1,
    // No byte changed, at either end.
    NETIO_OUTCOME_REFUSED = 2,
    // It was cut short. Any part of it may have taken effect, and it is not tried again.
    NETIO_OUTCOME_UNKNOWN = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum netio_outcome netio_outcome;
#else
typedef int32_t netio_outcome;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What ended the last attempt at an item or an event.
enum netio_cause
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The event is of another kind, or this version cannot name the cause.
    NETIO_CAUSE_NONE = 0,
    // The worker or builder settled it as failed, or freed it unsettled.
    NETIO_CAUSE_REJECTED = 1,
    // The worker or builder was lost while it held it.
    NETIO_CAUSE_WORKER_LOST = 2,
    // It was held past the deadline.
    NETIO_CAUSE_DEADLINE = 3,
    // It is over the worker's max_message.
    NETIO_CAUSE_TOO_LARGE = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum netio_cause netio_cause;
#else
typedef int32_t netio_cause;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A parsed URL, by which destinations are found without reading text for each message.
typedef struct netio_address netio_address;

// Builds the events that one coordinator gives it. Each keeps its whole range, so settle it before
// you wait for more. The last event is CLOSED or LOST.
typedef struct netio_builder netio_builder;

// The settings of a reactor and of all its links.
typedef struct netio_config netio_config;

// Listens for the sources and the builders of one run. It closes once every source has finished or
// is lost, and every event is settled.
typedef struct netio_coordinator netio_coordinator;

// One destination, with an order and a page of its own. One thread at a time may use it. It does
// not keep the destination open, and gives NETIO_CLOSED once that has been closed.
typedef struct netio_destination netio_destination;

// Links that only send, and are opened, used and closed by their address, on any thread and in
// callbacks. The messages that one thread sends to one address arrive in order.
typedef struct netio_destinations netio_destinations;

// A place where publishers announce their tags. Whoever uses it keeps it alive.
typedef struct netio_directory netio_directory;

// Listens for workers, and keeps each item until one of them has done it. Items are numbered from
// 0. One thread at a time may use it.
typedef struct netio_dispatcher netio_dispatcher;

// A region that peers can reach.
typedef struct netio_exposed netio_exposed;

// Our place in a group.
typedef struct netio_group netio_group;

// A queue for the events of any number of one reactor's listeners, senders, publishers,
// dispatchers, sources, coordinators and RPC clients.
typedef struct netio_inbox netio_inbox;

// Reads the counts of a dispatcher, a coordinator or a source on any thread, also after its end.
// What was accepted within the last flush interval may not be in them yet.
typedef struct netio_ledger netio_ledger;

// A place that peers can reach.
typedef struct netio_listener netio_listener;

// Reads a publisher's state on any thread, even while a publish is blocked. It does not keep the
// publisher open.
typedef struct netio_observer netio_observer;

// Choices for one endpoint: link settings that replace the reactor's, and those that the opening
// call names. That call fails with NETIO_INVALID_CONFIG if a name or a value does not suit it.
// Wherever a call takes `options`, they may be NULL.
//
// The link settings are window, page_size, flush_interval, connect_timeout (which may be
// "forever"), peer_timeout, close_timeout, checksum and name.
typedef struct netio_options netio_options;

// The other end of a link. It does not keep the link open, and can be read after the link's end.
typedef struct netio_peer netio_peer;

// A read, write or revocation that has been started. Its result is one NETIO_EVENT_FINISHED. One
// thread at a time may use it.
typedef struct netio_pending netio_pending;

// Listens for subscribers, and sends each message to those that want its tag. One thread at a
// time may use it, and netio_publisher_clone gives another thread its own.
typedef struct netio_publisher netio_publisher;

// Owns the links, moves their data and runs the callbacks.
typedef struct netio_reactor netio_reactor;

// A listener whose events wait for a thread to take them.
typedef struct netio_receiver netio_receiver;

// Memory to send from without copying.
typedef struct netio_region netio_region;

// A reactor's counts at one moment, to which patterns are added. One thread at a time may use it.
typedef struct netio_report netio_report;

// The right to answer one call, once. Without an answer the caller gets NETIO_REMOTE. An answer
// is never refused: if the link is full, it is copied and waits.
typedef struct netio_responder netio_responder;

// A region that is written, sent and released in a circle, by one thread at a time. Its positions
// count bytes from the start and never wrap: released <= taken <= filled.
typedef struct netio_ring netio_ring;

// Writes a ring on one thread, while another sends from the ring itself.
typedef struct netio_ring_producer netio_ring_producer;

// Calls one server, over one link. Each call has a deadline and exactly one outcome: a reply,
// NETIO_REMOTE, NETIO_UNKNOWN_METHOD, NETIO_TIMED_OUT or NETIO_PEER_LOST.
typedef struct netio_rpc_client netio_rpc_client;

// Sends messages on one link, in order, buffered or zero-copy. One thread at a time may use it,
// and netio_peer_sender gives another thread its own.
typedef struct netio_sender netio_sender;

// A region cut into equal slots, which netio_options_set_slots gives to endpoints. A message lands
// in the slot that has been free for longest, and comes as an event of its own, which has `slot`.
// Freeing that event frees the slot. While none is free, the message's link waits.
typedef struct netio_slots netio_slots;

// Keeps fragments until their events are settled. Event numbers rise, and to skip one is to say
// that this source has nothing for it. One thread at a time may use it.
typedef struct netio_source netio_source;

// Takes the messages of some tags from any number of publishers, which need not be there yet.
typedef struct netio_subscriber netio_subscriber;

// Keeps a timer or a descriptor's callback going.
typedef struct netio_watch netio_watch;

// Takes items from one dispatcher. Its last event is CLOSED or LOST.
typedef struct netio_worker netio_worker;

// A reactor's running counts. It may grow.
typedef struct netio_counters {
    // Links that are open now.
    uint64_t peers;
    // Links that ended cleanly.
    uint64_t peers_closed;
    // Links that were open and then lost.
    uint64_t peers_lost;
    // Incoming handshakes that were refused, or never finished.
    uint64_t peers_refused;
    // Frames that were malformed, impossible, or for no known link.
    uint64_t refused_frames;
    // All the pages that the pool may hold.
    uint64_t pool_pages;
    // Those that hold no data and are not posted for receiving.
    uint64_t pool_free;
    // The lowest that `pool_free` has been.
    uint64_t pool_low_water;
    // Those promised to links and backends, whether in use or not.
    uint64_t pool_reserved;
    // Frames that failed their checksum, on all links, ended ones too.
    uint64_t corrupt_frames;
    // The stalls of all links, ended ones too.
    uint64_t stalls;
} netio_counters;

// Takes one peer of a list, which is borrowed until this returns.
typedef void (*netio_peer_fn)(void *user, const struct netio_peer *peer);

// One link's running counts. Bytes are payload only. It may grow.
typedef struct netio_peer_counters {
    // Messages that have left the senders' pages.
    uint64_t submitted;
    uint64_t submitted_bytes;
    // Messages that the peer has confirmed.
    uint64_t delivered;
    uint64_t delivered_bytes;
    // Messages from the peer.
    uint64_t received;
    uint64_t received_bytes;
    // Messages that a publisher dropped for this lossy subscriber.
    uint64_t dropped;
    // Frames that carried messages out, not counting resends.
    uint64_t frames_sent;
    // Frames that carried messages in, not counting duplicates.
    uint64_t frames_received;
    // The page size that the two ends agreed.
    uint64_t page_size;
    // How often the link recovered from a broken connection or from lost frames.
    uint64_t resumes;
    // Time for which data waited because the peer had given no credit.
    uint64_t blocked_on_credit_ns;
    // Time for which data waited because the transport took nothing.
    uint64_t blocked_on_transport_ns;
    // How full the frames sent were on average, from 0 to 1.
    double page_fill;
    // Bytes of our finished reads of the peer's memory.
    uint64_t read_bytes;
    // Bytes of our finished writes to it.
    uint64_t written_bytes;
    // The part of those two that the provider moved itself, and not in frames.
    uint64_t direct_bytes;
    // Frames that failed their checksum, and so were sent again.
    uint64_t corrupt_frames;
    // How often something other than the application held the link up for seconds.
    uint64_t stalls;
    // Bytes of large messages that the transport put straight where they stay.
    uint64_t placed_bytes;
    // Bytes of spans sent, and of large messages received, that were copied on the way.
    uint64_t copied_bytes;
} netio_peer_counters;

// The final count of a link's messages: accepted = delivered + unconfirmed. It may grow.
typedef struct netio_totals {
    // Messages that our senders took.
    uint64_t accepted;
    // The first so many of them, which the peer's library handed to its application.
    uint64_t delivered;
    // The rest. They may have arrived.
    uint64_t unconfirmed;
    // Messages from the peer that were passed on in events.
    uint64_t received;
} netio_totals;

// One tag's running counts on one link. It may grow.
typedef struct netio_tag_counters {
    uint64_t tag;
    uint64_t submitted;
    uint64_t submitted_bytes;
    uint64_t received;
    uint64_t received_bytes;
    // The time since a message with this tag was last sent or received.
    uint64_t idle_ns;
} netio_tag_counters;

// A dispatcher's ledger: offered = done + failed + unsettled. It may grow.
typedef struct netio_work_counts {
    // The items that were accepted.
    uint64_t offered;
    // Those that a worker has marked as done.
    uint64_t done;
    // Those that have used up their attempts.
    uint64_t failed;
    // Those that wait, or that a worker holds.
    uint64_t unsettled;
    // How many times an item was given out as a repeat.
    uint64_t repeated;
    // The workers that are there now.
    uint64_t workers;
    // The workers that went without leaving cleanly.
    uint64_t workers_lost;
} netio_work_counts;

// A coordinator's ledger: events = complete + incomplete + unsettled. It may grow.
typedef struct netio_event_counts {
    // The numbers for which some source has announced a fragment in time.
    uint64_t events;
    // The events that a builder has done with no source missing.
    uint64_t complete;
    // Those that were done with a source missing, or that failed.
    uint64_t incomplete;
    // Those that wait, or that a builder holds.
    uint64_t unsettled;
    // Those among the incomplete that used up their attempts, so that no builder did them.
    uint64_t failed;
    // How many times an event was given out as a repeat.
    uint64_t repeated;
    // The fragments that the sources have announced, late ones included.
    uint64_t fragments;
    // The fragments that came after the run had gone on without their source.
    uint64_t late;
    // The sources that are there now.
    uint64_t sources;
    // The sources that went before they had finished, or before their fragments were released.
    uint64_t sources_lost;
    // The builders that are there now.
    uint64_t builders;
    // The builders that went without leaving cleanly.
    uint64_t builders_lost;
} netio_event_counts;

// A source's ledger: added = released + unsettled. It may grow.
typedef struct netio_source_counts {
    // The fragments that were accepted.
    uint64_t added;
    // Those whose events the coordinator has reported as settled.
    uint64_t released;
    // The others.
    uint64_t unsettled;
    // Every event below this number is settled, as far as this source has been told.
    uint64_t settled_below;
} netio_source_counts;

// Takes one line of the log, with no newline. It may run on several threads at once, and must
// not call netio.
typedef void (*netio_log_fn)(void *user, netio_log_level level, const char *line);

// The free part of a link's window. It is 0 unless the link is open. It may grow.
typedef struct netio_room {
    // Whole pages. Each takes one message of up to the page size, or many smaller ones.
    size_t buffers;
    // The payload that they hold together.
    size_t bytes;
    // The fewest `buffers` since the link's room was last read.
    size_t lowest_buffers;
    // The fewest `bytes` since then.
    size_t lowest_bytes;
} netio_room;

// Runs on the reactor's thread.
typedef void (*netio_watch_fn)(void *user);

// Says that the library has finished with `user`. It runs exactly once, on any thread. If the
// call that took it fails it runs too, perhaps after that has returned. It may always be NULL.
typedef void (*netio_release_fn)(void *user);

// Consecutive bytes of a ring: `first` before its wrap, and `second`, often empty, after it.
typedef struct netio_ring_bytes {
    void *first;
    size_t first_size;
    void *second;
    size_t second_size;
} netio_ring_bytes;

// Names an exposed region. Its bytes are the same on every host, so send them by any means. They
// hold a random key: whoever has them may use the region.
typedef struct netio_region_handle {
    uint8_t bytes[32];
} netio_region_handle;

// Bytes to send without copying: set either `region` or `ring`.
typedef struct netio_span {
    const struct netio_region *region;
    // Where they start in the region. For a ring it is what netio_ring_span set, or 0 for the
    // bytes that are next when the span is sent.
    size_t offset;
    size_t size;
    // They are this ring's next bytes, across its wrap if need be.
    const struct netio_ring *ring;
} netio_span;

// One message, which borrows its event. `data` has no particular alignment, but that of a
// message which is larger than a page, and in no slot, starts at a multiple of 4 KiB.
typedef struct netio_message {
    const void *data;
    size_t size;
    uint64_t tag;
    uint8_t status;
} netio_message;

// The tags from `first` to `last`, both included. {0, UINT64_MAX} is all of them.
typedef struct netio_tag_range {
    uint64_t first;
    uint64_t last;
} netio_tag_range;

// Something that happened. Fields that its kind does not have are 0 or NULL. Only the library
// makes one, and later versions add fields: pass the pointer on, never a copy.
typedef struct netio_event {
    netio_event_kind kind;
    // Why it failed, or NETIO_OK.
    netio_status error;
    // The same in words, or "".
    const char *error_message;
    const struct netio_peer *peer;
    // Names the link. No two links of a process have the same.
    uint64_t peer_id;
    const struct netio_message *messages;
    size_t message_count;
    const struct netio_totals *totals;
    uint64_t key;
    // False if the link ended before the peer confirmed the message.
    bool delivered;
    netio_mode mode;
    const struct netio_tag_range *tags;
    size_t tag_range_count;
    uint64_t request;
    uint64_t dropped;
    uint64_t run;
    uint64_t gap_ns;
    const char *address;
    // What starting the call gave, if the event is from netio_rpc_recv or netio_rpc_try_recv.
    uint64_t ticket;
    uint16_t remote_code;
    netio_outcome outcome;
    size_t offset;
    size_t size;
    uint64_t value;
    // In a group, the member. There, WRITABLE, CLOSED and LOST have this in place of `peer` and
    // `peer_id`, and RETURNED has NETIO_NO_RANK.
    uint32_t rank;
    uint64_t buffer_id;
    const struct netio_region_handle *handle;
    // Among destinations, the one that it is about. There, only CONNECTED has `peer`.
    const struct netio_address *destination;
    // At a destination's CLOSED or LOST: it follows its peer, and will start another link.
    bool reopening;
    uint64_t unconfirmed;
    uint64_t skipped;
    // The returned keys among the `skipped` events, and those of them that were not delivered.
    uint64_t skipped_keys;
    uint64_t skipped_undelivered_keys;
    const void *info;
    size_t info_size;
    bool late;
    // The publisher's reason if it aborted the run, or NULL.
    const char *aborted;
    const char *name;
    // At a publisher's CLOSED or LOST: the time for which that subscriber held it up.
    uint64_t held_up_ns;
    // A repeat has the same, so a writer can drop duplicates by it.
    uint64_t id;
    // A worker or builder may have seen it before.
    bool is_repeat;
    netio_cause cause;
    uint32_t source;
    // How many sources the run has.
    uint32_t source_count;
    // The sources that were silent or lost, and may have had a fragment.
    const uint32_t *missing;
    size_t missing_count;
    // At a PAGE: its one message lies in the slot of this number. See netio_slots.
    bool in_slot;
    size_t slot;
} netio_event;

// Takes an event, which is borrowed until this returns.
typedef void (*netio_event_fn)(void *user, const struct netio_event *event);

// Where an endpoint's events go: set either `on_event` or `inbox`. The library takes a copy.
typedef struct netio_handler {
    // Runs on the reactor's thread, perhaps before the call that opens the endpoint returns. It
    // may go on after the endpoint is freed, until its links have ended and `release` runs.
    netio_event_fn on_event;
    void *user;
    netio_release_fn release;
    const struct netio_inbox *inbox;
} netio_handler;

// Takes one address of a list, which is borrowed until this returns.
typedef void (*netio_address_fn)(void *user, const struct netio_address *address);

// One publisher in a directory.
typedef struct netio_entry {
    // The URL at which subscribers reach it.
    const char *address;
    // What it calls itself, or "".
    const char *name;
    const struct netio_tag_range *tags;
    size_t tag_range_count;
} netio_entry;

// Enters a publisher in place of any entry with its address, and sets the time after which the
// entry expires. It is called again after each quarter of that time.
typedef bool (*netio_announce_fn)(void *user, const struct netio_entry *entry, uint64_t *lease_ns);

// Removes the entry of a publisher that is closing.
typedef bool (*netio_withdraw_fn)(void *user, const struct netio_entry *entry);

// Takes one entry, which is borrowed until this returns.
typedef void (*netio_entry_fn)(void *user, const struct netio_entry *entry);

// Calls `add(listing, entry)`, now and on this thread, for each entry that has not expired.
typedef bool (*netio_list_fn)(void *user, netio_entry_fn add, void *listing);

// Payload bytes that have passed between us and one member, over all its links. It may grow.
typedef struct netio_traffic {
    // In messages that have left our pages.
    uint64_t submitted_bytes;
    // In those that the member has confirmed.
    uint64_t delivered_bytes;
    // In messages from the member.
    uint64_t received_bytes;
    // In our finished reads of its memory.
    uint64_t read_bytes;
    // In our finished writes to its memory.
    uint64_t written_bytes;
} netio_traffic;

// A publisher's state at one moment. It may grow.
typedef struct netio_publisher_status {
    // The run that has begun and not ended, if `in_run`.
    uint64_t run;
    bool in_run;
    // The time so far for which some required tag had no lossless subscriber.
    uint64_t waited_for_tags_ns;
} netio_publisher_status;

// One subscriber of a publisher. It may grow.
typedef struct netio_subscriber_status {
    // Its link, with its name and its counters.
    const struct netio_peer *peer;
    netio_mode mode;
    // Whether it is holding up the publisher now, and for how long it has been.
    bool holding_up;
    uint64_t holding_up_ns;
    // The time for which it has held up the publisher in all.
    uint64_t held_up_ns;
} netio_subscriber_status;

// Takes one subscriber, which is borrowed until this returns.
typedef void (*netio_subscriber_fn)(void *user, const struct netio_subscriber_status *subscriber);

// Takes one range of a set, which is borrowed until this returns.
typedef void (*netio_range_fn)(void *user, const struct netio_tag_range *range);

// What a client asks. Later versions add fields.
typedef struct netio_call {
    const void *data;
    size_t size;
    const struct netio_peer *peer;
    uint16_t method;
    // The caller expects no answer, and any is ignored.
    bool one_way;
} netio_call;

// Takes a call. Both pointers, and the call's data, are borrowed until this returns.
typedef void (*netio_call_fn)(void *user,
                              const struct netio_call *call,
                              struct netio_responder *responder);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Frees a string that a call gave as `char *`. Its length must not have been changed.
netio_status netio_string_free(char *string);

// The message of this thread's last failed call: the operation, the address, the cause and, if
// known, the remedy. It is never NULL, and lasts until the thread's next failure.
const char *netio_last_error(void);

// The server's own code, if this thread's last failed call gave NETIO_REMOTE. Otherwise 0.
uint16_t netio_last_remote_code(void);

// A few words for a netio_status, such as "timed out". They are never NULL, and last for ever.
const char *netio_status_text(int32_t status);

// The version of the library that is loaded, such as "0.1.0".
const char *netio_version(void);

// Parses `url`. It waits for the look-up of a host name, so that two spellings of one place are
// equal, and fails if the name is unknown.
netio_status netio_address_parse(const char *url, struct netio_address **out);

// Parses `url` and never waits, so callbacks may use it. A host name is left for the link to look
// up, and the address equals only one with the same name.
netio_status netio_address_unresolved(const char *url, struct netio_address **out);

// Makes a handle of your own from a borrowed one.
netio_status netio_address_keep(const struct netio_address *address, struct netio_address **out);

// Whether the two name one destination.
netio_status netio_address_equal(const struct netio_address *address,
                                 const struct netio_address *other,
                                 bool *out);

// The address as a URL. Free with netio_string_free.
netio_status netio_address_url(const struct netio_address *address, char **out);

// Frees an address.
netio_status netio_address_free(struct netio_address *address);

// Makes the default settings.
netio_status netio_config_new(struct netio_config **out);

// Changes one setting, as in ("page_size", "64KiB"), ("peer_timeout", "1.5s"), ("wait", "spin")
// or ("count_tags", "true"). Ranges are checked when a reactor is made.
netio_status netio_config_set(struct netio_config *config, const char *name, const char *value);

// Applies a TOML file, as the netio command does for --config, and reads the key file that it
// names. Settings that it leaves out stay as they are. A failure changes nothing.
netio_status netio_config_load(struct netio_config *config, const char *path);

// Admits and reaches only peers that hold this secret, of 16 or more random bytes. Data is
// neither encrypted nor signed.
netio_status netio_config_set_key(struct netio_config *config, const void *key, size_t size);

// Frees settings. A reactor has its own copy.
netio_status netio_config_free(struct netio_config *config);

// As netio_config_set_key, with the secret from a file, which is read as the netio command does.
netio_status netio_config_set_key_file(struct netio_config *config, const char *path);

// Reads the reactor's counts. `size` is `sizeof *out`.
netio_status netio_reactor_get_counters(const struct netio_reactor *reactor,
                                        struct netio_counters *out,
                                        size_t size);

// All of the reactor's counts, as Prometheus text. Free with netio_string_free.
netio_status netio_reactor_metrics(const struct netio_reactor *reactor, char **out);

// Calls `visit`, now and on this thread, with each open link, oldest first.
netio_status netio_reactor_each_peer(const struct netio_reactor *reactor,
                                     netio_peer_fn visit,
                                     void *user);

// Reads a link's counts, as of the reactor's last look at it. `size` is `sizeof *out`.
netio_status netio_peer_get_counters(const struct netio_peer *peer,
                                     struct netio_peer_counters *out,
                                     size_t size);

// Reads a link's final counts, or fails with NETIO_EMPTY before its end. `size` is `sizeof *out`.
netio_status netio_peer_get_totals(const struct netio_peer *peer,
                                   struct netio_totals *out,
                                   size_t size);

// Calls `visit`, now and on this thread, with the counts of each of the link's tags, in order.
// There are none without the setting count_tags.
netio_status netio_peer_each_tag(const struct netio_peer *peer,
                                 void (*visit)(void *user, const struct netio_tag_counters *counters),
                                 void *user);

// Reads the ledger of a dispatcher. `size` is `sizeof *out`.
netio_status netio_ledger_get_work_counts(const struct netio_ledger *ledger,
                                          struct netio_work_counts *out,
                                          size_t size);

// Reads the ledger of a coordinator. `size` is `sizeof *out`.
netio_status netio_ledger_get_event_counts(const struct netio_ledger *ledger,
                                           struct netio_event_counts *out,
                                           size_t size);

// Reads the ledger of a source. `size` is `sizeof *out`.
netio_status netio_ledger_get_source_counts(const struct netio_ledger *ledger,
                                            struct netio_source_counts *out,
                                            size_t size);

// Adds a ledger's counts, with the address of its endpoint.
netio_status netio_report_add_ledger(struct netio_report *report,
                                     const struct netio_ledger *ledger);

// Frees a ledger.
netio_status netio_ledger_free(struct netio_ledger *ledger);

// Passes the process's log, up to a netio_log_level, to `write`. The log is off at the start.
// `write` may be NULL with NETIO_LOG_OFF. When this returns, the earlier function is not running
// and will not run again.
netio_status netio_set_log(int32_t level, netio_log_fn write, void *user);

// Makes options that change nothing.
netio_status netio_options_new(struct netio_options **out);

// Sets one option, written as for netio_config_set. It is checked when an endpoint is opened.
netio_status netio_options_set(struct netio_options *options, const char *name, const char *value);

// Frees options. An endpoint has its own copy.
netio_status netio_options_free(struct netio_options *options);

// Makes a handle of your own from a borrowed one.
netio_status netio_peer_keep(const struct netio_peer *peer, struct netio_peer **out);

// The number that the link's events have as `peer_id`.
netio_status netio_peer_id(const struct netio_peer *peer, uint64_t *out);

// The address that we reached out to, or that the peer first reached us from. Free with
// netio_string_free.
netio_status netio_peer_address(const struct netio_peer *peer, char **out);

// NETIO_OK while the link is open. Otherwise NETIO_NOT_CONNECTED, NETIO_CLOSED, or the error
// with which it was lost.
netio_status netio_peer_status(const struct netio_peer *peer);

// The largest message that the two ends agreed. Fails with NETIO_NOT_CONNECTED before they have.
netio_status netio_peer_max_message(const struct netio_peer *peer, size_t *out);

// Waits until the link is ready for messages.
netio_status netio_peer_wait_connected(const struct netio_peer *peer, uint64_t timeout_ns);

// Starts to close the link, in both directions, and returns at once. What was accepted drains,
// and NETIO_EVENT_CLOSED or NETIO_EVENT_LOST follows within the timeout.
netio_status netio_peer_start_close(const struct netio_peer *peer, uint64_t timeout_ns);

// Closes the link and waits for its end. NETIO_OK means that everything was delivered. Either
// way, netio_peer_get_totals then has the counts.
netio_status netio_peer_close(const struct netio_peer *peer, uint64_t timeout_ns);

// Frees a handle from netio_peer_keep.
netio_status netio_peer_free(struct netio_peer *peer);

// The setting `name` of the other end, with odd characters escaped. It is "" if there is none,
// and until the link is up. Free with netio_string_free.
netio_status netio_peer_name(const struct netio_peer *peer, char **out);

// Starts a reactor on a thread of its own, which blocks the program's signals. `config` may be
// NULL for the defaults.
netio_status netio_reactor_start(const struct netio_config *config, struct netio_reactor **out);

// Makes a reactor that belongs to the calling thread. Nothing moves, heartbeats included, unless
// that thread polls, runs or drives it. Free it before that thread ends, as no other can.
// `config` may be NULL for the defaults.
netio_status netio_reactor_new(const struct netio_config *config, struct netio_reactor **out);

// Does what is ready, waiting up to the timeout for something to be. `worked`, which may be NULL,
// says whether anything was. Only for the thread that called netio_reactor_new.
netio_status netio_reactor_poll(const struct netio_reactor *reactor,
                                uint64_t timeout_ns,
                                bool *worked);

// Polls until netio_reactor_stop. Only for the thread that called netio_reactor_new.
netio_status netio_reactor_run(const struct netio_reactor *reactor);

// The descriptor for another event loop to watch. It stays the reactor's, and closes at the
// shutdown. Only for the thread that called netio_reactor_new.
netio_status netio_reactor_fd(const struct netio_reactor *reactor, int *out);

// Call this whenever the descriptor is readable. It never blocks, and either kind of triggering
// works. Only for the thread that called netio_reactor_new.
netio_status netio_reactor_drive(const struct netio_reactor *reactor);

// Makes netio_reactor_run return. A reactor on its own thread then shuts down.
netio_status netio_reactor_stop(const struct netio_reactor *reactor);

// Closes every link, and waits until they have drained or the timeout has passed. No callback
// runs afterwards. NETIO_PEER_LOST means that some link did not end cleanly. Not for callbacks,
// and after netio_reactor_new only for that thread.
netio_status netio_reactor_shutdown(const struct netio_reactor *reactor, uint64_t timeout_ns);

// Shuts the reactor down within close_timeout, if that has not been done, and frees it. Where
// netio_reactor_shutdown may not be called, this fails and the reactor lives on. In a forked child
// it does nothing.
netio_status netio_reactor_free(struct netio_reactor *reactor);

// Reads what netio_reactor_metrics gives.
netio_status netio_report_new(const struct netio_reactor *reactor, struct netio_report **out);

// The report as Prometheus text, once. Free with netio_string_free.
netio_status netio_report_render(struct netio_report *report, char **out);

// Frees a report.
netio_status netio_report_free(struct netio_report *report);

// Reads a link's room, for monitoring: it is promised to no sender. `size` is `sizeof *out`.
netio_status netio_peer_get_room(const struct netio_peer *peer,
                                 struct netio_room *out,
                                 size_t size);

// Has the link give NETIO_EVENT_ROOM_LOW when its free buffers have fallen to `low`, and then
// NETIO_EVENT_ROOM_RESTORED when they have risen to `high`, which is greater. Two zeroes end that.
netio_status netio_peer_set_room_threshold(const struct netio_peer *peer, size_t low, size_t high);

// Runs `callback` once, after the delay.
netio_status netio_watch_after(const struct netio_reactor *reactor,
                               uint64_t delay_ns,
                               netio_watch_fn callback,
                               void *user,
                               netio_release_fn release,
                               struct netio_watch **out);

// Runs `callback` once each period. Missed ticks are skipped.
netio_status netio_watch_every(const struct netio_reactor *reactor,
                               uint64_t period_ns,
                               netio_watch_fn callback,
                               void *user,
                               netio_release_fn release,
                               struct netio_watch **out);

// Runs `callback` when `fd`, which stays yours, becomes readable. This is edge-triggered, so the
// callback should read until it would block.
netio_status netio_watch_fd(const struct netio_reactor *reactor,
                            int fd,
                            netio_watch_fn callback,
                            void *user,
                            netio_release_fn release,
                            struct netio_watch **out);

// Cancels and frees a watch. On another thread than the reactor's, a call that has begun may
// still be running, until `release`.
netio_status netio_watch_free(struct netio_watch *watch);

// Splits off the half that fills the ring. From then on this call, netio_ring_space and
// netio_ring_fill give NETIO_IN_USE.
netio_status netio_ring_producer_new(struct netio_ring *ring, struct netio_ring_producer **out);

// As netio_ring_space.
netio_status netio_ring_producer_space(struct netio_ring_producer *producer,
                                       struct netio_ring_bytes *out);

// As netio_ring_fill.
netio_status netio_ring_producer_fill(struct netio_ring_producer *producer, size_t size);

// As netio_ring_filled.
netio_status netio_ring_producer_filled(const struct netio_ring_producer *producer, uint64_t *out);

// As netio_ring_released. It moves as sends end, whatever the ring's thread is doing.
netio_status netio_ring_producer_released(struct netio_ring_producer *producer, uint64_t *out);

// Frees a producer. The ring can still send what has been filled.
netio_status netio_ring_producer_free(struct netio_ring_producer *producer);

// Maps `size` bytes of zeroes.
netio_status netio_region_new(size_t size, struct netio_region **out);

// Allocates `size` bytes of zeroes that shm:// lends to receivers with no copy, when a message is
// one span of 4 KiB or more with no header. Its key returns once the receiver has freed the page or
// has died. On other schemes this is an ordinary region.
netio_status netio_region_shared(size_t size, struct netio_region **out);

// Wraps memory of your own, such as a driver's DMA buffer. It must stay readable and writable
// until `release` runs, which is after the region is freed and its last send is over.
netio_status netio_region_wrap(void *data,
                               size_t size,
                               void *user,
                               netio_release_fn release,
                               struct netio_region **out);

// The region's first byte.
netio_status netio_region_data(const struct netio_region *region, void **out);

// The region's size in bytes.
netio_status netio_region_size(const struct netio_region *region, size_t *out);

// Whether any send from the region is outstanding. A view is always lent.
netio_status netio_region_is_lent(const struct netio_region *region, bool *out);

// Keeps the first `at` bytes of a region that is not lent, and gives the rest as a region that is
// lent separately. The parts share one registration.
netio_status netio_region_split(struct netio_region *region, size_t at, struct netio_region **out);

// Undoes netio_region_split: `region` takes over the bytes of `next`, which start where its own
// end. `next` is left empty, and must still be freed. Fails, and changes neither, if they are not
// such neighbours or if one is lent.
netio_status netio_region_join(struct netio_region *region, struct netio_region *next);

// Registers a region with the reactor's open backends, so that a refusal shows now. Otherwise it
// is registered at its first send, and a refusal ends that link.
netio_status netio_region_register(const struct netio_region *region,
                                   const struct netio_reactor *reactor);

// As netio_region_register, but fails with NETIO_REGISTRATION if a card cannot pin this kind of
// memory. The region can still be sent then, but each send copies it.
netio_status netio_region_register_zero_copy(const struct netio_region *region,
                                             const struct netio_reactor *reactor);

// Frees a region. Its memory stays until its sends are over.
netio_status netio_region_free(struct netio_region *region);

// Copies a handle out of a message, or fails if those bytes are not one. Only the owner can tell
// whether it is still good.
netio_status netio_region_handle_parse(const void *data,
                                       size_t size,
                                       struct netio_region_handle *out);

// The size of the region that a handle names.
netio_status netio_region_handle_size(const struct netio_region_handle *handle, uint64_t *out);

// What the region's owner allows.
netio_status netio_region_handle_access(const struct netio_region_handle *handle,
                                        netio_access *out);

// Makes an empty ring of a region that is not lent. It takes the region over, even if it fails:
// do not use or free that handle again.
netio_status netio_ring_new(struct netio_region *region, struct netio_ring **out);

// The size of the ring's region.
netio_status netio_ring_capacity(const struct netio_ring *ring, size_t *out);

// The bytes that may be written now, for a producer that is not a card.
netio_status netio_ring_space(struct netio_ring *ring, struct netio_ring_bytes *out);

// Says that `size` more bytes have been written. Fails if they were not free.
netio_status netio_ring_fill(struct netio_ring *ring, size_t size);

// The next `size` bytes, only to read. To send them, use netio_ring_span. They stay
// next until netio_ring_advance. Fails if they are not filled.
netio_status netio_ring_peek(const struct netio_ring *ring,
                             size_t size,
                             struct netio_ring_bytes *out);

// Copies to `data` the `size` bytes that start `skip` bytes behind the next, such as a header that
// may lie across the wrap. Fails if they are not filled.
netio_status netio_ring_peek_into(const struct netio_ring *ring,
                                  size_t skip,
                                  void *data,
                                  size_t size);

// The bytes between two positions as two views, to send or to expose for reading: `first` before
// the wrap, and `second`, often empty, after it. Fails unless they are filled and not released.
// Nothing from `start` on is released until both views are freed and their sends are over.
netio_status netio_ring_keep(struct netio_ring *ring,
                             uint64_t start,
                             uint64_t end,
                             struct netio_region **first,
                             struct netio_region **second);

// Moves past `size` bytes, which are released once their sends, and all before, are over. Fails
// if they are not filled.
netio_status netio_ring_advance(struct netio_ring *ring, size_t size);

// Where the written bytes end.
netio_status netio_ring_filled(const struct netio_ring *ring, uint64_t *out);

// Where the next bytes start.
netio_status netio_ring_taken(const struct netio_ring *ring, uint64_t *out);

// Where the bytes end that every receiver has finished with: the number to write to the card.
netio_status netio_ring_released(struct netio_ring *ring, uint64_t *out);

// Calls `visit`, on this thread, with each peer of the reactor that holds the ring's oldest bytes
// and so keeps the release position where it is. This waits for the reactor's next turn.
netio_status netio_ring_each_holder(struct netio_ring *ring,
                                    const struct netio_reactor *reactor,
                                    netio_peer_fn visit,
                                    void *user);

// Frees a ring. Its memory stays until its sends are over.
netio_status netio_ring_free(struct netio_ring *ring);

// Cuts a region that is not lent into slots of `slot_size` bytes, for messages of `least_size`
// bytes or more. Smaller messages, and those that are too large for a slot, arrive in netio's
// memory. It takes the region over, even if it fails: do not use or free that handle again.
netio_status netio_slots_new(struct netio_region *region,
                             size_t slot_size,
                             size_t least_size,
                             struct netio_slots **out);

// Has the endpoint receive into `slots`. Several endpoints may share them.
netio_status netio_options_set_slots(struct netio_options *options,
                                     const struct netio_slots *slots);

// The number of slots.
netio_status netio_slots_count(const struct netio_slots *slots, size_t *out);

// How many slots hold no message, nor the start of one.
netio_status netio_slots_free_count(const struct netio_slots *slots, size_t *out);

// Frees the handle. The region stays until its options, endpoints and messages have gone too.
netio_status netio_slots_free(struct netio_slots *slots);

// A span of the ring's next `size` bytes. Sending it after netio_ring_advance has moved the ring
// on fails with NETIO_INVALID_INPUT, as it does if the bytes are not filled.
netio_status netio_ring_span(const struct netio_ring *ring, size_t size, struct netio_span *out);

// A view: the span's bytes as a region that may only be read, sent or exposed for reading. Their own
// region, ring or event treats the view like a send, until it is freed. Fails across a ring's wrap.
netio_status netio_region_view(const struct netio_span *span,
                               struct netio_region **out);

// A span of `size` bytes from `offset` on, in `messages[index]` of a NETIO_EVENT_PAGE. Use it in any
// zero-copy send, publish or call while the event lives. The page then stays, and counts as kept,
// until those sends are over, although the event may be freed at once.
netio_status netio_event_span(const struct netio_event *event,
                              size_t index,
                              size_t offset,
                              size_t size,
                              struct netio_span *out);

// Makes an inbox, to name in a netio_handler. A page counts as delivered when it is taken.
netio_status netio_inbox_new(const struct netio_reactor *reactor, struct netio_inbox **out);

// Takes the next event, or fails with NETIO_EMPTY.
netio_status netio_inbox_try_recv(const struct netio_inbox *inbox, struct netio_event **out);

// Waits for the next event, or fails with NETIO_TIMED_OUT. An inbox outlasts its endpoints.
netio_status netio_inbox_recv(const struct netio_inbox *inbox,
                              uint64_t timeout_ns,
                              struct netio_event **out);

// Frees an inbox. A link whose page can no longer be taken ends, so that its sender knows.
netio_status netio_inbox_free(struct netio_inbox *inbox);

// A descriptor for poll or epoll, level- or edge-triggered. When it is readable, call the queue's
// try_recv until that gives NETIO_EMPTY. Do not read or close it: it is the queue's. It stays
// readable once the queue is finished, which an inbox never is.
netio_status netio_inbox_fd(const struct netio_inbox *inbox, int *out);

// Takes the result, or fails with NETIO_EMPTY if it has not come or has been taken.
netio_status netio_pending_try_recv(struct netio_pending *pending, struct netio_event **out);

// Waits for the result. After NETIO_TIMED_OUT the operation goes on, and this may be called again.
// The error of an operation that failed is in the event.
netio_status netio_pending_recv(struct netio_pending *pending,
                                uint64_t timeout_ns,
                                struct netio_event **out);

// Passes the result to the `on_event` of `handler`, unless it has been taken. If the reactor has
// shut down, that runs at once, on this thread. It takes `pending` over, even if it fails.
netio_status netio_pending_then(struct netio_pending *pending, const struct netio_handler *handler);

// Frees the handle, and any result that was not taken. The operation goes on.
netio_status netio_pending_free(struct netio_pending *pending);

// Takes the region out of the NETIO_EVENT_FINISHED of a read or a revocation, once. Otherwise it
// is freed with the event.
netio_status netio_event_take_region(const struct netio_event *event, struct netio_region **out);

// Keeps an event, with its messages, beyond its callback: on any thread, for as long as you like.
// Nothing is copied. A peer whose pages are all kept waits, and no other does.
netio_status netio_event_keep(const struct netio_event *event, struct netio_event **out);

// Frees an event that was received or kept.
netio_status netio_event_free(struct netio_event *event);

// Reads "all", or a list such as "1,5-9,0x1f", into the fewest ranges, and gives their number. A
// `capacity` of one more than the commas is always enough, and too little gives NETIO_TOO_LARGE.
netio_status netio_tags_parse(const char *text,
                              struct netio_tag_range *ranges,
                              size_t capacity,
                              size_t *out);

// The destination at `address`, to keep, or NETIO_NOT_OPEN.
netio_status netio_destinations_get(const struct netio_destinations *destinations,
                                    const struct netio_address *address,
                                    struct netio_destination **out);

// The link that is open or being opened, or NETIO_NOT_CONNECTED. Free with netio_peer_free.
netio_status netio_destination_peer(struct netio_destination *destination, struct netio_peer **out);

// As netio_try_send. Between two links of a destination that follows its peer, it gives
// NETIO_NOT_CONNECTED.
netio_status netio_destination_try_send(struct netio_destination *destination,
                                        uint64_t tag,
                                        uint8_t status,
                                        const void *data,
                                        size_t size);

// As netio_destination_try_send, but waits up to the timeout for the peer and for room.
netio_status netio_destination_send(struct netio_destination *destination,
                                    uint64_t tag,
                                    uint8_t status,
                                    const void *data,
                                    size_t size,
                                    uint64_t timeout_ns);

// As netio_try_send_spans, and refused as netio_destination_try_send is.
netio_status netio_destination_try_send_spans(struct netio_destination *destination,
                                              uint64_t tag,
                                              uint8_t status,
                                              const void *header,
                                              size_t header_size,
                                              const struct netio_span *spans,
                                              size_t span_count,
                                              uint64_t key);

// As netio_destination_try_send_spans, but waits up to the timeout for the peer and for room.
netio_status netio_destination_send_spans(struct netio_destination *destination,
                                          uint64_t tag,
                                          uint8_t status,
                                          const void *header,
                                          size_t header_size,
                                          const struct netio_span *spans,
                                          size_t span_count,
                                          uint64_t key,
                                          uint64_t timeout_ns);

// As netio_destinations_flush.
netio_status netio_destination_flush(struct netio_destination *destination);

// As netio_sender_get_room.
netio_status netio_destination_get_room(struct netio_destination *destination,
                                        struct netio_room *out,
                                        size_t size);

// Frees the handle. The destination stays open.
netio_status netio_destination_free(struct netio_destination *destination);

// Makes an empty table. The events go to the `on_event` of `handler`. If that is NULL, they wait
// for netio_destinations_recv.
netio_status netio_destinations_new(const struct netio_reactor *reactor,
                                    const struct netio_handler *handler,
                                    struct netio_destinations **out);

// Gives a callback its own handle of the table that `event` came from. It does not keep the
// destinations open, and stays valid after the first handle has been freed.
netio_status netio_event_destinations(const struct netio_event *event,
                                      struct netio_destinations **out);

// Starts a link to the listener at `address`, which need not be there yet. NETIO_EVENT_CONNECTED
// or NETIO_EVENT_REFUSED follows. An address that is open already gives NETIO_ADDRESS_IN_USE.
// Besides link settings, the options are:
//   mode                 "buffered", "zero-copy" or, by default, "both"
//   follow               "true" starts a new link whenever one ends or fails to come up
//   room_low, room_high  as for netio_peer_set_room_threshold
netio_status netio_destinations_open(const struct netio_destinations *destinations,
                                     const struct netio_address *address,
                                     const struct netio_options *options);

// Calls `visit`, now and on this thread, with each address that has been opened and not closed.
netio_status netio_destinations_each_address(const struct netio_destinations *destinations,
                                             netio_address_fn visit,
                                             void *user);

// As netio_try_send. An address that is not open gives NETIO_NOT_OPEN, and a send that its mode
// rules out NETIO_INVALID_INPUT.
netio_status netio_destinations_try_send(const struct netio_destinations *destinations,
                                         const struct netio_address *address,
                                         uint64_t tag,
                                         uint8_t status,
                                         const void *data,
                                         size_t size);

// As netio_destinations_try_send, but waits up to the timeout for the peer and for room.
netio_status netio_destinations_send(const struct netio_destinations *destinations,
                                     const struct netio_address *address,
                                     uint64_t tag,
                                     uint8_t status,
                                     const void *data,
                                     size_t size,
                                     uint64_t timeout_ns);

// As netio_try_send_spans, and refused as netio_destinations_try_send is.
netio_status netio_destinations_try_send_spans(const struct netio_destinations *destinations,
                                               const struct netio_address *address,
                                               uint64_t tag,
                                               uint8_t status,
                                               const void *header,
                                               size_t header_size,
                                               const struct netio_span *spans,
                                               size_t span_count,
                                               uint64_t key);

// As netio_destinations_try_send_spans, but waits up to the timeout for the peer and for room.
netio_status netio_destinations_send_spans(const struct netio_destinations *destinations,
                                           const struct netio_address *address,
                                           uint64_t tag,
                                           uint8_t status,
                                           const void *header,
                                           size_t header_size,
                                           const struct netio_span *spans,
                                           size_t span_count,
                                           uint64_t key,
                                           uint64_t timeout_ns);

// Sends what the destination has accepted from any thread, without waiting for pages to fill.
netio_status netio_destinations_flush(const struct netio_destinations *destinations,
                                      const struct netio_address *address);

// As netio_sender_get_room. The promise is to the calling thread.
netio_status netio_destinations_get_room(const struct netio_destinations *destinations,
                                         const struct netio_address *address,
                                         struct netio_room *out,
                                         size_t size);

// Takes `address` out of the table, and returns at once. What was accepted drains, and
// NETIO_EVENT_CLOSED or NETIO_EVENT_LOST follows within the timeout, unless it has come already.
netio_status netio_destinations_start_close(const struct netio_destinations *destinations,
                                            const struct netio_address *address,
                                            uint64_t timeout_ns);

// As netio_destinations_start_close, and waits for the end. NETIO_OK means that everything was
// delivered, and `out` then has the sum of the destination's links. After a failure the events have
// the counts. `size` is `sizeof *out`.
netio_status netio_destinations_close(const struct netio_destinations *destinations,
                                      const struct netio_address *address,
                                      uint64_t timeout_ns,
                                      struct netio_totals *out,
                                      size_t size);

// Takes the next event, or fails with NETIO_EMPTY.
netio_status netio_destinations_try_recv(const struct netio_destinations *destinations,
                                         struct netio_event **out);

// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
// no more.
netio_status netio_destinations_recv(const struct netio_destinations *destinations,
                                     uint64_t timeout_ns,
                                     struct netio_event **out);

// A descriptor to watch, as described at netio_inbox_fd.
netio_status netio_destinations_fd(const struct netio_destinations *destinations, int *out);

// Whether every event has been taken, and there can be no more.
netio_status netio_destinations_is_finished(const struct netio_destinations *destinations,
                                            bool *out);

// Frees a handle. If it is from netio_destinations_new, every destination drains and closes.
netio_status netio_destinations_free(struct netio_destinations *destinations);

// Listens at `url`, such as "tcp://127.0.0.1:7000". `handler` takes the events of every peer.
netio_status netio_listen(const struct netio_reactor *reactor,
                          const char *url,
                          const struct netio_handler *handler,
                          struct netio_listener **out);

// As netio_listen, with link settings for every peer.
netio_status netio_listen_with(const struct netio_reactor *reactor,
                               const char *url,
                               const struct netio_options *options,
                               const struct netio_handler *handler,
                               struct netio_listener **out);

// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
netio_status netio_listener_address(const struct netio_listener *listener, char **out);

// Admits no more peers, starts to close every link, and returns at once. Each link ends in its
// event within the timeout, and then the port is free.
netio_status netio_listener_start_close(const struct netio_listener *listener, uint64_t timeout_ns);

// As netio_listener_start_close, and waits until the port is free.
netio_status netio_listener_close(const struct netio_listener *listener, uint64_t timeout_ns);

// Frees a listener. Links that are still open drain for up to close_timeout.
netio_status netio_listener_free(struct netio_listener *listener);

// Listens at `url`, and queues the events. A page counts as delivered when it is taken.
netio_status netio_receiver_open(const struct netio_reactor *reactor,
                                 const char *url,
                                 struct netio_receiver **out);

// As netio_receiver_open, with link settings for every peer.
netio_status netio_receiver_open_with(const struct netio_reactor *reactor,
                                      const char *url,
                                      const struct netio_options *options,
                                      struct netio_receiver **out);

// The receiver's listener, for its address, or to close it while events are still being taken.
netio_status netio_receiver_listener(const struct netio_receiver *receiver,
                                     const struct netio_listener **out);

// Takes the next event, or fails with NETIO_EMPTY.
netio_status netio_receiver_try_recv(const struct netio_receiver *receiver,
                                     struct netio_event **out);

// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
// no more.
netio_status netio_receiver_recv(const struct netio_receiver *receiver,
                                 uint64_t timeout_ns,
                                 struct netio_event **out);

// Frees a receiver. The senders of pages that were not taken learn that those are unconfirmed.
netio_status netio_receiver_free(struct netio_receiver *receiver);

// A descriptor to watch, as described at netio_inbox_fd.
netio_status netio_receiver_fd(const struct netio_receiver *receiver, int *out);

// Whether every event has been taken, and there can be no more.
netio_status netio_receiver_is_finished(const struct netio_receiver *receiver, bool *out);

// Starts a link that only sends, and has no events, to the listener at `url`. That need not be
// there yet.
netio_status netio_sender_open(const struct netio_reactor *reactor,
                               const char *url,
                               struct netio_sender **out);

// As netio_sender_open, with link settings.
netio_status netio_sender_open_with(const struct netio_reactor *reactor,
                                    const char *url,
                                    const struct netio_options *options,
                                    struct netio_sender **out);

// Starts a two-way link to the listener at `url`, which need not be there yet. `handler` takes
// the link's events, its returned keys, and the messages that come back.
netio_status netio_connect(const struct netio_reactor *reactor,
                           const char *url,
                           const struct netio_handler *handler,
                           struct netio_sender **out);

// As netio_connect, with link settings.
netio_status netio_connect_with(const struct netio_reactor *reactor,
                                const char *url,
                                const struct netio_options *options,
                                const struct netio_handler *handler,
                                struct netio_sender **out);

// Makes a sender on a link that exists: to reply, or for another thread. It sets a page aside,
// so keep it for reuse.
netio_status netio_peer_sender(const struct netio_peer *peer, struct netio_sender **out);

// The other end: to wait for it, to close the link, or for counts. It lasts as long as the
// sender. Ask on the thread that uses the sender; any thread may use the answer.
netio_status netio_sender_peer(struct netio_sender *sender, const struct netio_peer **out);

// Copies a message in, or says at once why not: NETIO_FULL, NETIO_NOT_CONNECTED, NETIO_CLOSED or
// NETIO_TOO_LARGE. Its page leaves when full, on a flush, or after flush_interval.
netio_status netio_try_send(struct netio_sender *sender,
                            uint64_t tag,
                            uint8_t status,
                            const void *data,
                            size_t size);

// As netio_try_send, but waits up to the timeout for the peer and for room.
netio_status netio_send(struct netio_sender *sender,
                        uint64_t tag,
                        uint8_t status,
                        const void *data,
                        size_t size,
                        uint64_t timeout_ns);

// Sends one message made of `header`, which is copied and fits a page, and then `spans`. It is
// refused as netio_try_send is. If it is accepted, the spans' bytes must not change until `key`
// comes back in NETIO_EVENT_RETURNED.
netio_status netio_try_send_spans(struct netio_sender *sender,
                                  uint64_t tag,
                                  uint8_t status,
                                  const void *header,
                                  size_t header_size,
                                  const struct netio_span *spans,
                                  size_t span_count,
                                  uint64_t key);

// As netio_try_send_spans, but waits up to the timeout for the peer and for room.
netio_status netio_send_spans(struct netio_sender *sender,
                              uint64_t tag,
                              uint8_t status,
                              const void *header,
                              size_t header_size,
                              const struct netio_span *spans,
                              size_t span_count,
                              uint64_t key,
                              uint64_t timeout_ns);

// Reserves `size` bytes, with no particular alignment, for a message that is written in place.
// It is refused as netio_try_send is. The sender then only commits or cancels.
netio_status netio_sender_try_reserve(struct netio_sender *sender, size_t size, void **out);

// Reserves a whole page, for a message whose length is not known yet, and gives its `size`.
netio_status netio_sender_try_reserve_page(struct netio_sender *sender, size_t *size, void **out);

// Sends the first `size` bytes of the reservation. If that is more than was reserved, the call
// fails and the reservation stays open.
netio_status netio_sender_commit(struct netio_sender *sender,
                                 uint64_t tag,
                                 uint8_t status,
                                 size_t size);

// Gives the reservation back, if there is one.
netio_status netio_sender_cancel(struct netio_sender *sender);

// After NETIO_FULL or NETIO_NOT_CONNECTED, waits until another try is worthwhile.
netio_status netio_sender_wait_writable(struct netio_sender *sender, uint64_t timeout_ns);

// Sends what has been accepted without waiting for the page to fill. Returns at once.
netio_status netio_sender_flush(struct netio_sender *sender);

// As netio_peer_close, for the sender's link.
netio_status netio_sender_close(struct netio_sender *sender, uint64_t timeout_ns);

// Frees a sender. Freeing the last one of a link that we started closes the link, which drains
// for up to close_timeout.
netio_status netio_sender_free(struct netio_sender *sender);

// Reads the link's room, which is a promise to this sender: its next `buffers` messages of up to a
// page each, or one of up to `bytes`, do not get NETIO_FULL. `size` is `sizeof *out`.
netio_status netio_sender_get_room(struct netio_sender *sender,
                                   struct netio_room *out,
                                   size_t size);

// Joins the run of the coordinator at `url`, which need not be there yet.
// Besides link settings, the options are:
//   depth        the most ranges that it holds
//   fetch_bytes  the most that it has asked for and not yet received
//   timeout      how long it waits for a source that does not answer
netio_status netio_builder_open(const struct netio_reactor *reactor,
                                const char *url,
                                const struct netio_options *options,
                                struct netio_builder **out);

// The link with its coordinator. It lasts as long as the builder.
netio_status netio_builder_peer(const struct netio_builder *builder, const struct netio_peer **out);

// Takes the next event, or fails with NETIO_EMPTY.
netio_status netio_builder_try_recv(const struct netio_builder *builder, struct netio_event **out);

// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
// no more.
netio_status netio_builder_recv(const struct netio_builder *builder,
                                uint64_t timeout_ns,
                                struct netio_event **out);

// A descriptor to watch, as described at netio_inbox_fd.
netio_status netio_builder_fd(const struct netio_builder *builder, int *out);

// Whether every event has been taken, and there can be no more.
netio_status netio_builder_is_finished(const struct netio_builder *builder, bool *out);

// Leaves, and returns at once. Events that have not been taken go to others, not as repeats. The
// link closes when those that were taken are settled, or after the timeout.
netio_status netio_builder_start_close(const struct netio_builder *builder, uint64_t timeout_ns);

// As netio_builder_start_close, and waits for the end. NETIO_OK means that the
// coordinator has had an outcome for all that was taken.
netio_status netio_builder_close(const struct netio_builder *builder, uint64_t timeout_ns);

// Frees the handle, which starts a close with close_timeout.
netio_status netio_builder_free(struct netio_builder *builder);

// Listens at `url` for a run with so many `sources`, which are numbered from 0. `handler` may
// be NULL. A builder's events are CONNECTED, and then CLOSED or LOST.
// Besides link settings, the options are:
//   timeout                    how long the run waits for a silent source
//   range_events, range_bytes  the limits of one range
//   attempts                   how often an event is tried before NETIO_EVENT_FAILED
//   deadline                   how long a builder may hold a range before it goes to another
netio_status netio_coordinator_open(const struct netio_reactor *reactor,
                                    const char *url,
                                    uint32_t sources,
                                    const struct netio_options *options,
                                    const struct netio_handler *handler,
                                    struct netio_coordinator **out);

// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
netio_status netio_coordinator_address(const struct netio_coordinator *coordinator, char **out);

// Makes a handle that reads its counts on any thread.
netio_status netio_coordinator_ledger(const struct netio_coordinator *coordinator,
                                      struct netio_ledger **out);

// Reads the counts. `size` is `sizeof *out`.
netio_status netio_coordinator_get_counts(const struct netio_coordinator *coordinator,
                                          struct netio_event_counts *out,
                                          size_t size);

// Waits until there are at least `count` builders.
netio_status netio_coordinator_wait_builders(const struct netio_coordinator *coordinator,
                                             size_t count,
                                             uint64_t timeout_ns);

// Gives the run the timeout to end, after which the links close anyway. Returns at once, and
// NETIO_EVENT_ENDED follows.
netio_status netio_coordinator_start_close(const struct netio_coordinator *coordinator,
                                           uint64_t timeout_ns);

// As netio_coordinator_start_close, and waits for the end. Fails if the run was cut short.
// Incomplete events are settled, so look for them in the counts.
netio_status netio_coordinator_close(const struct netio_coordinator *coordinator,
                                     uint64_t timeout_ns);

// Frees the handle, which starts a close with close_timeout.
netio_status netio_coordinator_free(struct netio_coordinator *coordinator);

// The directory in the folder at `path`, which the first announcement creates. Entries that are
// announced through it last for `lease_ns`, from 100 ms to a day, or for 10 s if that is 0.
netio_status netio_directory_folder(const char *path,
                                    uint64_t lease_ns,
                                    struct netio_directory **out);

// A directory of your own, such as a site's configuration service. Each function returns false if
// it failed. They may block, and run on several threads at once, but never on a reactor's. They
// may still run after their publisher or subscriber is freed, until `release`.
netio_status netio_directory_new(netio_announce_fn announce,
                                 netio_withdraw_fn withdraw,
                                 netio_list_fn list,
                                 void *user,
                                 netio_release_fn release,
                                 struct netio_directory **out);

// Reads the directory, which may block, and calls `visit` on this thread with each live entry.
netio_status netio_directory_each_entry(const struct netio_directory *directory,
                                        netio_entry_fn visit,
                                        void *user);

// Frees the handle.
netio_status netio_directory_free(struct netio_directory *directory);

// Listens for workers at `url`. `handler` may be NULL. A worker's events are
// CONNECTED, and then CLOSED or LOST.
// Besides link settings, the options are:
//   memory    offers get NETIO_FULL while the items that are kept take this much
//   attempts  how often an item is tried before NETIO_EVENT_FAILED
//   deadline  how long a worker may hold an item before it goes to another
netio_status netio_dispatcher_open(const struct netio_reactor *reactor,
                                   const char *url,
                                   const struct netio_options *options,
                                   const struct netio_handler *handler,
                                   struct netio_dispatcher **out);

// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
netio_status netio_dispatcher_address(struct netio_dispatcher *dispatcher, char **out);

// Makes a handle that reads its counts on any thread.
netio_status netio_dispatcher_ledger(struct netio_dispatcher *dispatcher,
                                     struct netio_ledger **out);

// Reads the counts, with every item that has been accepted. `size` is `sizeof *out`.
netio_status netio_dispatcher_get_counts(struct netio_dispatcher *dispatcher,
                                         struct netio_work_counts *out,
                                         size_t size);

// Copies an item in and gives its id, or says at once why not. One NETIO_EVENT_WRITABLE follows
// NETIO_FULL. With no worker, items wait.
netio_status netio_dispatcher_try_offer(struct netio_dispatcher *dispatcher,
                                        uint64_t tag,
                                        uint8_t status,
                                        const void *data,
                                        size_t size,
                                        uint64_t *out);

// As netio_dispatcher_try_offer, but waits up to the timeout for room.
netio_status netio_dispatcher_offer(struct netio_dispatcher *dispatcher,
                                    uint64_t tag,
                                    uint8_t status,
                                    const void *data,
                                    size_t size,
                                    uint64_t timeout_ns,
                                    uint64_t *out);

// Offers one item made of `header`, which is copied and has up to 1 KiB, and then `spans`. They are
// lent until `key` comes back in NETIO_EVENT_RETURNED, whose `delivered` says if the item was done.
netio_status netio_dispatcher_try_offer_spans(struct netio_dispatcher *dispatcher,
                                              uint64_t tag,
                                              uint8_t status,
                                              const void *header,
                                              size_t header_size,
                                              const struct netio_span *spans,
                                              size_t span_count,
                                              uint64_t key,
                                              uint64_t *out);

// As netio_dispatcher_try_offer_spans, but waits up to the timeout for room.
netio_status netio_dispatcher_offer_spans(struct netio_dispatcher *dispatcher,
                                          uint64_t tag,
                                          uint8_t status,
                                          const void *header,
                                          size_t header_size,
                                          const struct netio_span *spans,
                                          size_t span_count,
                                          uint64_t key,
                                          uint64_t timeout_ns,
                                          uint64_t *out);

// Gives out what has been accepted, without waiting for more. Returns at once.
netio_status netio_dispatcher_flush(struct netio_dispatcher *dispatcher);

// Begins `run`, and returns at once. Every worker gets the marker, with up to 400 bytes of your
// own, after all earlier items are settled. So does a worker that joins during the run.
netio_status netio_dispatcher_begin_run(struct netio_dispatcher *dispatcher,
                                        uint64_t run,
                                        const void *data,
                                        size_t size);

// Ends the run, and returns at once. When all its items are settled, every worker and the handler
// get NETIO_EVENT_END_OF_RUN.
netio_status netio_dispatcher_end_run(struct netio_dispatcher *dispatcher,
                                      const void *data,
                                      size_t size);

// Waits until there are at least `count` workers.
netio_status netio_dispatcher_wait_workers(struct netio_dispatcher *dispatcher,
                                           size_t count,
                                           uint64_t timeout_ns);

// Flushes, and waits until every item is done or has failed.
netio_status netio_dispatcher_wait_settled(struct netio_dispatcher *dispatcher,
                                           uint64_t timeout_ns);

// Takes no more items, and returns at once. The links close when every item is settled, or after
// the timeout. NETIO_EVENT_ENDED follows.
netio_status netio_dispatcher_start_close(struct netio_dispatcher *dispatcher, uint64_t timeout_ns);

// As netio_dispatcher_start_close, and waits for the end. Fails if any item is left unsettled.
// Failed items are settled, so look for them in the counts.
netio_status netio_dispatcher_close(struct netio_dispatcher *dispatcher, uint64_t timeout_ns);

// Frees the handle, which starts a close with close_timeout.
netio_status netio_dispatcher_free(struct netio_dispatcher *dispatcher);

// Takes the place of `rank` in the group `id`, whose other members need not be there yet. `urls`
// has every member's address, in order of rank. We listen at our own, and reach out to those
// before it. `handler` has `on_event`, not `inbox`, or is NULL to queue the events in the group.
netio_status netio_group_join(const struct netio_reactor *reactor,
                              uint64_t id,
                              uint32_t rank,
                              const char *const *urls,
                              size_t url_count,
                              const struct netio_handler *handler,
                              struct netio_group **out);

// As netio_group_join, with link settings for every member.
netio_status netio_group_join_with(const struct netio_reactor *reactor,
                                   uint64_t id,
                                   uint32_t rank,
                                   const char *const *urls,
                                   size_t url_count,
                                   const struct netio_options *options,
                                   const struct netio_handler *handler,
                                   struct netio_group **out);

// Our rank.
netio_status netio_group_rank(const struct netio_group *group, uint32_t *out);

// The number of ranks, ours included.
netio_status netio_group_size(const struct netio_group *group, uint32_t *out);

// Where we really listen: with port 0, the port that we were given. Free with netio_string_free.
netio_status netio_group_address(const struct netio_group *group, char **out);

// Writes the ranks of the other members that are here now, in order, and gives their number. A
// `capacity` of the group's size is always enough, and too little gives NETIO_TOO_LARGE.
netio_status netio_group_members(const struct netio_group *group,
                                 uint32_t *ranks,
                                 size_t capacity,
                                 size_t *out);

// The link to a member, for netio_peer_sender and for remote memory. Fails with
// NETIO_NOT_CONNECTED while the member is not here. Free with netio_peer_free.
netio_status netio_group_peer(const struct netio_group *group,
                              uint32_t rank,
                              struct netio_peer **out);

// Reads what has passed between us and a member. `size` is `sizeof *out`.
netio_status netio_group_get_traffic(const struct netio_group *group,
                                     uint32_t rank,
                                     struct netio_traffic *out,
                                     size_t size);

// Waits until every other member is here. The error says who is not, and why if that is known.
netio_status netio_group_wait_complete(const struct netio_group *group, uint64_t timeout_ns);

// Copies a message in for the member of `rank`, or is refused as netio_try_send is:
// NETIO_NOT_CONNECTED while that member is not here, and NETIO_CLOSED once we have left.
netio_status netio_group_try_push(const struct netio_group *group,
                                  uint32_t rank,
                                  uint64_t tag,
                                  uint8_t status,
                                  const void *data,
                                  size_t size);

// As netio_group_try_push, but waits up to the timeout for the member and for room.
netio_status netio_group_push(const struct netio_group *group,
                              uint32_t rank,
                              uint64_t tag,
                              uint8_t status,
                              const void *data,
                              size_t size,
                              uint64_t timeout_ns);

// Copies a message in for every other member that is here. If one of them cannot take it, none
// gets it. `reached`, which may be NULL, gets their number.
netio_status netio_group_try_broadcast(const struct netio_group *group,
                                       uint64_t tag,
                                       uint8_t status,
                                       const void *data,
                                       size_t size,
                                       size_t *reached);

// As netio_group_try_broadcast, but waits up to the timeout for room. It does not wait for members.
netio_status netio_group_broadcast(const struct netio_group *group,
                                   uint64_t tag,
                                   uint8_t status,
                                   const void *data,
                                   size_t size,
                                   uint64_t timeout_ns,
                                   size_t *reached);

// Sends what has been accepted without waiting for pages to fill. Returns at once.
netio_status netio_group_flush(const struct netio_group *group);

// Takes the next event, or fails with NETIO_EMPTY. A page counts as delivered when it is taken.
netio_status netio_group_try_recv(const struct netio_group *group, struct netio_event **out);

// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
// no more.
netio_status netio_group_recv(const struct netio_group *group,
                              uint64_t timeout_ns,
                              struct netio_event **out);

// Tells every member the handle of `exposed`, as our buffer `id`: now or when it joins, and ahead
// of any later push. `exposed` stays yours, and must be of the group's reactor. Revoking or
// freeing it withdraws the buffer.
netio_status netio_group_register(const struct netio_group *group,
                                  uint64_t id,
                                  struct netio_exposed *exposed);

// The handle of a member's buffer, to use with netio_group_peer. Fails with NETIO_EMPTY if we
// have not heard of it.
netio_status netio_group_buffer(const struct netio_group *group,
                                uint32_t rank,
                                uint64_t id,
                                struct netio_region_handle *out);

// Calls `visit`, now and on this thread, with a NETIO_EVENT_REGISTERED for each buffer that the
// other members have, by rank and then by id.
netio_status netio_group_each_buffer(const struct netio_group *group,
                                     netio_event_fn visit,
                                     void *user);

// Leaves the group, and returns at once. Each member's last event follows within the timeout.
netio_status netio_group_start_close(const struct netio_group *group, uint64_t timeout_ns);

// Leaves the group, and waits. NETIO_OK means that the members that were here have had all our
// messages, and we theirs. A queued page counts only when it is taken, so take those first.
netio_status netio_group_close(const struct netio_group *group, uint64_t timeout_ns);

// Frees a group, which leaves it. Links that are still open drain for up to close_timeout.
netio_status netio_group_free(struct netio_group *group);

// A descriptor to watch, as described at netio_inbox_fd.
netio_status netio_group_fd(const struct netio_group *group, int *out);

// Whether every event has been taken, and there can be no more.
netio_status netio_group_is_finished(const struct netio_group *group, bool *out);

// Makes an observer of the publisher.
netio_status netio_publisher_observer(struct netio_publisher *publisher,
                                      struct netio_observer **out);

// Reads the publisher's state. `size` is `sizeof *out`.
netio_status netio_observer_get_status(const struct netio_observer *observer,
                                       struct netio_publisher_status *out,
                                       size_t size);

// Calls `visit`, now and on this thread, with each subscriber, oldest first.
netio_status netio_observer_each_subscriber(const struct netio_observer *observer,
                                            netio_subscriber_fn visit,
                                            void *user);

// Calls `visit`, now and on this thread, with the required tags that have no lossless subscriber.
netio_status netio_observer_each_missing(const struct netio_observer *observer,
                                         netio_range_fn visit,
                                         void *user);

// Adds the observer's publisher: the tags that it waits for, and who holds it up.
netio_status netio_report_add_publisher(struct netio_report *report,
                                        const struct netio_observer *observer);

// Frees an observer.
netio_status netio_observer_free(struct netio_observer *observer);

// Listens for subscribers at `url`. `handler` is NULL for no events.
netio_status netio_publisher_open(const struct netio_reactor *reactor,
                                  const char *url,
                                  const struct netio_handler *handler,
                                  struct netio_publisher **out);

// As netio_publisher_open, with link settings for every subscriber.
netio_status netio_publisher_open_with(const struct netio_reactor *reactor,
                                       const char *url,
                                       const struct netio_options *options,
                                       const struct netio_handler *handler,
                                       struct netio_publisher **out);

// Another handle of the publisher, for another thread. Each fills pages of its own, and its
// messages stay in order. Subscribers, events, runs and closing are common to all.
netio_status netio_publisher_clone(struct netio_publisher *publisher, struct netio_publisher **out);

// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
netio_status netio_publisher_address(struct netio_publisher *publisher, char **out);

// Calls `visit`, now and on this thread, with each subscriber that holds a tag, oldest first.
netio_status netio_publisher_each_subscriber(struct netio_publisher *publisher,
                                             netio_peer_fn visit,
                                             void *user);

// Waits until at least `count` subscribers hold a tag.
netio_status netio_publisher_wait_subscribers(struct netio_publisher *publisher,
                                              size_t count,
                                              uint64_t timeout_ns);

// Copies a message to every subscriber of its tag, or says at once why not. After NETIO_FULL
// nobody has it, and NETIO_NO_SUBSCRIBERS means that nobody wants it. A message that a lossy
// subscriber has no room for is accepted, and counted as dropped.
netio_status netio_try_publish(struct netio_publisher *publisher,
                               uint64_t tag,
                               uint8_t status,
                               const void *data,
                               size_t size);

// As netio_try_publish, but waits up to the timeout for room. It does not wait for subscribers.
netio_status netio_publish(struct netio_publisher *publisher,
                           uint64_t tag,
                           uint8_t status,
                           const void *data,
                           size_t size,
                           uint64_t timeout_ns);

// Publishes as netio_try_send_spans sends. Lossy subscribers get a copy, and never hold the spans.
netio_status netio_try_publish_spans(struct netio_publisher *publisher,
                                     uint64_t tag,
                                     uint8_t status,
                                     const void *header,
                                     size_t header_size,
                                     const struct netio_span *spans,
                                     size_t span_count,
                                     uint64_t key);

// As netio_try_publish_spans, but waits up to the timeout for room.
netio_status netio_publish_spans(struct netio_publisher *publisher,
                                 uint64_t tag,
                                 uint8_t status,
                                 const void *header,
                                 size_t header_size,
                                 const struct netio_span *spans,
                                 size_t span_count,
                                 uint64_t key,
                                 uint64_t timeout_ns);

// After NETIO_FULL, waits until another try is worthwhile.
netio_status netio_publisher_wait_writable(struct netio_publisher *publisher, uint64_t timeout_ns);

// Sends what has been accepted without waiting for pages to fill. Returns at once.
netio_status netio_publisher_flush(struct netio_publisher *publisher);

// As netio_sender_get_room, for the lossless subscriber that has least. While there is none, the
// numbers are SIZE_MAX.
netio_status netio_publisher_get_room(struct netio_publisher *publisher,
                                      struct netio_room *out,
                                      size_t size);

// As netio_peer_set_room_threshold, for each lossless subscriber, later ones too. The room is low
// while any of theirs is.
netio_status netio_publisher_set_room_threshold(struct netio_publisher *publisher,
                                                size_t low,
                                                size_t high);

// From now on, each of `tags` is refused with NETIO_NOT_CONNECTED while it has no lossless
// subscriber, and the calls that wait do so. This replaces the earlier set.
netio_status netio_publisher_require(struct netio_publisher *publisher,
                                     const struct netio_tag_range *tags,
                                     size_t range_count);

// Waits until every required tag has a lossless subscriber.
netio_status netio_publisher_wait_required(struct netio_publisher *publisher, uint64_t timeout_ns);

// Enters the publisher in `directory` as one that offers `tags`, until it closes. The entry is
// there when this returns. `url` is where subscribers reach it, or NULL for where it listens,
// unless that is a wildcard.
netio_status netio_publisher_announce(struct netio_publisher *publisher,
                                      const struct netio_directory *directory,
                                      const char *url,
                                      const struct netio_tag_range *tags,
                                      size_t range_count);

// Sends every subscriber the marker that begins `run`, with up to 400 bytes of your own. One that
// joins before the run ends gets it too.
netio_status netio_publisher_try_begin_run(struct netio_publisher *publisher,
                                           uint64_t run,
                                           const void *data,
                                           size_t size);

// As netio_publisher_try_begin_run, but waits up to the timeout for room.
netio_status netio_publisher_begin_run(struct netio_publisher *publisher,
                                       uint64_t run,
                                       const void *data,
                                       size_t size,
                                       uint64_t timeout_ns);

// As netio_publisher_try_end_run, but the run was aborted. Subscribers get the first 400 bytes of
// `cause`.
netio_status netio_publisher_try_abort_run(struct netio_publisher *publisher,
                                           uint64_t run,
                                           const char *cause);

// As netio_publisher_try_abort_run, but waits up to the timeout for room.
netio_status netio_publisher_abort_run(struct netio_publisher *publisher,
                                       uint64_t run,
                                       const char *cause,
                                       uint64_t timeout_ns);

// Flushes, and sends every subscriber the marker that ends `run`, which is never dropped.
netio_status netio_publisher_try_end_run(struct netio_publisher *publisher, uint64_t run);

// As netio_publisher_try_end_run, but waits up to the timeout for room.
netio_status netio_publisher_end_run(struct netio_publisher *publisher,
                                     uint64_t run,
                                     uint64_t timeout_ns);

// Takes no more messages or subscribers, and returns at once. What was accepted drains, and each
// subscriber has its last event within the timeout.
netio_status netio_publisher_start_close(struct netio_publisher *publisher, uint64_t timeout_ns);

// Closes, and waits until every subscriber has left and the port is free. Fails if a lossless
// one that was still there did not confirm everything.
netio_status netio_publisher_close(struct netio_publisher *publisher, uint64_t timeout_ns);

// Frees a handle. After the last, links that are still open drain for up to close_timeout.
netio_status netio_publisher_free(struct netio_publisher *publisher);

// Lets any peer of the reactor that learns the region's handle use it, with a netio_access. It
// takes the region over, even if it fails, and the region must not be lent. `handler` has
// `on_event` for NETIO_EVENT_NOTICE, not `inbox`, or is NULL.
netio_status netio_expose(const struct netio_reactor *reactor,
                          struct netio_region *region,
                          int32_t access,
                          const struct netio_handler *handler,
                          struct netio_exposed **out);

// What peers need in order to use the region.
netio_status netio_exposed_handle(const struct netio_exposed *exposed,
                                  struct netio_region_handle *out);

// Copies `size` bytes at `offset` out of the region. Bytes that a peer is writing meanwhile may
// be a mix of old and new.
netio_status netio_exposed_read(const struct netio_exposed *exposed,
                                size_t offset,
                                void *data,
                                size_t size);

// Copies `size` bytes into the region, at `offset`. With NETIO_ACCESS_READ, the first calls fail
// with NETIO_IN_USE while a peer's read is still being sent straight from the region.
netio_status netio_exposed_write(const struct netio_exposed *exposed,
                                 size_t offset,
                                 const void *data,
                                 size_t size);

// Ends the peers' access, and withdraws the region from its group, if it has one. It takes
// `exposed` over, even if it fails. The result has the region, once nothing can touch it.
netio_status netio_exposed_revoke(struct netio_exposed *exposed, struct netio_pending **out);

// As netio_exposed_revoke, but the region is freed once nothing can touch it.
netio_status netio_exposed_free(struct netio_exposed *exposed);

// Starts to read `size` bytes at `offset` of the peer's region, into `region` at `region_offset`.
// It takes `region` over, even if it fails, and the result gives it back, whatever the outcome.
// This never blocks, and may be called before the link is up. The link must be two-way.
netio_status netio_peer_read(const struct netio_peer *peer,
                             const struct netio_region_handle *handle,
                             uint64_t offset,
                             struct netio_region *region,
                             size_t region_offset,
                             size_t size,
                             struct netio_pending **out);

// Starts to write `span` into the peer's region, at `offset`. Its bytes are lent until the
// outcome, and must not cross a ring's wrap. This never blocks, and may be called before the link
// is up. The link must be two-way.
netio_status netio_peer_write(const struct netio_peer *peer,
                              const struct netio_region_handle *handle,
                              uint64_t offset,
                              const struct netio_span *span,
                              struct netio_pending **out);

// As netio_peer_write. Once all the data is there, the owner gets NETIO_EVENT_NOTICE with `value`.
netio_status netio_peer_write_and_notify(const struct netio_peer *peer,
                                         const struct netio_region_handle *handle,
                                         uint64_t offset,
                                         const struct netio_span *span,
                                         uint64_t value,
                                         struct netio_pending **out);

// Starts a link to the server at `url`, which need not be there yet. `depth`, from 1 to 65,536,
// is the most calls in flight. A call counts until its outcome is taken.
netio_status netio_rpc_client_open(const struct netio_reactor *reactor,
                                   const char *url,
                                   size_t depth,
                                   struct netio_rpc_client **out);

// As netio_rpc_client_open, with link settings and the option follow. If that is "true", a new
// link starts whenever one ends: calls in flight fail with theirs, and new calls wait. `handler`
// may be NULL. It gets CONNECTED, REFUSED, CLOSED, LOST and GAP.
netio_status netio_rpc_client_open_with(const struct netio_reactor *reactor,
                                        const char *url,
                                        size_t depth,
                                        const struct netio_options *options,
                                        const struct netio_handler *handler,
                                        struct netio_rpc_client **out);

// The server's end of the first link. It lasts as long as the client.
netio_status netio_rpc_client_peer(const struct netio_rpc_client *client,
                                   const struct netio_peer **out);

// Calls `method`, and waits for the outcome, which it returns. The reply is the event's one
// message. The timeout includes any wait for the connection and for room.
netio_status netio_rpc_call(const struct netio_rpc_client *client,
                            uint16_t method,
                            const void *data,
                            size_t size,
                            uint64_t timeout_ns,
                            struct netio_event **out);

// Starts a call and gives its ticket, or is refused as netio_try_send is. It has one outcome
// within the timeout. Its payload is `header` and then any `spans`, which are lent until it is
// answered; after another outcome, netio_region_is_lent says for how long.
netio_status netio_rpc_try_call(const struct netio_rpc_client *client,
                                uint16_t method,
                                const void *header,
                                size_t header_size,
                                const struct netio_span *spans,
                                size_t span_count,
                                uint64_t timeout_ns,
                                uint64_t *out);

// As netio_rpc_try_call, but waits for the connection and for room, within the timeout.
netio_status netio_rpc_start_call(const struct netio_rpc_client *client,
                                  uint16_t method,
                                  const void *header,
                                  size_t header_size,
                                  const struct netio_span *spans,
                                  size_t span_count,
                                  uint64_t timeout_ns,
                                  uint64_t *out);

// Makes a call that has no outcome, or is refused as netio_try_send is. It keeps its order among
// the others, and netio_rpc_client_close confirms it.
netio_status netio_rpc_try_call_one_way(const struct netio_rpc_client *client,
                                        uint16_t method,
                                        const void *data,
                                        size_t size);

// As netio_rpc_try_call_one_way, but waits up to the timeout for the connection and for room.
netio_status netio_rpc_call_one_way(const struct netio_rpc_client *client,
                                    uint16_t method,
                                    const void *data,
                                    size_t size,
                                    uint64_t timeout_ns);

// Sends the calls that have been started. So does looking for an outcome and finding none.
netio_status netio_rpc_flush(const struct netio_rpc_client *client);

// Returns the outcome of one call as netio_rpc_call does, or NETIO_EMPTY if it has none yet.
netio_status netio_rpc_poll(const struct netio_rpc_client *client,
                            uint64_t ticket,
                            struct netio_event **out);

// Waits for the outcome of one call, which comes by its deadline, and returns it as
// netio_rpc_call does.
netio_status netio_rpc_wait(const struct netio_rpc_client *client,
                            uint64_t ticket,
                            struct netio_event **out);

// Takes the next outcome of any call, or fails with NETIO_EMPTY. The event has the `ticket`, and
// the `error` of a call that failed.
netio_status netio_rpc_try_recv(const struct netio_rpc_client *client, struct netio_event **out);

// As netio_rpc_try_recv, but waits. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there
// can be no more.
netio_status netio_rpc_recv(const struct netio_rpc_client *client,
                            uint64_t timeout_ns,
                            struct netio_event **out);

// Runs `callback` on the reactor's thread soon, and whenever a call may have ended or the link
// may have room. It replaces any earlier one, and may still run after the client is freed, until
// `release`.
netio_status netio_rpc_client_on_ready(const struct netio_rpc_client *client,
                                       netio_watch_fn callback,
                                       void *user,
                                       netio_release_fn release);

// Waits for the calls in flight to end, and closes the link, all within the timeout. NETIO_OK
// means that the server has had every call. Outcomes can still be taken afterwards.
netio_status netio_rpc_client_close(const struct netio_rpc_client *client, uint64_t timeout_ns);

// Frees a client, which closes its link.
netio_status netio_rpc_client_free(struct netio_rpc_client *client);

// A descriptor to watch, as described at netio_inbox_fd.
netio_status netio_rpc_client_fd(const struct netio_rpc_client *client, int *out);

// Whether every event has been taken, and there can be no more.
netio_status netio_rpc_client_is_finished(const struct netio_rpc_client *client, bool *out);

// As netio_event_span, for the bytes of a call that has not been answered or deferred. The span
// may be used until the callback returns.
netio_status netio_call_span(const struct netio_call *call,
                             size_t offset,
                             size_t size,
                             struct netio_span *out);

// Serves calls at `url`. `on_call` takes each client's calls in order, on the reactor's thread.
// It goes on after the listener is freed, until its links have ended and `release` runs.
netio_status netio_rpc_serve(const struct netio_reactor *reactor,
                             const char *url,
                             netio_call_fn on_call,
                             void *user,
                             netio_release_fn release,
                             struct netio_listener **out);

// As netio_rpc_serve, with link settings for every client.
netio_status netio_rpc_serve_with(const struct netio_reactor *reactor,
                                  const char *url,
                                  const struct netio_options *options,
                                  netio_call_fn on_call,
                                  void *user,
                                  netio_release_fn release,
                                  struct netio_listener **out);

// Replies with a copy of `data`.
netio_status netio_responder_reply(struct netio_responder *responder,
                                   const void *data,
                                   size_t size);

// Replies with `header` and then `spans`, which are lent until the client has the reply or is lost.
netio_status netio_responder_reply_spans(struct netio_responder *responder,
                                         const void *header,
                                         size_t header_size,
                                         const struct netio_span *spans,
                                         size_t span_count);

// Gives the caller NETIO_REMOTE, with `code` and the first 1,024 bytes of `cause`.
netio_status netio_responder_fail(struct netio_responder *responder,
                                  uint16_t code,
                                  const char *cause);

// Gives the caller NETIO_UNKNOWN_METHOD.
netio_status netio_responder_unknown_method(struct netio_responder *responder);

// Moves the right to answer into a handle of your own, for later and for any thread. Copy what
// you need of the call first.
netio_status netio_responder_defer(struct netio_responder *responder, struct netio_responder **out);

// Frees a handle from netio_responder_defer, answered or not.
netio_status netio_responder_free(struct netio_responder *responder);

// Joins the run at `coordinator_url` as the source `number`, and listens for its builders at
// `url`, which may have port 0 but may not be a wildcard. `handler` may be NULL. It
// has link settings and the option memory: fragments get NETIO_FULL while those that are kept take
// this much.
netio_status netio_source_open(const struct netio_reactor *reactor,
                               const char *url,
                               const char *coordinator_url,
                               uint32_t number,
                               const struct netio_options *options,
                               const struct netio_handler *handler,
                               struct netio_source **out);

// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
netio_status netio_source_address(struct netio_source *source, char **out);

// Makes a handle that reads its counts on any thread.
netio_status netio_source_ledger(struct netio_source *source, struct netio_ledger **out);

// Reads the counts, with every fragment that has been accepted. `size` is `sizeof *out`.
netio_status netio_source_get_counts(struct netio_source *source,
                                     struct netio_source_counts *out,
                                     size_t size);

// Copies in the fragment of the event `number`, or says at once why not. One NETIO_EVENT_WRITABLE
// follows NETIO_FULL. A number that does not rise gives NETIO_INVALID_INPUT.
netio_status netio_source_try_add(struct netio_source *source,
                                  uint64_t number,
                                  uint8_t status,
                                  const void *data,
                                  size_t size);

// As netio_source_try_add, but waits up to the timeout for room.
netio_status netio_source_add(struct netio_source *source,
                              uint64_t number,
                              uint8_t status,
                              const void *data,
                              size_t size,
                              uint64_t timeout_ns);

// Adds one fragment made of `header`, which is copied and has up to 1 KiB, and then `spans`. They
// are lent until `key` comes back in NETIO_EVENT_RETURNED, whose `delivered` says if its event was
// settled.
netio_status netio_source_try_add_spans(struct netio_source *source,
                                        uint64_t number,
                                        uint8_t status,
                                        const void *header,
                                        size_t header_size,
                                        const struct netio_span *spans,
                                        size_t span_count,
                                        uint64_t key);

// As netio_source_try_add_spans, but waits up to the timeout for room.
netio_status netio_source_add_spans(struct netio_source *source,
                                    uint64_t number,
                                    uint8_t status,
                                    const void *header,
                                    size_t header_size,
                                    const struct netio_span *spans,
                                    size_t span_count,
                                    uint64_t key,
                                    uint64_t timeout_ns);

// Says that this source has nothing more for the events below `number`, so that they need not wait
// for its next fragment.
netio_status netio_source_skip_to(struct netio_source *source, uint64_t number);

// Announces what has been accepted, without waiting for more. Returns at once.
netio_status netio_source_flush(struct netio_source *source);

// Says that this source has nothing for any later event, and returns at once. It serves builders
// until its fragments are released, or for the timeout. NETIO_EVENT_ENDED follows.
netio_status netio_source_start_close(struct netio_source *source, uint64_t timeout_ns);

// As netio_source_start_close, and waits for the end. NETIO_OK means that every fragment
// was released.
netio_status netio_source_close(struct netio_source *source, uint64_t timeout_ns);

// Frees a source. Without a close, it serves what it has for up to close_timeout, and is missing
// from later events.
netio_status netio_source_free(struct netio_source *source);

// Makes a subscriber with a netio_mode, and no subscriptions yet. Its events wait to be taken.
netio_status netio_subscriber_new(const struct netio_reactor *reactor,
                                  int32_t mode,
                                  struct netio_subscriber **out);

// As netio_subscriber_new, but the events go to the `on_event` of `handler`, not to an `inbox`.
// They stop when the subscriber is freed, though a call that has begun may run until `release`.
netio_status netio_subscriber_with_handler(const struct netio_reactor *reactor,
                                           int32_t mode,
                                           const struct netio_handler *handler,
                                           struct netio_subscriber **out);

// As netio_subscriber_with_handler, or if `handler` is NULL as netio_subscriber_new, with link
// settings and the option replace. If that is "true", it is a successor: each publisher at once
// ends its other links of the same name and mode.
netio_status netio_subscriber_open_with(const struct netio_reactor *reactor,
                                        int32_t mode,
                                        const struct netio_options *options,
                                        const struct netio_handler *handler,
                                        struct netio_subscriber **out);

// A descriptor to watch, as described at netio_inbox_fd.
netio_status netio_subscriber_fd(const struct netio_subscriber *subscriber, int *out);

// Whether every event has been taken, and there can be no more.
netio_status netio_subscriber_is_finished(const struct netio_subscriber *subscriber, bool *out);

// Asks the publisher at `url` for more tags, without waiting for it. `request`, which may be
// NULL, gets the number that NETIO_EVENT_CONFIRMED will have or exceed.
netio_status netio_subscribe(const struct netio_subscriber *subscriber,
                             const char *url,
                             const struct netio_tag_range *tags,
                             size_t range_count,
                             uint64_t *request);

// Subscribes to `tags` at every publisher that offers some of them in `directory`, now or later,
// without waiting for any. Each is reported as NETIO_EVENT_FOUND.
netio_status netio_subscribe_in(const struct netio_subscriber *subscriber,
                                const struct netio_directory *directory,
                                const struct netio_tag_range *tags,
                                size_t range_count);

// Calls `visit`, now and on this thread, with the tags given to netio_subscribe_in that nobody
// offered when their directory was last read.
netio_status netio_subscriber_each_unoffered(const struct netio_subscriber *subscriber,
                                             netio_range_fn visit,
                                             void *user);

// Waits until no tag is unoffered. The error names those that are.
netio_status netio_subscriber_wait_offered(const struct netio_subscriber *subscriber,
                                           uint64_t timeout_ns);

// Calls `visit`, now and on this thread, with each publisher that it has a link with or tries.
netio_status netio_subscriber_each_publisher(const struct netio_subscriber *subscriber,
                                             netio_address_fn visit,
                                             void *user);

// Gives up tags, as netio_subscribe asks for them. Their messages may come until the confirmation.
netio_status netio_unsubscribe(const struct netio_subscriber *subscriber,
                               const char *url,
                               const struct netio_tag_range *tags,
                               size_t range_count,
                               uint64_t *request);

// Waits until every publisher has confirmed every request so far, or one has refused us. A
// confirmation travels behind the messages before it, so pages that are not taken delay it.
netio_status netio_subscriber_wait_confirmed(const struct netio_subscriber *subscriber,
                                             uint64_t timeout_ns);

// Takes the next event, or fails with NETIO_EMPTY. A page counts as delivered when it is taken.
netio_status netio_subscriber_try_recv(const struct netio_subscriber *subscriber,
                                       struct netio_event **out);

// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
// no more.
netio_status netio_subscriber_recv(const struct netio_subscriber *subscriber,
                                   uint64_t timeout_ns,
                                   struct netio_event **out);

// Forgets the publisher at `url` and its tags, and starts to close the link with it. What it has
// accepted still comes, for up to the timeout.
netio_status netio_subscriber_disconnect(const struct netio_subscriber *subscriber,
                                         const char *url,
                                         uint64_t timeout_ns);

// Disconnects from every publisher for good. After the last event, netio_subscriber_recv fails
// with NETIO_CLOSED.
netio_status netio_subscriber_start_close(const struct netio_subscriber *subscriber,
                                          uint64_t timeout_ns);

// As netio_subscriber_start_close, and waits until every link has ended. A handler gets the
// remaining events first. Without one they are dropped, and a page among them does not count as
// delivered: its link ends as lost, and this fails with NETIO_PEER_LOST.
netio_status netio_subscriber_close(const struct netio_subscriber *subscriber, uint64_t timeout_ns);

// Frees a subscriber. Links with pages that were not taken end as lost.
netio_status netio_subscriber_free(struct netio_subscriber *subscriber);

// Joins the dispatcher at `url`, which need not be there yet. `depth`, from 1 to 1,048,576, is the
// most items that it holds. It has link settings and the option singly: with "true" each event has
// one item, which suits threads that share a worker.
netio_status netio_worker_open(const struct netio_reactor *reactor,
                               const char *url,
                               size_t depth,
                               const struct netio_options *options,
                               struct netio_worker **out);

// The link with its dispatcher. It lasts as long as the worker.
netio_status netio_worker_peer(const struct netio_worker *worker, const struct netio_peer **out);

// Takes the next event, or fails with NETIO_EMPTY.
netio_status netio_worker_try_recv(const struct netio_worker *worker, struct netio_event **out);

// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
// no more.
netio_status netio_worker_recv(const struct netio_worker *worker,
                               uint64_t timeout_ns,
                               struct netio_event **out);

// A descriptor to watch, as described at netio_inbox_fd.
netio_status netio_worker_fd(const struct netio_worker *worker, int *out);

// Whether every event has been taken, and there can be no more.
netio_status netio_worker_is_finished(const struct netio_worker *worker, bool *out);

// Leaves, and returns at once. Items that have not been taken go to others, not as repeats. The
// link closes when those that were taken are settled, or after the timeout.
netio_status netio_worker_start_close(const struct netio_worker *worker, uint64_t timeout_ns);

// As netio_worker_start_close, and waits for the end. NETIO_OK means that the
// dispatcher has had an outcome for all that was taken.
netio_status netio_worker_close(const struct netio_worker *worker, uint64_t timeout_ns);

// Frees the handle, which starts a close with close_timeout.
netio_status netio_worker_free(struct netio_worker *worker);

// Settles all that is left of a NETIO_EVENT_ITEMS or a NETIO_EVENT_BUILT, on any thread: as `done`,
// or else as failed, which uses one attempt. The messages' data must not be read afterwards. The
// event must still be freed, and freeing it unsettled is a failure too.
netio_status netio_event_settle(const struct netio_event *event, bool done);

// As netio_event_settle, for the one item that is `messages[index]`. Any order will do.
netio_status netio_event_settle_item(const struct netio_event *event, size_t index, bool done);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* NETIO_H */
