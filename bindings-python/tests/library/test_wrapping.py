import asyncio
import functools
import gc
import inspect
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from scripted import Flaky, each_style

import ritenta
from ritenta import retry

pytestmark = pytest.mark.usefixtures("virtual_clock")
retrier = retry(on=OSError)


@retrier
def documented(first: int, /, second: str = "b", *, function: float = 0) -> tuple:
    """What it does."""
    return first, second, function


def test_a_decorated_function_looks_as_it_did():
    assert str(inspect.signature(documented)) == "(first: int, /, second: str = 'b', *, function: float = 0) -> tuple"
    assert (documented.__name__, documented.__doc__) == ("documented", "What it does.")
    assert inspect.isfunction(documented)
    assert not inspect.iscoroutinefunction(documented)
    assert pickle.loads(pickle.dumps(documented)) is documented


@pytest.mark.parametrize("options", [{}, {"until": bool}, {"deadline": 5}])
def test_every_attempt_gets_the_arguments(options):
    work = mock.Mock(side_effect=[OSError, 1, OSError, 2])
    assert retry(on=OSError, **options)(work)(1, function=2) == 1
    assert retry(on=OSError, **options).call(work, 1, function=2) == 2
    assert work.call_args_list == [mock.call(1, function=2)] * 4


def test_methods_work_with_the_decorator_on_either_side():
    work = Flaky(*[OSError, "ok"] * 5)

    class Service:
        @retrier
        def plain(self):
            return self, work()

        @classmethod
        @retrier
        def inside(cls):
            return cls, work()

        @retrier
        @classmethod
        def outside(cls):
            return cls, work()

        @retrier
        @staticmethod
        def static():
            return work()

        @retrier
        async def later(self):
            return self, work()

    service = Service()
    assert inspect.iscoroutinefunction(service.later)
    assert service.plain() == asyncio.run(service.later()) == (service, "ok")
    assert service.inside() == service.outside() == (Service, "ok")
    assert service.static() == "ok"


def test_async_callables_of_every_shape_stay_async():
    class Callable:
        async def __call__(self):
            return await mock.AsyncMock(side_effect=Flaky("ok"))()

    for work in (Callable(), functools.partial(Callable().__call__), mock.AsyncMock(side_effect=[OSError, "ok"])):
        wrapped = retrier(work)
        assert inspect.iscoroutinefunction(wrapped)
        assert asyncio.run(wrapped()) == "ok"


@pytest.mark.parametrize("options", [{}, {"until": bool}, {"budget": ritenta.Budget()}, {"attempt_timeout": 60}])
def test_a_plain_callable_that_returns_a_coroutine_is_retried(options):
    work = mock.AsyncMock(side_effect=[OSError, OSError, "ok"] * 2)
    assert asyncio.run(retry(on=OSError, **options).call(lambda: work())) == "ok"  # noqa: PLW0108
    assert asyncio.run(retry(on=OSError, **options)(lambda: work())()) == "ok"  # noqa: PLW0108
    assert work.await_count == 6


def test_a_generator_function_is_refused_with_what_to_do():
    def rows():
        yield 1

    async def chunks():
        yield 1

    for function in (rows, chunks, functools.partial(rows)):
        for use in (retrier, retrier.call):
            with pytest.raises(TypeError, match="retry the code that consumes it"):
                use(function)


def test_a_coroutine_in_place_of_its_function_is_refused():
    with pytest.raises(TypeError, match="a function that it can call again"):
        retry(on=Exception).call(asyncio.sleep(0))


def test_a_hundred_threads_each_have_their_own_run():
    shared = retry(on=OSError, max_attempts=3)(lambda work: work())
    with ThreadPoolExecutor(100) as pool:
        assert list(pool.map(shared, [Flaky(OSError, OSError, each) for each in range(100)])) == list(range(100))


def test_a_hundred_tasks_each_have_their_own_run():
    @retry(on=OSError, max_attempts=3)
    async def shared(work):
        return work()

    async def main():
        return await asyncio.gather(*(shared(Flaky(OSError, OSError, each)) for each in range(100)))

    assert asyncio.run(main()) == list(range(100))


class Buffer:
    pass


@pytest.fixture
def buffers():
    """With the collector off, only a count of zero frees one."""
    gc.disable()
    yield weakref.WeakSet()
    gc.enable()


def failing_with_a_local(buffers, failures):
    work = Flaky(*[OSError] * failures, "ok")

    def attempt():
        buffers.add(buffer := Buffer())
        return work() if buffer else None

    return attempt


@each_style
def test_a_failed_attempts_locals_are_freed_when_the_call_returns(call, buffers):
    for options in ({}, {"max_attempts": 2, "fallback": lambda *_: "ok"}, {"on_retry": lambda _: None, "until": bool}):
        assert call(retry(on=OSError, **options), failing_with_a_local(buffers, 3)) == "ok"
        assert not buffers


def test_the_last_attempts_locals_are_freed_with_the_error(buffers):
    async def in_task():
        work = failing_with_a_local(buffers, 9)

        @retrier
        async def attempt():
            work()

        try:
            await attempt()
        except OSError:
            assert len(buffers) == 1

    try:
        retrier.call(failing_with_a_local(buffers, 9))
    except OSError:
        assert len(buffers) == 1
    asyncio.run(in_task())
    assert not buffers


@pytest.mark.parametrize("failures", [3, 9])
def test_a_blocks_failed_attempts_are_freed_too(buffers, failures):
    def block(work):
        for attempt in ritenta.attempts(on=OSError):
            with attempt:
                work()

    try:
        block(failing_with_a_local(buffers, failures))
    except OSError:
        assert failures == 9
    assert not buffers


def test_an_error_with_a_report_survives_pickle():
    with pytest.raises(ConnectionError) as raised:
        retrier.call(Flaky(ConnectionError))
    assert ritenta.report_of(pickle.loads(pickle.dumps(raised.value))).attempts == 5


def test_importing_and_succeeding_load_nothing_heavy():
    program = """
import sys
before = set(sys.modules)
import ritenta
ritenta.retry(on=ritenta.transient)(lambda: 1)()
print(*set(sys.modules) - before)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "ritenta._core" in loaded
    heavy = "asyncio typing_extensions sqlite3 psycopg httpx redis ritenta.idempotency"
    unused = "uuid concurrent.futures ritenta._batch ritenta._limits ritenta._stream"
    assert not loaded & {*heavy.split(), *unused.split()}


def test_every_exported_name_can_be_imported():
    assert [name for name in ritenta.__all__ if not hasattr(ritenta, name)] == []


def test_a_failure_loads_nothing_since_the_process_may_have_run_out_of_files():
    program = """
import sys
import ritenta
retrier = ritenta.retry(on=lambda error: True, initial_delay=0, fallback=lambda error, report: report)
before = set(sys.modules)
retrier.call(open, "")
print(*set(sys.modules) - before)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
