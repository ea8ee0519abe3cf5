"""A mistake raises an exception that says so, sends nothing, and never ends the interpreter."""

import inspect
import pickle

import netio
import numpy
import pytest
from helpers import ANY_PORT, PATIENCE, contents, in_thread, output_of

ROWS = numpy.zeros((4, 4), "u1")


def test_a_wrong_message_or_batch_is_refused_whole_and_the_link_goes_on(net):
    receiver = net.receiver(ANY_PORT)
    sender = net.sender(receiver.address)
    send, many = sender.send, sender.send_many
    for mistake, error, words in [
        (lambda: send(0, "text"), TypeError, "not str; encode"),
        (lambda: send(0, 5), TypeError, "not int"),
        (lambda: send(0, [1, 2]), TypeError, "not list"),
        (lambda: send(0, ROWS[:, 0]), netio.InvalidInput, "not contiguous"),
        (lambda: send(0, ROWS.T, copy=False), netio.InvalidInput, "not contiguous"),
        (lambda: send(0, memoryview(b"abcd")[::2]), netio.InvalidInput, "not contiguous"),
        (lambda: send(0, numpy.array([None])), TypeError, "Python objects"),
        (lambda: send(0, numpy.zeros(1, [("a", "O")])), TypeError, "Python objects"),
        (lambda: send(b"data", 0), TypeError, "integer"),
        (lambda: send(-1, b""), netio.InvalidInput, "tag"),
        (lambda: send(2**64, b""), netio.InvalidInput, "tag"),
        (lambda: send(0, b"", status=256), netio.InvalidInput, "status"),
        (lambda: send(0, b"", timeout=-1), netio.InvalidInput, "seconds"),
        (lambda: send(0, b"", timeout=float("nan")), netio.InvalidInput, "seconds"),
        (lambda: send(0, b"", timeout="1s"), TypeError, "seconds"),
        (lambda: send(0, bytes((64 << 20) + 1)), netio.TooLarge, "limit"),
        (lambda: many(0, [b"good", "bad"]), TypeError, "not str"),
        (lambda: many(0, b"alone"), TypeError, "lengths"),
        (lambda: many([1, 2], ROWS), netio.InvalidInput, "2 tags for 4 messages"),
        (lambda: many(numpy.array([0, 1, 2, -3]), ROWS), netio.InvalidInput, "negative"),
        (lambda: many(numpy.zeros(4), ROWS), TypeError, "integers"),
        (lambda: many(0, ROWS[::2]), netio.InvalidInput, "not contiguous"),
        (lambda: many(0, ROWS, statuses=[0, 0, 0, 256]), netio.InvalidInput, "status"),
        (lambda: many(0, b"abc", [1, 3]), netio.InvalidInput, "add up to 4"),
        (lambda: many(0, b"abc", [2**64 - 1, 4]), netio.InvalidInput, "add up"),
        (lambda: many(0, b"abc", 2), netio.InvalidInput, "add up to 2"),
        (lambda: many(0, b"abc", 0), netio.InvalidInput, "0 bytes"),
    ]:
        with pytest.raises(error, match=words):
            mistake()
    send(7, b"good")
    closing = in_thread(sender.close)
    assert contents(receiver.run(PATIENCE)) == [(7, 0, b"good")]
    assert closing.result(PATIENCE).accepted == 1


def test_a_wrong_setting_address_or_tag_is_named(net, tmp_path):
    taken, subscriber = net.receiver(ANY_PORT), net.subscriber()
    for mistake, error, words in [
        (lambda: netio.start(page_sise=1), netio.InvalidConfig, "page_sise"),
        (lambda: netio.start(window=1), netio.InvalidConfig, "window is 1"),
        (lambda: netio.start(peer_timeout=-1), netio.InvalidConfig, "peer_timeout"),
        (lambda: netio.start(page_size=[]), TypeError, "page_size"),
        (lambda: netio.start(tmp_path / "absent"), netio.InvalidConfig, "absent"),
        (lambda: netio.start(key=b"short"), netio.InvalidConfig, "too short"),
        (lambda: net.receiver("udp://127.0.0.1:0"), netio.InvalidAddress, "udp"),
        (lambda: net.receiver(7000), TypeError, "int"),
        (lambda: net.receiver(taken.address), netio.AddressInUse, taken.address),
        (lambda: net.receiver(ANY_PORT, windw=4), TypeError, "windw"),
        (lambda: net.receiver(ANY_PORT, window="many"), TypeError, "window"),
        (lambda: net.receiver(ANY_PORT, window=-1), netio.InvalidConfig, "window"),
        (lambda: net.receiver(ANY_PORT, page_size="big"), netio.InvalidConfig, "page_size"),
        (lambda: net.worker(taken.address, depth=0), ValueError, "depth"),
        (lambda: subscriber.subscribe(taken.address, "9-"), netio.InvalidInput, "9-"),
        (lambda: subscriber.subscribe(taken.address, [-1]), netio.InvalidInput, "-1"),
        (lambda: subscriber.subscribe(taken.address, 1.5), TypeError, "float"),
        (lambda: next(netio.read_capture(5)), TypeError, "int"),
        (netio.Page, TypeError, "cannot create"),
    ]:
        with pytest.raises(error, match=words):
            mistake()


