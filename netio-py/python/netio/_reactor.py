"""The reactor, which opens every endpoint."""

from __future__ import annotations

import multiprocessing
import multiprocessing.util
import numbers
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from numpy.typing import NDArray

from . import _logging, _native
from ._arguments import landing, seconds
from ._building import Builder, Coordinator, Source
from ._endpoint import Closing, Endpoint, close_all, close_all_async
from ._errors import Error
from ._links import Destinations, Receiver, Sender
from ._native import Peer
from ._pubsub import Publisher, Subscriber
from ._records import Counters
from ._rpc import RpcClient, RpcServer
from ._waiting import finish, finish_async
from ._work import Dispatcher, Worker


def start(
    config: str | PathLike[str] | None = None, *, key: bytes | None = None, **settings: Any
) -> Reactor:
    """Starts a reactor, on a thread of its own that never takes the GIL.

    `config` is a TOML file, as for `netio --config`, and `settings` have the same names and take
    precedence. A size is bytes or text such as "1MiB". A time is seconds or text such as "500ms".
    `key` is the shared secret, if it is not in a `key_file`.
    """
    changes = [(name, _text(name, value)) for name, value in settings.items() if value is not None]
    _logging.start()
    return Reactor(_native.Reactor(config, changes, key))


def _text(name: str, value: object) -> str:
    """A setting's value as a file would have it."""
    if isinstance(value, (str, PathLike)):
        return os.fsdecode(value)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"cannot set {name} to {type(value).__name__}: give a number or text")
    is_time = name.endswith(("_timeout", "_interval"))
    return f"{float(value) * 1e9:.0f}ns" if is_time and value != 0 else str(value)


def schemes() -> dict[str, str | Error]:
    """Each URL scheme, with what serves it or with why nothing does. This loads libfabric."""
    return dict(_native.schemes())


class _Core:
    """What closing a reactor needs, apart from the `Reactor`, so that a finalizer can hold it."""

    def __init__(self, native: _native.Reactor) -> None:
        self._native = native
        self._endpoints: weakref.WeakValueDictionary[int, Endpoint[Any]]
        self._endpoints = weakref.WeakValueDictionary()
        self._lock = threading.RLock()
        self._stopping: _native.Task[None] | None = None
        self._outcome_was_given = False
        self.drains_dropped_endpoints = False

    def add(self, endpoint: Endpoint[Any]) -> None:
        self._endpoints[id(endpoint)] = endpoint

    def endpoints(self) -> list[Endpoint[Any]]:
        return [endpoint for ref in self._endpoints.valuerefs() if (endpoint := ref())]

    def close(self, timeout: float | None) -> None:
        self._native.check_process()
        with self._closing() as errors:
            with _collecting(errors):
                close_all(self.endpoints(), timeout)
            with _collecting(errors), self._stopping_thread():
                finish(self._stop(timeout))

    async def close_async(self, timeout: float | None) -> None:
        self._native.check_process()
        with self._closing() as errors:
            with _collecting(errors):
                await close_all_async(self.endpoints(), timeout)
            with _collecting(errors), self._stopping_thread():
                await finish_async(self._stop(timeout))

    def finalize(self) -> None:
        """Closes a reactor that was dropped, or is still open when the interpreter exits."""
        try:
            if not self._native.is_inherited:
                self.close(None)
        except Error as error:
            _logging.logger.error("%s", "; ".join([str(error), *getattr(error, "__notes__", [])]))

    def _stop(self, timeout: float | None) -> _native.Task[None]:
        with self._lock:
            if self._stopping is None:
                self._stopping = self._native.close(self._native.close_timeout(timeout))
        return self._stopping

    @contextmanager
    def _stopping_thread(self) -> Iterator[None]:
        """Open endpoints have reported their losses, so this failure counts only for dropped ones."""
        try:
            yield
        except Error as error:
            if self.drains_dropped_endpoints:
                raise
            _logging.logger.info("%s", error)

    @contextmanager
    def _closing(self) -> Iterator[list[Error]]:
        errors: list[Error] = []
        yield errors
        _native.release_returned()
        _logging.flush()
        was_given, self._outcome_was_given = self._outcome_was_given, True
        if errors and not was_given:
            raise errors[0]


