"""Senders, receivers, sending by address, and the memory of what is sent and received."""

import array
import ctypes
import gc
import mmap
import random
import sys
import time

import netio
import numpy
import pytest
from helpers import ANY_PORT, PATIENCE, contents, fill, in_thread, next_event, next_page


def exchange(net, far, address, send):
    """What arrives if `send` is given a sender."""
    receiver = far.receiver(address)
    received = in_thread(contents, receiver.run(PATIENCE))
    sender = net.sender(receiver.address)
    send(sender)
    totals = sender.close(PATIENCE)
    assert totals.accepted == totals.delivered == len(received.result(PATIENCE))
    return received.result()


def test_messages_of_any_size_arrive_in_order_with_their_labels(net, far, url):
    chance = random.Random(1)
    sizes = [0, 1, 64, 5000, 256 << 10, (256 << 10) + 1, 3 << 20] * 3
    sent = [(chance.getrandbits(64), chance.getrandbits(8), chance.randbytes(n)) for n in sizes]

    def send(sender):
        for index, (tag, status, data) in enumerate(sent):
            sender.send(tag, data, status=status, copy=index % 2 == 0)

    assert exchange(net, far, url(), send) == sent


def test_anything_with_the_buffer_protocol_can_be_sent(net, far):
    things = [
        bytearray(b"mutable"),
        memoryview(b"a slice")[2:],
        array.array("H", [1, 2]),
        (ctypes.c_uint32 * 3)(1, 2, 3),
        mmap.mmap(-1, 10),
        numpy.arange(12.0).reshape(3, 4),
        numpy.zeros((0, 4)),
        numpy.float32(1.5),
        numpy.ones(2, [("Offset", "u2"), ("O", "f8")]),
    ]
    arrived = exchange(net, far, ANY_PORT, lambda sender: [sender.send(0, it) for it in things])
    assert [data for *_, data in arrived] == [memoryview(it).tobytes() for it in things]


def test_a_batch_is_a_list_rows_or_one_buffer_with_lengths(net, far, url):
    rows = numpy.random.default_rng(1).integers(0, 1 << 16, (30_000, 100), "u2")

    def send(sender):
        sender.send_many([1, 2**64 - 1], [b"a", numpy.uint8(98)], statuses=[3, 255])
        sender.send_many(7, b"abcdef", [1, 0, 5])
        sender.send_many(range(3), b"abcdef", 2, statuses=9)
        sender.send_many([], [])
        sender.send_many(numpy.arange(len(rows), dtype=">i4"), rows)

    assert exchange(net, far, url(), send) == [
        *[(1, 3, b"a"), (2**64 - 1, 255, b"b")],
        *[(7, 0, b"a"), (7, 0, b""), (7, 0, b"bcdef")],
        *[(0, 9, b"ab"), (1, 9, b"cd"), (2, 9, b"ef")],
        *[(tag, 0, row.tobytes()) for tag, row in enumerate(rows)],
    ]


def test_a_batch_that_times_out_says_how_many_were_accepted(net, far):
    receiver = far.receiver(ANY_PORT)
    sender = net.sender(receiver.address)
    next_event(sender.next_event, "connected")
    with pytest.raises(netio.TimedOut, match="full") as raised:
        sender.send_many(range(40_000), numpy.zeros((40_000, 1000), "u1"), timeout=0.2)
    tags = in_thread(lambda: [tag for page in receiver.run(PATIENCE) for tag in page.tags])
    assert 0 < raised.value.sent == sender.close(PATIENCE).delivered
    assert tags.result(PATIENCE) == list(range(raised.value.sent))


