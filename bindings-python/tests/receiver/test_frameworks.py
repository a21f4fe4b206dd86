"""The WSGI middleware around Flask and Django."""

from types import SimpleNamespace

import flask
import httpx
import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse
from django.test import override_settings
from django.urls import path
from orms import set_up_django

from ritenta.idempotency import WsgiIdempotencyMiddleware


@pytest.fixture(params=["Flask", "Django"])
def shop(request, database, store):
    """Its view charges the form's amount, and then answers with the status that the test has set, or raises."""
    shop = SimpleNamespace(runs=0, status=201)

    def pay(environ, form):
        shop.runs += 1
        database.charge(environ["ritenta.claim"].transaction(), form["cents"])
        return f"paid {form['cents']}", int(shop.status)

    def view(request):
        text, status = pay(request.environ, request.POST)
        return HttpResponse(text, status=status)

    set_up_django()
    if request.param == "Flask":
        app = flask.Flask("shop")
        app.post("/pay")(lambda: pay(flask.request.environ, flask.request.form))
    else:
        app = WSGIHandler()
    client = httpx.Client(
        transport=httpx.WSGITransport(WsgiIdempotencyMiddleware(app, store=store, scope=lambda _: ""))
    )
    shop.post = lambda cents: client.post("http://shop/pay", data={"cents": cents}, headers={"idempotency-key": "k"})
    with override_settings(ROOT_URLCONF=(path("pay", view),)):
        yield shop


@pytest.mark.parametrize("status", [201, 500])
def test_a_reply_is_replayed_and_another_body_is_refused(shop, database, status):
    shop.status = status
    first, again, other = shop.post(5), shop.post(5), shop.post(6)
    assert [(each.status_code, each.text) for each in (first, again)] == [(status, "paid 5")] * 2
    assert (again.headers["idempotent-replayed"], other.status_code, database.charges) == ("true", 422, ["5"])


def test_a_view_that_raises_is_rolled_back_and_does_not_run_again(shop, database):
    shop.status = "no number"
    assert (shop.post(5).status_code, shop.post(5).status_code, database.charges, shop.runs) == (500, 410, [], 1)