@contextmanager
def _collecting(errors: list[Error]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        errors.append(error)


class Reactor(Closing[None]):
    """Runs links, and opens endpoints. It comes from `netio.start`.

    Each endpoint takes link settings that replace the reactor's: `name`, `window`, `page_size`,
    `flush_interval`, `connect_timeout`, `peer_timeout`, `close_timeout` and `checksum`. Whatever
    an endpoint reaches out to need not be there yet.

    A reactor lasts while it or one of its endpoints is referred to. One that is still open when
    the interpreter exits is closed then.
    """

    def __init__(self, native: _native.Reactor) -> None:
        self._native = native
        self._core = _Core(native)
        finalizer = weakref.finalize(self, self._core.finalize)
        if multiprocessing.parent_process():
            # Such a process may end without running the atexit functions.
            multiprocessing.util.Finalize(self, finalizer, exitpriority=0)

    def sender(
        self,
        address: str,
        *,
        follow: bool = False,
        room_threshold: tuple[int, int] | None = None,
        **settings: Any,
    ) -> Sender:
        """Starts a link to a receiver.

        With `follow`, it starts a new link whenever one ends. `room_threshold` is the low and the
        high mark, in buffers, for the events "room_low" and "room_restored".
        """
        options = {"follow": follow, "room_threshold": room_threshold, **settings}
        return Sender(self, self._native.mailbox(), address, options)

    def destinations(self) -> Destinations:
        """An empty table, for sending by address."""
        return Destinations(self)

    def receiver(
        self,
        address: str,
        *,
        into: NDArray[Any] | None = None,
        least_size: int | str | None = None,
        **settings: Any,
    ) -> Receiver:
        """Listens for senders.

        With an array as `into`, a message that is as long as a row lands in a free row, which
        `Page.slot` names. So does a shorter one, from `least_size` up. The row is free again when
        the page and its views are gone, and senders wait while none is free.
        """
        return Receiver(self, address, settings | landing(into, least_size))

    def publisher(
        self, address: str, *, room_threshold: tuple[int, int] | None = None, **settings: Any
    ) -> Publisher:
        """Listens for subscribers. `room_threshold` is as for a sender."""
        return Publisher(self, address, {"room_threshold": room_threshold, **settings})

    def subscriber(
        self,
        *,
        lossy: bool = False,
        latest: bool = False,
        replace: bool = False,
        into: NDArray[Any] | None = None,
        least_size: int | str | None = None,
        **settings: Any,
    ) -> Subscriber:
        """A subscriber with no subscriptions yet. By default it gets everything, and pushes back.

        A `lossy` one never slows a publisher. A `latest` one is lossy, and gets the newest message
        of each tag. With `replace`, it ends the links of an earlier subscriber with its `name`.
        `into` and `least_size` are as for a receiver.
        """
        settings |= landing(into, least_size)
        return Subscriber(self, {"lossy": lossy, "latest": latest, "replace": replace, **settings})

    def rpc_server(self, address: str, **settings: Any) -> RpcServer:
        """Listens for calls."""
        return RpcServer(self, address, settings)

    def rpc_client(
        self, address: str, *, depth: int = 64, follow: bool = False, **settings: Any
    ) -> RpcClient:
        """Starts a link to a server, with up to `depth` calls in flight. Further ones wait."""
        return RpcClient(self, address, {"depth": depth, "follow": follow, **settings})

    def dispatcher(
        self,
        address: str,
        *,
        memory: int | str | None = None,
        attempts: int | None = None,
        deadline: float | str | None = None,
        **settings: Any,
    ) -> Dispatcher:
        """Listens for workers.

        It keeps up to `memory` of items (256 MiB), tries each `attempts` times (3), and lets a
        worker hold one for `deadline` (no limit).
        """
        options = {"memory": memory, "attempts": attempts, "deadline": deadline, **settings}
        return Dispatcher(self, address, options)

    def worker(self, address: str, *, depth: int = 2, **settings: Any) -> Worker:
        """Joins a dispatcher, to hold up to `depth` items. Small, quick ones need hundreds."""
        return Worker(self, address, {"depth": depth, **settings})

    def coordinator(
        self,
        address: str,
        sources: int,
        *,
        source_timeout: float | str | None = None,
        range_events: int | None = None,
        range_bytes: int | str | None = None,
        attempts: int | None = None,
        deadline: float | str | None = None,
        **settings: Any,
    ) -> Coordinator:
        """Listens for the builders of one run, and for its sources, which count from 0.

        The run waits `source_timeout` (10 s) for a silent source. A range has up to `range_events`
        (256) and about `range_bytes` (16 MiB). `attempts` and `deadline` are as for a dispatcher.
        """
        settings |= {"range_events": range_events, "range_bytes": range_bytes}
        settings |= {"source_timeout": source_timeout, "attempts": attempts, "deadline": deadline}
        return Coordinator(self, address, sources, settings)

    def event_source(
        self,
        address: str,
        coordinator: str,
        number: int,
        *,
        memory: int | str | None = None,
        **settings: Any,
    ) -> Source:
        """Joins a run as source `number`, and listens for builders at `address`.

        That may have port 0, but may not be a wildcard. It keeps up to `memory` (256 MiB).
        """
        return Source(self, address, coordinator, number, {"memory": memory, **settings})

    def event_builder(
        self,
        coordinator: str,
        *,
        depth: int | None = None,
        fetch_bytes: int | str | None = None,
        source_timeout: float | str | None = None,
        **settings: Any,
    ) -> Builder:
        """Joins a run as a builder.

        It holds `depth` ranges (4), asks for `fetch_bytes` at a time (8 MiB), and waits
        `source_timeout` (10 s) for a source that does not answer.
        """
        settings |= {"depth": depth, "fetch_bytes": fetch_bytes, "source_timeout": source_timeout}
        return Builder(self, coordinator, settings)

    def counters(self) -> Counters:
        """The reactor's counts."""
        return self._native.counters()

    def peers(self) -> list[Peer]:
        """The links that are open, oldest first."""
        return list(self._native.peers())

    def metrics(self) -> str:
        """All counters and ledgers, as Prometheus text."""
        endpoints = [it._closable for it in self._core.endpoints() if not it.closed]
        return _native.metrics(self._native, endpoints)

    def close(self, timeout: float | None = None) -> None:
        """Closes every endpoint, side by side, and ends the thread.

        It raises an error if that loses messages. `timeout` defaults to each `close_timeout`.
        Received data stays valid.
        """
        seconds(timeout)
        self._core.close(timeout)

    async def close_async(self, timeout: float | None = None) -> None:
        """As `close`."""
        seconds(timeout)
        await self._core.close_async(timeout)

    def _is_ours(self) -> bool:
        return not self._native.is_inherited
