"""Capture files."""

import gzip
import io
import json
import random

import netio
import pytest
from conftest import CHECKOUT
from helpers import ANY_PORT, contents, next_page, output_of

GOLDEN = CHECKOUT / "netio-cli/tests/cli/golden.cap"


def copy(messages, writer):
    for message in messages:
        writer.write(message.tag, message, status=message.status, time_ns=message.time_ns)


def test_the_golden_capture_is_read_and_written_again_byte_for_byte():
    messages, file = list(netio.read_capture(GOLDEN)), io.BytesIO()
    with netio.write_capture(file) as writer:
        copy(messages, writer)
    assert (len(messages), file.getvalue()) == (3, GOLDEN.read_bytes())


def test_records_of_any_size_cross_a_compressed_file(tmp_path):
    chance = random.Random(1)
    sizes = [chance.choice([0, 1, 70_000]) for _ in range(60)] + [3 << 20, 5]
    written = [(tag, tag, chance.randbytes(size)) for tag, size in enumerate(sizes)]
    with gzip.open(tmp_path / "gz", "wb", 1) as file, netio.write_capture(file) as writer:
        for tag, status, data in written:
            writer.write(tag, data, status=status)
    with gzip.open(tmp_path / "gz") as file:
        assert contents([list(netio.read_capture(file))]) == written


def test_the_command_reads_recorded_pages_and_no_file_is_overwritten(net, command, tmp_path):
    receiver, path = net.receiver(ANY_PORT), tmp_path / "run.cap"
    sender = net.sender(receiver.address, flush_interval=60)
    sender.send_many([7, 7, 8], [b"ab", b"c", b""])
    sender.flush()
    with netio.write_capture(path) as writer:
        writer.write_page(next_page(receiver))
    with pytest.raises(netio.Closed):
        writer.write(0, b"")
    with pytest.raises(FileExistsError):
        netio.write_capture(path)
    counts = json.loads(output_of(command("inspect", path, "--json")))
    assert counts["tags"] == {"7": {"messages": 2, "bytes": 3}, "8": {"messages": 1, "bytes": 0}}


def test_a_file_that_is_cut_anywhere_gives_the_whole_records_and_then_the_offset():
    whole, messages = GOLDEN.read_bytes(), contents([netio.read_capture(GOLDEN)])
    ends = [16]
    for *_, data in messages:
        ends.append(ends[-1] + 24 + len(data))
    for cut in set(range(len(whole))) - set(ends):
        before, read = [end for end in ends if end < cut], []
        words = f"byte {before[-1]} is cut off" if before else "capture file"
        with pytest.raises(netio.InvalidInput, match=words):
            for message in netio.read_capture(io.BytesIO(whole[:cut])):
                read += contents([[message]])
        assert read == messages[: max(len(before) - 1, 0)]


def test_a_damaged_record_is_raised_after_the_good_ones():
    whole = GOLDEN.read_bytes()
    messages = netio.read_capture(io.BytesIO(whole + b"\xff" * 100))
    assert len([next(messages) for _ in range(3)]) == 3
    with pytest.raises(netio.InvalidInput, match=f"byte {len(whole)} is damaged"):
        next(messages)
