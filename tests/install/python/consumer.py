"""Run outside the checkout against an installed package, with nothing else installed: a retry over a real socket."""

import asyncio
import importlib.metadata
import importlib.resources
import socket
import sys
import tempfile
from pathlib import Path

import ritenta
from ritenta.idempotency import SqliteStore, once

assert Path(ritenta.__file__).is_relative_to(sys.prefix), ritenta.__file__
assert ritenta.__version__ == importlib.metadata.version("ritenta")
assert all(importlib.resources.files("ritenta").joinpath(name).is_file() for name in ("py.typed", "_core.pyi"))
assert {"LICENSE-APACHE", "LICENSE-MIT"} <= {file.name for file in importlib.metadata.files("ritenta")}
assert ritenta.Policy(delays=["30s", "2m"]).schedule() == [30, 120]


def connect(address):
    socket.create_connection(address).close()


async def connect_async(address):
    connect(address)


for run in (lambda retrier, to: retrier(connect)(to), lambda retrier, to: asyncio.run(retrier(connect_async)(to))):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = closed.getsockname()
    with socket.socket() as server:
        kinds = []

        def listen(event, server=server, kinds=kinds, address=address):
            kinds.append(event.kind)
            server.bind(address)
            server.listen()

        run(ritenta.retry(on=ritenta.transient, initial_delay="10ms", on_retry=listen), address)
        assert kinds == ["refused"], kinds

with tempfile.TemporaryDirectory() as folder:
    store = SqliteStore(Path(folder) / "keys.db")
    for result in ("first", "second"):
        assert once(store, "k", lambda claim, result=result: claim.transaction() and result) == "first"
    store.close()
