"""The errors of websockets and smtplib, from real servers."""

import smtplib
import socket
import threading

import pytest
from aiosmtpd.controller import Controller
from verdicts import kind_of
from websockets.sync.client import connect
from websockets.sync.server import serve


def receive(url):
    with connect(url, proxy=None) as connection:
        connection.recv()


@pytest.mark.parametrize(
    ("code", "kind"),
    [*((code, "unknown") for code in (1001, 1006, 1011, 1012, 1013)), (1008, "permanent"), (1000, None)],
)
def test_a_websockets_close(code, kind):
    def close(connection):
        return connection.socket.shutdown(socket.SHUT_RDWR) if code == 1006 else connection.close(code)

    with serve(close, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert kind_of(receive, f"ws://127.0.0.1:{server.socket.getsockname()[1]}") == kind


@pytest.mark.parametrize(
    ("reply", "kind"), [({"status": 401}, "permanent"), ({"status": 429}, "throttled"), ({"fault": "close"}, "unknown")]
)
def test_a_websockets_handshake(faults_server, reply, kind):
    assert kind_of(receive, faults_server.script(reply).url.replace("http", "ws")) == kind


@pytest.mark.parametrize(
    ("command", "code", "kind"),
    [
        ("MAIL", 421, "refused"),
        ("RCPT", 451, "refused"),
        ("DATA", 451, "refused"),
        ("RCPT", 550, "permanent"),
        ("DATA", None, "unknown"),
        ("QUIT", 421, "unknown"),
    ],
)
def test_a_reply_of_smtp(command, code, kind):
    async def answer(_handler, server, *_):
        return f"{code} No" if code else server.transport.abort() or "250 Lost"

    def send():
        with smtplib.SMTP("127.0.0.1", server.port, local_hostname="test") as client:
            client.sendmail("ann@example.test", "bob@example.test", "Hi")

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    handler = type("Handler", (), {f"handle_{command}": answer})()
    server = Controller(handler, "127.0.0.1", port, server_hostname="test", ready_timeout=60)
    server.start()
    try:
        assert kind_of(send) == kind
    finally:
        server.stop()
