"""What endpoints share: closing, events, and the sending of messages."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from . import _arguments, _native
from ._arguments import Data, Numbers, seconds
from ._errors import Error, TimedOut, raise_first
from ._logging import logger
from ._records import Event
from ._waiting import Waiter, finish, finish_async

if TYPE_CHECKING:
    from ._reactor import Reactor

R = TypeVar("R")


class Closing(Generic[R]):
    """Closes at the end of `with` or `async with`.

    Leaving the block raises an error if messages were lost, unless an exception is on its way
    already. Any other failure of the close is logged.
    """

    def close(self, timeout: float | None = None) -> R:
        raise NotImplementedError

    async def close_async(self, timeout: float | None = None) -> R:
        raise NotImplementedError

    def _is_ours(self) -> bool:
        """False in a forked child."""
        raise NotImplementedError

    def _should_raise(self) -> bool:
        """Whether a failure to close is news to the program, and means that messages were lost."""
        return True

    def __enter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        raised: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._is_ours():
            with self._leaving(raised):
                self._close_at_exit()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        raised: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._is_ours():
            with self._leaving(raised):
                await self._close_at_exit_async()

    def _close_at_exit(self) -> None:
        self.close()

    async def _close_at_exit_async(self) -> None:
        await self.close_async()

    @contextmanager
    def _leaving(self, raised: BaseException | None) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if raised is None and self._should_raise():
                raise
            logger.warning("%s", error)


class Endpoint(Closing[R]):
    """One native endpoint. Any thread may use it."""

    def __init__(
        self,
        reactor: Reactor,
        mailbox: _native.Mailbox,
        native: _native.Closable[R],
        close_timeout: float | str | None,
    ) -> None:
        # Attributes are dropped in this order, and the endpoint must go before its reactor.
        self._closable = native
        self._waiter = Waiter(mailbox)
        self._closing: _native.Task[R] | None = None
        self._closing_lock = threading.RLock()
        self._outcome_was_given = False
        self._close_timeout = reactor._native.close_timeout(close_timeout)
        self._reactor = reactor
        reactor._core.add(self)

    @property
    def closed(self) -> bool:
        """True once a close has been started."""
        return self._closing is not None

    def close(self, timeout: float | None = None) -> R:
        """Closes, and waits for the end. `timeout` defaults to the setting `close_timeout`.

        The class says what is drained and what is returned. Ctrl-C ends the wait but not the
        close. A second call gives the same outcome as the first.
        """
        task = self._start_close(timeout)
        with self._giving_outcome():
            return finish(task)

    async def close_async(self, timeout: float | None = None) -> R:
        """As `close`."""
        task = self._start_close(timeout)
        with self._giving_outcome():
            return await finish_async(task)

    def _start_close(self, timeout: float | None) -> _native.Task[R]:
        limit = self._close_timeout if timeout is None else seconds(timeout)
        self._reactor._native.check_process()
        with self._closing_lock:
            if self._closing is None:
                self._closing = self._closable.close(limit)
                self._waiter.mailbox.notify()
        return self._closing

    @contextmanager
    def _giving_outcome(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._outcome_was_given = True
            self._add_counts(error)
            raise
        finally:
            _native.release_returned()

    def _add_counts(self, error: Error) -> None:
        """Adds to the error of a close what it has left undelivered."""

    def _is_ours(self) -> bool:
        return self._reactor._is_ours()

    def _close_at_exit(self) -> None:
        if not self._outcome_was_given:
            self.close()

    async def _close_at_exit_async(self) -> None:
        if not self._outcome_was_given:
            await self.close_async()


def close_all(endpoints: Sequence[Endpoint[Any]], timeout: float | None) -> None:
    """Closes them side by side, each as at the end of its `with`."""
    errors = []
    for endpoint in endpoints:
        endpoint._start_close(timeout)
    for endpoint in endpoints:
        try:
            endpoint.__exit__(None, None, None)
        except Error as error:
            errors.append(error)
    raise_first(errors)


async def close_all_async(endpoints: Sequence[Endpoint[Any]], timeout: float | None) -> None:
    errors = []
    for endpoint in endpoints:
        endpoint._start_close(timeout)
    for endpoint in endpoints:
        try:
            await endpoint.__aexit__(None, None, None)
        except Error as error:
            errors.append(error)
    raise_first(errors)


class HasEvents:
    """Keeps events until they are read. Reading them is optional."""

    _waiter: Waiter

    def next_event(self, timeout: float | None = None) -> Event:
        """Waits for the next event. The class lists the kinds.

        Beyond 16,384 unread events, more are only counted, in one of the kind "skipped".
        """
        return self._waiter.block(self._take_event, timeout)

    async def next_event_async(self, timeout: float | None = None) -> Event:
        """As `next_event`."""
        return await self._waiter.until(self._take_event, timeout)

    def events(self) -> list[Event]:
        """The events that are there now. It works after the close too."""
        return list(iter(self._waiter.mailbox.take, None))

    def _take_event(self, last: bool) -> Event | None:
        event = self._waiter.mailbox.take()
        if event is None:
            self._check_open()
        return event

    def _check_open(self) -> None:
        raise NotImplementedError


class Producer(Endpoint[R]):
    """An endpoint that takes messages."""

    _outlet: _native.Outlet

    def flush(self) -> None:
        """Sends what has been accepted, without waiting for its page to fill. Returns at once."""
        self._outlet.flush()

    @property
    def lent(self) -> int:
        """How many of the buffers that were given with `copy=False` are still in use."""
        return self._outlet.lent

    def wait_returned(self, timeout: float | None = None) -> None:
        """Waits until no buffer is `lent`, so that all of them may be written again."""
        self._waiter.block(self._all_returned, timeout)

    async def wait_returned_async(self, timeout: float | None = None) -> None:
        """As `wait_returned`."""
        await self._waiter.until(self._all_returned, timeout)

    def _all_returned(self, last: bool) -> bool | None:
        if (lent := self.lent) and last:
            raise TimedOut(f"{lent} buffers are still lent")
        return None if lent else True

    def _check_open(self) -> None:
        self._outlet.check_open()

    def __del__(self) -> None:
        # It has no reactor if it failed to open.
        if hasattr(self, "_reactor") and not self.closed:
            self._reactor._core.drains_dropped_endpoints = True

    def _put(self, tag: int, data: Data, status: int, copy: bool, timeout: float | None) -> int:
        if timeout is not None:
            seconds(timeout)
        number = self._outlet.put(tag, data, status, copy, False)
        return self._put_later(tag, data, status, copy, timeout) if number is None else number

    # Apart from `_put`, since making its variables into a closure's would slow every message.
    def _put_later(
        self, tag: int, data: Data, status: int, copy: bool, timeout: float | None
    ) -> int:
        put = self._outlet.put
        return self._waiter.block(lambda last: put(tag, data, status, copy, last), timeout)

    async def _put_async(
        self, tag: int, data: Data, status: int, copy: bool, timeout: float | None
    ) -> int:
        put = self._outlet.put
        return await self._waiter.until(lambda last: put(tag, data, status, copy, last), timeout)

    def _put_many(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None,
        statuses: Numbers,
        timeout: float | None,
    ) -> _native.Batch:
        batch = _arguments.batch(tags, data, lengths, statuses)
        with _counting(batch):
            while True:
                self._waiter.block(lambda last: self._outlet.put_batch(batch, last), timeout)
                if batch.sent == batch.count:
                    return batch

    async def _put_many_async(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None,
        statuses: Numbers,
        timeout: float | None,
    ) -> _native.Batch:
        batch = _arguments.batch(tags, data, lengths, statuses)
        with _counting(batch):
            while True:
                await self._waiter.until(lambda last: self._outlet.put_batch(batch, last), timeout)
                if batch.sent == batch.count:
                    return batch


@contextmanager
def _counting(batch: _native.Batch) -> Iterator[None]:
    """Tells any exception, Ctrl-C and cancelling included, how far the batch has come."""
    try:
        yield
    except BaseException as error:
        vars(error)["sent"] = batch.sent
        error.add_note(f"{batch.sent} of the batch's {batch.count} messages were accepted")
        raise
