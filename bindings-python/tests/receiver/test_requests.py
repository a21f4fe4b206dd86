"""What the ASGI and WSGI middlewares make of a request and of its reply, with plain apps and real clients."""

import asyncio
import hashlib
import sqlite3
from contextlib import suppress
from types import SimpleNamespace

import httpx
import psycopg
import pytest

from ritenta.idempotency import IdempotencyMiddleware, Reply, StoreUnavailable, WsgiIdempotencyMiddleware, once


def as_asgi(view, **options):
    async def app(scope, _receive, send):
        status, pieces = await asyncio.to_thread(view, scope.get("state", {}).get("claim"))
        await send({"type": "http.response.start", "status": status})
        for piece in pieces:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})

    async def post(*arguments, **given):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(guarded)) as client:
            return await client.post(*arguments, **given)

    guarded = IdempotencyMiddleware(app, **options)
    return lambda *arguments, **given: asyncio.run(post(*arguments, **given))


def as_wsgi(view, **options):
    def app(environ, start_response):
        status, pieces = view(environ.get("ritenta.claim"))
        start_response(f"{status} Reason", [])
        return pieces

    return httpx.Client(transport=httpx.WSGITransport(WsgiIdempotencyMiddleware(app, **options))).post


@pytest.fixture(params=[as_asgi, as_wsgi])
def serve(request, store):
    def serve(view=lambda _: (201, [b"paid"]), **terms):
        shop = SimpleNamespace(runs=0)

        def counted(claim):
            shop.runs += 1
            return view(claim)

        post = request.param(counted, **{"store": store, "scope": lambda _: "ann", **terms})
        shop.post = lambda path="/", key="k", **given: post(
            f"http://shop{path}", headers={"idempotency-key": key}, **given
        )
        return shop

    return serve


def test_a_form_with_a_new_boundary_and_a_key_with_parameters_are_replayed(serve):
    shop = serve()
    replies = [
        shop.post(key=key, files={"bill": ("a.txt", text)})
        for key, text in [("k", b"5"), ('"k";v=1', b"5"), ("k", b"6")]
    ]
    assert ([reply.status_code for reply in replies], shop.runs) == ([201, 201, 422], 1)


@pytest.mark.parametrize(("stored", "sent"), [("%27", "'"), ("'", "%27"), ("'", "'")])
def test_a_record_matches_whether_or_not_a_url_parser_escaped_its_query(serve, database, stored, sent):
    shop = serve()
    shop.post()
    fingerprint = hashlib.sha256(f"POST /pay?n=O{stored}Brien\n".encode()).digest()
    database.query("UPDATE ritenta_idempotency SET fingerprint = ?", fingerprint)
    assert [shop.post(f"/pay?n=O{sent}{name}").status_code for name in ("Brien", "Neill")] == [201, 422]


def test_a_body_that_breaks_after_the_handler_has_returned_never_runs_it_again(serve):
    def pieces():
        yield b"pa"
        raise LookupError

    shop = serve(lambda _: (200, pieces()))
    with pytest.raises(LookupError):
        shop.post()
    assert (shop.post().json()["code"], shop.runs) == ("idempotency_result_not_stored", 1)


def test_a_409_for_a_violation_that_undid_the_transaction_is_stored(serve, database):
    def view(claim):
        database.charge(claim.transaction(), claim.request_key)
        verb = "INSERT OR ROLLBACK" if database.is_sqlite else "INSERT"
        with suppress(sqlite3.IntegrityError, psycopg.IntegrityError):
            claim.transaction().execute(f"{verb} INTO ritenta_idempotency SELECT * FROM ritenta_idempotency")
        return 409, [b"taken"]

    shop = serve(view)
    assert [shop.post().text for _ in range(2)] == ["taken"] * 2
    assert (shop.runs, database.charges) == (1, [])


