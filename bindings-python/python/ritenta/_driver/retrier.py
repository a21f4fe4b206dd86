"""`retry`: the decorator and `call`.

A first attempt that succeeds is what callers pay for, so it is made here with nothing but a reading of the clock.
The run is created only when that attempt fails, and is told when it began. That is why the first attempt is
written out in each of the three callers, and not shared: one more Python call would double its cost.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from functools import partial, update_wrapper
from types import AsyncGeneratorType, GeneratorType, MethodType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ritenta._driver.driver import Driver, after_first_success, is_coroutine
from ritenta._driver.loops import loop, loop_async
from ritenta._driver.nesting import active
from ritenta._driver.options import Fallback, On, RetryOptions, Until
from ritenta._driver.plan import Plan

if TYPE_CHECKING:
    from typing_extensions import Unpack


P = ParamSpec("P")
R = TypeVar("R")

# The flags of a code object, as `inspect` names them. That module is slow to import.
_CO_COROUTINE = 0x80
_CO_ANY_GENERATOR = 0x20 | 0x200

_NO_KEYWORDS: dict[str, Any] = {}


def retry(
    *, on: On, until: Until | None = None, fallback: Fallback | None = None, **options: Unpack[RetryOptions]
) -> Retrier:
    """Retries a function, sync or async. Use the result as a decorator, or through its `call`.

    `on` says which errors are retried: exception types, `ritenta.transient`, or a predicate that returns a bool or
    a `Failure`. `until` retries until the result passes. `fallback(error, report)` gives the result of a run that
    stops. Without one, the last error is raised as it was.
    """
    return Retrier(Plan(on, options, until, fallback))


class Retrier:
    """What `retry` returns. It holds no state of a run, so threads and tasks can share it."""

    __slots__ = ("_needs_run", "_plain_type", "_plan", "_watched")

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._needs_run = not (plan.protection is None and plan.until is None and plan.on_success is None)
        # Truthy while a first success has to be looked at.
        self._watched = True if plan.name is not None else active
        # The type of the last result, which was no coroutine.
        self._plain_type: type = type(None)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """Wraps a function, keeping its signature, its name and whether it is async."""
        if isinstance(function, classmethod | staticmethod):
            return type(function)(self(function.__func__))
        wrapper = self._wrap_async(function) if _is_async(function) else self._wrap(function)
        return update_wrapper(wrapper, function)

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls a function with retries. If the function returns a coroutine, await the result."""
        plan = self._plan
        result: Any
        if self._needs_run:
            drive: Callable[..., R] = loop_async if _is_async(function) else loop  # type: ignore[assignment]
            return drive(Driver(plan, function), function, args, kwargs)
        start = plan.clock.now()
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            if not callable(function):
                _refuse_unfit(function)
            driver = _late(plan, function, start)
            driver.error = error
        else:
            if type(result) is not self._plain_type:
                if is_coroutine(result):
                    return self._go_on_async(function, args, kwargs, result)  # type: ignore[no-any-return]
                if isinstance(result, GeneratorType | AsyncGeneratorType):
                    _refuse_unfit(function)
                else:
                    self._plain_type = type(result)
            if self._watched:
                after_first_success(plan, function, start)
            return result  # type: ignore[no-any-return]
        return loop(driver, function, args, kwargs, True)  # type: ignore[no-any-return]

    def _go_on_async(self, function: Any, args: Any, kwargs: Any, started: Any) -> Any:
        """A coroutine does nothing until it is awaited, so its run starts then."""
        return loop_async(Driver(self._plan, function), function, args, kwargs, started=started)

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        plan, clock, watched = self._plan, self._plan.clock, self._watched
        plain_type: type = type(None)

        def with_run(*args: Any, **kwargs: Any) -> Any:
            return loop(Driver(plan, function), function, args, kwargs)

        def first_attempt(*args: Any, **kwargs: Any) -> Any:
            nonlocal plain_type
            now = clock.now  # In one step this is a method lookup, which CPython cannot cache for a field.
            start = now()
            try:
                result = function(*args, **kwargs) if kwargs else function(*args)
            except Exception as error:
                driver = _late(plan, function, start)
                driver.error = error
            else:
                if type(result) is not plain_type:
                    if is_coroutine(result):
                        return self._go_on_async(function, args, kwargs, result)
                    plain_type = type(result)
                if watched:
                    after_first_success(plan, function, start)
                return result
            return loop(driver, function, args, kwargs, True)

        return with_run if self._needs_run else first_attempt

    def _wrap_async(self, function: Callable[..., Any]) -> Callable[..., Any]:
        plan, clock, watched = self._plan, self._plan.clock, self._watched

        async def with_run(*args: Any, **kwargs: Any) -> Any:
            return await loop_async(Driver(plan, function), function, args, kwargs)

        async def first_attempt(*args: Any, **kwargs: Any) -> Any:
            now = clock.now
            start = now()
            try:
                result = await (function(*args, **kwargs) if kwargs else function(*args))
            except Exception as error:
                driver = _late(plan, function, start)
                driver.error = error
            else:
                if watched:
                    after_first_success(plan, function, start)
                return result
            # A waiting run keeps this frame, so it lets go of what it can.
            del start
            kwargs = kwargs or _NO_KEYWORDS
            return await loop_async(driver, function, args, kwargs, True)

        return with_run if self._needs_run or plan.policy.first_timeout() is not None else first_attempt


def _late(plan: Plan, function: object, start: float) -> Driver:
    """The driver of a run whose first attempt began at `start`."""
    driver = Driver(plan, function)
    driver.run.next(start)
    return driver


def _code_flags(function: object) -> int:
    """The flags of the code that calling this runs."""
    while isinstance(function, MethodType | partial):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    # An AsyncMock has a `__code__` too. A callable object runs its class's `__call__`.
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    flags = getattr(code, "co_flags", 0)
    return flags if isinstance(flags, int) else 0


def _refuse_unfit(function: object) -> None:
    if not callable(function):
        if isinstance(function, Coroutine):
            function.close()
        raise TypeError(f"retry needs a function that it can call again (got {type(function).__name__})")
    if _code_flags(function) & _CO_ANY_GENERATOR:
        raise TypeError(
            "a generator function cannot be retried, since it fails while its items are being used: "
            "retry the code that consumes it, or put ritenta.attempts around the step inside it that can fail"
        )


def _is_async(function: object) -> bool:
    _refuse_unfit(function)
    return bool(_code_flags(function) & _CO_COROUTINE)