def test_a_closed_handle_says_so():
    with netio.start() as net:
        receiver, subscriber, table = net.receiver(ANY_PORT), net.subscriber(), net.destinations()
        sender, publisher = net.sender(receiver.address), net.publisher(ANY_PORT)
    for call, name in [
        (lambda: sender.send(0, b""), "sender"),
        (lambda: sender.send_many(0, ROWS), "sender"),
        (lambda: publisher.end_run(1), "publisher"),
        (receiver.recv, "receiver"),
        (lambda: next(subscriber.run()), "subscriber"),
        (lambda: table.open(receiver.address), "reactor"),
        (net.subscriber, "reactor"),
        (net.counters, "reactor"),
    ]:
        with pytest.raises(netio.Closed, match=f"the {name} is closed"):
            call()
    net.close()


def test_errors_can_be_pickled_and_every_public_name_has_a_docstring():
    error = pickle.loads(pickle.dumps(netio.RemoteError("why", 22)))
    assert (type(error), str(error), error.code) == (netio.RemoteError, "why", 22)
    for thing in (getattr(netio, name) for name in netio.__all__):
        members = [it for name, it in vars(thing).items() if not name.startswith("_")]
        described = [it for it in members if callable(it) or isinstance(it, property)]
        assert all(inspect.getdoc(it) for it in [thing, *described]), thing


def test_any_public_method_survives_any_arguments(python, tmp_path):
    """Seeded random calls, on open handles and then on closed ones."""
    code = f"""
        import inspect, logging, os, random, numpy
        os.chdir(sys.argv[1])
        logging.disable()
        url, chance, raised = "{ANY_PORT}", random.Random(1), 0
        net = netio.start(close_timeout=0.1)
        receiver, publisher = net.receiver(url), net.publisher(url)
        server, dispatcher = net.rpc_server(url), net.dispatcher(url)
        coordinator, sender = net.coordinator(url, 1), net.sender(receiver.address)
        sender.send(0, b"page")
        page = next(receiver.run())
        things = [
            receiver, publisher, server, dispatcher, coordinator, sender, page.peer,
            net.subscriber(), net.rpc_client(server.address), net.worker(dispatcher.address),
            net.event_source(url, coordinator.address, 0), net.event_builder(coordinator.address),
            netio.write_capture("run.cap"),
        ]
        released = memoryview(b"gone")
        released.release()
        odd = [
            None, True, 0, 1, 3, -1, 2**32, 2**64 - 1, 2**64, 1.5, float("nan"), b"", b"abc",
            bytearray(1 << 17), "\\ud800", "a\\0/", [], [b"a", None], [0, 1, 2], object(), page,
            released, publisher.address, numpy.zeros((3, 4))[:, 1], numpy.zeros((3, 0)),
            numpy.array([None]), numpy.array(5), numpy.zeros(2, "M8[s]"),
        ]
        methods = [
            method for thing in things for name, method in inspect.getmembers(thing, callable)
            if not name.startswith(("_", "close", "serve")) and not name.endswith("_async")
        ]
        for _ in range(2):
            for method in methods:
                names = list(inspect.signature(method).parameters)
                for _ in range(150 if names else 1):
                    given = {{it: chance.choice(odd) for it in names if chance.random() < 0.8}}
                    try:
                        method(**given | ({{"timeout": 0}} if "timeout" in names else {{}}))
                    except (netio.Error, TypeError, ValueError, OverflowError):
                        raised += 1
            try:
                net.close()
            except netio.Error:
                pass
        things[-1].close()
        print(raised)
    """
    assert int(output_of(python(code, tmp_path))) > 1000
