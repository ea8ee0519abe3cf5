"""Every wait, for threads and for asyncio.

An attempt never blocks. It returns None for "not yet", unless it is told that it is the last, when
it may raise an error that says what held it up. Between attempts, the waiter sleeps on a bell: a
descriptor that the endpoint's mailbox rings. So a wait releases the GIL and answers Ctrl-C as any
`select.poll` does, and giving it up leaves nothing half done.
"""

from __future__ import annotations

import asyncio
import itertools
import math
import os
import select
import threading
import weakref
from collections.abc import Callable
from enum import Enum
from time import monotonic
from typing import Generic, Self, TypeVar

from ._arguments import seconds
from ._errors import TimedOut
from ._native import Bell, Mailbox, Task

T = TypeVar("T")

POLL_PERIOD = 0.01
"""How often a wait tries again if the library has no event for what it waits for."""

_LONGEST_SLEEP = 3600.0
_SIGNAL_PERIOD = 0.1
_TURN = 0.002
"""For how long a task that never has to wait may keep its event loop."""


class _ThreadBell:
    def __init__(self) -> None:
        self.bell = Bell()
        self._poll = select.poll()
        self._poll.register(self.bell, select.POLLIN)

    def sleep(self, time: float) -> None:
        # A signal that comes just before the system call, or to another thread, does not end it.
        if threading.current_thread() is threading.main_thread():
            time = min(time, _SIGNAL_PERIOD)
        self._poll.poll(time * 1000)
        self.bell.take()


class _LoopBell:
    """The one descriptor through which all of an event loop's tasks are woken."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell = Bell()
        self.tokens = itertools.count()
        self._sleepers: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.bell, self._rung)

    def _rung(self) -> None:
        for token in self.bell.take():
            self._wake(token)

    def _wake(self, token: int) -> None:
        if (sleeper := self._sleepers.get(token)) and not sleeper.done():
            sleeper.set_result(None)

    async def sleep(self, token: int, time: float) -> None:
        loop = asyncio.get_running_loop()
        sleeper = self._sleepers[token] = loop.create_future()
        timer = loop.call_later(time, self._wake, token)
        try:
            await sleeper
        finally:
            timer.cancel()
            del self._sleepers[token]


# Not one for each thread, since a signal handler or a finalizer can wait inside another wait.
_idle_bells: list[_ThreadBell] = []
_loop_bells: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopBell]
_loop_bells = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_idle_bells.clear)
os.register_at_fork(after_in_child=_loop_bells.clear)


class Waiter:
    """Waits for changes at one mailbox."""

    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self._turn_ends = 0.0

    def block(
        self, attempt: Callable[[bool], T | None], timeout: float | None, period: float = math.inf
    ) -> T:
        """Repeats `attempt` after each change, and at least once each `period`."""
        deadline = monotonic() + seconds(timeout)
        if (result := attempt(False)) is not None:
            return result
        try:
            sleeper = _idle_bells.pop()
        except IndexError:
            sleeper = _ThreadBell()
        try:
            while True:
                self.mailbox.watch(sleeper.bell, 0)
                left = deadline - monotonic()
                if (result := attempt(left <= 0)) is not None:
                    return result
                sleeper.sleep(_sleep_time(left, period, timeout))
        finally:
            self.mailbox.unwatch(sleeper.bell, 0)
            _idle_bells.append(sleeper)

    async def until(
        self, attempt: Callable[[bool], T | None], timeout: float | None, period: float = math.inf
    ) -> T:
        """As `block`. No await follows an attempt that succeeds, so cancelling loses nothing."""
        now = monotonic()
        deadline = now + seconds(timeout)
        if now > self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = monotonic() + _TURN
        if (result := attempt(False)) is not None:
            return result
        loop = asyncio.get_running_loop()
        sleeper = _loop_bells.get(loop) or _loop_bells.setdefault(loop, _LoopBell(loop))
        token = next(sleeper.tokens)
        try:
            while True:
                self.mailbox.watch(sleeper.bell, token)
                left = deadline - monotonic()
                if (result := attempt(left <= 0)) is not None:
                    return result
                await sleeper.sleep(token, _sleep_time(left, period, timeout))
        finally:
            self.mailbox.unwatch(sleeper.bell, token)


def _sleep_time(left: float, period: float, timeout: float | None) -> float:
    if left <= 0:
        raise TimedOut(f"nothing came within {timeout} s")
    return min(left, period, _LONGEST_SLEEP)


def finish(task: Task[T]) -> T:
    """Waits for a task, which has a deadline of its own."""
    Waiter(task.mailbox).block(lambda _: task.is_done() or None, None)
    return task.result()


async def finish_async(task: Task[T]) -> T:
    await Waiter(task.mailbox).until(lambda _: task.is_done() or None, None)
    return task.result()


class End(Enum):
    """What a step gives when its run is over."""

    END = 0


class Run(Generic[T]):
    """What arrives until the end of a run. Use it in `for` or in `async for`.

    `TimedOut`, Ctrl-C and cancelling leave it where it was, so the loop can be entered again.
    """

    def __init__(
        self, waiter: Waiter, step: Callable[[bool], T | End | None], timeout: float | None
    ) -> None:
        seconds(timeout)
        self._waiter, self._step, self._timeout = waiter, step, timeout
        self._has_ended = False

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if not self._has_ended:
            item: T | End = self._waiter.block(self._step, self._timeout)
            if not isinstance(item, End):
                return item
            self._has_ended = True
        raise StopIteration

    async def __anext__(self) -> T:
        if not self._has_ended:
            item: T | End = await self._waiter.until(self._step, self._timeout)
            if not isinstance(item, End):
                return item
            self._has_ended = True
        raise StopAsyncIteration
