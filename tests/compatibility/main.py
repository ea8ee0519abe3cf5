"""Runs the parts that scripts/compatibility describes."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import links
import programs
from builds import unpack_release
from common import Failure

# Each takes a scratch folder, and says what it has checked.
PARTS: dict[str, Callable[[Path], str]] = {
    "examples": programs.examples,
    "docs": programs.docs,
    "c": programs.c,
    "send": links.send,
    "pubsub": links.pubsub,
    "rpc": partial(links.pattern, "rpc"),
    "remote": partial(links.pattern, "remote"),
    "group": partial(links.pattern, "group"),
    "capture": links.capture,
}


def passes(name: str) -> bool:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as work:
        try:
            checked = PARTS[name](Path(work))
        except (Failure, subprocess.TimeoutExpired) as failure:
            print(f"FAILED {name}: {failure}", flush=True)
            return False
    print(f"ok     {name:8} {time.monotonic() - start:4.0f} s  {checked}", flush=True)
    return True


def main(names: list[str]) -> None:
    if not set(names) <= set(PARTS):
        sys.exit(f"usage: scripts/compatibility [{'] ['.join(PARTS)}]")
    try:
        unpack_release()
    except Failure as failure:
        sys.exit(f"compatibility: {failure}")
    if failed := [name for name in names or PARTS if not passes(name)]:
        sys.exit(f"compatibility: failed: {' '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
