"""Publishers, subscribers and directories."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import Data, Numbers, Tags, tag_ranges
from ._endpoint import Endpoint, HasEvents, Producer
from ._errors import Error, PeerLost, Refused, RunAborted, TimedOut, raise_first
from ._logging import logger
from ._native import Page, Peer
from ._records import Announcement, Event, PublisherStatus, Room
from ._waiting import POLL_PERIOD, End, Run

if TYPE_CHECKING:
    from ._reactor import Reactor


def list_directory(directory: str | PathLike[str]) -> list[Announcement]:
    """The publishers that have a live entry in a folder."""
    return list(_native.list_directory(directory))


class Publisher(Producer[None], HasEvents):
    """Sends each message to the subscribers of its tag. It comes from `Reactor.publisher`.

    `close` raises an error if a lossless subscriber did not take everything.

    Events: "subscribed", "unsubscribed", "closed", "lost", "room_low" and "room_restored".
    """

    def __init__(self, reactor: Reactor, address: str, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Publisher(reactor._native, mailbox, address, options)
        self._outlet = self._native.outlet
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    @property
    def address(self) -> str:
        """Where it really listens: with port 0, the port that it was given."""
        return self._native.address

    def publish(
        self,
        tag: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> bool:
        """As `Sender.send`, and waits while a lossless subscriber has no room.

        Returns False if nobody wants the tag. To wait for a subscriber instead, use `require`.
        """
        return self._put(tag, data, status, copy, timeout) > 0

    async def publish_async(
        self,
        tag: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> bool:
        """As `publish`. If it is cancelled, nobody has the message."""
        return await self._put_async(tag, data, status, copy, timeout) > 0

    def publish_many(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> int:
        """As `Sender.send_many`. Returns how many of the messages somebody wanted."""
        batch = self._put_many(tags, data, lengths, statuses, timeout)
        return batch.count - batch.zeros

    async def publish_many_async(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> int:
        """As `publish_many`."""
        batch = await self._put_many_async(tags, data, lengths, statuses, timeout)
        return batch.count - batch.zeros

    def begin_run(self, run: int, info: Data = b"", *, timeout: float | None = None) -> None:
        """Tells subscribers, later ones too, that a run has begun. `info` has up to 400 bytes."""
        self._waiter.block(partial(self._native.begin_run, run, info), timeout)

    async def begin_run_async(
        self, run: int, info: Data = b"", *, timeout: float | None = None
    ) -> None:
        """As `begin_run`."""
        await self._waiter.until(partial(self._native.begin_run, run, info), timeout)

    def end_run(
        self, run: int, *, aborted: str | None = None, timeout: float | None = None
    ) -> None:
        """Ends a run, behind all its messages. With a reason in `aborted`, it has failed."""
        self._waiter.block(partial(self._native.end_run, run, aborted), timeout)

    async def end_run_async(
        self, run: int, *, aborted: str | None = None, timeout: float | None = None
    ) -> None:
        """As `end_run`."""
        await self._waiter.until(partial(self._native.end_run, run, aborted), timeout)

    def require(self, tags: Tags) -> None:
        """From now on, a publish of one of `tags` waits while it has no lossless subscriber."""
        self._native.require(tag_ranges(tags))
        self._waiter.mailbox.notify()

    def wait_required(self, timeout: float | None = None) -> None:
        """Waits until every required tag has a lossless subscriber."""
        self._waiter.block(self._native.wait_required, timeout)

    async def wait_required_async(self, timeout: float | None = None) -> None:
        """As `wait_required`."""
        await self._waiter.until(self._native.wait_required, timeout)

    def wait_subscribers(self, count: int = 1, timeout: float | None = None) -> None:
        """Waits until at least `count` subscribers hold a tag."""
        self._waiter.block(partial(self._native.wait_subscribers, count), timeout)

    async def wait_subscribers_async(self, count: int = 1, timeout: float | None = None) -> None:
        """As `wait_subscribers`."""
        await self._waiter.until(partial(self._native.wait_subscribers, count), timeout)

    def announce(
        self, directory: str | PathLike[str], tags: Tags, *, address: str | None = None
    ) -> None:
        """Enters the publisher in a folder as one that offers `tags`, until it closes.

        One that listens on a wildcard gives the `address` that subscribers are to use.
        """
        self._native.announce(directory, tag_ranges(tags), address)

    def room(self) -> Room:
        """The room of the lossless subscriber that has least."""
        return self._native.room()

    def status(self) -> PublisherStatus:
        """Its run, its subscribers, and who holds it up."""
        return self._native.status()


class Subscriber(Endpoint[None]):
    """Takes the messages of some tags from any number of publishers.

    It comes from `Reactor.subscriber`. Tags are a number, any iterable of numbers, text such as
    "1,5-9", or None for all. A page counts as delivered when it is taken from here. `close` ends
    the links, and the publishers of pages that were not taken learn of it.
    """

    def __init__(self, reactor: Reactor, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Subscriber(reactor._native, mailbox, options)
        self._runs = _Runs(self._native, is_lossless=not (options["lossy"] or options["latest"]))
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    def subscribe(self, address: str, tags: Tags = None) -> None:
        """Asks a publisher for more tags, without waiting. It need not be there yet."""
        self._native.subscribe(address, tag_ranges(tags))
        self._runs.disconnected.discard(_native.normalize_address(address))

    def subscribe_in(self, directory: str | PathLike[str], tags: Tags = None) -> None:
        """Subscribes at each publisher that offers some of `tags` in a folder, now or later."""
        self._native.subscribe_in(directory, tag_ranges(tags))

    def unsubscribe(self, address: str, tags: Tags = None) -> None:
        """Gives up tags. Their messages may still come until the confirmation."""
        self._native.unsubscribe(address, tag_ranges(tags))

    def disconnect(self, address: str) -> None:
        """Forgets a publisher. What it has accepted still comes."""
        self._native.disconnect(address, self._close_timeout)
        self._runs.disconnected.add(_native.normalize_address(address))

    def publishers(self) -> list[str]:
        """The publishers that it has a link with, or is trying to reach."""
        return self._native.publishers([])

    def unoffered(self) -> str:
        """The tags given to `subscribe_in` that no publisher offers, as in "48-49"."""
        return self._native.unoffered()

    def wait_confirmed(self, timeout: float | None = None) -> None:
        """Waits until every publisher has confirmed every request so far.

        A confirmation travels behind the data, so pages that are not taken delay it.
        """
        self._waiter.block(self._native.wait_confirmed, timeout, POLL_PERIOD)

    async def wait_confirmed_async(self, timeout: float | None = None) -> None:
        """As `wait_confirmed`."""
        await self._waiter.until(self._native.wait_confirmed, timeout, POLL_PERIOD)

    def wait_offered(self, timeout: float | None = None) -> None:
        """Waits until no tag is `unoffered`."""
        self._waiter.block(self._native.wait_offered, timeout, POLL_PERIOD)

    async def wait_offered_async(self, timeout: float | None = None) -> None:
        """As `wait_offered`."""
        await self._waiter.until(self._native.wait_offered, timeout, POLL_PERIOD)

    def recv(self, timeout: float | None = None) -> Page | Event:
        """Waits for a page or an event.

        The kinds are "confirmed", "dropped", "begin_of_run", "end_of_run", "closed", "lost",
        "unreachable", "gap", "found" and "withdrawn".
        """
        return self._waiter.block(self._runs.take_any, timeout)

    async def recv_async(self, timeout: float | None = None) -> Page | Event:
        """As `recv`."""
        return await self._waiter.until(self._runs.take_any, timeout)

    def run(self, timeout: float | None = None) -> Run[Page]:
        """The pages that come until the run has ended at every publisher.

        If one aborted the run or went away in the middle of it, the loop ends in `RunAborted` or
        that link's error, after all the pages. `timeout` limits each wait. What a publisher sends
        after its end of the run is kept for the next call.
        """
        return Run(self._waiter, self._runs.step, timeout)

    @property
    def run_number(self) -> int | None:
        """The number in the latest marker that was taken."""
        return self._runs.number

    @property
    def run_info(self) -> bytes:
        """The publisher's information in the latest marker that began a run."""
        return self._runs.info

    @property
    def dropped(self) -> int:
        """How many messages its publishers have dropped. It stays 0 for a lossless subscriber."""
        return self._runs.dropped

    def _start_close(self, timeout: float | None) -> _native.Task[None]:
        task = super()._start_close(timeout)
        self._runs.discard()
        return task


