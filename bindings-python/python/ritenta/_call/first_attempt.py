"""The first attempt of a plain call, which is what most callers pay for.

Where no option has a say before it, it is made with nothing but a scope and a reading of the clock. A driver takes
over only if there is more to do than to return its result.

cloudpickle copies a wrapper with the globals that it names, and cannot copy a context variable. So the wrappers reach
`current` through its module.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Coroutine
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from ritenta._call import scopes
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.futures import is_future
from ritenta._call.loops import beginning_with, loop, loop_async, next_attempt, work_of
from ritenta._call.operations import is_async, refuse_uncallable
from ritenta._call.plan import Plan
from ritenta._call.scopes import Run
from ritenta._call.verdicts import is_coroutine
from ritenta._classify.fields import once_per_type
from ritenta._classify.responses import is_response, status_of


def is_plain(plan: Plan) -> bool:
    return plan.objects is None and plan.until is None and plan.on_success is None


def wrap(plan: Plan, function: Callable[..., Any]) -> Callable[..., Any]:
    needs_driver = not is_plain(plan)

    def retried(*args: Any, **kwargs: Any) -> Any:
        if needs_driver or scopes.current.get() is not None:
            return loop(Driver(plan, function), work_of(function, args, kwargs))
        start, run = plan.clock.now(), Run()
        token = scopes.current.set(run)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            refuse_uncallable(function)
            driver, first = _take_over(plan, function, start, run, None, error)
        else:
            if (plan.name is None and _is_bare_value(type(result))) or _ends_call(plan, result):
                run.is_over = True
                return result
            if is_coroutine(result):
                return _start_when_awaited(plan, function, result, args, kwargs)
            if isinstance(result, GeneratorType | AsyncGeneratorType):
                is_async(function)  # This refuses a generator function.
            driver, first = _take_over(plan, function, start, run, result, None)
        finally:
            scopes.current.reset(token)
        return loop(driver, work_of(function, args, kwargs), first)

    return retried


def wrap_async(plan: Plan, function: Callable[..., Any]) -> Callable[..., Any]:
    needs_driver = not is_plain(plan) or plan.policy.first_timeout() is not None

    async def retried(*args: Any, **kwargs: Any) -> Any:
        if needs_driver or scopes.current.get() is not None:
            return await loop_async(Driver(plan, function), work_of(function, args, kwargs))
        start, run = plan.clock.now(), Run()
        token = scopes.current.set(run)
        try:
            result = await function(*args, **kwargs)
        except Exception as error:
            driver, first = _take_over(plan, function, start, run, None, error)
        else:
            if (plan.name is None and _is_bare_value(type(result))) or _ends_call(plan, result):
                run.is_over = True
                return result
            driver, first = _take_over(plan, function, start, run, result, None)
        finally:
            try:  # noqa: SIM105 - `suppress` would cost more than the rest of the call.
                scopes.current.reset(token)
            except ValueError:
                pass  # An abandoned coroutine is closed in another context, which has nothing to undo.
        return await loop_async(driver, work_of(function, args, kwargs), first)

    return retried


@once_per_type
def _is_bare_value(kind: type) -> bool:
    """Whether a result of this type can be neither a failure nor work that has yet to be done."""
    is_pending = issubclass(kind, Coroutine | GeneratorType | AsyncGeneratorType) or is_future(kind)
    return not (is_pending or is_response(kind))


def _ends_call(plan: Plan, result: object) -> bool:
    """A named operation logs even a first success, so that needs a driver."""
    if plan.name is not None and plan.logger.isEnabledFor(logging.INFO):
        return False
    return status_of(result) < 400 if is_response(type(result)) else _is_bare_value(type(result))


def _take_over(
    plan: Plan, function: object, start: float, run: Run, result: object, error: Exception | None
) -> tuple[Driver, Flight]:
    driver = Driver(plan, function, start, first=run)
    first = next_attempt(driver)
    assert first is not None, "with no shared objects, nothing can refuse a first attempt"
    first.result, first.error = result, error
    return driver, first


async def _start_when_awaited(
    plan: Plan, function: Callable[..., Any], coroutine: object, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A coroutine does nothing until it is awaited, so its call starts then."""
    return await loop_async(Driver(plan, function), beginning_with(coroutine, work_of(function, args, kwargs)))
