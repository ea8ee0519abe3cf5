"""Checks times, tags and batches, and puts them into the forms that the native module takes."""

from __future__ import annotations

import math
import numbers
import operator
from array import array
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidInput

if TYPE_CHECKING:
    from typing_extensions import Buffer

Data: TypeAlias = "Buffer | NDArray[Any] | numpy.generic"
Tags: TypeAlias = SupportsIndex | str | Iterable[SupportsIndex] | None
Numbers: TypeAlias = int | Sequence[int] | NDArray[numpy.integer[Any]]

_LARGEST = 2**64 - 1


def seconds(timeout: float | None) -> float:
    """A timeout as a number. None never ends."""
    if timeout is None:
        return math.inf
    if not isinstance(timeout, (float, int, numbers.Real)):
        raise TypeError(f"a timeout is a number of seconds or None, not {type(timeout).__name__}")
    if not timeout >= 0:
        raise InvalidInput(f"{timeout} is not a time in seconds")
    return float(timeout)


def _unsigned(number: SupportsIndex, what: str) -> int:
    if not 0 <= (value := operator.index(number)) <= _LARGEST:
        raise InvalidInput(f"{what} cannot be {value}: it is negative or over 64 bits")
    return value


def tag_ranges(tags: Tags) -> list[tuple[int, int]]:
    """The first and last tag of each range."""
    if tags is None:
        return [(0, _LARGEST)]
    if isinstance(tags, str):
        return _native.parse_tags(tags)
    if isinstance(tags, (bytes, bytearray)):
        raise TypeError('tags are a number, numbers, or text such as "1,5-9", not bytes')
    if isinstance(tags, range) and tags.step == 1 and tags:
        return [(_unsigned(tags.start, "a tag"), _unsigned(tags.stop - 1, "a tag"))]
    each = tags if isinstance(tags, Iterable) else [tags]
    return [(tag, tag) for tag in (_unsigned(tag, "a tag") for tag in each)]


def _column(values: Numbers, what: str) -> int | bytes:
    if isinstance(values, numpy.ndarray):
        if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
            raise TypeError(f"{what} must be an array of integers with one dimension")
        if values.size and values.dtype.kind == "i":
            _unsigned(values.min(), what)
        return values.astype(numpy.uint64, copy=False).tobytes()
    if not isinstance(values, Iterable):
        return _unsigned(values, what)
    try:
        return array("Q", iter(values)).tobytes()
    except OverflowError:
        raise InvalidInput(f"{what} cannot be negative or over 64 bits") from None


def batch(
    tags: Numbers, data: Data | Sequence[Data], lengths: Numbers | None, statuses: Numbers
) -> _native.Batch:
    """Checks a whole batch, so that a mistake sends none of it."""
    labels = _column(tags, "tags"), _column(statuses, "statuses")
    if lengths is not None:
        each = _column(lengths, "lengths")
        if isinstance(each, bytes):
            return _native.Batch(len(each) // 8, *labels, data, each)
        if each == 0:
            raise InvalidInput("data cannot be cut into messages of 0 bytes")
        return _native.Batch(_native.size_of(data) // each, *labels, data, each)
    if isinstance(data, numpy.ndarray) and data.ndim > 0:
        return _native.Batch(len(data), *labels, data, data.nbytes // max(len(data), 1))
    if isinstance(data, (list, tuple)):
        return _native.Batch(len(data), *labels, data, None)
    raise TypeError(
        "a batch is a list of buffers, an array of rows, or one buffer with its lengths, "
        f"not {type(data).__name__} alone"
    )


def landing(into: NDArray[Any] | None, least_size: int | str | None) -> dict[str, Any]:
    """The options that make each row of an array a slot to receive into."""
    if into is None:
        return {"least_size": least_size}
    if not isinstance(into, numpy.ndarray):
        raise TypeError(f"into must be a numpy array, not {type(into).__name__}")
    # A loop still holds one page while it waits for the next.
    if into.ndim < 2 or len(into) < 2 or into.size == 0:
        raise InvalidInput(f"into needs two or more rows of data, but its shape is {into.shape}")
    return {"into": (into, into.nbytes // len(into)), "least_size": least_size}
