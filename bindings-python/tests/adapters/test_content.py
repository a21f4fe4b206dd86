"""`wait_for="content"`, limits and hedging in the adapters."""

import asyncio
import gc
import gzip
import json
import threading
import time
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import aiohttp
import brotli
import httpx
import pytest
import requests
from servers import answering

import ritenta
from ritenta import Pacer, StreamError, report_of


@pytest.fixture
def waiting(connect):
    if connect.kind == "Aiohttp":
        pytest.skip("aiohttp always hands a response over at its headers")
    return lambda **options: connect(wait_for="content", **options)


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


@pytest.mark.parametrize("stream", [False, True])
def test_the_bytes_are_those_of_one_clean_stream(waiting, faults, stream):
    clean = httpx.get(faults.script({"stream": "anthropic"}).url, trust_env=False).content
    script = faults.script(*({"stream": "anthropic", "fail": fail} for fail in ("error", "cut", "end", None)))
    answer = waiting().request("GET", script.url, stream=stream)
    assert (answer.read(), answer.report.attempts) == (clean, 4)


@pytest.mark.parametrize("fail", ["error", "cut", "stall"])
def test_a_failure_after_the_first_content_is_raised_and_frees_the_connection_and_the_place(waiting, faults, fail):
    client = waiting(idle_timeout=0.3 if fail == "stall" else None, pacer=Pacer(concurrency=1), deadline=20)
    answer = client.request("GET", faults.script({"stream": "chat", "fail": fail, "after": 1}).url, stream=True)
    with pytest.raises(Exception) as raised:  # noqa: PT011
        answer.read()
    assert report_of(raised.value).reason == "interrupted"
    assert client.request("GET", faults.script().url).read() == b"ok"


def test_the_body_of_a_redirect_is_no_answer_whatever_it_holds(waiting, faults):
    script = faults.script({"status": 302, "json": {"error": {"code": 302, "message": "Unknown Error."}}})
    assert (waiting().request("GET", script.url).status, script.count) == (302, 1)


def test_a_post_whose_stream_ends_early_is_not_sent_again(waiting, faults):
    with pytest.raises(StreamError) as raised:
        waiting().request("POST", faults.script({"stream": "chat", "fail": "end"}).url)
    assert (report_of(raised.value).reason, report_of(raised.value).attempts) == ("unsafe", 1)


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_body_that_is_cut_off_or_stalls_is_fetched_again(waiting, faults, fault):
    client = waiting(attempt_timeout=0.4, max_attempts=50)
    assert client.request("GET", faults.script({"fault": fault}, {}).url, stream=True).read() == b"ok"


def test_a_body_past_the_limit_is_handed_over_whole(waiting, faults):
    assert len(waiting().request("GET", faults.script({"size": 20_000_000}).url, stream=True).read()) == 20_000_000


def test_a_compressed_stream_is_understood(waiting):
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/event-stream"}
    with answering(200, headers, gzip.compress(b"data: hello\n\n")) as url:
        assert waiting().request("GET", url).read() == b"data: hello\n\n"
    spent = gzip.compress(b'data: {"error": {"code": "insufficient_quota"}}\n\n')
    with answering(200, headers, spent) as url, pytest.raises(StreamError) as raised:
        waiting().request("GET", url)
    assert report_of(raised.value).reason == "quota"


def test_a_reply_with_no_body_needs_no_content(waiting, faults):
    script = faults.script({"status": 204, "headers": {"content-type": "text/event-stream"}})
    assert waiting().request("GET", script.url).report.attempts == 1


def test_the_first_content_comes_at_once_and_closing_unread_closes_the_socket_and_frees_the_place(faults):
    options = {"wait_for": "content", "pacer": Pacer(concurrency=1), "deadline": 20}
    client, session = ritenta.httpx.with_retries(httpx.Client(), **options), requests.Session()
    ritenta.requests.with_retries(session, **options)
    script = faults.script({"stream": "gemini", "fail": "stall", "after": 1})
    with client.stream("GET", script.url):
        pass
    with session.get(script.url, stream=True):
        pass
    with client.stream("GET", script.url) as response:
        assert "Hello" in next(response.iter_lines())
    with session.get(script.url, stream=True) as response:
        assert b"Hello" in next(response.iter_lines())
    wait_until(lambda: all(request.get("abandoned") for request in script.requests))


def test_a_response_that_nobody_closes_keeps_neither_its_place_nor_a_thread(faults):
    options = {"wait_for": "content", "pacer": Pacer(concurrency=1), "deadline": 20}
    client = ritenta.httpx.with_retries(httpx.Client(), **options)
    for _ in range(2):
        client.send(client.build_request("GET", faults.script({"stream": "chat", "gapMs": 600_000}).url), stream=True)
        gc.collect()
    wait_until(lambda: "ritenta-watchdog" not in [thread.name for thread in threading.enumerate()])


