"""The client behind a proxy, which may drop a connection or cut a silent one."""

import select
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import warmpool
from support import TOKEN


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def proxy(host, cut):
    """Relays to the test's server until `cut` says so."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", urlsplit(host).port)) as upstream:
                while not cut():
                    for source in select.select([self.request, upstream], [], [], 0.02)[0]:
                        if not (data := source.recv(1 << 16)):
                            return
                        (self.request if source is upstream else upstream).sendall(data)

    return running(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay))


def answering(status, body, accepted=None):
    """Gives every request the same answer, and ends it by closing the connection, as an HTTP/1.0 proxy does."""

    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if accepted is not None:
                accepted.append(self.headers["Accept"])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    return running(HTTPServer(("127.0.0.1", 0), Answer))


@pytest.mark.parametrize("on_stdout", [None, print], ids=["kept", "streamed"])
def test_a_dropped_connection_says_that_the_command_may_have_run(host, on_stdout):
    with warmpool.Client(host, token=TOKEN) as direct:
        workspace = direct.workspace("dropped")
        with (
            proxy(host, cut=lambda: bool(workspace.listdir())) as address,
            warmpool.Client(address, token=TOKEN) as client,
            pytest.raises(warmpool.UnavailableError) as raised,
        ):
            client.workspace("dropped").exec("touch ran; sleep 600", on_stdout=on_stdout)
        workspace.delete()
    assert raised.value.kind == "unknown"
    assert "the command may have run" in str(raised.value)


@pytest.mark.parametrize(("status", "body"), [(504, b"<h1>Gateway Timeout</h1>"), (200, b"  ")])
def test_a_proxy_that_gives_up_says_that_the_command_may_have_run(status, body):
    with (
        answering(status, body) as address,
        warmpool.Client(address) as client,
        pytest.raises(warmpool.UnavailableError, match="may have run") as raised,
    ):
        client.run("true")
    assert raised.value.kind == "unknown"


def test_a_download_that_ends_within_a_frame_is_no_file():
    with answering(200, struct.pack(">BxxxI", 1, 100) + b"half") as address, warmpool.Client(address) as client:
        sandbox = warmpool.Lease(
            warmpool.AsyncLease(client._twin._connection, {"id": "l", "container": "", "workdir": ""})
        )
        with pytest.raises(warmpool.UnavailableError, match="within the file"):
            sandbox.read("f")


def test_a_command_asks_for_the_answer_that_has_a_heartbeat_and_skips_it():
    accepted = []
    events = b'   {"type":"result","result":{"status":"ok","exit_code":0,"stdout":"done"}}\n'
    with answering(200, events, accepted) as address, warmpool.Client(address) as client:
        assert [each.stdout for each in [client.run("true"), *client.map(["true"], concurrency=1)]] == ["done"] * 2
    assert accepted == ["application/x-ndjson"] * 2
