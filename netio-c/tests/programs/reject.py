"""Rejects each connection as libfabric's tcp providers do when two peers dial each other at once."""

import socket

REJECTION = 6

with socket.create_server(("127.0.0.1", 0)) as server:
    print(f"listening on ofi+tcp://127.0.0.1:{server.getsockname()[1]}", flush=True)
    while True:
        with server.accept()[0] as dialer:
            if request := dialer.recv(256):
                dialer.sendall(bytes([request[0], REJECTION]) + request[2:])
                print("rejected", flush=True)
