"""Capture files, in the format of the `netio` command."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from types import TracebackType
from typing import IO, Any, Self

from . import _native
from ._arguments import Data
from ._errors import Closed
from ._native import Message, Page

_CHUNK = 1 << 20


def read_capture(file: str | PathLike[str] | IO[bytes]) -> Iterator[Message]:
    """The messages of a capture, from a path or an open binary file. Each has its `time_ns`.

    A file that is damaged or cut off gives the messages before the fault, and then raises
    `InvalidInput` with the offset.
    """
    with ExitStack() as stack:
        if isinstance(file, (str, PathLike)):
            file = stack.enter_context(open(file, "rb"))
        elif not hasattr(file, "read"):
            raise TypeError(f"a capture is a path or an open file, not {type(file).__name__}")
        parser = _native.CaptureParser(repr(getattr(file, "name", "the capture")))
        # From a pipe, `read1` gives what has come so far.
        read = getattr(file, "read1", file.read)
        while chunk := read(_CHUNK):
            yield from parser.feed(chunk)
        parser.feed(b"")


def write_capture(
    file: str | PathLike[str] | IO[bytes], *, overwrite: bool = False
) -> CaptureWriter:
    """Starts a capture at a path, or in an open binary file with a buffer, which stays open.

    A path that exists raises `FileExistsError`, unless `overwrite` is set.
    """
    if isinstance(file, (str, PathLike)):
        return CaptureWriter(open(os.fspath(file), "wb" if overwrite else "xb", _CHUNK), True)
    if not hasattr(file, "write"):
        raise TypeError(f"a capture is a path or an open file, not {type(file).__name__}")
    return CaptureWriter(file, False)


class CaptureWriter:
    """Writes messages to a capture, from one thread at a time. It comes from `write_capture`."""

    def __init__(self, file: IO[Any], owns_file: bool) -> None:
        self._file: IO[Any] | None = file
        self._owns_file = owns_file
        file.write(_native.capture_header())

    def write(self, tag: int, data: Data, *, status: int = 0, time_ns: int | None = None) -> None:
        """Writes one message. `time_ns` counts from the Unix epoch, and defaults to now."""
        arrival = time.time_ns() if time_ns is None else time_ns
        self._open_file().write(_native.encode_message(tag, data, status, arrival))

    def write_page(self, page: Page, *, time_ns: int | None = None) -> None:
        """Writes all the messages of a page, with one time."""
        arrival = time.time_ns() if time_ns is None else time_ns
        self._open_file().write(_native.encode_page(page, arrival))

    def flush(self) -> None:
        """Hands what has been written to the operating system."""
        self._open_file().flush()

    def close(self) -> None:
        """Flushes, and closes the file if it was given as a path."""
        file, self._file = self._file, None
        if file is not None:
            file.close() if self._owns_file else file.flush()

    def _open_file(self) -> IO[Any]:
        if self._file is None:
            raise Closed("the capture is closed")
        return self._file

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        raised: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()
