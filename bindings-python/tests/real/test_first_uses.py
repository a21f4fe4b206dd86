"""A function that returns a response or a future, and an adapter under an SDK whose own retries are on."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
import urllib3
from test_sdk_streams import NO_TRUST

import ritenta
from ritenta import report_of


def with_httpx(retrier, method, url):
    return retrier(httpx.request)(method, url, verify=NO_TRUST, trust_env=False)


def with_requests(retrier, method, url):
    return retrier.call(requests.request, method, url)


def with_aiohttp(retrier, method, url):
    @retrier
    async def send():
        async with aiohttp.request(method, url) as response:
            await response.read()
            return response

    return asyncio.run(send())


@pytest.mark.parametrize("send", [with_httpx, with_requests, with_aiohttp])
@pytest.mark.parametrize(
    ("method", "reply", "options", "expected"),
    [
        ("POST", {"status": 429}, {}, (200, None, 2)),
        ("POST", {"status": 429}, {"breaker": ritenta.Breaker()}, (200, None, 2)),
        ("POST", {"status": 429}, {"max_attempts": 1}, (429, "attempts", 1)),
        ("GET", {"gemini": "daily"}, {}, (429, "quota", 1)),
        ("GET", {"status": 404}, {}, (404, None, 1)),
        ("GET", {"status": 500}, {}, (200, None, 2)),
        ("POST", {"status": 500}, {}, (500, "unsafe", 1)),
        ("POST", {"status": 500}, {"idempotent": True}, (200, None, 2)),
        ("GET", {"status": 429}, {"until": lambda _: True}, (429, None, 1)),
        ("GET", {"status": 429}, {"on": lambda error: error.errno == 1}, (429, "permanent", 1)),
    ],
)
def test_a_returned_response_with_a_temporary_failure_has_failed(faults, send, method, reply, options, expected):
    script = faults.script(reply, {})
    response = send(ritenta.retry(**{"on": OSError, "initial_delay": 0} | options), method, script.url)
    status, report = getattr(response, "status_code", None) or response.status, report_of(response)
    assert (status, report and report.reason, script.count) == expected


def test_a_response_of_urllib3_does_not_show_its_method(faults):
    script, retrier = faults.script({"status": 429}, {"status": 500}), ritenta.retry(on=OSError, initial_delay=0)
    response = retrier.call(urllib3.request, "GET", script.url, retries=False)
    assert (response.data, report_of(response).reason, script.count) == (b"ok", "unsafe", 2)


def flaky():
    outcomes = [ConnectionError(), ConnectionError(), "ok"]

    def work():
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    return work


def test_a_function_that_returns_a_future_or_a_task_is_retried_and_gives_one():
    retrier = ritenta.retry(on=ConnectionError, initial_delay=0)

    async def main():
        one, other, event_loop = flaky(), flaky(), asyncio.get_running_loop()
        future = retrier.call(lambda: event_loop.run_in_executor(None, one))
        task = retrier(lambda: asyncio.create_task(asyncio.to_thread(other)))()
        return asyncio.isfuture(task), await future, await task

    assert asyncio.run(main()) == (True, "ok", "ok")
    with ThreadPoolExecutor(1) as pool:
        assert retrier.call(pool.submit, flaky()).result() == "ok"


def test_a_bare_decorator_says_what_to_write():
    with pytest.raises(TypeError, match=r"write @ritenta.retry\(on=ritenta.transient\)"):
        ritenta.retry(flaky)


@pytest.mark.parametrize("sdk", [openai.OpenAI, anthropic.Anthropic])
@pytest.mark.parametrize("reply", [{"status": 503}, {"fault": "reset"}])
@pytest.mark.parametrize(
    ("options", "expected"),
    [({"initial_delay": 0}, ("attempts", 7)), ({"delays": ["1h"], "deadline": 60}, ("deadline", 1))],
)
def test_an_sdks_own_tries_add_to_ours_and_end_with_our_deadline(faults, sdk, reply, options, expected):
    script, http = faults.script(reply), httpx2.Client(verify=NO_TRUST, trust_env=False)
    client = sdk(api_key="none", base_url=script.url, http_client=ritenta.httpx.with_retries(http, **options))
    with pytest.raises((openai.APIError, anthropic.APIError)) as raised:
        client.models.list()
    assert (report_of(raised.value).reason, script.count) == expected
