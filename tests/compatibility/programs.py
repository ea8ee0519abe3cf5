"""The release's programs, built against today's library and run."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

from builds import against_today, doc_samples, today
from common import CHECKOUT, SOURCE, Failure, Word, link, run


def examples(work: Path) -> str:
    folder = work / "debug/examples"
    folder.mkdir(parents=True)
    names = ["block_store", "event_builder/main", "group", "readout", "tokio"]
    for name in names:
        source, program = SOURCE / f"examples/{name}.rs", folder / name.removesuffix("/main")
        run("rustc", *against_today("rustix", "tempfile", "tokio"), source, "-o", program)
    # The release's own script knows what each must print. It must not build them again.
    script = re.sub(r"(?m)^cargo build .*$", "", (SOURCE / "scripts/examples").read_text())
    run("bash", "-c", script, SOURCE / "scripts/examples", env={"CARGO_TARGET_DIR": str(work)})
    return f"{len(names)} examples run on tcp and ofi+tcp"


def docs(work: Path) -> str:
    samples = doc_samples()
    (work / "samples.rs").write_text("".join(samples))
    output = run("rustdoc", "--test", *against_today(), work / "samples.rs")
    passed = sum(map(int, re.findall(r"(\d+) passed", output)))
    if not samples or passed != len(samples):
        raise Failure(f"{passed} of {len(samples)} samples passed\n{output}")
    run(
        "rustc",
        "--test",
        *against_today(),
        SOURCE / "tests/frozen.rs",
        "-o",
        work / "frozen",
        '--cfg=feature="prometheus"',
        '--cfg=feature="serde"',
    )
    run(work / "frozen")
    return f"{passed} Rust samples and tests/frozen.rs pass"


def c(work: Path) -> str:
    """A program may be compiled again with today's headers, or only meet today's library."""
    run(CHECKOUT / "scripts/need", "g++", "make", "cmake")
    sources = SOURCE / "netio-c"
    shutil.copytree(sources / "examples", work / "examples")
    tests = shutil.copytree(sources / "tests/programs", work / "programs")
    (tests / "null_calls.h").write_text(
        run("python3", tests / "nulls.py", sources / "include/netio.h")
    )
    (tests / "sample.cpp").write_text(
        re.findall(r"(?s)```cpp\n(.*?)```", (SOURCE / "docs/c.md").read_text())[0]
    )
    with open(tests / "CMakeLists.txt", "a") as targets:
        targets.write("add_executable(sample sample.cpp)\n")
    for headers in ("todays-headers", "released-headers"):
        prefix, built = work / headers, work / headers / "built"
        run(CHECKOUT / "netio-c/install", "--prefix", prefix, "--from", today())
        if headers == "released-headers":
            shutil.copytree(sources / "include", prefix / "include", dirs_exist_ok=True)
        run(
            "cmake",
            "-S",
            tests,
            "-B",
            built,
            f"-DCMAKE_PREFIX_PATH={prefix}",
            "-DCMAKE_EXE_LINKER_FLAGS=-s",
        )
        run("cmake", "--build", built, "-j", str(os.cpu_count()))
        run_c_programs(built)
    return "the C and C++ programs run, with today's headers and with the release's"


def run_c_programs(built: Path) -> None:
    netio, data, out = today() / "netio", built / "input", built / "output"
    data.write_bytes(random.Random(1).randbytes(3_000_001))
    run(built / "nulls", timeout=120)
    run(built / "rules", run(netio, "--version").split()[-1], timeout=120)
    run(built / "steady", timeout=120)
    if run(built / "sample", timeout=120) != "7: 8\n":
        raise Failure("the sample in docs/c.md did not print its message")
    for url in ("tcp://127.0.0.1:0", "ofi+tcp://127.0.0.1:0"):
        run(built / "wrapper", url, timeout=120)
        for name in ("send", "ring", "epoll", "receive"):
            program = built / "examples" / name
            if name in ("send", "ring"):
                link([netio, "recv", url], [program, "ADDRESS"], stdin=data, out=out)
            else:
                link([program, url], [netio, "send", "ADDRESS", data, "--size", "7001"], out=out)
            if out.read_bytes() != data.read_bytes():
                raise Failure(f"{program} changed the data on {url}")
        for mode in ("thread", "caller"):
            run_host(built / "host", mode, [netio, "recv", url])


def run_host(host: Path, mode: str, receiver: list[Word]) -> None:
    """The host program kills its receiver."""
    with subprocess.Popen(
        receiver, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as victim:
        try:
            assert victim.stderr
            run(host, mode, victim.stderr.readline().split()[-1], str(victim.pid), timeout=120)
        finally:
            victim.kill()
