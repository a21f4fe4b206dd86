"""The shared objects and nesting, once over real sockets. How fast the pacer gets there is a benchmark."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
import requests
import services

import ritenta
from ritenta import Breaker, Budget, Pacer, RetryError, report_of


def crowd(url, calls, workers, **options):
    """The status, or the error, of each call."""

    async def main():
        turns = iter(range(calls))
        async with aiohttp.ClientSession(middlewares=[ritenta.aiohttp.middleware(**options)]) as session:

            async def call():
                try:
                    async with session.get(url) as response:
                        return response.status
                except RetryError as error:
                    return error.reason

            async def worker():
                return [await call() for _ in turns]

            return [each for done in await asyncio.gather(*(worker() for _ in range(workers))) for each in done]

    return asyncio.run(main())


def test_a_thousand_calls_in_an_outage_send_at_most_1100_requests(faults):
    script = faults.script({"status": 503})
    assert crowd(script.url, 1000, 50, budget=Budget(), max_attempts=3) == [503] * 1000
    assert 1000 < script.count <= 1100


def test_a_budget_lets_rare_failures_all_be_retried(faults):
    script = faults.script(*[{"times": 49}, {"status": 503}] * 21, {})
    assert crowd(script.url, 1000, 10, budget=Budget(), initial_delay="1ms") == [200] * 1000


def test_a_breaker_opens_lets_one_of_a_hundred_callers_probe_and_closes(faults, virtual_clock):
    breaker, script = Breaker(), faults.script({"status": 503, "times": 5}, {"delayMs": 300}, {})
    assert crowd(script.url, 100, 1, breaker=breaker, max_attempts=1) == [503] * 5 + ["breaker"] * 95
    virtual_clock.advance(breaker.retry_after)
    outcomes = crowd(script.url, 100, 100, breaker=breaker)
    assert (outcomes.count(200), outcomes.count("breaker"), script.count, breaker.state) == (1, 99, 6, "closed")


@pytest.mark.parametrize("status", [404, 429])
def test_an_answer_never_opens_a_breaker(faults, status):
    assert crowd(faults.script({"status": status}).url, 30, 1, breaker=Breaker(), max_attempts=1) == [status] * 30


def test_a_pacer_gets_every_call_through_nginxs_limit():
    pacer, events = Pacer(), []
    with services.start("nginx", "40r/s", "5") as nginx:
        assert crowd(nginx.url, 200, 20, pacer=pacer, on_retry=events.append) == [200] * 200
    assert {event.kind for event in events} == {"throttled"}
    assert len(events) < 100
    assert (pacer.interval is not None, pacer.waiting) == (True, 0)


def test_threads_that_share_a_pacer_all_honour_one_threads_wait(faults):
    script = faults.script({"status": 429, "headers": {"Retry-After": "1"}}, {})
    pacer = Pacer()

    def get(attempts):
        return ritenta.requests.with_retries(requests.Session(), pacer=pacer, max_attempts=attempts).get(script.url)

    assert report_of(get(1)).retry_after == 1
    with ThreadPoolExecutor(3) as pool:
        assert [response.status_code for response in pool.map(get, [1] * 3)] == [200] * 3
    assert script.early == 0


def test_three_layers_around_a_dead_service_make_seven_calls(faults):
    script, three = faults.script({"status": 503}), {"max_attempts": 3, "initial_delay": "1ms"}
    session = ritenta.requests.with_retries(requests.Session(), **three)

    @ritenta.retry(on=ritenta.transient, **three)
    def service():
        session.get(script.url).raise_for_status()

    with pytest.raises(requests.HTTPError):
        ritenta.retry(on=ritenta.transient, **three).call(service)
    assert script.count == 7
