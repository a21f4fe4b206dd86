"""A path in `paths` that guards no route is an error, in each framework that lists its routes."""

import asyncio
from contextlib import nullcontext

import flask
import httpx
import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse
from django.test import override_settings
from django.urls import include, path, re_path
from fastapi import APIRouter, FastAPI
from orms import set_up_django

from ritenta.idempotency import IdempotencyMiddleware, SqliteStore, WsgiIdempotencyMiddleware

KEYED = {"idempotency-key": "k"}


def in_fastapi(options, root):
    app, router, mounted = FastAPI(), APIRouter(prefix="/v1"), FastAPI()
    app.add_middleware(IdempotencyMiddleware, **options)
    for route in ("/pay", "/orders/{number}/refund", "/files/{name:path}"):
        router.post(route)(lambda: "done")
    mounted.post("/close")(lambda: "done")
    app.include_router(router)
    app.mount("/admin", mounted)

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, root_path=root)) as client:
            return await client.post(f"http://shop{root}/v1/pay", headers=KEYED)

    return asyncio.run(post())


def in_flask(options, root):
    app, blueprint = flask.Flask("shop"), flask.Blueprint("v1", "shop", url_prefix="/v1")
    app.wsgi_app = WsgiIdempotencyMiddleware(app.wsgi_app, **options)
    for route in ("/pay", "/orders/<int:number>/refund", "/files/<path:name>"):
        blueprint.post(route, endpoint=route)(lambda: "done")
    app.post("/admin/close")(lambda: "done")
    app.register_blueprint(blueprint)
    return httpx.Client(transport=httpx.WSGITransport(app, script_name=root)).post("http://shop/v1/pay", headers=KEYED)


def in_django(options, root):
    def view(_request):
        return HttpResponse("done")

    set_up_django()
    routes = [path(route, view) for route in ("pay", "orders/<int:number>/refund", "files/<path:name>")]
    app = WsgiIdempotencyMiddleware(WSGIHandler(), **options)
    with override_settings(ROOT_URLCONF=(path("v1/", include(routes)), path("admin/", include([re_path("^c", view)])))):
        transport = httpx.WSGITransport(app, script_name=root)
        return httpx.Client(transport=transport).post("http://shop/v1/pay", headers=KEYED)


@pytest.mark.parametrize("post", [in_fastapi, in_flask, in_django])
@pytest.mark.parametrize(
    ("listed", "root", "is_a_route"),
    [
        ("/v1/pay/", "", True),
        ("/v1", "", True),
        ("/v1/orders/{id}/refund", "", True),
        ("/v1/orders/7", "", True),
        ("/v1/files/a/b", "", True),
        ("/admin/close", "", True),
        ("/v1/pay", "/api", True),
        ("/api/v1/pay", "/api", True),
        ("/pay", "", False),
        ("/v1/pay/now", "", False),
        ("/v1/orders/{id}/refnud", "", False),
        ("/api/v1/pay", "", False),
    ],
)
def test_a_listed_path_must_lead_to_a_route(post, listed, root, is_a_route, tmp_path):
    options = {"store": SqliteStore(tmp_path / "keys.db"), "scope": lambda _: "ann", "paths": ["/v1/pay", listed]}
    with nullcontext() if is_a_route else pytest.raises(ValueError, match=f"paths .*no route.*{listed}"):
        assert post(options, root).status_code == 200