def test_a_released_key_is_free_and_an_unknown_outcome_replays_the_reply_that_resolves_it(serve, store):
    statuses = [503]

    def view(claim):
        status = statuses.pop()
        claim.release()
        return status, []

    shop = serve(view)
    assert shop.post().status_code == 503
    for key in ("k", "other"):
        with pytest.raises(IndexError):
            shop.post(key=key)
    unknown = shop.post()
    assert (unknown.status_code, unknown.json()["code"], shop.runs) == (410, "idempotency_outcome_unknown", 3)
    assert store.resolve("ann", "k", Reply(201, [("Location", "/7")], b"paid"))
    assert store.resolve("ann", "other", {"paid": True})
    replayed = shop.post()
    assert (replayed.status_code, replayed.headers["location"], replayed.text) == (201, "/7", "paid")
    assert shop.post(key="other").json() == {"paid": True}


def test_a_request_with_a_key_and_no_scope_is_refused_and_the_operator_is_told_what_to_do(serve, caplog):
    shop = serve(scope=lambda _: None)
    refused = shop.post()
    assert (refused.status_code, refused.json()["code"], shop.runs) == (400, "idempotency_scope_missing", 0)
    assert "list the routes to guard in paths" in caplog.text


def test_only_the_listed_paths_and_what_lies_under_them_are_guarded(serve):
    shop = serve(paths=["/pay", "/orders/{id}/refund", "/café"])
    guarded = ["/pay", "/pay/", "/pay/7", "/orders/7/refund", "/caf%C3%A9"]
    for path in [*guarded, "/", "/payments", "/orders/7"]:
        shop.post(path, key=path)
        assert ("idempotent-replayed" in shop.post(path, key=path).headers) == (path in guarded), path
    for paths in ("/pay", [], ["pay"]):
        with pytest.raises(ValueError, match="paths must be a list"):
            serve(paths=paths)


@pytest.mark.parametrize("at_most_once", [False, True])
def test_a_503_that_answers_the_store_s_own_error_does_not_free_the_key(serve, database, at_most_once):
    def view(claim):
        # Other work holds the store's one connection, so this transaction cannot begin.
        return once(store, "hog", lambda hog: hog.transaction() and begin(claim)), []

    def begin(claim):
        try:
            claim.transaction()
        except StoreUnavailable:  # As an application's handler of errors would.
            return 503

    store = database.store(max_connections=1, timeout="200ms")
    shop = serve(view, store=store, at_most_once=at_most_once)
    codes = [shop.post().json()["code"] for _ in range(2)]
    assert codes == ["idempotency_not_recorded", f"idempotency_{'outcome_unknown' if at_most_once else 'key_in_use'}"]
    assert shop.runs == 1


def test_a_large_request_is_refused_and_a_large_reply_is_delivered_once(serve):
    shop = serve(lambda _: (200, [b"x" * 65536] * 20))
    assert shop.post(content=b"x" * (2**20 + 1)).status_code == 413
    assert (len(shop.post().content), shop.post().status_code, shop.runs) == (20 * 65536, 410, 1)


def test_requests_that_share_a_server_s_state_each_get_their_own_claim(store):
    state, seen = {"pool": "shared"}, []

    async def main():
        everyone = asyncio.Event()

        async def app(scope, _receive, send):
            seen.append(None)
            if len(seen) == 3:
                everyone.set()
            await everyone.wait()
            seen.append((scope["state"]["claim"].request_key, scope["state"]["pool"]))
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})

        async def receive():
            return {"type": "http.request"}

        guarded, scope = IdempotencyMiddleware(app, store=store, scope=lambda _: ""), {"type": "http", "method": "POST"}
        scopes = [
            scope | {"path": "/", "state": state, "headers": [(b"idempotency-key", key)]} for key in (b"a", b"b", b"c")
        ]
        await asyncio.gather(*(guarded(each, receive, lambda _: asyncio.sleep(0)) for each in scopes))

    asyncio.run(main())
    assert (sorted(seen[3:]), state) == ([(key, "shared") for key in "abc"], {"pool": "shared"})
