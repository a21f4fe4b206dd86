import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from scripted import Flaky

import ritenta
from ritenta import Breaker, Budget, Failure, Pacer, Policy, RetryError, report_of, retry


def reason(_error, report):
    return report.reason


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (Budget, "ratio", 2),
        (Budget, "reserve", 0),
        (Breaker, "probe_timeout", 0),
        (Breaker, "on_change", 1),
        (Pacer, "max_interval", "soon"),
    ],
)
def test_a_bad_setting_is_refused_by_name(kind, option, value):
    with pytest.raises(ritenta.PolicyError, match=option):
        kind(**{option: value})


def test_an_empty_budget_returns_the_real_error_and_says_when_to_come_back(virtual_clock):
    budget = Budget(reserve=2, refill=100)
    with pytest.raises(ConnectionError) as raised:
        retry(on=OSError, budget=budget, initial_delay=0).call(Flaky(ConnectionError))
    report = report_of(raised.value)
    assert (report.reason, report.attempts, report.retry_after) == ("budget", 3, pytest.approx(50))
    assert (budget.tokens, budget.retry_after) == (0, pytest.approx(50))
    virtual_clock.advance(100)
    assert (budget.tokens, budget.retry_after) == (2, None)


def test_a_breaker_opens_refuses_probes_and_closes(virtual_clock):
    changes = []
    breaker = Breaker(threshold=2, cooldown=30, on_change=lambda *change: changes.append(change))
    retrier, work = retry(on=OSError, breaker=breaker, initial_delay=0), Flaky(ConnectionError, ConnectionError, "up")
    with pytest.raises(ConnectionError):
        retrier.call(work)
    with pytest.raises(RetryError) as refused:
        retrier.call(work)
    assert (refused.value.reason, refused.value.retry_after, report_of(refused.value).attempts) == ("breaker", 30, 0)
    assert (breaker.state, breaker.failures, breaker.retry_after) == ("open", 2, 30)
    assert ritenta.classify_error(refused.value) == Failure("refused", retry_after=30)

    virtual_clock.advance(30)
    assert retrier.call(work) == "up"
    assert changes == [("open", "closed"), ("half-open", "open"), ("closed", "half-open")]


def test_a_probe_that_is_dropped_frees_its_slot(virtual_clock):
    breaker = Breaker(threshold=1)
    retry(on=OSError, breaker=breaker, fallback=reason).call(Flaky(OSError))
    virtual_clock.advance(30)
    probe = Policy().start(breaker=breaker)
    assert probe.next().action == "attempt"
    assert Policy().start(breaker=breaker).next().reason == "breaker"
    del probe
    assert Policy().start(breaker=breaker).next().action == "attempt"


def throttle(pacer, wait):
    run = Policy(max_attempts=1).start(pacer=pacer)
    run.next()
    run.record(Failure("throttled", retry_after=wait))


def test_a_wait_in_the_pacer_uses_no_attempt_and_is_no_retry(virtual_clock):
    pacer, events = Pacer(), []
    assert pacer.interval is None
    throttle(pacer, 20)
    assert pacer.retry_after == 20
    retry(on=OSError, pacer=pacer, max_attempts=1, on_retry=events.append, on_success=events.append).call(Flaky("ok"))
    assert virtual_clock.now() >= 20
    assert [event.attempt for event in events] == [1]


def test_a_wait_in_the_pacer_respects_the_deadline(virtual_clock):
    throttle(pacer := Pacer(), 20)
    assert retry(on=OSError, pacer=pacer, deadline=5, fallback=reason).call(Flaky("ran")) == "deadline"
    assert virtual_clock.waits == []


def test_cancelled_runs_give_back_their_token_and_their_place():
    budget, pacer = Budget(reserve=1, refill="1d"), Pacer()
    throttle(pacer, 100)

    async def main():
        failing = mock.AsyncMock(side_effect=OSError)
        retriers = [retry(on=OSError, delays=[100], budget=budget), retry(on=OSError, pacer=pacer)]
        tasks = [asyncio.ensure_future(retrier.call(failing)) for retrier in retriers]
        await asyncio.sleep(0)
        assert (budget.tokens, pacer.waiting) == (0, 1)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert (budget.tokens, pacer.waiting) == (1, 0)

    asyncio.run(main())


@pytest.fixture
def _eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("_eager_switching")
def test_sixteen_threads_lose_no_update():
    budget, breaker, pacer = Budget(reserve=100_000, refill="36500d"), Breaker(threshold=100_000), Pacer()
    retrier = retry(on=OSError, budget=budget, breaker=breaker, max_attempts=2, initial_delay=0, fallback=reason)
    throttle(pacer, 100)

    def worker(_):
        queued = [Policy().start(pacer=pacer) for _ in range(200)]
        for run in queued:
            retrier.call(Flaky(OSError))
            run.next()
        return queued

    with ThreadPoolExecutor(16) as pool:
        queued = [run for runs in pool.map(worker, range(16)) for run in runs]
        assert (budget.tokens, breaker.failures) == (100_000 - 3200, 6400)
        assert pacer.waiting == sum(run.report().reason is None for run in queued) == 3200
        list(pool.map(lambda run: run.record("cancelled"), queued))
    assert pacer.waiting == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.usefixtures("_eager_switching")
def test_a_child_forked_amid_busy_threads_does_not_deadlock():
    retrier, stop = retry(on=OSError, budget=Budget(), breaker=Breaker(), pacer=Pacer()), threading.Event()

    def hammer():
        while not stop.is_set():
            retrier.call(int)

    with ThreadPoolExecutor(4) as pool:
        try:
            for _ in range(4):
                pool.submit(hammer)
            for _ in range(20):
                if (child := os.fork()) == 0:
                    os._exit(retrier.call(lambda: 7))
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        finally:
            stop.set()
