"""A framework's own 307 or 308 spends no key."""

import flask
import httpx
from fastapi import FastAPI
from servers import serving

from ritenta.idempotency import IdempotencyMiddleware, WsgiIdempotencyMiddleware


def pay_twice(client, url):
    replies = [client.post(url, headers={"idempotency-key": "k"}, follow_redirects=True) for _ in range(2)]
    return [(reply.history[0].status_code, reply.status_code, reply.text) for reply in replies]


def test_fastapi_takes_a_slash_off_and_the_payment_is_made_once(store):
    app, receipts = FastAPI(), iter([1, 2])
    app.post("/pay")(lambda: next(receipts))
    app.add_middleware(IdempotencyMiddleware, store=store, scope=lambda _: "ann")
    with serving(app) as url, httpx.Client() as client:
        assert pay_twice(client, f"{url}/pay/?for=caf%C3%A9") == [(307, 200, "1")] * 2


def test_flask_puts_a_slash_on_and_the_payment_is_made_once(store):
    app, receipts = flask.Flask("shop"), iter("12")
    app.post("/pay/")(lambda: next(receipts))
    app.wsgi_app = WsgiIdempotencyMiddleware(app.wsgi_app, store=store, scope=lambda _: "ann")
    assert pay_twice(httpx.Client(transport=httpx.WSGITransport(app)), "http://shop/pay") == [(308, 200, "1")] * 2
