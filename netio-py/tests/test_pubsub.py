"""Publish/subscribe, also with the netio command."""

import collections
import json

import netio
import numpy
import pytest
from helpers import (
    ANY_PORT,
    PATIENCE,
    contents,
    fill,
    in_thread,
    listening_on,
    next_event,
    output_of,
)


def subscribed(net, publishers, tags=None, **options):
    subscriber = net.subscriber(**options)
    for publisher in publishers:
        subscriber.subscribe(publisher.address, tags)
    subscriber.wait_confirmed(PATIENCE)
    return subscriber


def test_the_alice_file_comes_from_the_command_into_numpy(command, alice, url):
    pub = command("pub", url(), alice, "--length", "u16@8", "--tag", "u8@12", "--run", 42)
    with netio.start(page_size="1MiB") as net:
        subscriber = net.subscriber()
        subscriber.subscribe(listening_on(pub), range(48))
        packets, tags = [], collections.Counter()
        for page in subscriber.run(timeout=PATIENCE):
            tags.update(page.tags.tolist())
            for message, length in zip(page, page.lengths, strict=True):
                packets.append(numpy.frombuffer(message.data, "u1"))
                assert (packets[-1][12], len(packets[-1])) == (message.tag, length)
    assert numpy.array_equal(numpy.concatenate(packets), numpy.fromfile(alice, "u1"))
    assert tags == {tag: 8 if tag in (8, 10, 11) else 6 for tag in range(12)}
    assert subscriber.run_number == 42
    output_of(pub)


def test_the_command_finds_a_publisher_and_records_a_capture(net, command, url, tmp_path):
    folder, capture = tmp_path / "directory", tmp_path / "run.cap"
    with net.publisher(url(), name="stand") as publisher:
        publisher.require("0-2")
        publisher.announce(folder, range(3))
        listed = netio.Announcement(address=publisher.address, name="stand", tags="0-2")
        assert netio.list_directory(folder) == [listed]
        output = "--format", "capture", "--out", capture, "--json"
        sub = command("sub", "--directory", folder, "--tags", "0-2", *output)
        assert publisher.publish_many([0, 1, 2, 3], b"abcd", 1, timeout=PATIENCE) == 3
        publisher.end_run(1)
        assert json.loads(output_of(sub))["messages"] == 3
    assert netio.list_directory(folder) == []
    assert contents([netio.read_capture(capture)]) == [(0, 0, b"a"), (1, 0, b"b"), (2, 0, b"c")]


@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        (5, [5]),
        (numpy.uint8(5), [5]),
        ({1, 5, 9}, [1, 5, 9]),
        (numpy.array([1, 9]), [1, 9]),
        ("1,5-7", [1, 5, 6, 7]),
        (range(0, 10, 4), [0, 4, 8]),
        (range(8, 2**64), [8, 9]),
        (None, list(range(10))),
    ],
)
def test_tags_can_be_written_in_many_ways(net, tags, wanted):
    publisher = net.publisher(ANY_PORT)
    subscriber = subscribed(net, [publisher], tags)
    assert [tag for tag in range(10) if publisher.publish(tag, b"")] == wanted
    publisher.end_run(1)
    assert [tag for tag, *_ in contents(subscriber.run(PATIENCE))] == wanted


def test_a_run_ends_at_all_publishers_and_the_next_is_kept_apart(net, far, url, tmp_path):
    quick, slow = far.publisher(url()), far.publisher(url())
    quick.announce(tmp_path, 1)
    slow.announce(tmp_path, 2)
    subscriber = net.subscriber()
    subscriber.subscribe_in(tmp_path, [1, 2, 3])
    subscriber.wait_confirmed(PATIENCE)
    assert subscriber.unoffered() == "3"
    quick.publish(1, b"run 1")
    quick.end_run(1)
    quick.begin_run(2, b"cosmics")
    assert contents([next(subscriber.run(PATIENCE))]) == [(1, 0, b"run 1")]

    # The quick publisher is held back, however long the loop goes on waiting for the slow one.
    filling = in_thread(fill, lambda _, data, timeout: quick.publish(1, data, timeout=timeout))
    while not filling.done():
        with pytest.raises(netio.TimedOut):
            next(subscriber.run(0.05))
    slow.publish(2, b"run 1")
    slow.end_run(1)
    assert contents(subscriber.run(PATIENCE)) == [(2, 0, b"run 1")]

    quick.end_run(2)
    slow.end_run(2)
    assert len(contents(subscriber.run(PATIENCE))) == filling.result()
    assert (subscriber.run_number, subscriber.run_info) == (2, b"cosmics")


