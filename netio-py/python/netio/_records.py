"""Events and counts. The native module makes these by name. Later releases may add fields."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._errors import Error
    from ._native import Peer


@dataclass(frozen=True, kw_only=True, repr=False)
class Event:
    """Something that happened at an endpoint. Fields that do not apply are None.

    Skip a kind that you do not know. Each endpoint's `recv` or `next_event` lists its kinds.
    """

    kind: str
    peer: Peer | None = None
    address: str | None = None
    error: Error | None = None
    totals: Totals | None = None
    count: int | None = None
    """Of messages that were dropped or left unconfirmed, or of events that were skipped."""
    duration: float | None = None
    """Of a gap, or for which a subscriber held up its publisher."""
    tags: str | None = None
    run: int | None = None
    late: bool | None = None
    """The run had begun before this link came up."""
    aborted: str | None = None
    """Why the run was aborted."""
    data: bytes | None = None
    """A run marker's information, or a failed item's bytes."""
    id: int | None = None
    """A failed item's id, or a failed event's number."""
    tag: int | None = None
    status: int | None = None
    cause: str | None = None
    """Why it failed: "rejected", "worker_lost", "deadline" or "too_large"."""
    source: int | None = None

    def __repr__(self) -> str:
        pairs = ((field.name, getattr(self, field.name)) for field in fields(self))
        shown = (f"{name}={value!r:.300}" for name, value in pairs if value is not None)
        return f"Event({', '.join(shown)})"


@dataclass(frozen=True, kw_only=True)
class Totals:
    """A link's final counts of messages: accepted = delivered + unconfirmed."""

    accepted: int
    delivered: int
    unconfirmed: int
    received: int


@dataclass(frozen=True, kw_only=True)
class Room:
    """The free part of a link's window, in pages and bytes, and its lowest since the last look."""

    buffers: int
    bytes: int
    lowest_buffers: int
    lowest_bytes: int


@dataclass(frozen=True, kw_only=True)
class PoolCounters:
    """How full a reactor's pool is, in pages."""

    pages: int
    free: int
    low_water: int
    reserved: int


@dataclass(frozen=True, kw_only=True)
class Counters:
    """A reactor's counts."""

    pool: PoolCounters
    peers: int
    peers_closed: int
    peers_lost: int
    peers_refused: int
    refused_frames: int
    corrupt_frames: int
    stalls: int


@dataclass(frozen=True, kw_only=True)
class PeerCounters:
    """A link's counts so far."""

    submitted: int
    submitted_bytes: int
    delivered: int
    delivered_bytes: int
    received: int
    received_bytes: int
    dropped: int
    frames_sent: int
    frames_received: int
    page_size: int
    resumes: int
    blocked_on_credit: float
    blocked_on_transport: float
    corrupt_frames: int
    stalls: int
    copied_bytes: int


@dataclass(frozen=True, kw_only=True)
class TagCounters:
    """One tag's counts on a link, and the seconds since they last changed."""

    submitted: int
    submitted_bytes: int
    received: int
    received_bytes: int
    idle: float


@dataclass(frozen=True, kw_only=True)
class SubscriberStatus:
    """A subscriber, and the seconds for which it has held up its publisher: in all, and now."""

    peer: Peer
    mode: str
    held_up: float
    holding_up: float | None


@dataclass(frozen=True, kw_only=True)
class PublisherStatus:
    """A publisher's run, its subscribers, and the required tags that have no lossless one."""

    run: int | None
    missing_tags: str
    waited_for_tags: float
    subscribers: tuple[SubscriberStatus, ...]


@dataclass(frozen=True, kw_only=True)
class Announcement:
    """A publisher's entry in a directory."""

    address: str
    name: str
    tags: str


@dataclass(frozen=True, kw_only=True)
class WorkCounts:
    """A dispatcher's ledger: offered = done + failed + unsettled."""

    offered: int
    done: int
    failed: int
    unsettled: int
    repeated: int
    workers: int
    workers_lost: int


@dataclass(frozen=True, kw_only=True)
class EventCounts:
    """A coordinator's ledger: events = complete + incomplete + unsettled."""

    events: int
    complete: int
    incomplete: int
    unsettled: int
    failed: int
    repeated: int
    fragments: int
    late: int
    sources: int
    sources_lost: int
    builders: int
    builders_lost: int


@dataclass(frozen=True, kw_only=True)
class SourceCounts:
    """A source's ledger: added = released + unsettled."""

    added: int
    released: int
    unsettled: int
    settled_below: int
