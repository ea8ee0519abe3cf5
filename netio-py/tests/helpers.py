"""What several test files need."""

import threading
from concurrent.futures import Future

import netio

PATIENCE = 60
ANY_PORT = "tcp://127.0.0.1:0"


def in_thread(work, *arguments):
    """A future of `work`, on a thread that cannot keep a failed test from ending."""
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments))
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def contents(pages):
    return [(each.tag, each.status, bytes(each.data)) for page in pages for each in page]


def next_page(endpoint):
    while not isinstance(item := endpoint.recv(PATIENCE), netio.Page):
        assert item.error is None
    return item


def next_event(take, kind):
    """Skips whatever comes before an event of that kind."""
    while getattr(event := take(PATIENCE), "kind", None) != kind:
        pass
    return event


def listening_on(process):
    line = process.stderr.readline()
    assert line.startswith("listening on "), line + process.stderr.read()
    return line.split()[-1]


def output_of(process):
    """What a process that has to succeed prints from here on."""
    process.stdin.close()
    out, errors = process.stdout.read(), process.stderr.read()
    assert process.wait(PATIENCE) == 0, errors
    return out


def fill(send):
    """Sends until the link has stayed full for a while, and returns how many were accepted."""
    send(0, bytes(60_000), timeout=PATIENCE)
    for sent in range(1, 100_000):
        try:
            send(sent, bytes(60_000), timeout=0.2)
        except netio.TimedOut:
            return sent
    raise AssertionError("the link never filled")
