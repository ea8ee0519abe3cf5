"""Work distribution and event building."""

import netio
import numpy
import pytest
from helpers import ANY_PORT, PATIENCE, in_thread, next_event


def work(worker):
    items = []
    for item in worker.run(PATIENCE):
        with item:
            items.append(item)
    return items


def test_workers_share_a_run_and_keep_the_data_of_settled_items(net, far, url):
    dispatcher = net.dispatcher(url())
    workers = [far.worker(dispatcher.address, depth=16) for _ in range(2)]
    working = [in_thread(work, worker) for worker in workers]
    dispatcher.wait_workers(2, PATIENCE)
    dispatcher.begin_run(4, b"cosmics")
    assert dispatcher.offer(0, numpy.zeros(1 << 18, "u4"), copy=False) == 0
    dispatcher.offer_many(range(1, 300), numpy.arange(1, 300, dtype="u4"))
    dispatcher.end_run(b"good")
    items = sorted((it for each in working for it in each.result(PATIENCE)), key=lambda it: it.id)
    assert [(it.id, it.tag) for it in items] == [(number, number) for number in range(300)]
    assert all((numpy.frombuffer(it.data, "u4") == it.id).all() for it in items)
    assert [(it.run_number, it.run_info) for it in workers] == [(4, b"good")] * 2
    assert dispatcher.wait_settled(PATIENCE).done == dispatcher.close().done == 300
    assert dispatcher.counts().offered == 300


def test_an_item_that_keeps_failing_comes_back_with_its_data(net, far, caplog):
    dispatcher = net.dispatcher(ANY_PORT)
    worker = far.worker(dispatcher.address)
    dispatcher.offer(7, b"poison", status=2)
    with pytest.raises(KeyError), worker.recv(PATIENCE) as item:
        assert not item.is_repeat
        raise KeyError
    with pytest.raises(netio.Closed, match="settled already"):
        item.done()
    worker.recv(PATIENCE).fail()
    assert worker.recv(PATIENCE).is_repeat is True
    failed = next_event(dispatcher.next_event, "failed")
    assert (failed.tag, failed.status, failed.data, failed.cause) == (7, 2, b"poison", "rejected")
    assert "dropped without done()" in caplog.text
    assert dispatcher.close().failed == 1


def test_a_killed_workers_item_goes_to_another(net, far, python, url):
    dispatcher = net.dispatcher(url(), peer_timeout=2)
    code = "w = netio.start().worker(sys.argv[1]); item = w.recv(); print(item.tag); input()"
    doomed = python(code, dispatcher.address)
    dispatcher.offer(7, b"frame")
    assert doomed.stdout.readline() == "7\n"
    doomed.kill()
    working = in_thread(work, far.worker(dispatcher.address))
    assert dispatcher.close(PATIENCE).repeated == 1
    assert [(it.data, it.is_repeat) for it in working.result(PATIENCE)] == [(b"frame", True)]


def test_a_dispatcher_that_closes_with_unsettled_items_raises(net):
    dispatcher = net.dispatcher(ANY_PORT)
    dispatcher.offer(0, b"")
    with pytest.raises(netio.TimedOut, match="unsettled"):
        dispatcher.wait_settled(0)
    with pytest.raises(netio.TimedOut, match="1 of 1"):
        dispatcher.close(0.05)


def test_events_are_built_from_every_source(net, far, url):
    coordinator = net.coordinator(url(), sources=2)
    building = in_thread(work, net.event_builder(coordinator.address))
    coordinator.wait_builders(1, PATIENCE)
    even, every = (far.event_source(url(), coordinator.address, number) for number in range(2))
    even.add_many(range(0, 600, 2), numpy.zeros((300, 3), "u1"))
    for number in range(600):
        every.add(number, b"%d" % number, status=1)
    with pytest.raises(netio.InvalidInput, match="599|600"):
        every.add(5, b"")
    with pytest.raises(netio.TimedOut, match="not ended"):
        coordinator.wait_ended(0)
    closing = in_thread(even.close, PATIENCE)
    assert (every.close(PATIENCE).released, closing.result(PATIENCE).released) == (600, 300)
    assert coordinator.wait_ended(PATIENCE).complete == 600
    events = sorted(building.result(PATIENCE), key=lambda event: event.number)
    assert [event.fragments for event in events] == [
        ((0, 0, bytes(3)), (1, 1, b"%d" % number))[number % 2 :] for number in range(600)
    ]


def test_an_event_names_the_source_that_is_missing(net):
    coordinator = net.coordinator(ANY_PORT, sources=2, source_timeout=0.3)
    builder = net.event_builder(coordinator.address)
    source = net.event_source(ANY_PORT, coordinator.address, 0)
    next_event(coordinator.next_event, "connected")
    source.add(9, b"alone")
    with builder.recv(PATIENCE) as event:
        assert (event.number, event.missing, event.is_complete) == (9, (1,), False)
    assert source.close(PATIENCE).released == 1
    assert coordinator.wait_ended(PATIENCE).incomplete == 1
