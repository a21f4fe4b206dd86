"""Loopback servers for what the fault server cannot script: raw bytes, TLS, and ASGI apps."""

import socket
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvicorn


@contextmanager
def answering(status, headers, body, pause=0, certificate=None, dropped_handshakes=0):
    """Gives every request this reply, with a pause before its body."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    drops = iter(range(dropped_handshakes))
    if certificate:
        certificate.configure_cert(context)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            time.sleep(pause)
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        def finish_request(self, connection, address):
            if next(drops, None) is not None:
                connection.recv(4096)
            elif certificate:
                with context.wrap_socket(connection, server_side=True) as secure:
                    super().finish_request(secure, address)
            else:
                super().finish_request(connection, address)

        def handle_error(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def serving(app):
    """Runs an ASGI app under uvicorn."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_keep_alive=600))
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
