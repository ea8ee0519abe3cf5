"""Calls and replies."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import Data, seconds
from ._endpoint import Endpoint
from ._errors import Closed, RemoteError
from ._logging import logger
from ._native import Peer
from ._records import Totals
from ._waiting import finish, finish_async

if TYPE_CHECKING:
    from ._reactor import Reactor

_METHOD_RAISED = 1


class RpcClient(Endpoint[Totals]):
    """Calls a server's numbered methods. It comes from `Reactor.rpc_client`.

    Many threads and tasks may call at once. `close` waits for the calls in flight, and confirms
    the one-way calls.
    """

    def __init__(self, reactor: Reactor, address: str, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.RpcClient(reactor._native, mailbox, address, options)
        self._has_called_one_way = False
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    def call(self, method: int, data: Data = b"", timeout: float | None = None) -> bytes:
        """Calls `method`, from 0 to 65,535, and returns the reply.

        After `RemoteError` the method has run, and after `UnknownMethod` it has not. After
        `TimedOut` or `PeerLost` it may have. It never runs twice.
        """
        task = self._native.call(method, data, seconds(timeout))
        try:
            return finish(task)
        finally:
            task.give_up()

    async def call_async(
        self, method: int, data: Data = b"", timeout: float | None = None
    ) -> bytes:
        """As `call`. If it is cancelled, the method may still run."""
        task = self._native.call(method, data, seconds(timeout))
        try:
            return await finish_async(task)
        finally:
            task.give_up()

    def call_one_way(self, method: int, data: Data = b"", timeout: float | None = None) -> None:
        """Makes a call that gets no answer. It waits only for the link and for room."""
        self._waiter.block(partial(self._native.call_one_way, method, data), timeout)
        self._has_called_one_way = True

    async def call_one_way_async(
        self, method: int, data: Data = b"", timeout: float | None = None
    ) -> None:
        """As `call_one_way`."""
        await self._waiter.until(partial(self._native.call_one_way, method, data), timeout)
        self._has_called_one_way = True

    def _should_raise(self) -> bool:
        return self._has_called_one_way


@dataclass(frozen=True, eq=False)
class Call:
    """A client's call. Answer it once, from any thread. If it is dropped, the client is told so."""

    _responder: _native.Responder = field(repr=False)
    method: int
    data: bytes = field(repr=False)
    peer: Peer
    is_one_way: bool
    """The client expects no answer, and gets none."""

    def reply(self, data: Data = b"") -> None:
        """Replies. This never waits."""
        self._responder.reply(data)

    def fail(self, code: int, cause: str) -> None:
        """Gives the client a `RemoteError` with `code`, from 0 to 65,535."""
        self._responder.fail(code, cause.encode(errors="replace").decode())

    def unknown_method(self) -> None:
        """Gives the client `UnknownMethod`."""
        self._responder.unknown_method()


class RpcServer(Endpoint[None]):
    """Takes calls. It comes from `Reactor.rpc_server`. `close` ends the clients' links."""

    def __init__(self, reactor: Reactor, address: str, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.RpcServer(reactor._native, mailbox, address, options)
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    @property
    def address(self) -> str:
        """Where it really listens: with port 0, the port that it was given."""
        return self._native.address

    def recv(self, timeout: float | None = None) -> Call:
        """Waits for the next call. Each client's calls come in order."""
        return Call(*self._waiter.block(lambda _: self._native.take(), timeout))

    async def recv_async(self, timeout: float | None = None) -> Call:
        """As `recv`."""
        return Call(*await self._waiter.until(lambda _: self._native.take(), timeout))

    def serve(self, methods: Mapping[int, Callable[[bytes], Data | None]]) -> None:
        """Answers calls, one at a time, until the server is closed.

        A method takes the call's bytes and returns the reply. If it raises `RemoteError`, the
        client gets that code. Any other exception is logged, and the client gets code 1.
        """
        with suppress(Closed):
            while True:
                call = self.recv()
                if call.method not in methods:
                    call.unknown_method()
                    continue
                with _failing(call):
                    reply = methods[call.method](call.data)
                    call.reply(b"" if reply is None else reply)

    async def serve_async(
        self, methods: Mapping[int, Callable[[bytes], Data | None | Awaitable[Data | None]]]
    ) -> None:
        """As `serve`. Methods may be coroutine functions, which then run side by side."""

        async def answer(call: Call) -> None:
            with _failing(call):
                result = methods[call.method](call.data)
                reply = await result if inspect.isawaitable(result) else result
                call.reply(b"" if reply is None else reply)

        async with asyncio.TaskGroup() as tasks:
            with suppress(Closed):
                while True:
                    call = await self.recv_async()
                    if call.method in methods:
                        tasks.create_task(answer(call))
                    else:
                        call.unknown_method()


@contextmanager
def _failing(call: Call) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001
        if isinstance(error, RemoteError) and error.code in range(1 << 16):
            call.fail(error.code or 0, str(error))
        else:
            logger.exception("method %d failed", call.method)
            call.fail(_METHOD_RAISED, f"{type(error).__name__}: {error}")
