"""`retry`: the decorator, `call`, `run`, `stream` and `each`."""

from __future__ import annotations

from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial, update_wrapper
from types import CodeType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar, overload
from weakref import WeakSet

from ritenta import _event_loop
from ritenta._call import first_attempt, scopes
from ritenta._call.attempt import Attempt
from ritenta._call.driver import Driver
from ritenta._call.loops import Work, loop, loop_async, work_of
from ritenta._call.operations import is_async, likely_async_code, refuse_uncallable
from ritenta._call.plan import Plan, checked_function
from ritenta._call.verdicts import is_coroutine
from ritenta._errors import PolicyError
from ritenta._policy.checks import checked_key
from ritenta._policy_options import Duration
from ritenta._records import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ritenta._batch.checkpoint import Checkpoint
    from ritenta._batch.job import CostOfItem
    from ritenta._batch.results import Batch
    from ritenta._call.options import Fallback, On, RetryOptions, Until
    from ritenta._stream.streams import Stream

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
F = TypeVar("F")
G = TypeVar("G")

Streamable: TypeAlias = (
    Iterable[T]
    | AsyncIterable[T]
    | Awaitable[AsyncIterable[T]]
    | AbstractContextManager[Iterable[T]]
    | AbstractAsyncContextManager[AsyncIterable[T]]
)

_seen_async: WeakSet[CodeType] = WeakSet()
"""Nothing shows that a lambda or a wrapper is async until it has returned a coroutine. From then on, a call of it
that has to wait for a shared object does not block the event loop."""


@overload
def retry(*, on: On, until: Until | None = None, fallback: None = None, **options: Unpack[RetryOptions]) -> Retrier: ...
@overload
def retry(
    *,
    on: On,
    until: Until | None = None,
    fallback: Callable[[Exception, Report], F],
    **options: Unpack[RetryOptions],
) -> FallbackRetrier[F]: ...
def retry(
    *bare: object,
    on: Any = ...,
    until: Until | None = None,
    fallback: Fallback | None = None,
    **options: Unpack[RetryOptions],
) -> Retrier:
    """Retries a function, sync or async. Use the result as a decorator, or through its `call`, `run` or `stream`.

    `on` says which errors are retried: exception types, `ritenta.transient`, a predicate that returns a bool or a
    `Failure`, or a list of these in which `None` passes to the next. `until` retries until the result passes.
    `fallback(error, report)` gives the result of a run that stops. Without one, the last error is raised as it was.

    A function that returns an HTTP response with a temporary failure has failed, and the last response is returned.
    """
    if bare or on is ...:
        raise TypeError(
            "retry must be told which errors to retry: write @ritenta.retry(on=ritenta.transient), "
            "or name their types, as in @ritenta.retry(on=ConnectionError)"
        )
    return (Retrier if fallback is None else FallbackRetrier)(Plan(on, options, until, fallback))


