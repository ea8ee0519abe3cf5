"""One exception for each kind of failure."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._records import Totals


class Error(Exception):
    """Any failure of netio. The wording may change, so catch a subclass to tell them apart."""

    totals: Totals | None = None
    """The final counts, if a sender's close raised this."""
    sent: int | None = None
    """How many messages were accepted, if the sending of a batch raised this."""


class InvalidAddress(Error, ValueError):
    """A URL is malformed, does not resolve, or does not suit its scheme."""


class InvalidConfig(Error, ValueError):
    """A setting is unknown, is out of range, or conflicts with another."""


class InvalidInput(Error, ValueError):
    """An argument is wrong, or a capture file is damaged."""


class Unavailable(Error):
    """The scheme, its provider or libfabric itself cannot be used on this host."""


class AddressInUse(Error):
    """Something else listens there, or that destination is open already."""


class OutOfResources(Error):
    """A limit of netio or of the host has been reached."""


class RegistrationError(Error):
    """Memory could not be locked or registered."""


class TooLarge(Error, ValueError):
    """The message is over the limit. The link stays usable."""


class Refused(Error, ConnectionRefusedError):
    """The peer said no."""


class TimedOut(Error, TimeoutError):
    """A deadline passed."""


class PeerLost(Error, ConnectionError):
    """The peer went silent, restarted or gave up the link."""


class ProtocolError(Error):
    """The peer sent something impossible."""


class Closed(Error):
    """The handle has been closed, or belongs to the process that this one was forked from."""


class NotOpen(Error, LookupError):
    """No destination with that address is open."""


class RunAborted(Error):
    """A publisher aborted the run. All that it had published has been received."""


class UnknownMethod(Error):
    """The server of a call has no such method."""


class RemoteError(Error):
    """The server of a call reported a failure. A server's method raises it to choose the code."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        """From 0 to 65,535. It is None if the server dropped the call or could not reply."""


_BY_KIND: dict[str, type[Error]] = {kind.__name__: kind for kind in Error.__subclasses__()}
_BY_KIND |= {"Registration": RegistrationError, "Protocol": ProtocolError}
for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = "netio"


def from_kind(kind: str, message: str, code: int | None) -> Error:
    """The exception for one of the library's errors. The native module calls this."""
    return RemoteError(message, code) if kind == "Remote" else _BY_KIND.get(kind, Error)(message)


def raise_first(errors: list[Error]) -> None:
    """Raises the first error, if there is one, with the others as its notes."""
    if errors:
        for other in errors[1:]:
            errors[0].add_note(f"also: {other}")
        raise errors[0]
