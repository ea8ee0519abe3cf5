"""Handing items to whichever worker is free."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from . import _native
from ._arguments import Data, Numbers
from ._endpoint import Endpoint, HasEvents, Producer
from ._errors import PeerLost
from ._logging import logger
from ._native import Peer
from ._records import Event, WorkCounts
from ._waiting import POLL_PERIOD, End, Run

if TYPE_CHECKING:
    from ._reactor import Reactor

T = TypeVar("T")


class Dispatcher(Producer[WorkCounts], HasEvents):
    """Gives each item to one worker, and keeps it until that says that it is done.

    It comes from `Reactor.dispatcher`. `close` waits until every item is settled and returns the
    counts, or else raises an error. A failed item is settled, so look at `failed`.

    Events: "connected", "closed" and "lost" for workers, "end_of_run", and "failed", which has the
    item's `id`, `tag`, `status`, `data` and `cause`. Up to 256 MiB of failed items are kept.
    """

    def __init__(self, reactor: Reactor, address: str, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Dispatcher(reactor._native, mailbox, address, options)
        self._outlet = self._native.outlet
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    @property
    def address(self) -> str:
        """Where it really listens: with port 0, the port that it was given."""
        return self._native.address

    def counts(self) -> WorkCounts:
        """The ledger now. It works after the close too."""
        return self._native.counts()

    def offer(
        self,
        tag: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> int:
        """As `Sender.send`, and returns the item's id. It waits only while `memory` is used up."""
        return self._put(tag, data, status, copy, timeout)

    async def offer_async(
        self,
        tag: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> int:
        """As `offer`. If it is cancelled, the item has not been offered."""
        return await self._put_async(tag, data, status, copy, timeout)

    def offer_many(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> None:
        """As `Sender.send_many`."""
        self._put_many(tags, data, lengths, statuses, timeout)

    async def offer_many_async(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> None:
        """As `offer_many`."""
        await self._put_many_async(tags, data, lengths, statuses, timeout)

    def begin_run(self, run: int, info: Data = b"") -> None:
        """Begins a run, and returns at once. Each worker gets `info`, of up to 400 bytes."""
        self._native.begin_run(run, info)

    def end_run(self, info: Data = b"") -> None:
        """Ends the run, and returns at once. The workers are told when its items are settled."""
        self._native.end_run(info)

    def wait_workers(self, count: int = 1, timeout: float | None = None) -> None:
        """Waits until there are at least `count` workers."""
        self._waiter.block(partial(self._native.wait_workers, count), timeout, POLL_PERIOD)

    async def wait_workers_async(self, count: int = 1, timeout: float | None = None) -> None:
        """As `wait_workers`."""
        await self._waiter.until(partial(self._native.wait_workers, count), timeout, POLL_PERIOD)

    def wait_settled(self, timeout: float | None = None) -> WorkCounts:
        """Waits until every item is done or has failed."""
        return self._waiter.block(self._native.wait_settled, timeout, POLL_PERIOD)

    async def wait_settled_async(self, timeout: float | None = None) -> WorkCounts:
        """As `wait_settled`."""
        return await self._waiter.until(self._native.wait_settled, timeout, POLL_PERIOD)


@dataclass(frozen=True, eq=False)
class Claimed:
    """Something to settle once, from any thread.

    A `with` block settles it: as done, or as failed if the block raises an exception.
    """

    _claim: _native.Claim = field(repr=False)

    def done(self) -> None:
        """Says that it has been dealt with, so that its origin lets go of it."""
        self._claim.done()

    def fail(self) -> None:
        """Gives it back, to be tried again. It has used one of its attempts."""
        self._claim.fail()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        raised: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._claim.is_open:
            self.done() if raised is None else self.fail()

    def __del__(self) -> None:
        if self._claim.is_open:
            self.fail()
            logger.warning("%s was dropped without done() or fail(), so it has failed", repr(self))


@dataclass(frozen=True, eq=False)
class Item(Claimed):
    """One item of work. Call `done` or `fail`, or use it in `with`. Its data outlasts that."""

    id: int
    """Its number at the dispatcher. A repeat has the same."""
    tag: int
    status: int
    is_repeat: bool
    """A worker may have seen it before."""
    data: bytes = field(repr=False)


class Member(Endpoint[None], Generic[T]):
    """What a worker and a builder have in common."""

    _native: _native.Worker | _native.Builder

    run_number: int | None = None
    """The number in the latest marker that was taken."""
    run_info: bytes = b""
    """The information in the latest marker that was taken."""
    _is_in_run = False

    @property
    def peer(self) -> Peer:
        """The link with the dispatcher or the coordinator."""
        return self._native.peer

    def recv(self, timeout: float | None = None) -> T | Event:
        """Waits for work or an event: "begin_of_run", "end_of_run", "closed" or "lost"."""
        return self._waiter.block(self._take, timeout)

    async def recv_async(self, timeout: float | None = None) -> T | Event:
        """As `recv`."""
        return await self._waiter.until(self._take, timeout)

    def run(self, timeout: float | None = None) -> Run[T]:
        """The work that comes until the end of the run, or until the other end closes.

        If the link ends in any other way, the loop raises its error. `timeout` limits each wait.
        """
        return Run(self._waiter, self._step, timeout)

    def _wrap(self, fields: tuple[Any, ...]) -> T:
        raise NotImplementedError

    def _take(self, last: bool) -> T | Event | None:
        taken = self._native.take()
        if isinstance(taken, tuple):
            return self._wrap(taken)
        if taken and taken.kind in ("begin_of_run", "end_of_run"):
            self.run_number, self.run_info = taken.run, taken.data or b""
            self._is_in_run = taken.kind == "begin_of_run"
        return taken

    def _step(self, last: bool) -> T | End | None:
        while isinstance(taken := self._take(last), Event):
            if taken.error:
                raise taken.error
            if taken.kind == "closed" and self._is_in_run:
                raise PeerLost(f"{self.peer.address} closed without ending the run")
            if taken.kind in ("end_of_run", "closed"):
                return End.END
        return taken

    def _should_raise(self) -> bool:
        # What it has not settled goes to another.
        return False


class Worker(Member[Item]):
    """Takes items from a dispatcher. It comes from `Reactor.worker`.

    `close` gives back the items that were not taken, and waits until the others are settled.
    """

    def __init__(self, reactor: Reactor, address: str, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Worker(reactor._native, mailbox, address, options)
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    def _wrap(self, fields: tuple[Any, ...]) -> Item:
        return Item(*fields)