@pytest.mark.parametrize(
    ("ending", "error", "words"),
    [
        (lambda it: it.end_run(3, aborted="no clock"), netio.RunAborted, "run 3: no clock"),
        (netio.Publisher.close, netio.PeerLost, "without ending the run"),
    ],
)
def test_a_run_that_is_cut_short_gives_its_data_and_then_raises(net, far, ending, error, words):
    publisher = far.publisher(ANY_PORT)
    subscriber, received = subscribed(net, [publisher]), []
    publisher.publish(7, b"kept")
    ended = in_thread(ending, publisher)
    with pytest.raises(error, match=words):
        for page in subscriber.run(PATIENCE):
            received += contents([page])
    assert (received, ended.result(PATIENCE)) == ([(7, 0, b"kept")], None)


def test_a_publisher_that_closes_between_runs_is_no_error(net, far):
    first = far.publisher(ANY_PORT)
    subscriber = subscribed(net, [first])
    first.end_run(1)
    assert contents(subscriber.run(PATIENCE)) == []
    first.close()
    second = far.publisher(first.address)
    second.wait_subscribers(1, PATIENCE)
    second.publish(7, b"again")
    second.end_run(2)
    assert contents(subscriber.run(PATIENCE)) == [(7, 0, b"again")]


@pytest.mark.parametrize("mode", ["lossy", "latest"])
def test_a_monitor_never_holds_up_the_publisher_and_counts_what_it_misses(net, far, url, mode):
    publisher = far.publisher(url())
    monitor = subscribed(net, [publisher], **{mode: True})
    assert publisher.status().subscribers[0].mode == mode
    publisher.publish_many(7, numpy.zeros((2000, 10_000), "u1"), timeout=0)
    publisher.end_run(1)
    received = len(contents(monitor.run(PATIENCE)))
    assert 0 < monitor.dropped == 2000 - received


def test_a_timeout_names_who_holds_up_the_run(net, far):
    publisher = far.publisher(ANY_PORT)
    publisher.require([1, 2])
    with pytest.raises(netio.TimedOut, match="1-2"):
        publisher.publish(1, b"", timeout=0)
    subscriber = subscribed(net, [publisher], name="writer")
    publisher.wait_required(PATIENCE)
    assert next_event(publisher.next_event, "subscribed").peer.name == "writer"
    fill(publisher.publish)
    with pytest.raises(netio.TimedOut, match="writer"):
        while True:
            publisher.publish(1, bytes(60_000), timeout=0)
    subscriber.close()
    assert next_event(publisher.next_event, "lost").totals.unconfirmed > 0


def test_a_run_raises_if_the_publisher_refuses_the_subscriber(net):
    with netio.start(key=b"0123456789abcdef") as keyed:
        publisher, subscriber = keyed.publisher(ANY_PORT), net.subscriber()
        subscriber.subscribe(publisher.address)
        with pytest.raises(netio.Refused, match="key"):
            next(subscriber.run(PATIENCE))


@pytest.mark.parametrize("lossy", [False, True])
def test_leaving_a_loop_and_its_reactor_in_mid_run_is_no_error(far, url, lossy):
    publisher = far.publisher(url())
    with netio.start() as net:
        subscriber = subscribed(net, [publisher], lossy=lossy)
        for _ in range(4):
            publisher.publish(7, b"more", timeout=PATIENCE)
            publisher.flush()
        assert len(next(subscriber.run(PATIENCE))) >= 1
    while (event := publisher.next_event(PATIENCE)).totals is None:
        pass
    assert event.totals.accepted == 4
