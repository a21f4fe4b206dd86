import asyncio
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from scripted import Flaky, each_library, run_async

import ritenta
from ritenta import attempts, report_of

pytestmark = pytest.mark.usefixtures("virtual_clock")


def in_sync(loop, work):
    for attempt in loop:
        with attempt:
            return work()
    return None


async def in_async(loop, work):
    async for attempt in loop:
        with attempt:
            result = work()
    return result


each_form = pytest.mark.parametrize(
    "run", [in_sync, lambda *given: asyncio.run(in_async(*given))], ids=["for", "async"]
)


@each_form
def test_a_block_is_retried_until_it_succeeds(run, virtual_clock):
    events = []
    loop = attempts(on=OSError, delays=[30, 120], on_retry=events.append, on_success=events.append)
    assert run(loop, Flaky(OSError, OSError, "done")) == "done"
    assert virtual_clock.waits == [30, 120]
    assert [(event.attempt, event.wait) for event in events] == [(1, 30), (2, 120), (3, None)]


@each_form
def test_the_last_error_is_raised_itself(run):
    last = ConnectionError()
    with pytest.raises(ConnectionError) as raised:
        run(attempts(on=OSError, max_attempts=2), Flaky(OSError, last))
    assert raised.value is last
    assert report_of(last).reason == "attempts"


@each_form
def test_a_stop_after_the_wait_raises_the_last_error_from_the_loop(run, virtual_clock):
    with pytest.raises(ConnectionError):
        run(attempts(on=OSError, deadline=9, on_retry=lambda _: virtual_clock.advance(9)), Flaky(ConnectionError))


def test_an_error_that_is_not_retried_leaves_the_block_at_once():
    after = []

    def block():
        for attempt in attempts(on=OSError):
            with attempt:
                raise KeyError
            after.append("ran on")

    with pytest.raises(KeyError):
        block()
    assert after == []


def test_sync_code_is_handed_its_number_its_timeout_and_one_key(virtual_clock):
    seen, work = [], Flaky(OSError, OSError, "done")
    for attempt in attempts(on=OSError, delays=[4, 4], attempt_timeout=5, deadline=10):
        with attempt:
            seen.append((attempt.number, attempt.timeout, attempt.idempotency_key))
            work()
    assert [each[:2] for each in seen] == [(1, 5), (2, 5), (3, 2)]
    assert len({each[2] for each in seen}) == 1


def test_each_loop_has_a_new_key_unless_one_is_given():
    loop = attempts(on=OSError)
    assert next(iter(loop)).idempotency_key != next(iter(loop)).idempotency_key
    assert next(iter(attempts(on=OSError, idempotency_key="order-1"))).idempotency_key == "order-1"


def test_one_object_serves_a_hundred_threads_and_a_hundred_tasks():
    loop = attempts(on=OSError, max_attempts=3)

    def work(each):
        return Flaky(OSError, OSError, each)

    async def tasks():
        return await asyncio.gather(*(in_async(loop, work(each)) for each in range(100)))

    with ThreadPoolExecutor(100) as pool:
        assert list(pool.map(lambda each: in_sync(loop, work(each)), range(100))) == list(range(100))
    assert asyncio.run(tasks()) == list(range(100))


@each_library
def test_async_for_enforces_the_timeout(library):
    numbers = []

    async def main():
        async for attempt in attempts(on=ConnectionError, attempt_timeout="20ms", max_attempts=3):
            with attempt:
                numbers.append(attempt.number)
                await library.sleep(60)

    with pytest.raises(TimeoutError) as raised:
        run_async(library, main)
    assert (numbers, report_of(raised.value).reason) == ([1, 2, 3], "attempts")


@each_library
def test_async_for_awaits_predicates_and_hooks(library):
    hook = mock.AsyncMock()
    loop = attempts(on=mock.AsyncMock(side_effect=[True, False]), on_retry=hook, on_give_up=hook)
    with pytest.raises(KeyError):
        run_async(library, lambda: in_async(loop, Flaky(OSError, KeyError)))
    assert [call.args[0].reason for call in hook.await_args_list] == [None, "permanent"]


def test_control_flow_passes_through_a_block():
    with pytest.raises(KeyboardInterrupt):
        in_sync(attempts(on=BaseException), Flaky(KeyboardInterrupt, "retried"))


def test_leaving_the_loop_between_attempts_gives_the_token_back():
    budget = ritenta.Budget(reserve=1)
    for attempt in attempts(on=OSError, budget=budget):
        with attempt:
            raise OSError
        assert budget.tokens == 0
        break
    assert budget.tokens == 1


def test_forgetting_with_is_an_error_and_not_an_endless_loop():
    with pytest.raises(RuntimeError, match="with attempt"):
        list(attempts(on=OSError))


def test_options_that_need_a_result_are_refused():
    with pytest.raises(ritenta.PolicyError, match="until needs a result"):
        attempts(on=OSError, until=bool)
