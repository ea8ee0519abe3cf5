"""Messaging for data-acquisition readout, with every message accounted for.

    with netio.start() as net:
        subscriber = net.subscriber()
        subscriber.subscribe("tcp://127.0.0.1:7000", range(48))
        for page in subscriber.run(timeout=10):
            for message in page:
                samples = numpy.frombuffer(message.data, "u1")

Begin with `start`, whose `Reactor` opens every endpoint. Times are seconds, and a timeout of None
never ends. Each method that waits has a twin for asyncio, whose name ends in `_async`.
"""

from . import _native
from ._building import Builder, BuiltEvent, Coordinator, Fragment, Source
from ._capture import CaptureWriter, read_capture, write_capture
from ._errors import (
    AddressInUse,
    Closed,
    Error,
    InvalidAddress,
    InvalidConfig,
    InvalidInput,
    NotOpen,
    OutOfResources,
    PeerLost,
    ProtocolError,
    Refused,
    RegistrationError,
    RemoteError,
    RunAborted,
    TimedOut,
    TooLarge,
    Unavailable,
    UnknownMethod,
)
from ._links import Destinations, Receiver, Sender
from ._native import Message, Page, Peer
from ._pubsub import Publisher, Subscriber, list_directory
from ._reactor import Reactor, schemes, start
from ._records import (
    Announcement,
    Counters,
    Event,
    EventCounts,
    PeerCounters,
    PoolCounters,
    PublisherStatus,
    Room,
    SourceCounts,
    SubscriberStatus,
    TagCounters,
    Totals,
    WorkCounts,
)
from ._rpc import Call, RpcClient, RpcServer
from ._waiting import Run
from ._work import Dispatcher, Item, Worker

__version__ = _native.VERSION

__all__ = [
    "AddressInUse",
    "Announcement",
    "Builder",
    "BuiltEvent",
    "Call",
    "CaptureWriter",
    "Closed",
    "Coordinator",
    "Counters",
    "Destinations",
    "Dispatcher",
    "Error",
    "Event",
    "EventCounts",
    "Fragment",
    "InvalidAddress",
    "InvalidConfig",
    "InvalidInput",
    "Item",
    "Message",
    "NotOpen",
    "OutOfResources",
    "Page",
    "Peer",
    "PeerCounters",
    "PeerLost",
    "PoolCounters",
    "ProtocolError",
    "Publisher",
    "PublisherStatus",
    "Reactor",
    "Receiver",
    "Refused",
    "RegistrationError",
    "RemoteError",
    "Room",
    "RpcClient",
    "RpcServer",
    "Run",
    "RunAborted",
    "Sender",
    "Source",
    "SourceCounts",
    "Subscriber",
    "SubscriberStatus",
    "TagCounters",
    "TimedOut",
    "TooLarge",
    "Totals",
    "Unavailable",
    "UnknownMethod",
    "WorkCounts",
    "Worker",
    "list_directory",
    "read_capture",
    "schemes",
    "start",
    "write_capture",
]
