"""Errors as real clients raise them, with no adapter in between."""

import asyncio
import json
import urllib.request

import aiohttp
import httpx
import openai
import pytest
import requests
from google import genai

import ritenta
from ritenta import Failure, classify_error, report_of


def with_aiohttp(url):
    async def main():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=1)) as session:
            await (await session.post(url, raise_for_status=True)).read()

    asyncio.run(main())


CLIENTS = {
    "httpx": lambda url: httpx.post(url, timeout=1, follow_redirects=True).raise_for_status(),
    "requests": lambda url: requests.post(url, timeout=1).raise_for_status(),
    "aiohttp": with_aiohttp,
    "urllib": lambda url: urllib.request.urlopen(url, b"", 1).read(),
}
each_client = pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)


def failure_of(call, *arguments):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        call(*arguments)
    return classify_error(raised.value)


@each_client
@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        *(({"fault": fault}, Failure("unknown")) for fault in ("reset", "close", "garbage", "cut", "hang")),
        ({"status": 429, "headers": {"Retry-After": "7"}}, Failure("throttled", retry_after=7)),
        ({"status": 503}, Failure("unknown")),
        ({"status": 503, "headers": {"Retry-After": "7"}}, Failure("refused", retry_after=7)),
        ({"status": 404}, Failure("permanent", failover=True)),
    ],
    ids=str,
)
def test_a_clients_error_shows_what_happened(post, reply, failure, faults):
    assert failure_of(post, faults.script(reply).url) == failure


@each_client
def test_a_refused_connection_is_known_to_have_had_no_effect(post, faults):
    assert failure_of(post, faults.dead_url()) == Failure("refused")


@each_client
def test_a_bad_url_is_not_transient(post):
    assert failure_of(post, "htp://127.0.0.1") in (Failure("permanent"), None)


@pytest.mark.parametrize("client", ["httpx", "requests", "urllib"])
def test_the_body_of_a_status_error_is_read(client, faults):
    assert failure_of(CLIENTS[client], faults.script({"gemini": "daily"}).url).kind == "quota"


def test_urllibs_body_is_still_there_for_its_owner(faults):
    with pytest.raises(urllib.error.HTTPError) as raised:
        CLIENTS["urllib"](faults.script({"gemini": "daily"}).url)
    assert classify_error(raised.value).kind == "quota"
    assert json.load(raised.value)["error"]["code"] == 429


careful = ritenta.retry(on=ritenta.transient, idempotent=False, initial_delay=0)


@each_client
@pytest.mark.parametrize("then", ["a refusal", "a dead port"])
def test_a_post_that_was_accepted_and_redirected_is_not_sent_again(post, then, faults):
    location = faults.dead_url() if then == "a dead port" else faults.script({"gemini": "overloaded"}, {}).url
    script = faults.script({"status": 303, "headers": {"location": location}})
    with pytest.raises(Exception) as raised:  # noqa: PT011
        careful.call(post, script.url)
    assert (script.count, report_of(raised.value).reason) == (1, "unsafe")


@each_client
@pytest.mark.parametrize("first", [None, {"status": 429}, {"status": 404}], ids=str)
@pytest.mark.parametrize(("reply", "reason"), [({"fault": "reset"}, "unsafe"), ({}, "permanent")], ids=str)
def test_a_backup_call_is_judged_by_its_own_error(post, first, reply, reason, faults):
    primary, backup = faults.script(first).url if first else faults.dead_url(), faults.script(reply)

    def pay():
        try:
            post(primary)
        except Exception:
            post(backup.url)
            return {}["receipt"]

    with pytest.raises(Exception) as raised:  # noqa: PT011
        careful.call(pay)
    assert (backup.count, report_of(raised.value).reason) == (1, reason)


def gemini(url):
    return genai.Client(api_key="test", http_options={"base_url": url})


def chat(client):
    return client.chat.completions.create(model="demo", messages=[{"role": "user", "content": "Hi"}])


retrier = ritenta.retry(on=ritenta.transient, initial_delay="1ms")
BUSY_GEMINI = ({"gemini": "minute", "waitMs": 200}, {"gemini": "overloaded"}, {"fault": "reset"}, {"gemini": "ok"})
BUSY_OPENAI = ({"openai": "rate-limit", "waitMs": 200}, {"status": 503}, {"fault": "reset"}, {"openai": "ok"})


def test_the_gemini_sdk_outlasts_its_limits(faults):
    script = faults.script(*BUSY_GEMINI)
    with gemini(script.url) as client:
        assert "Hello" in retrier.call(client.models.generate_content, model="demo", contents="Hi").text
    assert (script.count, script.early) == (4, 0)


def test_the_async_gemini_sdk_outlasts_its_limits(faults):
    script = faults.script(*BUSY_GEMINI[:2], BUSY_GEMINI[3])

    async def main():
        async with gemini(script.url).aio as client:
            return await retrier.call(client.models.generate_content, model="demo", contents="Hi")

    assert "Hello" in asyncio.run(main()).text
    assert (script.count, script.early) == (3, 0)


@pytest.mark.parametrize(("reply", "reason"), [("daily", "quota"), ("bad-key", "permanent")])
def test_the_gemini_sdk_stops_at_once_when_retrying_is_futile(faults, reply, reason):
    script = faults.script({"gemini": reply})
    with gemini(script.url) as client, pytest.raises(genai.errors.ClientError) as raised:
        retrier.call(client.models.generate_content, model="demo", contents="Hi")
    assert (script.count, report_of(raised.value).reason) == (1, reason)


def test_the_openai_sdk_outlasts_its_limits(faults):
    script = faults.script(*BUSY_OPENAI)
    answer = retrier.call(chat, openai.OpenAI(base_url=script.url, api_key="test", max_retries=0))
    assert ("Hello" in answer.choices[0].message.content, script.count, script.early) == (True, 4, 0)


def test_the_async_openai_sdk_outlasts_its_limits(faults):
    script = faults.script(*BUSY_OPENAI)
    asyncio.run(retrier.call(chat, openai.AsyncOpenAI(base_url=script.url, api_key="test", max_retries=0)))
    assert (script.count, script.early) == (4, 0)


def test_the_openai_sdk_stops_at_once_with_no_credit(faults):
    script = faults.script({"openai": "no-credit"})
    with pytest.raises(openai.RateLimitError) as raised:
        retrier.call(chat, openai.OpenAI(base_url=script.url, api_key="test", max_retries=0))
    assert (script.count, report_of(raised.value).reason) == (1, "quota")


def test_the_adapter_serves_as_each_sdks_own_client(faults):
    options = {"initial_delay": "1ms", "idempotent": True}
    script = faults.script(*BUSY_OPENAI, {"openai": "no-credit"})
    http_client = ritenta.httpx.with_retries(openai.DefaultHttpxClient(), **options)
    client = openai.OpenAI(base_url=script.url, api_key="test", max_retries=0, http_client=http_client)
    chat(client)
    with pytest.raises(openai.RateLimitError) as raised:
        chat(client)
    assert (script.count, script.early, report_of(raised.value).reason) == (5, 0, "quota")

    script = faults.script(*BUSY_GEMINI)
    settings = {"base_url": script.url, "httpx_client": ritenta.httpx.with_retries(httpx.Client(), **options)}
    with genai.Client(api_key="test", http_options=settings) as client:
        assert "Hello" in client.models.generate_content(model="demo", contents="Hi").text
    assert (script.count, script.early) == (4, 0)
