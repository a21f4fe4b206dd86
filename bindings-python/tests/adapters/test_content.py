"""`wait_for="content"`, limits and hedging in the adapters."""

import asyncio
import gc
import gzip
import threading
import time
import tracemalloc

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