class Retrier:
    """What `retry` returns. It holds no state of a run, so threads and tasks can share it."""

    __module__ = "ritenta"  # For pickles.
    __slots__ = ("_is_plain", "_plan")

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._is_plain = first_attempt.is_plain(plan)

    def __reduce__(self) -> tuple[type[Retrier], tuple[Plan]]:
        return type(self), (self._plan,)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """Wraps a function, keeping its signature, its name and whether it is async."""
        if isinstance(function, classmethod | staticmethod):
            return type(function)(self(function.__func__))
        self._plan.refuse_targets("a decorated function")
        if is_async(function):
            return update_wrapper(first_attempt.wrap_async(self._plan, function), function)
        self._plan.refuse_hedger("decorate an async function")
        return update_wrapper(first_attempt.wrap(self._plan, function), function)

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls a function with retries. If the function returns a coroutine, await the result."""
        if self._is_plain and scopes.current.get() is None:
            return first_attempt.wrap(self._plan, function)(*args, **kwargs)  # type: ignore[no-any-return]
        self._plan.refuse_targets("a function that is given to call")
        return self._drive(function, lambda _: work_of(function, args, kwargs), None)  # type: ignore[no-any-return]

    def run(self, function: Callable[[Attempt], R], /, *, idempotency_key: str | None = None) -> R:
        """As `call`, for a function that takes the attempt: its number, timeout, target and idempotency key."""
        return self._drive(function, partial(_attempt_work, function), checked_key(idempotency_key))  # type: ignore[no-any-return]

    async def call_async(self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """As `call`, for a function that returns an awaitable and is not declared async, such as a lambda."""
        refuse_uncallable(function)
        self._plan.refuse_targets("a function that is given to call_async")
        return await self._drive_async(function, lambda _: work_of(function, args, kwargs), None)  # type: ignore[no-any-return]

    async def run_async(
        self, function: Callable[[Attempt], Awaitable[R]], /, *, idempotency_key: str | None = None
    ) -> R:
        """As `run`, for such a function."""
        refuse_uncallable(function)
        return await self._drive_async(function, partial(_attempt_work, function), checked_key(idempotency_key))  # type: ignore[no-any-return]

    def stream(
        self,
        function: Callable[[Attempt], Streamable[T]],
        /,
        *,
        is_content: Callable[[T], object] | None = None,
        check_end: bool = True,
        idempotency_key: str | None = None,
    ) -> Stream[T]:
        """Retries a stream until its first content. What fails after that is raised, and nothing is ever replayed.

        The function takes the attempt, and returns an iterable, or a coroutine or a context manager that gives one.
        `is_content` says which items count as content, and may return `None` to leave one to Ritenta.
        With `check_end=False`, a stream may end anywhere, even before its closing event or its first item.
        """
        from ritenta._stream.gates import ItemGate, checked_check_end
        from ritenta._stream.streams import Stream

        refuse_uncallable(function)
        if self._plan.until is not None:
            raise PolicyError("until needs a result, which a stream does not have; use is_content", "until")
        new_driver = partial(self._driver, function, checked_key(idempotency_key))
        new_gate = partial(ItemGate, checked_function("is_content", is_content), checked_check_end(check_end))
        return Stream(new_driver, function, new_gate)

    @overload
    def each(
        self,
        function: Callable[[T, Attempt], Awaitable[R]],
        items: Iterable[T] | AsyncIterable[T],
        /,
        *,
        concurrency: int | None = None,
        cost: CostOfItem[T] | None = None,
        checkpoint: Checkpoint[T] | None = None,
        max_pause: Duration | None = None,
        max_failures: float | None = None,
    ) -> Batch[T, R]: ...
    @overload
    def each(
        self,
        function: Callable[[T, Attempt], R],
        items: Iterable[T] | AsyncIterable[T],
        /,
        *,
        concurrency: int | None = None,
        cost: CostOfItem[T] | None = None,
        checkpoint: Checkpoint[T] | None = None,
        max_pause: Duration | None = None,
        max_failures: float | None = None,
    ) -> Batch[T, R]: ...
    def each(
        self,
        function: Callable[[T, Attempt], Any],
        items: Iterable[T] | AsyncIterable[T],
        /,
        *,
        concurrency: int | None = None,
        cost: CostOfItem[T] | None = None,
        checkpoint: Checkpoint[T] | None = None,
        max_pause: Duration | None = None,
        max_failures: float | None = None,
    ) -> Batch[T, Any]:
        """Calls `function(item, attempt)` for each item, with retries, and gives the results in the items' order.

        Use `for` to run the calls in threads, or `async for` to run them as tasks. At most `concurrency` attempts are
        in flight, 8 by default. An item that fails is a result, and the batch goes on. In an outage it pauses, and
        after `max_pause` (1 h), a spent quota or a rejected key it raises that error. It also raises after more than
        `max_failures` failed items: by default, over 100 that are most of the items so far.
        """
        from ritenta._batch.job import Job
        from ritenta._batch.results import Batch

        return Batch(Job(self._plan, function, items, concurrency, cost, checkpoint, max_pause, max_failures))

    def _driver(self, function: object, key: str | None) -> Driver:
        driver = Driver(self._plan, function)
        driver.give_key(key)
        return driver

    def _drive(self, function: object, work_for: Callable[[Driver], Work], key: str | None) -> Any:
        if is_async(function) or self._is_taken_for_async(function):
            return self._drive_async(function, work_for, key)
        self._plan.refuse_hedger("give it an async function")
        driver = self._driver(function, key)
        result = loop(driver, work_for(driver))
        if is_coroutine(result) and (code := likely_async_code(function)) is not None:
            _seen_async.add(code)
        return result

    def _is_taken_for_async(self, function: object) -> bool:
        """Whether a plain function that is called inside an event loop is expected to return a coroutine."""
        objects = self._plan.objects
        if objects is None or _event_loop.running() is None or (code := likely_async_code(function)) is None:
            return False
        return objects.needs_async or code in _seen_async

    async def _drive_async(self, function: object, work_for: Callable[[Driver], Work], key: str | None) -> Any:
        """A coroutine does nothing until it is awaited, so its call starts then."""
        driver = self._driver(function, key)
        return await loop_async(driver, work_for(driver))


class FallbackRetrier(Retrier, Generic[F]):
    """A retrier with a fallback. It differs only for type checkers, to which its results include the fallback's."""

    __slots__ = ()

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __call__(
            self: FallbackRetrier[Coroutine[Any, Any, G]], function: Callable[P, Coroutine[Any, Any, R]]
        ) -> Callable[P, Coroutine[Any, Any, R | G]]: ...
        @overload
        def __call__(
            self, function: Callable[P, Coroutine[Any, Any, R]]
        ) -> Callable[P, Coroutine[Any, Any, R | F]]: ...
        @overload
        def __call__(self, function: Callable[P, R]) -> Callable[P, R | F]: ...
        def __call__(self, function: Any) -> Any: ...

        @overload  # type: ignore[override]
        def call(
            self: FallbackRetrier[Coroutine[Any, Any, G]],
            function: Callable[P, Coroutine[Any, Any, R]],
            /,
            *args: P.args,
            **kwargs: P.kwargs,
        ) -> Coroutine[Any, Any, R | G]: ...
        @overload
        def call(
            self, function: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
        ) -> Coroutine[Any, Any, R | F]: ...
        @overload
        def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R | F: ...
        def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...

        @overload  # type: ignore[override]
        def run(
            self: FallbackRetrier[Coroutine[Any, Any, G]],
            function: Callable[[Attempt], Coroutine[Any, Any, R]],
            /,
            *,
            idempotency_key: str | None = None,
        ) -> Coroutine[Any, Any, R | G]: ...
        @overload
        def run(
            self, function: Callable[[Attempt], Coroutine[Any, Any, R]], /, *, idempotency_key: str | None = None
        ) -> Coroutine[Any, Any, R | F]: ...
        @overload
        def run(self, function: Callable[[Attempt], R], /, *, idempotency_key: str | None = None) -> R | F: ...
        def run(self, function: Any, /, *, idempotency_key: str | None = None) -> Any: ...


def _attempt_work(function: Callable[[Attempt], Any], driver: Driver) -> Work:
    return lambda flight: function(Attempt(driver, flight))
