"""An adapter inside another run, against a server that takes effect and then loses its reply."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiohttp
import httpx
import pytest
import requests

import ritenta

QUICK = {"initial_delay": 0.001, "max_attempts": 3}
outer = ritenta.retry(on=Exception, **QUICK)
LOST = {"fault": "reset"}


def with_httpx(**options):
    client = ritenta.httpx.with_retries(httpx.Client(trust_env=False), **QUICK, **options)
    return lambda url, body=b"a": client.post(url, content=body)


def with_requests(**options):
    session = ritenta.requests.with_retries(requests.Session(), **QUICK, **options)
    return lambda url, body=b"a": session.post(url, data=body)


def with_aiohttp(**options):
    async def post(url, body):
        middlewares = [ritenta.aiohttp.middleware(**QUICK, **options)]
        async with aiohttp.ClientSession(middlewares=middlewares) as session, session.post(url, data=body) as response:
            return response

    return lambda url, body=b"a": asyncio.run(post(url, body))


adapters = pytest.mark.parametrize("adapter", [with_httpx, with_requests, with_aiohttp])


@adapters
def test_a_lost_post_is_not_sent_again_whatever_error_reaches_the_outer_runs(adapter, faults):
    post, script = adapter(), faults.script(LOST)

    def work():
        with suppress(Exception):
            post(script.url)
        raise ConnectionRefusedError

    with pytest.raises(ConnectionRefusedError) as raised:
        outer.call(outer.call, work)
    assert (len(script.requests), ritenta.report_of(raised.value).reason) == (1, "unsafe")


def test_nor_in_a_block_on_another_thread_or_under_until(faults):
    post, script = with_httpx(), faults.script(LOST)
    with pytest.raises(httpx.TransportError):  # noqa: PT012
        for attempt in ritenta.attempts(on=Exception, **QUICK):
            with attempt:
                post(script.url)
    with pytest.raises(httpx.TransportError), ThreadPoolExecutor() as pool:
        outer.call(lambda: pool.submit(post, script.url).result())
    broken = faults.script({"status": 500})
    with pytest.raises(ritenta.RetryError):
        ritenta.retry(on=Exception, until=lambda reply: reply.is_success, **QUICK).call(post, broken.url)
    assert (len(script.requests), len(broken.requests)) == (2, 1)


def test_nor_when_the_outer_attempt_times_out():
    charges = []

    @ritenta.retry(on=Exception, idempotent=False)
    async def charge():
        charges.append(1)
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(ritenta.retry(on=Exception, attempt_timeout=0.05, **QUICK)(charge)())
    assert charges == [1]


def test_the_outer_run_goes_on_when_it_is_declared_idempotent(faults):
    script = faults.script(LOST, LOST, {})
    assert ritenta.retry(on=Exception, idempotent=True, **QUICK).call(with_httpx(), script.url).is_success


@adapters
def test_each_request_keeps_its_key_across_outer_attempts_and_equal_requests_get_two(adapter, faults):
    post, script = adapter(idempotency_key=True), faults.script({})
    orders = iter([[b"a", b"a", b"b"], [b"b", b"a", b"a"], [b"a", b"b", b"a"]])

    @outer
    def work():
        for body in next(orders):
            post(script.url, body)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        work()
    a, second_a, b, *later = [request["headers"]["idempotency-key"] for request in script.requests]
    assert len({a, second_a, b}) == 3
    assert later == [b, a, second_a, a, b, second_a]


def test_a_poll_and_a_new_run_get_new_keys(faults):
    post, script = with_httpx(idempotency_key=True), faults.script({})
    with pytest.raises(ritenta.RetryError):
        ritenta.retry(on=Exception, until=lambda _: False, **QUICK).call(post, script.url)
    outer.call(post, script.url)
    outer.call(post, script.url)
    assert len({request["headers"]["idempotency-key"] for request in script.requests}) == 5


def upload_with_httpx(url, text):
    client = ritenta.httpx.with_retries(httpx.Client(trust_env=False), idempotency_key=True, max_attempts=1)
    client.post(url, files={"file": ("upload.txt", io.BytesIO(text))})


def upload_with_requests(url, text):
    session = ritenta.requests.with_retries(requests.Session(), idempotency_key=True, max_attempts=1)
    session.post(url, files={"file": ("upload.txt", io.BytesIO(text))})


def upload_with_aiohttp(url, text):
    form = aiohttp.FormData()
    form.add_field("file", io.BytesIO(text), filename="upload.txt")
    with_aiohttp(idempotency_key=True, nested="independent")(url, form)


@pytest.mark.parametrize("upload", [upload_with_httpx, upload_with_requests, upload_with_aiohttp])
def test_a_resumed_list_of_uploads_sends_each_under_its_own_key(upload, faults):
    script, left = faults.script({}, LOST, LOST, LOST, {}), [b"first upload", b"second upload"]

    @ritenta.retry(on=Exception, initial_delay=0)
    def work():
        while left:
            upload(script.url, left[0])
            del left[0]

    work()
    first, *others = [request["headers"]["idempotency-key"] for request in script.requests]
    assert len({first, *others}) == 2
    assert first not in others
