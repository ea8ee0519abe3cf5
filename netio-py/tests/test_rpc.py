"""Calls and replies."""

import netio
import numpy
import pytest
from helpers import ANY_PORT, PATIENCE, in_thread


def test_a_server_replies_fails_or_knows_no_such_method(net, far, url, caplog):
    def refuse(data):
        raise netio.RemoteError("a name is needed", 22)

    server, seen = far.rpc_server(url()), []
    methods = {1: bytes.upper, 2: refuse, 3: lambda _: 1 / 0, 4: lambda _: "text", 5: seen.append}
    serving = in_thread(server.serve, methods)
    with net.rpc_client(server.address) as client:
        assert client.call(1, b"readout", PATIENCE) == b"READOUT"
        assert client.call(1, numpy.full(1 << 20, 97, "u1")) == b"A" * (1 << 20)
        for method, code, words in [(2, 22, "a name"), (3, 1, "ZeroDivision"), (4, 1, "not str")]:
            with pytest.raises(netio.RemoteError, match=words) as raised:
                client.call(method)
            assert raised.value.code == code
        with pytest.raises(netio.UnknownMethod):
            client.call(6)
        client.call_one_way(5, b"first")
        assert (client.call(5, b"second"), seen) == (b"", [b"first", b"second"])
    server.close()
    serving.result(PATIENCE)
    assert "method 3 failed" in caplog.text


def test_a_call_is_answered_once_and_a_dropped_one_fails(net, far):
    server = far.rpc_server(ANY_PORT)
    client = net.rpc_client(server.address, depth=1)
    reply = in_thread(client.call, 9, b"question")
    call = server.recv(PATIENCE)
    assert (call.method, call.data, call.is_one_way) == (9, b"question", False)
    call.reply(b"answer")
    with pytest.raises(netio.Closed, match="answered already"):
        call.reply(b"again")
    assert reply.result(PATIENCE) == b"answer"

    reply = in_thread(client.call, 9)
    server.recv(PATIENCE)
    with pytest.raises(netio.RemoteError):
        reply.result(PATIENCE)
    with pytest.raises(netio.TimedOut):
        client.call(9, timeout=0.05)


def test_calls_that_nobody_takes_cannot_fill_the_servers_memory(net):
    with netio.start(pool_size="16MiB") as small:
        server = small.rpc_server(ANY_PORT)
        client = net.rpc_client(server.address)
        with pytest.raises(netio.Error, match="pool_size"):
            for _ in range(1000):
                client.call_one_way(1, bytes(1 << 20), PATIENCE)
        with pytest.raises(netio.Error):
            client.close()
        assert server.recv(0).is_one_way
