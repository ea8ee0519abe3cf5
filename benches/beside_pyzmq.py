"""Measures the Python package beside pyzmq, between two processes on loopback TCP.

Both run on default settings. The receiver takes every message and adds up the lengths, and its
clock runs from the first arrival to the last. The rows take turns, and each figure is a median.
"""

import argparse
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

import netio
import numpy
import zmq

SMALL, LARGE = 64, 1 << 20


class Row(NamedTuple):
    library: str
    size: int
    way: str

    def __str__(self) -> str:
        return f"{self.library}, {'64 B' if self.size == SMALL else '1 MiB'}, {self.way}"


ROWS = [
    Row("pyzmq", SMALL, "copied"),
    Row("pyzmq", SMALL, "copy=False"),
    Row("netio", SMALL, "copied"),
    Row("netio", SMALL, "by the page"),
    Row("pyzmq", LARGE, "copied"),
    Row("pyzmq", LARGE, "copy=False"),
    Row("pyzmq", LARGE, "copy=False, recv_into"),
    Row("netio", LARGE, "copied"),
    Row("netio", LARGE, "copy=False"),
]
# Each is a netio row, and the least ratio to pyzmq's best at that size.
TARGETS = {ROWS[3]: 20, ROWS[2]: 2, ROWS[8]: 1}


def send(row: Row, url: str, seconds: float) -> int:
    """Sends for about that long, and returns how many messages."""
    data, copy, sent = b"\x01" * row.size, "copy=False" not in row.way, 0
    burst = range(8192 if row.size == SMALL else 16)
    ends = 0.0

    def goes_on() -> bool:
        """The time counts from the end of the first burst, which waits for the link."""
        nonlocal ends, sent
        sent += len(burst)
        ends = ends or time.perf_counter() + seconds
        return sent < 3 * len(burst) or time.perf_counter() < ends

    if row.library == "pyzmq":
        with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
            socket.connect(url)
            while True:
                for _ in burst:
                    socket.send(data, 0, copy)
                if not goes_on():
                    socket.send(b"")
                    return sent
    with netio.start() as net, net.sender(url) as sender:
        rows = numpy.ones((len(burst), row.size), "u1")
        while True:
            if row.way == "by the page":
                sender.send_many(7, rows)
            else:
                for _ in burst:
                    sender.send(7, data, copy=copy)
            if not goes_on():
                return sent


def serve_sends(pipe: Connection) -> None:
    while order := pipe.recv():
        pipe.send(send(*order))


def receive_pyzmq(row: Row, start: Callable[[str], None]) -> tuple[int, int, float]:
    """Returns the bytes of the first arrival, all the later bytes, and the time that those took."""
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.bind("tcp://127.0.0.1:*")
        start(socket.getsockopt_string(zmq.LAST_ENDPOINT))
        place, copy = bytearray(row.size), row.way == "copied"
        first, total, began = len(socket.recv()), 0, time.perf_counter()
        if "recv_into" in row.way:
            while size := socket.recv_into(place):
                total += size
        else:
            while size := len(socket.recv(copy=copy)):
                total += size
        return first, total, time.perf_counter() - began


def receive_netio(row: Row, start: Callable[[str], None]) -> tuple[int, int, float]:
    with netio.start() as net:
        receiver = net.receiver("tcp://127.0.0.1:0")
        start(receiver.address)
        pages = receiver.run(timeout=60)
        first, total, began = len(next(pages).data), 0, time.perf_counter()
        for page in pages:
            if row.way == "by the page":
                total += int(page.lengths[page.tags == 7].sum())
            else:
                for message in page:
                    total += len(message.data)
        return first, total, time.perf_counter() - began


def measure(row: Row, pipe: Connection, seconds: float) -> float:
    receive = receive_netio if row.library == "netio" else receive_pyzmq
    first, total, took = receive(row, lambda url: pipe.send((row, url, seconds)))
    if first + total != (sent := pipe.recv()) * row.size:
        raise SystemExit(f"{row}: {sent} messages were sent, but {first + total} bytes came")
    return total / row.size / took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each row in each round")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    ours, theirs = multiprocessing.Pipe()
    sender = multiprocessing.get_context("spawn").Process(
        target=serve_sends, args=[theirs], daemon=True
    )
    sender.start()
    rounds = [
        {row: measure(row, ours, arguments.seconds) for row in ROWS}
        for _ in range(arguments.rounds)
    ]
    ours.send(None)
    sender.join()

    rates = {row: statistics.median(each[row] for each in rounds) for row in ROWS}
    if arguments.json:
        print(json.dumps({"messages_per_s": {str(row): rate for row, rate in rates.items()}}))
        return
    print(f"netio {netio.__version__}, pyzmq {zmq.__version__}, libzmq {zmq.zmq_version()}")
    for row, rate in rates.items():
        best = max(rates[it] for it in ROWS if it.library == "pyzmq" and it.size == row.size)
        line = f"{row!s:38}{rate:14,.0f} /s {rate * row.size * 8e-9:6.2f} Gb/s {rate / best:7.2f} x"
        if target := TARGETS.get(row):
            line += f"  target {target} x: {'met' if rate >= target * best else 'MISSED'}"
        print(line)


if __name__ == "__main__":
    main()
