"""Senders, sending by address, and receivers."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import Data, Numbers
from ._endpoint import Closing, Endpoint, HasEvents, Producer, close_all, close_all_async
from ._errors import AddressInUse, Closed, Error, NotOpen, raise_first
from ._native import Page, Peer
from ._records import Event, Room, Totals
from ._waiting import End, Run, Waiter

if TYPE_CHECKING:
    from ._reactor import Reactor


class Sender(Producer[Totals], HasEvents):
    """Sends messages to one receiver, in order. It comes from `Reactor.sender`.

    `close` waits until the receiver has taken every message, and returns the `Totals`. Otherwise it
    raises an error, which has them as `totals`.

    Events: "connected", "unreachable", "closed", "lost", "gap", "room_low" and "room_restored".
    """

    def __init__(
        self, reactor: Reactor, mailbox: _native.Mailbox, address: str, options: dict[str, Any]
    ) -> None:
        self._native = _native.Sender(reactor._native, mailbox, address, options)
        self._outlet = self._native.outlet
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    @property
    def address(self) -> str:
        """Where it sends."""
        return self._native.address

    @property
    def peer(self) -> Peer | None:
        """The latest link that came up, with its counters."""
        return self._native.peer

    def room(self) -> Room:
        """The room that is left. The next `buffers` messages of up to a page each will not wait."""
        return self._native.room()

    def send(
        self,
        tag: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> None:
        """Sends one message, and waits only for the link to come up and to have room.

        `tag` has 64 bits and `status` 8. `data` is any contiguous buffer. With `copy=False` a large
        one is sent from where it is, and must not be written while it is `lent`. After an error,
        the message has not been sent.
        """
        # The first attempt is made here, since each call in Python shows in the rate.
        if timeout is not None or self._outlet.put(tag, data, status, copy, False) is None:
            self._put(tag, data, status, copy, timeout)

    async def send_async(
        self,
        tag: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> None:
        """As `send`. If it is cancelled, the message has not been sent."""
        await self._put_async(tag, data, status, copy, timeout)

    def send_many(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> None:
        """Sends a batch: a list of buffers, the rows of an array, or one buffer cut by `lengths`.

        `tags`, `lengths` and `statuses` are each one number, or one for each message. `timeout`
        limits each wait for room. An exception on the way has the count of accepted messages as
        `sent`.
        """
        self._put_many(tags, data, lengths, statuses, timeout)

    async def send_many_async(
        self,
        tags: Numbers,
        data: Data | Sequence[Data],
        lengths: Numbers | None = None,
        *,
        statuses: Numbers = 0,
        timeout: float | None = None,
    ) -> None:
        """As `send_many`."""
        await self._put_many_async(tags, data, lengths, statuses, timeout)

    def _add_counts(self, error: Error) -> None:
        error.totals = self._native.totals
        error.add_note(str(error.totals))

    def _should_raise(self) -> bool:
        totals = self._native.totals
        return totals is None or totals.unconfirmed > 0


class Destinations(HasEvents, Closing[None]):
    """Senders by their address, with one queue of events. It comes from `Reactor.destinations`.

    `destinations[address]` is that address's `Sender`, with all its methods. The events are those
    of senders, and each has its `address`.
    """

    def __init__(self, reactor: Reactor) -> None:
        self._senders: dict[str, Sender] = {}
        self._waiter = Waiter(reactor._native.mailbox())
        self._opening = threading.RLock()
        # Closed senders are taken out each time that the table has doubled.
        self._size_to_prune = 0
        self._is_closed = False
        self._reactor = reactor

    def open(self, address: str, **options: Any) -> Sender:
        """Starts a link. The options are those of `Reactor.sender`.

        An address whose link has been lost stays in the table until its sender is closed.
        """
        self._check_open()
        with self._opening:
            if address in self:
                raise AddressInUse(f"cannot open {address}: this destination is open already")
            if len(self._senders) >= self._size_to_prune:
                self._senders = {sender.address: sender for sender in self._open_senders()}
                self._size_to_prune = 2 * len(self._senders)
            sender = Sender(self._reactor, self._waiter.mailbox, address, options)
            self._senders[sender.address] = sender
        return sender

    def __getitem__(self, address: str) -> Sender:
        sender = self._senders.get(address) or self._senders.get(_native.normalize_address(address))
        if sender is None or sender.closed:
            self._check_open()
            raise NotOpen(f"no destination is open at {address}")
        return sender

    def __contains__(self, address: str) -> bool:
        sender = self._senders.get(_native.normalize_address(address))
        return sender is not None and not sender.closed

    def addresses(self) -> list[str]:
        """The addresses that have been opened and not closed."""
        return [sender.address for sender in self._open_senders()]

    def send(
        self,
        address: str,
        tag: int,
        data: Data,
        *,
        status: int = 0,
        copy: bool = True,
        timeout: float | None = None,
    ) -> None:
        """As `Sender.send`. It raises `NotOpen` if the address is not open."""
        self[address]._put(tag, data, status, copy, timeout)

    def close(self, timeout: float | None = None) -> None:
        """Closes every destination at once. It raises an error if any has lost messages."""
        self._is_closed = True
        close_all(self._open_senders(), timeout)

    async def close_async(self, timeout: float | None = None) -> None:
        """As `close`."""
        self._is_closed = True
        await close_all_async(self._open_senders(), timeout)

    def _open_senders(self) -> list[Sender]:
        return [sender for sender in list(self._senders.values()) if not sender.closed]

    def _check_open(self) -> None:
        self._reactor._native.check_open()
        if self._is_closed:
            raise Closed("the table of destinations is closed")

    def _is_ours(self) -> bool:
        return self._reactor._is_ours()


class Receiver(Endpoint[None]):
    """Listens for senders. It comes from `Reactor.receiver`.

    A page counts as delivered when it is taken from here. `close` ends the links, and the senders
    of pages that were not taken learn of it.
    """

    def __init__(self, reactor: Reactor, address: str, options: dict[str, Any]) -> None:
        mailbox = reactor._native.mailbox()
        self._native = _native.Receiver(reactor._native, mailbox, address, options)
        self._linked: set[Peer | None] = set()
        super().__init__(reactor, mailbox, self._native, options.get("close_timeout"))

    @property
    def address(self) -> str:
        """Where it really listens: with port 0, the port that it was given."""
        return self._native.address

    def recv(self, timeout: float | None = None) -> Page | Event:
        """Waits for a page or an event: "connected", "resumed", "closed", "lost" or "skipped"."""
        return self._waiter.block(self._take, timeout)

    async def recv_async(self, timeout: float | None = None) -> Page | Event:
        """As `recv`."""
        return await self._waiter.until(self._take, timeout)

    def run(self, timeout: float | None = None, *, senders: int = 1) -> Run[Page]:
        """The pages that come until `senders` links have ended, and no other is open.

        If a sender was lost, the loop then ends in that error. `timeout` limits each wait.
        """
        endings: list[Error | None] = []

        def step(last: bool) -> Page | End | None:
            while self._linked or len(endings) < senders:
                if not isinstance(item := self._take(last), Event):
                    return item
                if item.kind in ("closed", "lost"):
                    endings.append(item.error)
            raise_first([error for error in endings if error])
            return End.END

        return Run(self._waiter, step, timeout)

    def _take(self, last: bool) -> Page | Event | None:
        if isinstance(item := self._native.take(), Event):
            if item.kind == "connected":
                self._linked.add(item.peer)
            elif item.kind in ("closed", "lost"):
                self._linked.discard(item.peer)
        return item