def test_a_page_has_arrays_and_can_be_indexed_and_sent_on(net, far):
    receiver = far.receiver(ANY_PORT)
    sender = net.sender(receiver.address, name="crate 7", flush_interval=PATIENCE)
    sender.send_many([5, 6, 7], [b"a", b"", b"cde"], statuses=[0, 1, 2])
    sender.flush()
    page = next_page(receiver)
    assert (len(page), page.peer.name, bytes(page.data)) == (3, "crate 7", b"acde")
    columns = page.tags, page.statuses, page.lengths, page.offsets
    assert [it.tolist() for it in columns] == [[5, 6, 7], [0, 1, 2], [1, 0, 3], [0, 1, 1]]
    assert (page[0].tag, page[-1].data) == (5, b"cde")
    for index in (3, -4):
        with pytest.raises(IndexError):
            page[index]
    sender.send_many(page.tags, page, page.lengths, statuses=page.statuses)
    sender.send(8, page[2])
    sender.flush()
    assert contents([next_page(receiver)]) == [*contents([page]), (8, 0, b"cde")]


def test_a_view_is_read_only_copies_nothing_and_outlives_everything_else(url):
    with netio.start() as net:
        receiver = net.receiver(url())
        net.sender(receiver.address).send(0, b"fragment")
        page = next_page(receiver)
        samples = numpy.frombuffer(page[0].data, "u1")
        assert numpy.shares_memory(samples, numpy.frombuffer(page, "u1"))
    del net, receiver, page
    gc.collect()
    assert samples.tobytes() == b"fragment"
    with pytest.raises(ValueError, match="WRITEABLE"):
        samples.flags.writeable = True


@pytest.mark.parametrize(("size", "window"), [(100, None), (50_000, 2), (1 << 20, None)])
def test_keeping_every_message_stalls_nothing_and_none_changes(far, url, size, window):
    with netio.start(window=window, large_budget="4MiB") as net:
        receiver = net.receiver(url())
        sender, kept = far.sender(receiver.address), []
        for number in range(60):
            sender.send(number, numpy.full(size, number, "u1"), timeout=PATIENCE)
            sender.flush()
            kept.append(numpy.frombuffer(next_page(receiver)[0].data, "u1"))
        assert sender.close().delivered == 60
    assert all((view == number).all() and len(view) == size for number, view in enumerate(kept))


def test_a_lent_buffer_is_held_until_it_is_delivered_and_then_released(net, far, url):
    receiver = far.receiver(url())
    sender, frame = net.sender(receiver.address), bytearray(b"x" * (1 << 20))
    references = sys.getrefcount(frame)
    sender.send(0, frame, copy=False)
    with pytest.raises(netio.TimedOut, match="1 buffers"):
        sender.wait_returned(0.1)
    with pytest.raises(BufferError):
        frame.clear()
    assert next_page(receiver)[0].data == frame
    sender.wait_returned(PATIENCE)
    assert (sender.lent, sys.getrefcount(frame)) == (0, references)


@pytest.mark.parametrize("copy", [True, False])
def test_a_send_that_waits_for_room_sleeps(net, far, copy):
    receiver = far.receiver(ANY_PORT)
    sender = net.sender(receiver.address)
    fill(lambda tag, _, timeout: sender.send(tag, bytes(1 << 20), timeout=timeout))
    before = time.thread_time()
    with pytest.raises(netio.TimedOut):
        while True:
            sender.send(0, bytes(1 << 20), copy=copy, timeout=0.5)
    assert time.thread_time() - before < 0.05
    in_thread(contents, receiver.run(PATIENCE))
    sender.close(PATIENCE)


def test_closing_a_receiver_tells_the_sender_what_was_not_taken(net, far, url):
    receiver = far.receiver(url())
    sender = net.sender(receiver.address)
    sent = fill(sender.send)
    taken = len(next_page(receiver))
    receiver.close()
    with pytest.raises(netio.Error) as raised:
        sender.close()
    totals = raised.value.totals
    assert totals.accepted == sent == totals.delivered + totals.unconfirmed
    assert totals.delivered <= taken


