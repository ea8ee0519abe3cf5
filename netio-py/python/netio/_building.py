"""Building events from the fragments of many sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._arguments import Data, Numbers
from ._endpoint import Endpoint, HasEvents, Producer
from ._errors import Closed, TimedOut
from ._records import EventCounts, SourceCounts
from ._waiting import POLL_PERIOD
from ._work import Claimed, Member

if TYPE_CHECKING:
    from ._reactor import Reactor


class Coordinator(HasEvents, Endpoint[EventCounts]):
    """Serves one run: gives ranges of events to builders, and keeps the ledger.

    It comes from `Reactor.coordinator`. `close` gives the run its timeout to end and returns the
    counts, or else raises an error. An incomplete event is settled, so look at `incomplete`.

    Events: "connected", "closed" and "lost", for a `source` or else a builder; "silent", for a
    `source`; and "failed", with an event's number as `id`.
    """

    def __init__(
        self, reactor: Reactor, address: str, sources: int, options: dict[str, Any]
    ) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Coordinator(reactor._native, mailbox, address, sources, options)
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    @property
    def address(self) -> str:
        """Where it really listens: with port 0, the port that it was given."""
        return self._native.address

    def counts(self) -> EventCounts:
        """The ledger now. It works after the close too."""
        return self._native.counts()

    def wait_builders(self, count: int = 1, timeout: float | None = None) -> None:
        """Waits until there are at least `count` builders."""
        self._waiter.block(partial(self._native.wait_builders, count), timeout, POLL_PERIOD)

    async def wait_builders_async(self, count: int = 1, timeout: float | None = None) -> None:
        """As `wait_builders`."""
        await self._waiter.until(partial(self._native.wait_builders, count), timeout, POLL_PERIOD)

    def wait_ended(self, timeout: float | None = None) -> EventCounts:
        """Waits until every source has closed or is lost, and every event is settled.

        Unlike `close`, a timeout leaves the run going.
        """
        self._waiter.block(self._has_ended, timeout)
        return self.close()

    async def wait_ended_async(self, timeout: float | None = None) -> EventCounts:
        """As `wait_ended`."""
        await self._waiter.until(self._has_ended, timeout)
        return await self.close_async()

    def _has_ended(self, last: bool) -> bool | None:
        if self._native.has_ended or self.closed:
            return True
        if last:
            raise TimedOut(f"the run has not ended: {self.counts()}")
        return None

    def _check_open(self) -> None:
        if self.closed:
            raise Closed("the coordinator is closed")


class Source(Producer[SourceCounts]):
    """Keeps its fragments until their events are done. It comes from `Reactor.event_source`.

    `close` says that there are no more, waits until all are released and returns the counts, or
    else raises an error.
    """

    def __init__(
        self, reactor: Reactor, address: str, coordinator: str, number: int, options: dict[str, Any]
    ) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Source(
            reactor._native, mailbox, address, coordinator, number, options
        )
        self._outlet = self._native.outlet
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    @property
    def address(self) -> str:
        """Where it listens for builders."""
        return self._native.address

    def counts(self) -> SourceCounts:
        """The ledger now. It works after the close too."""
        return self._native.counts()

    def add(
        self,
        event: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> None:
        """As `Sender.send`. Numbers rise, and one that is skipped has no fragment from here."""
        self._put(event, data, status, copy, timeout)

    async def add_async(
        self,
        event: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> None:
        """As `add`. If it is cancelled, the fragment has not been added."""
        await self._put_async(event, data, status, copy, timeout)

    def add_many(
        self,
        events: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> None:
        """As `Sender.send_many`."""
        self._put_many(events, data, lengths, statuses, timeout)

    async def add_many_async(
        self,
        events: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> None:
        """As `add_many`."""
        await self._put_many_async(events, data, lengths, statuses, timeout)

    def skip_to(self, event: int) -> None:
        """Says that it has nothing more below `event`, so that those need not wait for it."""
        self._native.skip_to(event)


class Fragment(NamedTuple):
    """One source's part of an event."""

    source: int
    status: int
    data: bytes


@dataclass(frozen=True, eq=False)
class BuiltEvent(Claimed):
    """An event of the detector. Call `done` or `fail`, or use it in `with`.

    Settle it without waiting for later ones. Its fragments outlast that.
    """

    number: int
    is_repeat: bool
    """A builder may have seen it before."""
    missing: tuple[int, ...]
    """The sources that were silent or lost, and may have had a fragment."""
    fragments: tuple[Fragment, ...] = field(repr=False)
    """In the order of their sources."""

    @property
    def is_complete(self) -> bool:
        """True if every source has given its fragment, or has said that it has none."""
        return not self.missing


class Builder(Member[BuiltEvent]):
    """Fetches fragments, and gives whole events. It comes from `Reactor.event_builder`.

    `close` gives back the events that were not taken, and waits until the others are settled.
    """

    _is_in_run = True

    def __init__(self, reactor: Reactor, coordinator: str, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Builder(reactor._native, mailbox, coordinator, options)
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    def _wrap(self, fields: tuple[Any, ...]) -> BuiltEvent:
        claim, number, is_repeat, missing, parts = fields
        return BuiltEvent(claim, number, is_repeat, missing, tuple(map(Fragment._make, parts)))
