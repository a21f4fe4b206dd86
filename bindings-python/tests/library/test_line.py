"""Waiting for a pacer's limits, from threads and from tasks."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import trio
from scripted import Flaky
from virtual_time import LoopClock, each_virtual_loop

import ritenta
from ritenta import Pacer, Policy, retry


def wait_until(condition):
    while not condition():
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"requests": "fast"}}, "limits.requests"),
        ({"limits": {"requests": "0/m"}}, "limits.requests"),
        ({"limits": "15/m"}, "limits"),
        ({"concurrency": 0}, "concurrency"),
        ({"fleet": "gemini"}, "fleet must be"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(ritenta.PolicyError, match=message):
        Pacer(**options)


@pytest.mark.parametrize("cost", [{"tokens": -1}, {"tokens": "many"}, 7, len])
def test_a_cost_that_makes_no_sense_is_refused(cost):
    with pytest.raises(ritenta.PolicyError, match="cost"):
        retry(on=OSError, pacer=Pacer(), cost=cost)


def test_a_run_obeys_a_pacers_limits(virtual_clock):
    pacer = Pacer(limits={"requests": "1/m"})
    assert [Policy().start(pacer=pacer).next().action for _ in range(2)] == ["attempt", "wait"]


@each_virtual_loop
def test_when_all_but_one_of_a_thousand_waiters_cancel_the_last_goes_at_the_first_turn(run):
    pacer = Pacer(limits={"requests": "1/10s"})
    retrier, went = retry(on=OSError, pacer=pacer, clock=LoopClock()), []

    @retrier
    async def work():
        went.append(anyio.current_time())

    async def main():
        await work()
        async with anyio.create_task_group() as last, anyio.create_task_group() as others:
            for _ in range(999):
                others.start_soon(work)
            await anyio.sleep(1)
            last.start_soon(work)
            await anyio.sleep(1)
            assert pacer.waiting == 1000
            others.cancel_scope.cancel()

    run(main)
    assert went == [0, pytest.approx(11)]


@pytest.mark.parametrize("waits_in", ["thread", "asyncio", "trio"])
def test_a_refund_on_one_thread_wakes_a_call_that_would_sleep_for_a_day(waits_in):
    pacer = Pacer(limits={"tokens": "100/d"})
    retrier = retry(on=OSError, pacer=pacer, cost={"tokens": 80})

    @retrier
    async def later():
        return "went"

    waiters = {
        "thread": retrier(lambda: "went"),
        "asyncio": lambda: asyncio.run(later()),
        "trio": lambda: trio.run(later),
    }
    went = []
    waiter = threading.Thread(target=lambda: went.append(waiters[waits_in]()), daemon=True)

    def first(attempt):
        waiter.start()
        wait_until(lambda: pacer.waiting == 1)
        attempt.settle(tokens=5)

    retrier.run(first)
    waiter.join(60)
    assert went == ["went"]


def test_threads_never_pass_the_concurrency():
    flying, counts = [], []

    @retry(on=OSError, pacer=Pacer(concurrency=3))
    def work(_):
        flying.append(None)
        counts.append(len(flying))
        time.sleep(0.002)
        flying.pop()

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(work, range(200)))
    assert (len(counts), max(counts) <= 3) == (200, True)


def test_lambdas_that_return_coroutines_wait_for_a_place_without_blocking_the_loop():
    retrier = retry(on=OSError, pacer=Pacer(concurrency=2))

    async def main():
        return await asyncio.gather(*(retrier.run(lambda attempt: asyncio.sleep(0, attempt.number)) for _ in range(9)))

    assert asyncio.run(main()) == [1] * 9


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_child_of_a_fork_has_an_empty_line_and_no_place_taken():
    pacer = Pacer(concurrency=1)
    runs = [Policy().start(pacer=pacer) for _ in range(501)]
    assert [run.next().action for run in runs] == ["attempt"] + ["wait"] * 500
    if (child := os.fork()) == 0:
        os._exit(0 if (pacer.waiting, Policy().start(pacer=pacer).next().action) == (0, "attempt") else 1)
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), pacer.waiting) == (0, 500)


@each_virtual_loop
def test_a_batch_that_waits_when_refused_loses_nothing_to_an_outage(run):
    requests, items = [], iter(range(2000))

    @retry(on=OSError, budget=ritenta.Budget(), when_refused="wait", clock=LoopClock(), seed=1)
    async def send():
        requests.append(None)
        await anyio.sleep(0.05)
        if 0.5 < anyio.current_time() < 3.5:
            raise ConnectionRefusedError

    async def worker():
        for _ in items:
            await send()

    async def main():
        async with anyio.create_task_group() as workers:
            for _ in range(50):
                workers.start_soon(worker)

    run(main)
    assert 2000 < len(requests) <= 2200


def test_a_probe_that_is_refused_keeps_the_breaker_open_even_if_on_declines_the_error(virtual_clock):
    breaker = ritenta.Breaker(threshold=1, cooldown=30)
    retry(on=OSError, breaker=breaker, fallback=lambda *_: None).call(Flaky(ConnectionRefusedError))
    virtual_clock.advance(30)
    retry(on=KeyError, breaker=breaker, fallback=lambda *_: None).call(Flaky(ConnectionRefusedError))
    assert (breaker.state, breaker.retry_after) == ("open", 30)


def test_the_callers_own_trio_timeout_counts_against_a_service_that_hangs():
    breaker = ritenta.Breaker(threshold=2)

    async def main():
        for _ in range(2):
            with trio.move_on_after(0.01):
                await retry(on=OSError, breaker=breaker).call(trio.sleep_forever)

    trio.run(main)
    assert breaker.state == "open"
