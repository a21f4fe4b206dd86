"""Admission beside the driver's other work: nested runs, event loops, slow hooks, and callers that leave."""

import asyncio
import functools
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import httpx
import pytest
from scripted import Flaky

import ritenta
from ritenta import Breaker, Failure, Hedger, Pacer, Policy, Targets, retry
from ritenta.testing import VirtualClock


def reason(_error, report):
    return report.reason


def test_a_request_inside_a_run_shares_its_place_at_their_pacer_and_is_charged_once():
    pacer = Pacer(concurrency=1, limits={"requests": "100/h"})
    server = httpx.MockTransport(lambda _: httpx.Response(200, json="ok"))
    client = ritenta.httpx.with_retries(httpx.Client(transport=server), pacer=pacer)
    retrier = retry(on=OSError, pacer=pacer)
    assert retrier.call(client.get, "http://service.test/").json() == "ok"
    assert pacer.snapshot()["limits"][0]["used"] == 1
    retrier.call(lambda: [client.get("http://service.test/") for _ in range(2)])
    assert (pacer.snapshot()["limits"][0]["used"], pacer.snapshot()["in_flight"]) == (3, 0)


@pytest.mark.parametrize("way", ["tasks", "threads"])
@pytest.mark.parametrize(("places", "outers"), [(1, 1), (3, 1), (2, 5)])
def test_runs_side_by_side_inside_attempts_use_every_place_and_no_more(places, outers, way):
    pacer, flying, counts = Pacer(concurrency=places), [], []
    retrier = retry(on=OSError, pacer=pacer, initial_delay=0.001)

    def work(flaky):
        flying.append(1)
        counts.append(len(flying))
        time.sleep(0.01)
        flying.pop()
        flaky()

    def in_threads(count, call):
        with ThreadPoolExecutor(count) as pool:
            for future in [pool.submit(copy_context().run, call) for _ in range(count)]:
                future.result()

    async def in_tasks(count, call):
        await asyncio.gather(*(call() for _ in range(count)))

    def fails_once():
        return functools.partial(work, Flaky(OSError, 1))

    if way == "threads":
        in_threads(outers, lambda: retrier.call(in_threads, 8, lambda: retrier.call(fails_once())))
    else:
        outer = functools.partial(retrier.call, in_tasks, 8, lambda: retrier.call(asyncio.to_thread, fails_once()))
        asyncio.run(in_tasks(outers, outer))
    assert (max(counts), len(counts), pacer.snapshot()["in_flight"]) == (places, 16 * outers, 0)


def test_an_inner_run_passes_the_outer_place_on_when_it_polls_falls_back_or_is_cancelled():
    pacer, done = Pacer(concurrency=1), []
    paced = functools.partial(retry, on=OSError, pacer=pacer, initial_delay=0.001)

    async def is_done():
        return bool(done)

    async def fail():
        raise OSError

    async def inside():
        return await asyncio.gather(
            asyncio.wait_for(paced().call(asyncio.sleep, 60), 0.01),
            paced(until=bool, max_attempts=9).call(is_done),
            paced(max_attempts=1, fallback=lambda *_: paced().call(asyncio.to_thread, done.append, 1)).call(fail),
            return_exceptions=True,
        )

    cancelled, *others = asyncio.run(paced().call(inside))
    assert (type(cancelled), others) == (asyncio.TimeoutError, [True, None])


def test_a_run_inside_a_breakers_probe_is_part_of_that_probe(virtual_clock):
    breaker = Breaker(threshold=1)
    retrier = retry(on=OSError, breaker=breaker, fallback=reason)
    assert retrier.call(Flaky(ConnectionRefusedError)) == "breaker"
    virtual_clock.advance(30)
    assert (retrier.call(lambda: retrier.call(int)), breaker.state) == (0, "closed")


@pytest.mark.parametrize(("name", "cost"), [("rpm", None), ("tokens", None), ("tokens", {"token": 1})])
def test_a_cost_that_leaves_out_a_limit_is_refused_before_any_attempt(name, cost):
    with pytest.raises(ritenta.PolicyError, match=name):
        retry(on=OSError, pacer=Pacer(limits={name: "2/m"}), cost=cost).call(pytest.fail)


async def work():
    await asyncio.sleep(0.001)
    return "ok"


def wrapped():
    """As an SDK's method, which checks its arguments and then returns the coroutine."""

    async def method():
        return await work()

    return functools.wraps(method)(lambda: method())  # noqa: PLW0108


def in_tasks(*calls):
    async def one(call):
        return await call()

    async def main():
        return await asyncio.gather(*map(one, calls), return_exceptions=True)

    return asyncio.run(main())


def test_functions_that_are_not_declared_async_wait_for_a_place_without_blocking_the_loop():
    retrier = retry(on=OSError, pacer=Pacer(concurrency=1))
    outcomes = in_tasks(
        lambda: retrier.call(work),
        lambda: retrier.call(wrapped()),
        lambda: retrier.call_async(lambda: work()),  # noqa: PLW0108
        lambda: retrier.run_async(lambda _: work()),
    )
    assert outcomes == ["ok"] * 4


