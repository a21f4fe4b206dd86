import contextvars
import itertools
import sys
import threading
from contextlib import aclosing

import anyio
import pytest
from virtual_time import LoopClock, each_virtual_loop, in_asyncio

import ritenta
from ritenta import Breaker, Budget, Pacer, PolicyError
from ritenta.testing import VirtualClock


class Reply(Exception):
    def __init__(self, status, headers=None):
        self.status_code, self.headers = status, headers or {}


def retrier(**options):
    return ritenta.retry(on=ritenta.transient, **options)


def failed_of(results):
    return [result.item for result in results if not result.ok]


class Service:
    """Takes a second for a row, and fails at once if `fault` gives an error."""

    def __init__(self, fault=lambda row, now: None):
        self.fault, self.calls, self.results = fault, 0, []

    async def __call__(self, row, attempt):
        self.calls += 1
        if error := self.fault(row, anyio.current_time()):
            raise error
        await anyio.sleep(1)
        return row * 2

    def run(self, run, rows, each=None, **options):
        async def main():
            try:
                async for result in retrier(clock=LoopClock(), **options).each(self, range(rows), **(each or {})):
                    self.results.append(result)
            finally:
                self.took = anyio.current_time()

        run(main)
        return self.results


def outage(error):
    return lambda row, now: 60 <= now < 660 and error()


@each_virtual_loop
def test_async_results_come_in_order_from_an_async_source(run):
    flying, most, variable = 0, 0, contextvars.ContextVar("variable")

    async def source():
        for row in range(50):
            await anyio.sleep(0.1)
            yield row

    async def work(row):
        nonlocal flying, most
        most = max(most, flying := flying + 1)
        await anyio.sleep(50 - row)
        flying -= 1
        return row + variable.get()

    async def main():
        variable.set(100)
        return [result.value async for result in retrier().each(lambda row, _: work(row), source(), concurrency=3)]

    assert (run(main), most) == (list(range(100, 150)), 3)


def test_threads_run_side_by_side_and_the_source_is_read_lazily_in_the_consumers_thread():
    together, readers = threading.Barrier(4), []

    def source():
        for row in range(400):
            readers.append(threading.current_thread())
            yield row

    def work(row, attempt):
        together.wait(timeout=60) if row < 4 else None
        return -row

    batch = retrier().each(work, source(), concurrency=4)
    assert readers == []
    assert [result.value for result in batch] == [-row for row in range(400)]
    assert set(readers) == {threading.current_thread()}
    assert len(retrier().each(work, range(7))) == 7
    with pytest.raises(RuntimeError, match="has run already"):
        list(batch)


def test_5000_rows_under_15_a_minute_all_succeed_since_a_deadline_starts_at_its_turn():
    service = Service()
    results = service.run(in_asyncio, 5000, pacer=Pacer(limits={"requests": "15/m"}), deadline="10s")
    assert (len(results), failed_of(results), service.calls) == (5000, [], 5000)
    assert 333 * 60 <= service.took < 345 * 60


COMPANIONS = {
    "alone": dict,
    "one-attempt": lambda: {"max_attempts": 1},
    "objects": lambda: {"pacer": Pacer(limits={"requests": "300/m"}), "breaker": Breaker(), "budget": Budget()},
    "waiting": lambda: {"breaker": Breaker(), "budget": Budget(), "when_refused": "wait"},
}


@each_virtual_loop
@pytest.mark.parametrize("options", COMPANIONS.values(), ids=COMPANIONS)
@pytest.mark.parametrize("error", [ConnectionRefusedError, lambda: Reply(503), lambda: Reply(500)])
def test_an_outage_of_ten_minutes_loses_no_row_and_costs_under_300_requests(run, error, options):
    service = Service(outage(error))
    results = service.run(run, 600, **options())
    assert (len(results), failed_of(results)) == (600, [])
    assert 600 < service.calls < 900


def test_an_outage_loses_no_row_in_threads():
    clock, calls, waits = VirtualClock(), itertools.count(), []

    def work(row, attempt):
        if next(calls) >= 50 and clock.now() < 600:
            raise ConnectionRefusedError

    results = list(retrier(clock=clock, on_wait=waits.append).each(work, range(200)))
    assert (len(results), failed_of(results), waits[0].wait_source) == (200, [], "batch")


def test_a_retry_after_of_three_minutes_is_obeyed_and_announced(caplog):
    service, waits = Service(lambda row, now: 60 <= now < 240 and Reply(429, {"retry-after": "180"})), []
    results = service.run(in_asyncio, 600, on_wait=waits.append)
    assert (len(results), failed_of(results), service.calls <= 608) == (600, [], True)
    assert (waits[0].wait_source, waits[0].wait) == ("batch", 180)
    assert "wait_source=batch" in caplog.text
    assert "give-up" not in caplog.text


def test_rows_that_always_fail_are_listed_and_hold_up_nobody():
    service, given_up = Service(lambda row, now: row % 50 == 49 and Reply(500)), []
    results = service.run(in_asyncio, 2000, budget=Budget(), on_give_up=given_up.append)
    assert failed_of(results) == list(range(49, 2000, 50))
    assert (results[49].error.status_code, results[49].report.attempts, len(given_up)) == (500, 5, 40)
    assert service.took < 1.3 * 250