class _Runs:
    """Cuts what a subscriber takes into runs."""

    def __init__(self, native: _native.Subscriber, is_lossless: bool) -> None:
        self._native, self._is_lossless = native, is_lossless
        self.number: int | None = None
        self.info = b""
        self.dropped = 0
        self.disconnected: set[str] = set()
        # The links on which this run is over, what has come on them since, and what that was in the
        # run before.
        self._ended: set[Peer] = set()
        self._held: deque[Page | Event] = deque()
        self._released: deque[Page | Event] = deque()
        # The links whose latest word was the end of a run.
        self._idle: set[Peer] = set()
        self._errors: list[Error] = []
        self._unreachable: Error | None = None

    def take_any(self, last: bool) -> Page | Event | None:
        self._release()
        if isinstance(item := self._take(), Event):
            self._note(item)
        return item

    def step(self, last: bool) -> Page | End | None:
        while (item := self._take()) is not None:
            peer = item.peer
            if peer in self._ended:
                self._held.append(item)
            elif isinstance(item, Page):
                self._idle.discard(item.peer)
                return item
            elif self._may_end_run(item) and not self._native.publishers(list(self._ended)):
                errors, self._errors = self._errors, []
                self._release()
                raise_first(errors)
                return End.END
        if last and self._unreachable:
            raise TimedOut(f"no page came in time, and {self._unreachable}")
        return None

    def discard(self) -> None:
        self._release()
        if messages := sum(len(item) for item in self._released if isinstance(item, Page)):
            logger.warning("a subscriber closes with %d messages of the next run unread", messages)
        self._released.clear()

    def _take(self) -> Page | Event | None:
        return self._released.popleft() if self._released else self._native.take(self._ended)

    def _release(self) -> None:
        self._released.extendleft(reversed(self._held))
        self._held.clear()
        self._ended.clear()

    def _note(self, event: Event) -> None:
        if event.run is not None:
            self.number = event.run
        if event.kind == "begin_of_run":
            self.info = event.data or b""
        elif event.kind == "dropped":
            self.dropped += event.count or 0
        elif event.kind in ("unreachable", "confirmed"):
            self._unreachable = event.error

    def _may_end_run(self, event: Event) -> bool:
        self._note(event)
        if event.kind == "unreachable" and isinstance(event.error, Refused):
            raise event.error
        if (peer := event.peer) is None:
            return event.kind == "withdrawn" and bool(self._ended)
        if event.kind == "begin_of_run":
            self._idle.discard(peer)
            if event.late and self._is_lossless:
                logger.warning("run %s was under way when %s was reached", event.run, peer.address)
        elif event.kind == "end_of_run":
            self._idle.add(peer)
            self._ended.add(peer)
            if event.aborted is not None:
                cause = f"{peer.address} aborted run {event.run}: {event.aborted}"
                self._errors.append(RunAborted(cause))
        elif event.kind in ("closed", "lost"):
            was_idle = peer in self._idle
            self._idle.discard(peer)
            if was_idle and event.error is None:
                return bool(self._ended)
            self._ended.add(peer)
            if peer.address not in self.disconnected:
                cut = PeerLost(f"{peer.address} closed without ending the run")
                self._errors.append(event.error or cut)
        return bool(self._ended)
