"""Passes the library's log to the logger "netio", from a pipe that one thread reads."""

from __future__ import annotations

import logging
import os
import select
import threading

from . import _native

logger = logging.getLogger("netio")


class _Pipe:
    def __init__(self) -> None:
        self._reading, self.writing = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        self._rest = b""
        self._lock = threading.RLock()

    def drain(self) -> None:
        with self._lock:
            while True:
                try:
                    self._rest += os.read(self._reading, 1 << 16)
                except BlockingIOError:
                    return
                *entries, self._rest = self._rest.split(b"\0")
                for entry in entries:
                    level, _, text = entry.decode(errors="replace").partition(" ")
                    logger.log(int(level), "%s", text)

    def follow(self) -> None:
        poll = select.poll()
        poll.register(self._reading, select.POLLIN)
        while poll.poll():
            self.drain()


# By process, since a forked child has neither the thread nor a use for its parent's pipe.
_pipes: dict[int, _Pipe] = {}


def start() -> None:
    """Starts to forward, once in each process, and takes note of the logger's level."""
    if os.getpid() not in _pipes and _pipes.setdefault(os.getpid(), pipe := _Pipe()) is pipe:
        threading.Thread(target=pipe.follow, name="netio-log", daemon=True).start()
    _native.log_to(_pipes[os.getpid()].writing, logger.getEffectiveLevel())


def flush() -> None:
    """Logs what has been written so far."""
    if pipe := _pipes.get(os.getpid()):
        pipe.drain()
