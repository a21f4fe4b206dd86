"""The retry loop, for sync and for async code. The decorator, `call` and the HTTP adapters all end up here.

A driver arrives either new, or with `begun` set and its first attempt's outcome in hand. Attempts run outside
any `except` block, so that one error never becomes the context of the next.
"""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from ritenta._classify.errors import examine
from ritenta._driver.driver import Driver, is_coroutine, settled


def loop(
    driver: Driver, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], begun: bool = False
) -> Any:
    """If `call` turns out to return a coroutine, so does this, and the run goes on when that is awaited."""
    run, plan = driver.run, driver.plan
    now, sleep, retried = plan.clock.now, plan.clock.sleep, plan.always_retried
    outer = sys.exc_info()[1]
    handed_over = False
    try:
        while True:
            if not begun:
                delay = run.next(now())
            elif driver.error is not None:
                verdict = isinstance(driver.error, retried) or settled(driver.ask())
                delay = driver.fail(examine(driver.error, outer), verdict)
            elif is_coroutine(driver.result):
                handed_over = True
                return loop_async(driver, call, args, kwargs, started=driver.result)
            else:
                verdict = driver.ask()
                delay = driver.record(verdict is True or settled(verdict))
            while delay is not None:
                sleep(delay)
                delay = run.wake(now())
            if run.is_over():
                return driver.result if driver.end() else settled(driver.give_up())

            begun = True
            driver.error = None
            try:
                if driver.marks is None:
                    driver.result = call(*args, **kwargs) if kwargs else call(*args)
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
    """`started` is an attempt that a sync loop began. Unless `timed`, `call` sees to the attempt's timeout.

    Every waiting run holds this frame, so the steps that need room are coroutines of their own.
    """
    driver.is_async = True
    timed = timed and driver.plan.policy.first_timeout() is not None
    try:
        while True:
            delay = await _judge(driver) if begun else driver.run.next(driver.plan.clock.now())
            while delay is not None:
                await driver.plan.clock.sleep_async(delay)
                delay = driver.run.wake(driver.plan.clock.now())
            if driver.run.is_over():
                return await _conclude(driver)

            begun = True
            driver.error = driver.result = driver.timer = None
            try:
                if driver.marks is None and not timed:
                    driver.result = await (started or call(*args, **kwargs))
                else:
                    driver.result = await _guarded(driver, timed, started, call, args, kwargs)
            except Exception as error:
                driver.error = error
            started = None
    except Exception as error:
        _chain(error, driver)
        raise
    finally:
        driver.close()


async def _guarded(
    driver: Driver,
    timed: bool,
    started: Awaitable[Any] | None,
    call: Callable[..., Awaitable[Any]],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    with driver.marks or _UNGUARDED, driver.limit() if timed else _UNGUARDED:
        return await (started or call(*args, **kwargs))


async def _judge(driver: Driver) -> float | None:
    verdict: Any = driver.ask()
    if is_coroutine(verdict):
        verdict = await verdict
    if driver.error is None:
        delay = driver.record(verdict)
    else:
        delay = driver.fail(examine(driver.error, sys.exc_info()[1]), verdict)
    if driver.pending:
        await finish_pending(driver)
    return delay


async def _conclude(driver: Driver) -> Any:
    succeeded = driver.end()
    if driver.pending:
        await finish_pending(driver)
    if succeeded:
        return driver.result
    result = driver.give_up()
    return await result if is_coroutine(result) else result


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
