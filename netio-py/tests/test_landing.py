"""Receiving large frames into an array of the user's."""

import gc
import weakref

import netio
import numpy
import pytest
from helpers import ANY_PORT, PATIENCE, in_thread, next_page


def test_frames_land_in_the_rows_in_order_with_other_messages(net, far, url):
    frames = numpy.zeros((2, 512, 512), "u2")
    publisher, subscriber = far.publisher(url()), net.subscriber(into=frames)
    subscriber.subscribe(publisher.address)

    def publish():
        publisher.require(None)
        for number in range(10):
            publisher.publish(2 * number, numpy.full((512, 512), number, "u2"))
            publisher.publish(2 * number + 1, bytes(frames[0].nbytes + (-1) ** number))
        publisher.end_run(1)

    publishing, tags = in_thread(publish), []
    for page in subscriber.run(PATIENCE):
        tags.append(tag := page[0].tag)
        assert (page.slot is None) == (tag % 2 == 1)
        if page.slot is not None:
            assert (frames[page.slot] == tag // 2).all()
            assert numpy.shares_memory(frames[page.slot], numpy.frombuffer(page, "u1"))
    assert (tags, publishing.result(PATIENCE)) == (list(range(20)), None)


def test_a_view_keeps_its_row_and_the_sender_waits_for_a_free_one(net, far, url):
    rows = numpy.zeros((5, 1000), "u1")
    receiver = net.receiver(url(), into=rows, least_size=10)
    sender = far.sender(receiver.address)
    sender.send_many(range(6), [bytes([tag]) * 10 for tag in range(6)])
    views = [numpy.frombuffer(next_page(receiver).data, "u1") for _ in range(5)]
    with pytest.raises(netio.TimedOut):
        receiver.recv(0.1)
    assert rows[:, 0].tolist() == [0, 1, 2, 3, 4]
    del views[3]
    assert next_page(receiver).slot == 3
    assert rows[:, 0].tolist() == [0, 1, 2, 5, 4]
    assert sender.close().delivered == 6


def test_the_array_lasts_as_long_as_a_page_in_it_and_no_longer():
    with netio.start() as net:
        rows = numpy.zeros((2, 4), "u1")
        receiver, array = net.receiver(ANY_PORT, into=rows), weakref.ref(rows)
        with net.sender(receiver.address) as sender:
            sender.send(0, b"kept")
            page = next_page(receiver)
    del rows, net, receiver, sender
    gc.collect()
    assert array() is not None and page.data == b"kept"
    del page
    assert array() is None


def test_an_array_that_cannot_be_received_into_is_refused(net):
    for into, error, words in [
        (bytearray(100), TypeError, "numpy array"),
        (numpy.zeros(100), netio.InvalidInput, "two or more rows"),
        (numpy.zeros((1, 100)), netio.InvalidInput, "two or more rows"),
        (numpy.zeros((4, 100))[:, ::2], netio.InvalidInput, "not contiguous"),
        (numpy.frombuffer(bytes(100), "u1").reshape(2, 50), netio.InvalidInput, "read-only"),
        (numpy.full((2, 2), None), TypeError, "Python objects"),
    ]:
        with pytest.raises(error, match=words):
            net.receiver(ANY_PORT, into=into)
    with pytest.raises(netio.InvalidInput, match="least_size"):
        net.subscriber(into=numpy.zeros((2, 4), "u1"), least_size=5)


def test_one_row_is_never_given_to_two_endpoints(net, far):
    rows = numpy.zeros((6, 4), "u1")
    first = net.receiver(ANY_PORT, into=rows[:4])
    with pytest.raises(netio.InvalidInput, match="using this array"):
        far.subscriber(into=rows[3:])
    far.receiver(ANY_PORT, into=rows[4:])
    with far.sender(first.address) as sender:
        sender.send(0, b"kept")
        page = next_page(first)
    first.close()
    with pytest.raises(netio.InvalidInput, match="using this array"):
        net.receiver(ANY_PORT, into=rows[:4])
    assert page.data == b"kept"
    del page, first
    net.receiver(ANY_PORT, into=rows[:4])
