import asyncio
import http.client
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest
from clients import Aiohttp, Httpx, HttpxAsyncio, Requests
from fastapi import BackgroundTasks, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from servers import serving

import ritenta
from ritenta.idempotency import IdempotencyMiddleware, SqliteStore

MIB = 1024 * 1024


class Payment(BaseModel):
    amount: int


def user_of(scope):
    request = Request(scope)
    return None if request.url.path == "/open" else request.headers.get("user", "anyone")


def make_shop(database, store, *, outside=False, **terms):
    app, shop = FastAPI(), SimpleNamespace(runs=0, entered=threading.Event(), go_on=threading.Event())

    def charge(request):
        shop.runs += 1
        database.charge(request.state.claim.transaction(), request.state.claim.request_key)

    @app.post("/pay", status_code=201)
    async def pay(payment: Payment, request: Request, response: Response):
        claim = request.state.claim
        shop.runs += 1
        await claim.in_transaction(lambda connection: database.charge(connection, claim.request_key))
        response.headers.update({"location": "/receipts/é", "set-cookie": "session=1"})
        return {"amount": payment.amount, "user": claim.scope, "run": shop.runs}

    @app.post("/reply")
    def reply(request: Request, status: int = 200, size: int = 0):
        charge(request)
        if status == 0:
            raise ValueError
        return Response(b"x" * size, status)

    @app.post("/slow")
    def slow(request: Request):
        shop.entered.set()
        shop.go_on.wait(60)
        charge(request)
        return StreamingResponse(iter([b"do", b"ne"]))

    @app.post("/stream")
    def stream(request: Request, pieces: int):
        charge(request)
        return StreamingResponse(iter([b"x" * 65536] * pieces))

    @app.post("/background")
    def background(tasks: BackgroundTasks):
        tasks.add_task(shop.go_on.wait, 60)

    @app.api_route("/open", methods=["POST"])
    @app.get("/pay")
    def untouched():
        return "open"

    options = {"store": store, "scope": user_of, **terms}
    if not outside:
        app.add_middleware(IdempotencyMiddleware, **options)
    shop.app = IdempotencyMiddleware(app, **options) if outside else app
    return shop


@pytest.fixture
def open_shop(database, store):
    with ExitStack() as stack:

        def open_one(store=store, **options):
            shop = make_shop(database, store, **options)
            shop.url = stack.enter_context(serving(shop.app))
            stack.callback(shop.go_on.set)
            client = stack.enter_context(httpx.Client(base_url=shop.url, timeout=30, headers={"connection": "close"}))

            def post(path, key="k", user="alice", **given):
                return client.post(
                    path, headers={"user": user} | ({} if key is None else {"Idempotency-Key": key}), **given
                )

            shop.post, shop.get = post, client.get
            return shop

        yield open_one


@pytest.fixture
def shop(open_shop):
    return open_shop()


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    return response.status_code, response.json()["code"]


def test_a_repeat_gets_the_stored_reply_whether_its_key_is_quoted_or_bare(shop, database):
    first, again = (shop.post("/pay", key, json={"amount": 5}) for key in ("k", '"k"'))
    assert (again.status_code, again.content, again.headers["location"]) == (
        201,
        first.content,
        first.headers["location"],
    )
    assert [each.headers.get("idempotent-replayed") for each in (first, again)] == [None, "true"]
    assert ["set-cookie" in each.headers for each in (first, again)] == [True, False]
    assert database.charges == ["k"]


def test_the_same_key_for_another_request_gets_422(shop):
    shop.post("/pay", json={"amount": 5})
    for path, amount in (("/pay", 6), ("/pay?twice=1", 5), ("/reply", 5)):
        assert problem(shop.post(path, json={"amount": amount})) == (422, "idempotency_key_mismatch")
    assert shop.runs == 1


def test_the_same_key_of_another_user_is_another_request(shop):
    assert [shop.post("/pay", user=user, json={"amount": 5}).json()["user"] for user in "aba"] == list("aba")
    assert shop.runs == 2


def test_a_bad_key_or_a_large_request_is_refused_before_the_work(shop):
    assert problem(shop.post("/reply", None)) == (400, "idempotency_key_missing")
    for key in ("k" * 256, '"open', ""):
        assert problem(shop.post("/reply", key)) == (400, "idempotency_key_invalid")
    assert problem(shop.post("/reply", content=b"x" * (MIB + 1))) == (413, "request_too_large")
    assert shop.runs == 0
    assert shop.post("/reply", "k" * 255, content=b"x" * MIB).status_code == 200


def test_safe_methods_and_requests_with_neither_scope_nor_key_pass_untouched(shop):
    assert shop.get("/pay").json() == shop.post("/open", None).json() == "open"


def test_a_retry_that_comes_while_the_first_runs_gets_409_and_waits_it_out(shop):
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(shop.post, "/slow")
        shop.entered.wait(30)
        busy = shop.post("/slow")
        assert (problem(busy), busy.headers["retry-after"]) == ((409, "idempotency_key_in_use"), "1")
        client = ritenta.httpx.with_retries(httpx.Client(), max_attempts=20, on_retry=lambda _: shop.go_on.set())
        again = client.post(f"{shop.url}/slow", headers={"Idempotency-Key": "k", "user": "alice"})
        assert again.text == first.result().text == "done"
    assert shop.runs == 1