def test_work_that_may_have_had_an_effect_is_never_repeated():
    service = Service(outage(ConnectionResetError))
    reasons = [result.report.reason for result in service.run(in_asyncio, 600, idempotent=False) if not result.ok]
    assert (service.calls, set(reasons), len(reasons) < 50) == (600, {"unsafe"}, True)


@pytest.mark.parametrize(("error", "took"), [(ConnectionRefusedError(), 300), (Reply(401), 0)])
def test_after_max_pause_or_a_rejected_key_the_batch_gives_what_it_has_and_raises(error, took):
    service = Service(lambda row, now: row >= 100 and error)
    with pytest.raises(type(error)):
        service.run(in_asyncio, 1000, each={"max_pause": "5m"})
    assert failed_of(service.results) == list(range(100, len(service.results)))
    assert took <= service.took < took + 60
    assert 100 < service.calls < 150


def test_a_cost_may_depend_on_the_item_and_other_calls_go_first():
    sent, paced = [], retrier(pacer=Pacer(limits={"tokens": "100/m"}), cost={"tokens": 100}, clock=LoopClock())

    async def send(what, attempt=None):
        sent.append(what)

    async def chat():
        await anyio.sleep(1)
        await paced.call(send, "chat")

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(chat)
            return [
                result async for result in paced.each(send, range(5), cost=lambda row: {"tokens": 100 + (row == 3)})
            ]

    assert (failed_of(in_asyncio(main)), sent) == ([3], [0, "chat", 1, 2, 4])


def test_a_fallback_gives_a_failed_item_its_value():
    results = retrier(fallback=lambda error, report: report.reason).each(lambda row, _: 1 / row, [1, 0, 2])
    assert [result.value for result in results] == [1, "permanent", 0.5]


def test_leaving_the_loop_ends_every_thread_even_those_that_wait():
    before, pacer, both_began = threading.active_count(), Pacer(limits={"requests": "2/h"}), threading.Barrier(2)

    def work(row, attempt):
        both_began.wait(timeout=60)
        if row > 0:
            raise ConnectionRefusedError

    def source():
        yield from range(2)
        has_failed.wait(timeout=60)
        yield from itertools.count(2)

    has_failed = threading.Event()
    options = {"pacer": pacer, "initial_delay": "1h", "on_retry": lambda _: has_failed.set()}
    for _ in retrier(**options).each(work, source()):
        break
    assert (threading.active_count() <= before, pacer.waiting, pacer.snapshot()["in_flight"]) == (True, 0, 0)


@each_virtual_loop
@pytest.mark.parametrize("how", ["break", "cancel"])
def test_leaving_or_cancelling_an_async_batch_ends_every_task(run, how):
    pacer, running = Pacer(concurrency=3), set()

    async def work(row, attempt):
        if row == 1:
            raise ConnectionRefusedError
        running.add(row)
        try:
            await anyio.sleep(1 if row == 0 else 3600)
        finally:
            running.remove(row)

    async def main():
        batch = retrier(pacer=pacer, initial_delay="1h", clock=LoopClock()).each(work, itertools.count())
        with anyio.move_on_after(5):
            async with aclosing(aiter(batch)) as results:
                async for _ in results:
                    if how == "break":
                        break
        await anyio.sleep(0.1)
        return set(running), pacer.waiting, pacer.snapshot()["in_flight"]

    assert run(main) == (set(), 0, 0)


def test_a_failure_of_the_source_is_raised_after_the_results_before_it():
    def source():
        yield from range(5)
        raise EOFError

    values = []
    with pytest.raises(EOFError):
        values.extend(result.value for result in retrier().each(lambda row, _: row, source()))
    assert values == list(range(5))


def test_an_exit_or_a_coroutine_in_a_thread_reaches_the_consumer():
    with pytest.raises(SystemExit):
        list(retrier().each(lambda row, _: sys.exit(), range(100)))
    with pytest.raises(TypeError, match="async for"):
        list(retrier().each(lambda row, _: anyio.sleep(0), range(100)))


@pytest.mark.parametrize(
    "options", [{"concurrency": 0}, {"max_pause": "soon"}, {"max_pause": 0}, {"checkpoint": "job.db"}, {"cost": {}}]
)
def test_a_bad_option_fails_before_any_item_is_read(options):
    source = iter([1])
    with pytest.raises(PolicyError) as refused:
        retrier(pacer=Pacer(limits={"tokens": "10/s"})).each(print, source, **options)
    assert (refused.value.option, next(source)) == (*options, 1)


def test_a_batch_in_a_batch_on_one_pacer_never_idles():
    async def main():
        retrier = ritenta.retry(on=OSError, pacer=ritenta.Pacer(concurrency=2), clock=LoopClock())

        async def leaf(row, attempt):
            await anyio.sleep(1)

        async def group(row, attempt):
            return [result.ok async for result in retrier.each(leaf, range(5))]

        return [result.value async for result in retrier.each(group, range(4))], anyio.current_time()

    assert in_asyncio(main) == ([[True] * 5] * 4, 10)
