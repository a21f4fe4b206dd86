"""The Python twin of bindings-wasm/tests/schedules/worker.mjs: stepping_worker.py DATABASE TEST."""

import asyncio
import logging
import os
import socket
import sys
import threading
import uuid
from urllib.request import ProxyHandler, build_opener

import uvicorn

from ritenta.idempotency import IdempotencyMiddleware, PostgresStore

store, test, direct = PostgresStore(sys.argv[1]), sys.argv[2], build_opener(ProxyHandler({}))
logging.disable()


async def serve(scope, receive, send):
    key, run, messages = dict(scope["headers"])[b"idempotency-key"].decode(), uuid.uuid4(), []
    is_strict, working = "strict" in scope["path"], []

    async def reach(step, detail=""):
        url = f"{test}/{key}/{run}/{step}/{detail}"
        # As under a server or a timeout that cancels the request of a client that has left.
        if await asyncio.to_thread(lambda: direct.open(url).read()) == b"cancel" and step in (
            "claimed",
            "charged",
            "written",
        ):
            call.cancel()
            await asyncio.sleep(0)

    async def pay(scope, _receive, send):
        claim = scope["state"]["claim"]
        working.append(asyncio.current_task())
        await reach("claimed", str(claim.rerun).lower())
        await reach("charged")
        if "transaction" in scope["path"]:
            await claim.in_transaction(lambda connection: connection.execute("INSERT INTO charges VALUES (%s)", [key]))
            await reach("written")
        await send({"type": "http.response.start", "status": 201})
        await send({"type": "http.response.body", "body": b"paid"})

    async def keep(message):
        messages.append(message)

    await reach("arrived")
    guarded = IdempotencyMiddleware(pay, store=store, scope=lambda _: "", lease="1h", at_most_once=is_strict)
    call = asyncio.ensure_future(guarded(scope, receive, keep))
    await asyncio.wait([call])
    await asyncio.gather(*working, return_exceptions=True)
    if not messages:
        messages += [{"type": "http.response.start", "status": 500}, {"type": "http.response.body"}]
    await reach("settled", messages[0]["status"])
    for message in messages:
        await send(message)


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
uvicorn.Server(uvicorn.Config(serve, lifespan="off", interface="asgi3", log_config=None)).run([listener])