def test_a_client_that_hangs_up_does_not_undo_the_record(shop):
    with closing(http.client.HTTPConnection(shop.url.removeprefix("http://"))) as impatient:
        impatient.request("POST", "/slow", headers={"Idempotency-Key": "k", "user": "alice"})
        shop.entered.wait(30)
    assert shop.post("/slow").status_code == 409
    shop.go_on.set()
    again = ritenta.retry(on=httpx.TransportError, until=lambda reply: reply.status_code != 409, max_attempts=20).call(
        shop.post, "/slow"
    )
    assert (again.text, again.headers["idempotent-replayed"], shop.runs) == ("done", "true", 1)


@pytest.mark.parametrize("outside", [False, True], ids=["added to the app", "around the app"])
def test_every_reply_is_stored_and_an_exception_leaves_the_outcome_unknown(open_shop, database, outside):
    shop = open_shop(outside=outside)
    for status, replies in {0: [500, 410], 429: [429, 429], 503: [503, 503]}.items():
        assert [shop.post(f"/reply?status={status}", f"k{status}").status_code for _ in range(2)] == replies
    assert (shop.runs, database.charges) == (3, ["k429", "k503"])


@pytest.mark.parametrize("outside", [False, True], ids=["added to the app", "around the app"])
def test_repeatable_work_runs_again_after_an_exception_a_429_or_a_503(open_shop, database, outside):
    shop = open_shop(outside=outside, at_most_once=False)
    for status, runs in {0: 2, 429: 2, 503: 2, 204: 1, 402: 1, 500: 1}.items():
        shop.runs = 0
        replies = [shop.post(f"/reply?status={status}", f"k{status}").status_code for _ in range(2)]
        assert (replies, shop.runs) == ([status or 500] * 2, runs)
    assert database.charges == ["k204", "k402", "k500"]


@pytest.mark.parametrize(("path", "size"), [(f"/reply?size={MIB + 1}", MIB + 1), ("/stream?pieces=40", 40 * 65536)])
def test_a_reply_past_the_limit_is_delivered_once_and_never_run_again(shop, database, path, size):
    assert len(shop.post(path).content) == size
    assert problem(shop.post(path)) == (410, "idempotency_result_not_stored")
    assert database.charges == ["k"]


def test_a_streamed_reply_at_the_limit_is_replayed(shop):
    assert [len(shop.post("/stream?pieces=16").content) for _ in range(2)] == [MIB, MIB]


def test_a_reply_does_not_wait_for_background_tasks(shop):
    assert [shop.post("/background").status_code for _ in range(2)] == [200, 200]


def test_a_handler_that_lost_its_key_is_rolled_back_and_the_client_is_told_to_retry(shop, database):
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(shop.post, "/slow")
        shop.entered.wait(30)
        database.query("UPDATE ritenta_idempotency SET owner = ?", b"another worker's")
        shop.go_on.set()
        assert problem(first.result()) == (500, "idempotency_not_recorded")
    assert database.charges == []


def test_a_store_that_is_down_gives_503_and_runs_nothing(open_shop, database, faults, tmp_path, caplog):
    dead = faults.dead_url().replace("http:", "postgresql:")
    shop = open_shop(type(database)(tmp_path / "absent" / "keys.db" if database.is_sqlite else dead).store())
    refused = shop.post("/reply")
    assert (problem(refused), refused.headers["retry-after"]) == ((503, "idempotency_store_unavailable"), "1")
    assert shop.runs == 0
    assert "event=store-error" in caplog.text


def test_a_request_that_is_cut_off_is_not_run(tmp_path):
    messages = [{"type": "http.request", "body": b"half", "more_body": True}, {"type": "http.disconnect"}]
    scope = {"type": "http", "method": "POST", "path": "/", "headers": [(b"idempotency-key", b"k")]}

    async def receive():
        return messages.pop(0)

    middleware = IdempotencyMiddleware(pytest.fail, store=SqliteStore(tmp_path / "keys.db"), scope=lambda _: "")
    asyncio.run(middleware(scope, receive, pytest.fail))
    assert messages == []


@pytest.mark.parametrize("adapter", [Httpx, HttpxAsyncio, Requests, Aiohttp], ids=lambda kind: kind.__name__)
def test_500_payments_through_a_proxy_that_drops_30_percent_make_500_charges(shop, database, faults, adapter):
    proxy = faults.script(proxy={"upstream": shop.url, "drop": 0.3, "seed": 7})
    options = {"idempotency_key": True, "max_attempts": 20, "delays": ["1ms"]}

    def customer(amounts):
        with ExitStack() as stack:
            client, headers = adapter(stack, options, None), {"content-type": "application/json"}
            pay = f"{proxy.url}/pay"
            return [
                client.request("POST", pay, body=b'{"amount":%d}' % each, headers=headers).status for each in amounts
            ]

    with ThreadPoolExecutor(4) as pool:
        statuses = [each for done in pool.map(customer, (range(n, 500, 4) for n in range(4))) for each in done]
    assert statuses == [201] * 500
    assert len(set(database.charges)) == len(database.charges) == 500
    assert proxy.count > 650


def test_key_lifetime_stops_a_client_before_the_server_forgets_the_key(open_shop, database, faults):
    shop = open_shop(retention="10s")
    proxy = faults.script(proxy={"upstream": shop.url, "drop": 1})
    client = ritenta.httpx.with_retries(httpx.Client(), idempotency_key=True, key_lifetime="3s", delays=[0.1, 11])
    with pytest.raises(httpx.TransportError) as raised:
        client.post(f"{proxy.url}/pay", json={"amount": 5})
    assert (ritenta.report_of(raised.value).reason, len(database.charges)) == ("expired", 1)
