"""Runs one measurement, on loopback in a network namespace of its own."""

import json
import os
import subprocess
import sys
from typing import Any

SECONDS = "0.6"


def enter_namespace() -> None:
    """Starts this script again in the namespace, unless it is there already.

    The namespace uses Reno congestion control. A host that defaults to BBR paces even loopback, and
    by different amounts for different senders.
    """
    if not is_in_namespace():
        prepare = "ip link set lo up && echo reno >/proc/sys/net/ipv4/tcp_congestion_control"
        unshare = ["unshare", "--map-root-user", "--net", "sh", "-c", prepare + ' && exec "$@"']
        command = [*unshare, "sh", sys.executable, *sys.argv]
        os.execvpe("unshare", command, os.environ | {"COMPARE_INSIDE": "1"})


def is_in_namespace() -> bool:
    return "COMPARE_INSIDE" in os.environ


def report(command: list[str], env: dict[str, str] | None = None) -> dict[str, Any]:
    """The JSON object that the command prints last."""
    env = os.environ | (env or {})
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command[1:4])}: {done.stderr.strip()[-120:]}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def perf(binary: str, job: str, url: str, size: int, flags: str) -> dict[str, Any]:
    """The report of `netio perf`."""
    common = f"--local --cpus 0,1 --size {size} --duration {SECONDS}s --json {flags}"
    return report([binary, "perf", job, url, *common.split()])