def test_leaving_a_block_raises_for_lost_messages_but_hides_no_other_exception(far, caplog):
    receiver = far.receiver(ANY_PORT)
    with pytest.raises(netio.TimedOut) as raised, netio.start(close_timeout=0.1) as net:
        sender = net.sender(receiver.address)
        sender.send(0, b"never taken")
    assert raised.value.totals.unconfirmed == 1
    with pytest.raises(KeyError), netio.start(close_timeout=0.1) as net:
        sender = net.sender(receiver.address)
        sender.send(0, b"never taken")
        caplog.clear()
        raise KeyError
    assert receiver.address in caplog.text


def test_a_receivers_run_ends_in_the_error_of_a_killed_sender(python, url):
    with netio.start(peer_timeout=2) as net:
        receiver = net.receiver(url())
        code = "sender = netio.start().sender(sys.argv[1]); sender.send(7, b'last'); input()"
        process, run = python(code, receiver.address), receiver.run(PATIENCE)
        assert contents([next(run)]) == [(7, 0, b"last")]
        process.kill()
        with pytest.raises(netio.PeerLost):
            next(run)


def test_threads_send_by_address_and_each_ones_order_holds(net, far, url):
    receivers = [far.receiver(url()) for _ in range(2)]
    received = [in_thread(contents, receiver.run(PATIENCE)) for receiver in receivers]
    with net.destinations() as table:
        for receiver in receivers:
            table.open(receiver.address)

        def send(tag):
            for number in range(600):
                table.send(receivers[number % 2].address, tag, b"%020000d" % number)

        for thread in [in_thread(send, tag) for tag in range(3)]:
            thread.result(PATIENCE)
    for index, messages in enumerate(received):
        for tag in range(3):
            numbers = [int(data[-5:]) for its, _, data in messages.result(PATIENCE) if its == tag]
            assert numbers == list(range(index, 600, 2))


def test_a_destination_has_one_entry_however_it_is_spelled_and_reports_low_room(net, far):
    receiver, table = far.receiver(ANY_PORT), net.destinations()
    short = receiver.address.removeprefix("tcp://")
    with pytest.raises(netio.NotOpen):
        table.send(short, 0, b"")
    sender = table.open(short, room_threshold=(2, 8))
    with pytest.raises(netio.AddressInUse):
        table.open(receiver.address)
    assert table[short] is sender and table.addresses() == [receiver.address]
    sent = fill(sender.send)
    assert next_event(table.next_event, "room_low").address == receiver.address
    assert sender.room().buffers <= 2
    received = in_thread(contents, receiver.run(PATIENCE))
    next_event(table.next_event, "room_restored")
    assert sender.close().delivered == sent == len(received.result(PATIENCE))
    assert short not in table


def test_a_sender_follows_a_restarted_receiver_and_reports_the_gap(net, far):
    first = far.receiver(ANY_PORT)
    sender = net.sender(first.address, follow=True)
    sender.send(1, b"before")
    next_page(first)
    first.close()
    second = far.receiver(first.address)
    assert next_event(sender.next_event, "gap").count == 0
    sender.send(2, b"after")
    assert next_page(second)[0].data == b"after"
    assert sender.close().delivered == 2


def test_counters_and_metrics_count_what_was_sent(far):
    with netio.start(count_tags=True) as net:
        receiver = net.receiver(ANY_PORT)
        sender = far.sender(receiver.address)
        sender.send_many(7, b"abcdef", 2)
        run, dispatcher = receiver.run(PATIENCE), net.dispatcher(ANY_PORT)
        peer = next(run).peer
        assert net.peers() == [peer] and net.counters().peers == 1
        assert dispatcher.address in net.metrics() and peer.address in net.metrics()
        rest = in_thread(contents, run)
        assert sender.close().delivered == 3 > len(rest.result(PATIENCE))
    assert (peer.counters().received_bytes, peer.tag_counters()[7].received) == (6, 3)
    assert (peer.totals.received, peer.error, peer.is_open) == (3, None, False)
