"""The examples, the benchmark and the manual's samples run."""

import json
import re
import sys

import pytest
from conftest import CHECKOUT
from helpers import output_of

SAMPLES = re.findall(r"(?ms)^```python\n(.*?)^```", (CHECKOUT / "docs/python.md").read_text())


def test_the_live_histogram_is_drawn(spawn, tmp_path):
    script, picture = CHECKOUT / "netio-py/examples/live_histogram.py", tmp_path / "live.png"
    output = output_of(spawn(sys.executable, script, "--out", picture))
    shown, skipped = map(int, re.search(r"(\d+) messages drawn, (\d+) skipped", output).groups())
    assert shown >= 4 and shown + skipped == 4 * 500
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_zeromq_bridge_gets_every_frame_to_the_farm(spawn):
    output = output_of(spawn(sys.executable, CHECKOUT / "netio-py/examples/zeromq_bridge.py"))
    assert "series 1: 200 frames, 200 done, 0 failed" in output
    assert sum(map(int, re.findall(r"worker \d: (\d+) frames checked", output))) == 200


def test_the_benchmark_measures_every_row(spawn):
    script = CHECKOUT / "benches/beside_pyzmq.py"
    output = output_of(spawn(sys.executable, script, "--rounds", 1, "--seconds", 0.02, "--json"))
    rates = json.loads(output)["messages_per_s"]
    assert len(rates) == 9 and all(rate > 0 for rate in rates.values())


@pytest.mark.parametrize("index", range(len(SAMPLES)))
def test_a_sample_of_the_manual_runs(python, tmp_path, index):
    process = python(f"import os; os.chdir(sys.argv[1])\n{SAMPLES[index]}", tmp_path)
    assert (process.stderr.read(), process.wait()) == ("", 0)
