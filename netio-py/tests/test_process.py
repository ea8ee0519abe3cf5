"""Living in an interpreter: the GIL, Ctrl-C, exiting, forking and the log."""

import logging
import signal
import threading

import netio
import pytest
from helpers import ANY_PORT, PATIENCE, contents, in_thread, next_page, output_of

WAITS = {
    "recv": "net.receiver(url).recv()",
    "run": "list(net.subscriber().run())",
    "send": "r = net.receiver(url); s = net.sender(r.address); s.send_many(0, bytes(1 << 26), 512)",
    "call": "server = net.rpc_server(url); net.rpc_client(server.address).call(1)",
    "close": "d = net.dispatcher(url); d.offer(0, b''); d.close(3600)",
    "asyncio": "loop.run_until_complete(net.receiver(url).recv_async())",
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_lets_other_threads_run_and_answers_ctrl_c(python, wait):
    process = python(f"""
        import asyncio, os, signal, threading, time

        def report():
            main = threading.main_thread().ident
            while sys._current_frames()[main].f_code.co_name not in ("sleep", "select"):
                time.sleep(0.01)
            print("waiting")

        signal.signal(signal.SIGINT, signal.default_int_handler)
        loop = asyncio.new_event_loop()
        loop.add_signal_handler(signal.SIGUSR1, print)  # Without one, asyncio can miss any signal.
        net, url = netio.start(), "{ANY_PORT}"
        threading.Thread(target=report).start()
        try:
            {WAITS[wait]}
        except KeyboardInterrupt:
            print("interrupted")
            os._exit(0)
    """)
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "interrupted\n"


def test_ctrl_c_is_answered_when_another_thread_gets_the_signal(python):
    process = python(f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        receiver = netio.start().receiver("{ANY_PORT}")
        try:
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            receiver.recv()
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert output_of(process) == "interrupted\n"


def test_closing_wakes_the_threads_that_wait():
    with netio.start() as net:
        waits = [
            net.receiver(ANY_PORT).recv,
            net.subscriber().recv,
            net.publisher(ANY_PORT).wait_subscribers,
            net.dispatcher(ANY_PORT).next_event,
            net.rpc_server(ANY_PORT).recv,
        ]
        waiting = [in_thread(wait) for wait in waits]
        with pytest.raises(netio.TimedOut):
            waits[0](0.1)
    assert all(isinstance(it.exception(PATIENCE), netio.Closed) for it in waiting)


def test_an_interpreter_that_keeps_the_gil_for_longer_than_the_peer_timeout_loses_no_link(
    net, python
):
    receiver = net.receiver(ANY_PORT, peer_timeout=2)
    code = """
        import ctypes
        with netio.start() as net, net.sender(sys.argv[1]) as sender:
            sender.send(1, bytes(1 << 20), copy=False)
            ctypes.PyDLL(None).sleep(3)  # A call through PyDLL keeps the GIL.
            sender.send(2, b"")
    """
    process = python(code, receiver.address)
    assert [tag for tag, *_ in contents(receiver.run(PATIENCE))] == [1, 2]
    output_of(process)


@pytest.mark.parametrize("ending", ["pass", "sys.exit()", "del net, sender, others"])
def test_exiting_with_open_handles_delivers_what_was_sent_and_is_quiet(net, python, url, ending):
    receiver = net.receiver(url())
    code = f"""
        import threading
        net, any_port = netio.start(close_timeout=3600), "{ANY_PORT}"
        sender = net.sender(sys.argv[1])
        others = [net.publisher(any_port), net.dispatcher(any_port), net.subscriber()]
        others.append(net.worker(others[1].address))
        others[1].wait_workers()

        def wait(receiver):
            try:
                receiver.recv()
            except netio.Closed:
                pass

        threading.Thread(target=wait, args=[net.receiver(any_port)], daemon=True).start()
        sender.send(1, bytearray(1 << 20), copy=False)
        sender.send(2, b"last")
        {ending}
    """
    process = python(code, receiver.address)
    assert [tag for tag, *_ in contents(receiver.run(PATIENCE))] == [1, 2]
    assert (process.stderr.read(), process.wait(PATIENCE)) == ("", 0)


@pytest.mark.parametrize("kept", ["sender = ", ""])
def test_messages_that_are_lost_at_the_exit_are_reported(net, python, kept):
    receiver = net.receiver(ANY_PORT)
    code = f"{kept}(_ := netio.start(close_timeout=0.1).sender(sys.argv[1])).send(0, b'unread')"
    errors = python(code + ("" if kept else "; del _"), receiver.address).stderr.read()
    assert receiver.address in errors and "Traceback" not in errors


def test_forked_children_get_errors_from_inherited_handles_and_can_start_their_own(python):
    code = f"""
        import multiprocessing, os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def child(number):
            global own
            assert page[0].data == b"before"
            for call in (lambda: sender.send(0, b""), receiver.recv, item.done, net.close):
                try:
                    call()
                    raise AssertionError(call)
                except netio.Closed as error:
                    assert "forked" in str(error)
            own = netio.start().sender(results.address)
            own.send(number, b"left open")

        with netio.start() as net:
            receiver, results = net.receiver("{ANY_PORT}"), net.receiver("{ANY_PORT}")
            sender, run = net.sender(receiver.address), receiver.run()
            sender.send(0, b"before")
            page, dispatcher = next(run), net.dispatcher("{ANY_PORT}")
            dispatcher.offer(0, b"")
            worker = net.worker(dispatcher.address)
            item = worker.recv()

            context = multiprocessing.get_context("fork")
            children = [context.Process(target=child, args=[number]) for number in range(3)]
            for process in children:
                process.start()
            print(sorted(message.tag for it in results.run(senders=3) for message in it))
            for process in children:
                process.join()
            if os.fork() == 0:
                sys.exit()  # It leaves the block, and runs every finalizer.
            print([process.exitcode for process in children], os.wait()[1])

            item.done()
            sender.send(0, b"after")
            print(bytes(next(run).data), dispatcher.close().repeated)
    """
    process = python(code)
    assert process.stderr.read() == ""
    assert output_of(process).splitlines() == ["[0, 1, 2]", "[0, 0, 0] 0", "b'after' 0"]


def test_the_librarys_log_reaches_the_logging_module(net):
    class Watcher(logging.Handler):
        def emit(self, record):
            if "key" in record.getMessage() and record.levelno == logging.WARNING:
                logged.set()

    logged, logger, watcher = threading.Event(), logging.getLogger("netio"), Watcher()
    logger.addHandler(watcher)
    try:
        with netio.start(key=b"0123456789abcdef") as keyed:
            receiver = keyed.receiver(ANY_PORT)
            sender = net.sender(receiver.address)
            with pytest.raises(netio.Refused):
                sender.send(0, b"")
            assert logged.wait(PATIENCE)
    finally:
        logger.removeHandler(watcher)


def test_settings_come_from_the_commands_file_and_then_from_arguments(tmp_path):
    (tmp_path / "key").write_text("0123456789abcdef\n")
    text = "name = 'file'\r\nMax-Message = '1 KiB'\r\nkey_file = 'key'\r\n"
    (settings := tmp_path / "netio.toml").write_text(text, "utf-16")
    with (
        netio.start(settings, name="argument", flush_interval=1e-4, checksum=True) as net,
        netio.start(key_file=tmp_path / "key") as far,
    ):
        receiver = far.receiver(ANY_PORT)
        sender = net.sender(receiver.address)
        with pytest.raises(netio.TooLarge):
            sender.send(0, bytes(1025))
        sender.send(0, bytes(1024))
        assert next_page(receiver).peer.name == "argument"
        assert sender.close().delivered == 1


def test_a_daemon_thread_may_be_inside_the_package_at_the_exit(net, python):
    code = """
        import threading, time
        sender = netio.start().sender(sys.argv[1])
        while not (peer := sender.peer):
            time.sleep(0.01)
        def read():
            while True:
                peer.counters()
        for _ in range(4):
            threading.Thread(target=read, daemon=True).start()
        time.sleep(0.1)
    """
    receiver = net.receiver(ANY_PORT)
    process = python(code, receiver.address)
    assert (process.stderr.read(), process.wait(PATIENCE)) == ("", 0)
