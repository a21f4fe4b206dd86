"""The Python twin of bindings-wasm/tests/schedules/worker.mjs: stepping_worker.py DATABASE TEST."""

import asyncio
import itertools
import logging
import os
import socket
import sys
import threading
import uuid
from urllib.request import ProxyHandler, build_opener

import uvicorn

from ritenta.idempotency import IdempotencyMiddleware, PostgresStore

test, direct = sys.argv[2], build_opener(ProxyHandler({}))
# Requests take turns at these, so that some meet a claim that their store does not know.
stores = itertools.cycle([PostgresStore(sys.argv[1]), PostgresStore(sys.argv[1])])
logging.disable()


async def serve(scope, receive, send):
    key, run, messages = dict(scope["headers"])[b"idempotency-key"].decode(), uuid.uuid4(), []
    terms, working = {"at_most_once": False} if "repeatable" in scope["path"] else {}, []

    async def reach(step, detail=""):
        url = f"{test}/{key}/{run}/{step}/{detail}"
        word = await asyncio.to_thread(lambda: direct.open(url).read().decode())
        # As under a server or a timeout that cancels the request of a client that has left.
        if word == "cancel" and step in ("claimed", "charged", "written"):
            call.cancel()
            await asyncio.sleep(0)
        return word.removeprefix("cancel")

    async def pay(scope, _receive, send):
        claim = scope["state"]["claim"]
        working.append(asyncio.current_task())
        await reach("claimed", str(claim.rerun).lower())
        word = await reach("charged")
        if not word and "transaction" in scope["path"]:
            await claim.in_transaction(lambda connection: connection.execute("INSERT INTO charges VALUES (%s)", [key]))
            word = await reach("written")
        if word == "throw":
            raise LookupError("a later step failed")
        await send({"type": "http.response.start", "status": int(word or 201)})
        await send({"type": "http.response.body", "body": b"relayed" if word else b"paid"})

    async def keep(message):
        messages.append(message)

    await reach("arrived")
    guarded = IdempotencyMiddleware(pay, store=next(stores), scope=lambda _: "", **terms)
    call = asyncio.ensure_future(guarded(scope, receive, keep))
    await asyncio.wait([call])
    await asyncio.gather(call, *working, return_exceptions=True)
    if not messages:
        messages += [{"type": "http.response.start", "status": 500}, {"type": "http.response.body"}]
    await reach("settled", messages[0]["status"])
    for message in messages:
        await send(message)


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
uvicorn.Server(uvicorn.Config(serve, lifespan="off", interface="asgi3", log_config=None)).run([listener])