def test_a_long_stream_runs_in_flat_memory(faults):
    script = faults.script({"stream": "chat", "pieces": ["x" * 1000], "repeat": 40_000})
    with ritenta.httpx.with_retries(httpx.Client(), wait_for="content").stream("GET", script.url) as response:
        tracemalloc.start()
        size = sum(map(len, response.iter_bytes()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (size > 40_000_000, peak < 2_000_000) == (True, True)


def test_a_bad_wait_for_is_refused():
    with pytest.raises(ritenta.PolicyError, match='wait_for must be "headers" or "content"'):
        ritenta.httpx.with_retries(httpx.Client(), wait_for="body")
    with pytest.raises(ritenta.PolicyError, match="use a retrier's stream"):
        ritenta.aiohttp.middleware(wait_for="content")


def test_a_brotli_error_body_is_understood_and_one_that_is_a_bomb_is_not_unpacked(connect):
    with answering(
        429, {"Content-Encoding": "br"}, brotli.compress(b'{"error": {"type": "insufficient_quota"}}')
    ) as url:
        assert connect().request("GET", url).report.reason == "quota"
    if connect.kind == "Aiohttp":
        return  # It unpacks a body by itself, as it arrives.
    with answering(429, {"Content-Encoding": "br"}, brotli.compress(bytes(100_000_000), quality=5)) as url:
        client = connect(max_attempts=2)
        tracemalloc.start()
        answer = client.request("GET", url, stream=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (answer.report.attempts, peak < 5_000_000) == (2, True)


def test_a_cost_can_be_a_function_of_the_request(connect, faults, virtual_clock):
    client = connect(
        pacer=Pacer(limits={"tokens": "100/m"}), cost=lambda request: {"tokens": int(request.headers["n"])}
    )
    for tokens, waited in (("60", False), ("40", False), ("1", True)):
        client.request("GET", faults.script().url, headers={"n": tokens})
        assert (virtual_clock.now() >= 60) == waited


@pytest.mark.parametrize("remaining", [0, 59])
def test_a_pacer_takes_its_limit_from_the_headers_of_a_success(connect, faults, virtual_clock, remaining):
    levels = {"limit": "60", "remaining": str(remaining), "reset": f"{60 - remaining}s"}
    script = faults.script({"headers": {f"x-ratelimit-{name}-requests": level for name, level in levels.items()}})
    client = connect(pacer=Pacer())
    client.request("GET", script.url)
    client.request("GET", script.url)
    assert (virtual_clock.now() > 0.5) == (remaining == 0)


@pytest.mark.parametrize("slow", [{"fault": "hang"}, {"stream": "chat", "fail": "stall"}], ids=["head", "content"])
def test_a_hedge_wins_and_the_losers_socket_is_closed(faults, slow):
    script = faults.script(slow, {"stream": "chat"})

    async def main():
        options = {"hedger": ritenta.Hedger(after=0.3), "wait_for": "content"}
        async with ritenta.httpx.with_retries(httpx.AsyncClient(timeout=60), **options) as client:
            response = await client.get(script.url)
            await asyncio.to_thread(wait_until, lambda: script.requests[0].get("abandoned"))
            return response

    response = asyncio.run(main())
    assert ("Hello" in response.text, report_of(response).attempts) == (True, 2)


def test_a_post_with_no_key_is_not_hedged(faults):
    script = faults.script({"delayMs": 200})
    client = ritenta.httpx.with_retries(httpx.AsyncClient(), hedger=ritenta.Hedger(after="10ms"))
    assert (asyncio.run(client.post(script.url)).text, script.count) == ("ok", 1)


def test_an_adapter_refuses_what_it_cannot_do():
    for adapt in (
        lambda **options: ritenta.httpx.with_retries(httpx.Client(), **options),
        lambda **options: ritenta.requests.with_retries(requests.Session(), **options),
        ritenta.aiohttp.middleware,
    ):
        for option, value in (("hedger", ritenta.Hedger()), ("targets", ritenta.Targets(["a"]))):
            with pytest.raises(ritenta.PolicyError, match=option):
                adapt(**{option: value})


@pytest.mark.parametrize("stream", [False, True])
def test_a_200_that_is_only_an_error_is_retried_and_the_last_one_is_returned(waiting, faults, stream):
    error = {"error": {"code": 429}}
    script = faults.script({"json": error}, {"json": [{"candidates": []}, error]}, {"json": error})
    answer = waiting(max_attempts=3).request("POST", script.url, stream=stream)
    assert (json.loads(answer.read()), answer.report.kind, answer.report.attempts) == (error, "throttled", 3)


def test_a_compressed_body_that_is_cut_short_has_failed(waiting):
    cut = gzip.compress(bytes(range(256)) * 9)[:-30]
    with answering(200, {"Content-Encoding": "gzip"}, cut) as url, pytest.raises(StreamError) as raised:
        waiting(max_attempts=2).request("GET", url)
    assert report_of(raised.value).attempts == 2


@cache
def huge_body(encoding):
    pack = {"gzip": gzip.compress, "br": lambda data: brotli.compress(data, quality=5), "deflate": zlib.compress}
    body = bytes(60_000_000)
    for name in encoding.split(", "):
        body = pack[name](body)
    return body


@pytest.mark.parametrize("encoding", ["gzip, gzip", "br", "deflate"])
def test_a_body_that_unpacks_to_a_huge_one_is_passed_on_in_pieces(waiting, encoding):
    with answering(200, {"Content-Encoding": encoding}, huge_body(encoding)) as url:
        client = waiting()
        tracemalloc.start()
        answer = client.request("GET", url, stream=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (len(answer.read()), peak < 20_000_000) == (60_000_000, True)


@pytest.mark.parametrize("stream", ["chat", "ollama"])
def test_a_stream_with_no_content_type_is_known_as_one(waiting, faults, stream):
    reply = {"stream": stream, "headers": {"content-type": ""}}
    script = faults.script(reply | {"fail": "error"}, reply | {"fail": "stall", "after": 1})
    assert waiting().request("GET", script.url, stream=True).report.attempts == 2


def test_with_check_end_off_a_stream_may_end_anywhere(waiting, faults):
    script = faults.script({"stream": "chat", "fail": "end", "after": 1})
    assert b"Hello" in waiting(check_end=False).request("GET", script.url).read()


def test_a_deadline_ends_a_body_that_stalls_with_the_clients_own_timeout(connect, faults):
    def read(client, status, stream):
        client.request("GET", faults.script({"status": status, "fault": "stall"}).url, stream=stream).read()

    # The cases only wait, so they do that side by side.
    cases = [(status, stream) for status in (200, 404, 500) for stream in (False, True)]
    with ThreadPoolExecutor(len(cases)) as pool:
        reads = {case: pool.submit(read, connect(deadline=1.2, max_attempts=1), *case) for case in cases}
    errors = {case: each.exception() for case, each in reads.items()}
    assert {case: error for case, error in errors.items() if "Timeout" not in type(error).__name__} == {}


@pytest.mark.parametrize("status", [200, 404, 500])
def test_a_compressed_body_is_whole_under_a_time_limit(connect, status):
    with answering(status, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 999_999)) as url:
        assert connect(deadline=30, max_attempts=1).request("GET", url).read() == b"x" * 999_999


def test_a_deadline_ends_a_body_that_trickles(connect, faults):
    if connect.kind == "Aiohttp":
        pytest.skip("the session's own total timeout ends it")
    with pytest.raises(Exception, match="longer than its call allows"):
        connect(deadline=1).request("GET", faults.script({"size": 100, "trickleMs": 500}).url)


def test_an_event_stream_holds_its_place_without_wait_for(connect, faults):
    pacer = Pacer(concurrency=1)
    answer = connect(pacer=pacer).request("GET", faults.script({"stream": "chat", "fail": "stall"}).url, stream=True)
    assert answer.status == 200
    with pytest.raises(ritenta.RetryError):
        ritenta.retry(on=OSError, pacer=pacer, deadline=0.2).call(int)


@pytest.mark.parametrize("wait_for", ["headers", "content"])
def test_a_stream_that_nobody_reads_gives_its_place_back_and_can_still_be_read(connect, faults, wait_for):
    options = {"pacer": Pacer(concurrency=1), "idle_timeout": 0.5}
    if connect.kind == "Aiohttp":
        pytest.skip("its event loop runs only during a request")
    script = faults.script({"stream": "chat", "gapMs": 50})
    unread = connect(wait_for=wait_for, **options).request("GET", script.url, stream=True)
    assert connect(**options).request("GET", faults.script().url).read() == b"ok"
    assert b"[DONE]" in unread.read()


def test_aiohttp_gives_a_streams_place_back_when_it_is_read_closed_or_left_unread(faults):
    async def main():
        retrying = ritenta.aiohttp.middleware(pacer=Pacer(concurrency=1), idle_timeout=0.5)
        async with aiohttp.ClientSession(middlewares=[retrying]) as session:
            await (await session.get(faults.script({"stream": "chat", "gapMs": 20}).url)).read()
            (await session.get(faults.script({"stream": "chat", "fail": "stall"}).url)).close()
            async with session.get(faults.script({"stream": "chat", "repeat": 99_999}).url):
                return await (await session.get(faults.script().url)).read()

    assert asyncio.run(main()) == b"ok"
