"""`once` and the receiver, each put together with another of the package's parts, while one reply is lost."""

from contextlib import suppress

import httpx
import pytest
from fastapi import FastAPI, Request, Response
from servers import serving

import ritenta
from ritenta.idempotency import IdempotencyMiddleware, SqliteStore, once

QUICK = {"initial_delay": "1ms"}
LOST = {"fault": "reset"}
retrying = ritenta.retry(on=ritenta.transient, **QUICK)


def adapter(**options):
    return ritenta.httpx.with_retries(httpx.Client(), **QUICK, **options)


def plainly(provider):
    return httpx.post(provider).status_code


def key_of(request):
    return request.headers["idempotency-key"]


# Each pays through a provider which knows nothing of keys. The receiver guards those whose names start with it.
ROUTES = {
    "the receiver": lambda _store, _request, provider: plainly(provider),
    "the receiver around an adapter": lambda _store, _request, provider: adapter().post(provider).status_code,
    "the receiver around retry": lambda _store, _request, provider: ritenta.retry(
        on=ritenta.transient, idempotent=False, **QUICK
    ).call(plainly, provider),
    "the receiver around once": lambda store, request, provider: once(
        store, request.state.claim.key, lambda _: plainly(provider)
    ),
    "once around an adapter": lambda store, request, provider: once(
        store, key_of(request), lambda _: adapter().post(provider).status_code
    ),
    "retry around once": lambda store, request, provider: retrying.call(
        once, store, key_of(request), lambda _: plainly(provider)
    ),
}
CLIENTS = {
    "an adapter": lambda url: adapter(idempotency_key=True).post(url),
    "retry around an adapter": lambda url: retrying.call(adapter(idempotency_key=True, max_attempts=1).post, url),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("route", ROUTES)
def test_a_payment_is_charged_once_wherever_a_reply_is_lost(faults, tmp_path, route, client):
    app, store = FastAPI(), SqliteStore(tmp_path / "keys.db")
    if route.startswith("the receiver"):
        app.add_middleware(IdempotencyMiddleware, store=store, scope=lambda _: "ann")

    @app.post("/")
    def pay(request: Request):
        return Response(status_code=ROUTES[route](store, request, provider.url))

    with serving(app) as url:
        for first in (LOST, {"status": 503}, {}):
            for drop in (0, 0.7):
                provider = faults.script(first, {})
                proxy = faults.script(proxy={"upstream": url, "drop": drop, "seed": 1})
                with suppress(httpx.TransportError):
                    CLIENTS[client](proxy.url)
                assert provider.count == 1, (first, drop)
