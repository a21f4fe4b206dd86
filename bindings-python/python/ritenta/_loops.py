"""The retry loop, for sync and for async code. The decorator, `call` and the HTTP adapters all end up here.

A driver arrives either new, or with `begun` set and its first attempt's outcome in hand. Attempts run outside
any `except` block, so that one error never becomes the context of the next.
"""

from __future__ import annotations

from ritenta._driver import BY_DIAGNOSIS, is_coroutine, settled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any

    from ritenta._driver import Driver


def loop(
    driver: Driver, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], begun: bool = False
) -> Any:
    """If `call` turns out to return a coroutine, so does this, and the run goes on when that is awaited."""
    run, clock = driver.run, driver.plan.clock
    handed_over = False
    try:
        delay = None if begun else run.next(clock.now())
        while True:
            if begun:
                if driver.error is None and is_coroutine(driver.result):
                    handed_over = True
                    return loop_async(driver, call, args, kwargs, started=driver.result)
                verdict = driver.ask()
                delay = driver.record(verdict if verdict is True or verdict is BY_DIAGNOSIS else settled(verdict))
            while delay is not None:
                clock.sleep(delay)
                delay = run.wake(clock.now())
            if run.is_over():
                return driver.result if driver.end() else settled(driver.give_up())

            begun = True
            driver.error = None
            try:
                if driver.marks is None:
                    driver.result = call(*args, **kwargs)
                else:
                    with driver.marks:
                        driver.result = call(*args, **kwargs)
            except Exception as error:
                driver.error = error
    except Exception as error:
        _chain(error, driver)
        raise
    finally:
        if not handed_over:
            driver.close()


async def loop_async(
    driver: Driver,
    call: Callable[..., Awaitable[Any]],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    begun: bool = False,
    started: Awaitable[Any] | None = None,
    timed: bool = True,
) -> Any:
    """`started` is an attempt that a sync loop began. Unless `timed`, `call` sees to the attempt's timeout."""
    run, clock = driver.run, driver.plan.clock
    driver.is_async = True
    timed = timed and driver.plan.policy.first_timeout() is not None
    try:
        delay = None if begun else run.next(clock.now())
        while True:
            if begun:
                verdict: Any = driver.ask()
                delay = driver.record(await verdict if verdict is not True and is_coroutine(verdict) else verdict)
                if driver.pending:
                    await finish_pending(driver)
            while delay is not None:
                await clock.sleep_async(delay)
                delay = run.wake(clock.now())
            if run.is_over():
                succeeded = driver.end()
                if driver.pending:
                    await finish_pending(driver)
                result = driver.result if succeeded else driver.give_up()
                return await result if not succeeded and is_coroutine(result) else result

            begun = True
            driver.error = driver.result = driver.timer = None
            try:
                if driver.marks is None and not timed:
                    driver.result = await (started or call(*args, **kwargs))
                else:
                    with driver.marks or _UNGUARDED, driver.limit() if timed else _UNGUARDED:
                        driver.result = await (started or call(*args, **kwargs))
            except Exception as error:
                driver.error = error
            started = None
    except Exception as error:
        _chain(error, driver)
        raise
    finally:
        driver.close()


async def finish_pending(driver: Driver) -> None:
    try:
        while driver.pending:
            first, driver.pending = driver.pending[0], driver.pending[1:]
            await first
    finally:
        for dropped in driver.pending:
            dropped.close()  # type: ignore[attr-defined]
        driver.pending = ()


def _chain(error: Exception, driver: Driver) -> None:
    """Keeps the attempt's error in sight when a predicate or a fallback raises another."""
    if error is not driver.error and error.__context__ is None:
        object.__setattr__(error, "__context__", driver.error)


class _Unguarded:
    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...


_UNGUARDED = _Unguarded()
