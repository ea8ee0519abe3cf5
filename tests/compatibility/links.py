"""The release and today's code at the two ends of a link, and of a capture file."""

import os
import random
import struct
from collections.abc import Callable
from itertools import count, permutations
from pathlib import Path

from builds import PEER, against_today, released, today
from common import SOURCE, Failure, Word, link, run

ALL_SCHEMES = "tcp,ofi+tcp,ofi+tcp+rxm,ofi+tcp+msg,ofi+shm"
SCHEMES = [
    name.strip() for name in (os.environ.get("NETIO_TEST_SCHEMES") or ALL_SCHEMES).split(",")
]
BOTH_WAYS = f"both ways on {', '.join(SCHEMES)}"
RECORDS = ["--length", "u32@0", "--tag", "u8@4"]
NAMES = count()

# Tag, status and payload.
Message = tuple[int, int, bytes]


def any_url(scheme: str) -> str:
    if scheme == "ofi+shm":
        return f"{scheme}://compatibility-{os.getpid()}-{next(NAMES)}"
    return f"{scheme}://127.0.0.1:0"


def write_records(path: Path) -> list[Message]:
    """Writes records from 5 bytes to several pages long, and more than a window of them."""
    noise = random.Random(1)
    messages = []
    for number in range(400):
        tag, rest = number % 12, noise.randbytes(noise.randrange(1 << number % 21))
        messages.append((tag, 0, struct.pack("<IB", 5 + len(rest), tag) + rest))
    path.write_bytes(b"".join(payload for _, _, payload in messages))
    return messages


def read_capture(path: Path) -> list[Message]:
    data, at, messages = path.read_bytes(), 16, []
    if data[:at] != b"NETIOCAP" + struct.pack("<II", 1, 0):
        raise Failure(f"{path.name} is not a capture of version 1")
    while at < len(data):
        tag, _time, length, status = struct.unpack_from("<QQIB", data, at)
        at += 24 + length
        messages.append((tag, status, data[at - length : at]))
    return messages


def check_capture(path: Path, expected: list[Message]) -> None:
    found = read_capture(path)
    if found != expected:
        raise Failure(
            f"the {len(found)} messages that arrived differ from the {len(expected)} sent"
        )


def both_ways(old: Path, new: Path, check: Callable[[str, Path, Path], None]) -> None:
    """Calls `check` with each scheme, a program that listens and one that dials."""
    for scheme in SCHEMES:
        for listener, dialer in permutations([old, new]):
            try:
                check(scheme, listener, dialer)
            except Failure as failure:
                who = "the release" if listener == old else "today's code"
                raise Failure(f"on {scheme}, with {who} listening: {failure}") from None


def variants(work: Path) -> list[tuple[list[Word], list[Word]]]:
    """Flags for both ends and for the sender: the defaults, and zero-copy with a key."""
    (work / "key").write_text("a secret of both versions")
    return [([], []), (["--key-file", work / "key"], ["--zero-copy"])]


def send(work: Path) -> str:
    data, out = work / "records", work / "out"
    messages = write_records(data)

    def check(scheme: str, receiver: Path, sender: Path) -> None:
        for both, sending in variants(work):
            link(
                [receiver, "recv", any_url(scheme), "--format", "capture", *both],
                [sender, "send", "ADDRESS", data, *RECORDS, *both, *sending],
                out=out,
            )
            check_capture(out, messages)

    both_ways(released() / "netio", today() / "netio", check)
    return f"send and recv link {BOTH_WAYS}"


def pubsub(work: Path) -> str:
    data, out = work / "records", work / "out"
    wanted = [message for message in write_records(data) if message[0] in (0, 1, 2, 3, 8)]

    def check(scheme: str, publisher: Path, subscriber: Path) -> None:
        for both, sending in variants(work):
            link(
                [publisher, "pub", any_url(scheme), data, *RECORDS, *both, *sending],
                [
                    subscriber,
                    "sub",
                    "ADDRESS",
                    "--tags",
                    "0-3,8",
                    "--format",
                    "capture",
                    "-o",
                    out,
                    *both,
                ],
            )
            check_capture(out, wanted)

    both_ways(released() / "netio", today() / "netio", check)
    return f"pub and sub link {BOTH_WAYS}"


def pattern(name: str, work: Path) -> str:
    """`name` is one of the patterns of peer.rs."""

    def check(scheme: str, listener: Path, dialer: Path) -> None:
        link([listener, name, any_url(scheme)], [dialer, name, any_url(scheme), "ADDRESS"])

    run("rustc", *against_today(), PEER, "-o", work / "peer")
    both_ways(released() / "examples/peer", work / "peer", check)
    return f"two peers link {BOTH_WAYS}"


def capture(work: Path) -> str:
    old, new = released() / "netio", today() / "netio"
    data, written, out = work / "records", work / "written", work / "out"
    messages = write_records(data)
    receive = ["recv", any_url("tcp"), "--format", "capture"]
    link([old, *receive], [old, "send", "ADDRESS", data, *RECORDS], out=written)
    # The sample has what records cannot: statuses, an empty message and tags of 64 bits.
    sample = SOURCE / "netio-cli/tests/cli/golden.cap"
    for file, expected in ((written, messages), (sample, read_capture(sample))):
        link([new, *receive], [new, "send", "ADDRESS", file, "--format", "capture"], out=out)
        check_capture(out, expected)
    return "the release's captures replay"
