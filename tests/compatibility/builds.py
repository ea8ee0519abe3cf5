"""Debug builds of the release and of today's code."""

import json
import re
import shutil
from functools import cache
from pathlib import Path

from common import CACHE, CHECKOUT, RELEASE, SOURCE, TARGET, Failure, Word, run

PEER = CHECKOUT / "tests/compatibility/peer.rs"
# The features of scripts/test, so that its builds of the dependencies serve here too.
BUILD = ["cargo", "build", "--workspace", "--all-features"]


def unpack_release() -> None:
    """Puts the released commit in SOURCE."""
    try:
        run("git", "cat-file", "-e", f"{RELEASE}^{{commit}}")
    except Failure:
        raise Failure(
            f"the released commit {RELEASE} is not in the git history. "
            "If this is a shallow clone, run `git fetch --unshallow`"
        ) from None
    if SOURCE.exists():
        return
    partial = CACHE / "partial"
    partial.mkdir(parents=True, exist_ok=True)
    run("git", "archive", "--output", CACHE / "release.tar", RELEASE)
    run("tar", "-xf", CACHE / "release.tar", "-C", partial)
    # With today's version, cargo would take the release's crates and today's for the same.
    run("sed", "-i", r's/^version = "0.1.0"$/version = "0.1.0+released"/', partial / "Cargo.toml")
    partial.rename(SOURCE)


@cache
def released() -> Path:
    """Builds the release's `netio` and `examples/peer`, and returns their folder."""
    copy = SOURCE / "examples/peer.rs"
    if not copy.exists() or copy.read_bytes() != PEER.read_bytes():
        shutil.copyfile(PEER, copy)
    # From cargo 1.91 on, the build directory lets both builds share their dependencies.
    folders = {"CARGO_TARGET_DIR": str(CACHE), "CARGO_BUILD_BUILD_DIR": str(TARGET)}
    run(*BUILD, "--bin", "netio", "--example", "peer", cwd=SOURCE, env=folders)
    if "+released" not in run(CACHE / "debug/netio", "--version"):
        raise Failure(f"{CACHE}/debug/netio is not the release")
    return CACHE / "debug"


@cache
def libraries() -> dict[str, str]:
    """Builds today's code, and returns the path of each Rust library."""
    output = run(
        *BUILD,
        "--locked",
        "--lib",
        "--bins",
        "--example",
        "tokio",
        "--message-format=json-render-diagnostics",
    )
    return {
        message["target"]["name"]: file
        for message in map(json.loads, output.splitlines())
        for file in message.get("filenames", [])
        if file.endswith(".rlib")
    }


def today() -> Path:
    """The folder of today's `netio` and C libraries."""
    libraries()
    return TARGET / "debug"


def against_today(*others: str) -> list[Word]:
    """The flags with which rustc or rustdoc finds today's `netio`, and no internal crate."""
    externs = [f"--extern={name}={libraries()[name]}" for name in ("netio", *others)]
    return ["--edition=2024", f"-Ldependency={today()}/deps", "-Cstrip=debuginfo", *externs]


def doc_samples() -> list[str]:
    """The Rust samples of the release's docs, each on a module named after its file."""
    samples: list[str] = []
    for pattern in ("README.md", "docs/*.md", "src/*.rs", "netio-core/src/**/*.rs"):
        for path in sorted(SOURCE.glob(pattern)):
            text, fence = path.read_text(), "```rust"
            if path.suffix == ".rs":
                text, fence = "\n".join(re.findall(r"(?m)^ *//[/!] ?(.*)$", text)), "```"
            # The core's samples name it in hidden lines, where a user's program names `netio`.
            text = text.replace("# use netio_core as netio;\n", "").replace("netio_core", "netio")
            for sample in re.findall(rf"(?ms)^{fence}.*?^```$", text):
                name = re.sub(r"\W", "_", f"{path.relative_to(SOURCE)}_{len(samples)}").lower()
                samples.append(f'#[doc = r###"{sample}"###]\nmod {name} {{}}\n')
    return samples
