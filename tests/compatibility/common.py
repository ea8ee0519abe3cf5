"""Where things are, and how a command is run and its failure told."""

import os
import subprocess
from pathlib import Path

RELEASE = "e85f9a5"
CHECKOUT = Path(__file__).resolve().parents[2]
TARGET = (CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()
# The release's source and executables stay here between runs.
CACHE = TARGET / "compatibility"
SOURCE = CACHE / RELEASE

Word = str | Path


class Failure(Exception):
    """A check failed, or could not be made."""


def run(
    *command: Word,
    cwd: Path = CHECKOUT,
    timeout: int = 1200,
    stdin: Path | None = None,
    env: dict[str, str] | None = None,
) -> str:
    """Returns the stdout of a command that must succeed. `env` adds to the environment."""
    with open(stdin or os.devnull, "rb") as source:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | (env or {}),
            stdin=source,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
    if done.returncode:
        output = "\n".join(
            line for line in done.stdout.splitlines() if not line.startswith('{"reason"')
        )
        words = " ".join(map(str, command))
        raise Failure(f"status {done.returncode} from {words}\n{output}\n{done.stderr}")
    return done.stdout


def link(
    listener: list[Word], dialer: list[Word], stdin: Path | None = None, out: Path | None = None
) -> None:
    """Runs two commands that must succeed. The dialer's word ADDRESS is where the listener listens.

    `stdin` is the dialer's. `out` takes the listener's stdout, whose stdin ends with the dialer.
    """
    limited: list[Word] = ["timeout", "--foreground", "120", *listener]
    with (
        open(out or os.devnull, "wb") as sink,
        subprocess.Popen(
            limited,
            stdin=subprocess.PIPE,
            stdout=sink,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process,
    ):
        assert process.stdin and process.stderr
        said = process.stderr.readline()
        try:
            if not said.startswith("listening on "):
                raise Failure("no address to reach")
            address = said.split()[-1]
            run(
                *(address if word == "ADDRESS" else word for word in dialer),
                stdin=stdin,
                timeout=120,
            )
        except (Failure, subprocess.TimeoutExpired) as failure:
            process.terminate()
            raise Failure(f"{failure}\n{listener[0]} said: {said}{process.stderr.read()}") from None
        process.stdin.close()
        said += process.stderr.read()
    if process.returncode:
        raise Failure(f"status {process.returncode} from {listener[0]}\n{said}")
