import asyncio
from contextlib import suppress

import pytest
from scripted import Flaky

import ritenta
from ritenta import retry

pytestmark = pytest.mark.usefixtures("virtual_clock")


def layer(name, **options):
    return retry(**{"on": ConnectionError, "max_attempts": 3, "name": name, **options})


def calls_made(operation, work):
    with suppress(Exception):
        operation()
    return work.calls


@pytest.mark.parametrize("names", ["abc", "aaa", [None] * 3])
def test_three_layers_of_three_attempts_make_seven_calls(names):
    operation = work = Flaky(ConnectionError)
    for name in names:
        operation = layer(name)(operation)
    assert calls_made(operation, work) == 7
    assert calls_made(operation, work) == 14


def test_async_layers_add_too_even_across_tasks():
    work = Flaky(ConnectionError)

    @layer("inner")
    async def inner():
        work()

    async def middle():
        async for attempt in ritenta.attempts(on=ConnectionError, max_attempts=3):
            with attempt:
                await asyncio.ensure_future(inner())

    assert calls_made(lambda: asyncio.run(layer("outer").call(middle)), work) == 7


@pytest.mark.parametrize("which", ["inner", "outer"])
def test_an_independent_layer_multiplies(which):
    work = Flaky(ConnectionError)
    inner, outer = (layer(name, nested="independent" if name == which else None) for name in ("inner", "outer"))
    assert calls_made(outer(inner(work)), work) == 9


def test_the_outer_schedule_is_kept_whole_through_a_wrapping_error(virtual_clock):
    work = Flaky(ConnectionError)

    def job():
        try:
            layer("api", delays=[1]).call(work)
        except ConnectionError as error:
            raise RuntimeError from error

    assert calls_made(retry(on=RuntimeError, delays=[30, 120])(job), work) == 5
    assert virtual_clock.waits == [1, 1, 30, 120]


def test_a_retry_for_a_deadlock_leaves_the_inner_retries_whole():
    api, commit = Flaky(*[ConnectionError, ConnectionError, "ok"] * 3), Flaky(LookupError, LookupError, "committed")
    assert layer("transaction", on=LookupError).call(lambda: layer("api").call(api) and commit()) == "committed"
    assert api.calls == 9


def test_an_inner_layer_is_whole_again_once_it_succeeds():
    api = Flaky(*[ConnectionError] * 3, "ok", ConnectionError, ConnectionError, "ok")
    inner = layer("api")(api)
    assert layer("job", max_attempts=2).call(lambda: (inner(), inner())) == ("ok", "ok")


def test_polling_that_never_passed_is_no_outage():
    work = Flaky(False)
    assert calls_made(layer("job", on=ritenta.RetryError)(layer("poll", until=bool)(work)), work) == 9


@pytest.mark.parametrize("name", [None, "api"])
def test_an_outage_of_one_function_leaves_another_with_equal_options_its_retries(name):
    down, shaky = Flaky(ConnectionError), Flaky(*[ConnectionError, ConnectionError, "ok"] * 3)
    inner = layer(name)

    def job():
        inner.call(lambda: shaky() and None)
        inner.call(lambda: down() or None)

    assert (calls_made(layer("job")(job), down), shaky.calls) == (5, 9)


def test_two_blocks_in_one_function_are_two_layers():
    down, shaky = Flaky(ConnectionError), Flaky(*[ConnectionError, ConnectionError, "ok"] * 3)

    def job():
        for attempt in ritenta.attempts(on=ConnectionError, max_attempts=3):
            with attempt:
                shaky()
        for attempt in ritenta.attempts(on=ConnectionError, max_attempts=3):
            with attempt:
                down()

    assert (calls_made(layer("job")(job), down), shaky.calls) == (5, 9)


def test_an_unrelated_run_of_the_same_layer_is_untouched():
    nested, unrelated = Flaky(ConnectionError), Flaky(ConnectionError)

    @layer("api")
    async def api(work):
        work()

    async def main():
        marked, done = asyncio.Event(), asyncio.Event()

        @layer("job", max_attempts=2)
        async def job():
            if nested.calls:
                marked.set()
                await done.wait()
            await api(nested)

        task = asyncio.ensure_future(job())
        await marked.wait()
        await asyncio.gather(api(unrelated), return_exceptions=True)
        done.set()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    assert (nested.calls, unrelated.calls) == (4, 3)
