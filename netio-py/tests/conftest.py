"""Fixtures. scripts/test-python runs these tests, and sets NETIO_COMMAND."""

import itertools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import netio
import pytest

SCHEMES = os.environ.get("NETIO_TEST_SCHEMES", "tcp,ofi+tcp,shm").replace(",", " ").split()
CHECKOUT = Path(__file__).resolve().parents[2]
NAMES = itertools.count()


def skip_outside_ci(why):
    assert "CI" not in os.environ, f"cannot be skipped in CI: {why}"
    pytest.skip(why)


@pytest.fixture(params=[scheme for scheme in SCHEMES if scheme != "shuffle"])
def url(request):
    """Gives a new address to listen on, on each scheme in turn."""
    scheme = request.param
    if scheme.startswith("ofi+") and isinstance(why := netio.schemes()[scheme], netio.Error):
        skip_outside_ci(str(why))
    if scheme.endswith("shm"):
        return lambda: f"{scheme}://netio-py-{os.getpid()}-{next(NAMES)}"
    return lambda: f"{scheme}://127.0.0.1:0"


@pytest.fixture
def net():
    with netio.start() as reactor:
        yield reactor


@pytest.fixture
def far():
    """A second reactor, for the other end."""
    with netio.start() as reactor:
        yield reactor


@pytest.fixture
def spawn():
    """Starts a process with pipes, which is ended with the test."""
    started = []

    def start(*command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([str(word) for word in command], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def python(spawn):
    """Runs source code in a new interpreter, which has imported netio and sys."""
    prelude = "import netio, sys\n"
    return lambda code, *args: spawn(sys.executable, "-uc", prelude + textwrap.dedent(code), *args)


@pytest.fixture
def command(spawn):
    """Runs the netio command."""
    return lambda *arguments: spawn(os.environ["NETIO_COMMAND"], *arguments)


@pytest.fixture
def alice():
    folder = Path(os.environ.get("NETIO_DATA", CHECKOUT.parent / "shared/data"))
    if not (path := folder / "alice-its-12-links.raw").exists():
        skip_outside_ci(f"{path} is absent")
    return path