def test_a_sync_call_that_only_its_own_event_loop_could_let_go_raises_at_once():
    pacer = Pacer(concurrency=1)
    retrier = retry(on=OSError, pacer=pacer)
    first, second = in_tasks(lambda: retrier.call(work), lambda: retrier.run(lambda _: work()))
    assert (first, type(second).__base__, pacer.waiting) == ("ok", RuntimeError, 0)
    assert "run_async" in str(second)


def test_a_lambda_whose_first_wait_blocked_the_event_loop_is_reported_and_blocks_it_no_more(virtual_clock, caplog):
    retrier = retry(on=OSError, pacer=Pacer(limits={"requests": "1/m"}), name="job")

    async def main():
        assert [retrier.call(lambda: "sync") for _ in range(2)] == ["sync"] * 2
        assert not caplog.messages
        return [await retrier.call(lambda: work()) for _ in range(3)]  # noqa: PLW0108

    assert (asyncio.run(main()), len(virtual_clock.waits)) == (["ok"] * 3, 4)
    [message] = caplog.messages
    assert message.startswith('ritenta event=event-loop-blocked name="job" fix=')
    assert "call_async" in message


@pytest.mark.parametrize("is_async", [False, True])
def test_after_a_slow_on_retry_nothing_starts_past_the_deadline(virtual_clock, is_async):
    asked = []

    def fail(attempt):
        asked.append(attempt.target.name)
        raise ConnectionRefusedError

    async def fail_async(attempt):
        fail(attempt)

    async def slow(_event):
        virtual_clock.advance(2)

    hook = slow if is_async else lambda _: virtual_clock.advance(2)
    retrier = retry(on=OSError, deadline=1, targets=Targets(["a", "b"]), on_retry=hook, fallback=reason)
    assert (asyncio.run(retrier.run(fail_async)) if is_async else retrier.run(fail), asked) == ("deadline", ["a"])


def test_when_one_of_a_hedged_pair_raises_an_excluded_error_there_is_no_third_attempt():
    numbers = []

    async def main():
        second = asyncio.Event()

        async def attempt_(attempt):
            numbers.append(attempt.number)
            if attempt.number == 2:
                second.set()
                raise KeyError
            await second.wait()
            await asyncio.sleep(0.001)
            raise ConnectionRefusedError

        hedger = Hedger(after=0.001, ratio=1)
        return await retry(on=Exception, not_on=KeyError, hedger=hedger, initial_delay=0, fallback=reason).run(attempt_)

    assert (asyncio.run(main()), numbers) == ("permanent", [1, 2])


def test_two_functions_behind_one_helper_keep_their_retries_apart():
    retrier, down, flaky_calls = retry(on=OSError, initial_delay=0), Flaky(ConnectionRefusedError), []

    def flaky():
        flaky_calls.append(None)
        if len(flaky_calls) % 2:
            raise ConnectionRefusedError

    def helper(function):
        return retrier.call(lambda: function())  # noqa: PLW0108

    with pytest.raises(ConnectionRefusedError):
        retrier.call(lambda: [helper(flaky), helper(down)])
    assert (len(flaky_calls), down.calls) == (10, 9)


def test_what_a_pacer_noted_on_a_virtual_clock_does_not_hold_up_a_later_test():
    retrier = retry(on=OSError, pacer=Pacer(limits={"requests": "1/d"}), deadline="2d", fallback=reason)
    with VirtualClock() as clock:
        clock.advance("9999d")
        assert [retrier.call(int) for _ in range(3)] == [0, 0, 0]
    assert retrier.call(int) == 0


def test_a_run_that_is_dropped_gives_its_place_back_and_the_servers_wait_stays():
    pacer = Pacer(concurrency=2)
    dropped, throttled = (Policy().start(pacer=pacer) for _ in range(2))
    assert [dropped.next().action, throttled.next().action] == ["attempt", "attempt"]
    throttled.record(Failure("throttled", retry_after=100))
    del dropped, throttled
    gc.collect()
    assert (pacer.snapshot()["in_flight"], pacer.retry_after > 50) == (0, True)


def test_the_pacer_hears_the_limit_headers_of_a_failed_reply():
    headers = {
        "x-ratelimit-limit-requests": "5",
        "x-ratelimit-remaining-requests": "0",
        "x-ratelimit-reset-requests": "10m",
    }
    server = httpx.MockTransport(lambda _: httpx.Response(400, headers=headers))
    client = ritenta.httpx.with_retries(httpx.Client(transport=server), pacer=Pacer(), deadline=30)
    assert client.get("http://service.test/").status_code == 400
    with pytest.raises(ritenta.RetryError, match="deadline"):
        client.get("http://service.test/")
