"""A retrier's `stream`: retrying until the first content, and never after it."""

from __future__ import annotations

import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from inspect import isawaitable
from typing import Any, Generic, TypeVar

from ritenta._call.attempt import Attempt
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.loops import loop, loop_async
from ritenta._call.verdicts import is_coroutine
from ritenta._stream.gates import Gate
from ritenta._stream.sources import AsyncSource, Source
from ritenta._stream.watchdog import severing

T_co = TypeVar("T_co", covariant=True)


class Stream(Generic[T_co]):
    """What a retrier's `stream` returns. Read it once, with `for` or `async for`; nothing is sent before that.

    Leaving the loop closes the source once nothing refers to this object. `with` or `async with` closes it at once.
    """

    def __init__(
        self,
        new_driver: Callable[[], Driver],
        function: Callable[[Attempt], object],
        new_gate: Callable[[], Gate],
    ) -> None:
        self._arguments = (new_driver, function, new_gate)
        self._items: Generator[T_co, None, None] | None = None
        self._async_items: AsyncGenerator[T_co, None] | None = None

    def __iter__(self) -> Iterator[T_co]:
        if self._async_items is not None:
            raise TypeError("this stream is being read with `async for`")
        self._items = self._items or _read(*self._arguments)
        return self._items

    def __aiter__(self) -> AsyncIterator[T_co]:
        if self._items is not None:
            raise TypeError("this stream is being read with `for`")
        self._async_items = self._async_items or _read_async(*self._arguments)
        return self._async_items

    def __enter__(self) -> Stream[T_co]:
        return self

    def __exit__(self, *_: object) -> None:
        if self._items is not None:
            self._items.close()

    async def __aenter__(self) -> Stream[T_co]:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._async_items is not None:
            await self._async_items.aclose()


def _read(
    new_driver: Callable[[], Driver], function: Callable[[Attempt], Any], new_gate: Callable[[], Gate]
) -> Generator[Any, None, None]:
    def attempt(flight: Flight) -> Source:
        began, stack = time.monotonic(), ExitStack()
        flight.release = stack.close
        opened = _open(function(Attempt(driver, flight)), stack)
        # The streams of OpenAI's and Anthropic's SDKs show their httpx response.
        sever = severing(getattr(opened, "response", None))
        source = Source(driver, flight, new_gate(), _iterate(opened, stack), stack.close, sever)
        source.prime(began)
        return source

    driver = new_driver()
    driver.plan.refuse_hedger("read this stream with `async for`")
    result = loop(driver, attempt)
    if isinstance(result, Source):
        yield from result.deliver()
    else:
        with ExitStack() as stack:
            yield from _iterate(_open(result, stack), stack)


def _open(given: Any, stack: ExitStack) -> Any:
    if is_coroutine(given):
        given.close()
    if not isinstance(given, Iterable) and hasattr(given, "__enter__"):
        return _checked(stack.enter_context(given), Iterable, "for")
    if callable(close := getattr(_checked(given, Iterable, "for"), "close", None)):
        stack.callback(close)
    return given


def _iterate(opened: Any, stack: ExitStack) -> Iterator[Any]:
    items: Iterator[Any] = iter(opened)
    if isinstance(items, Generator):
        stack.callback(items.close)
    return items


async def _read_async(
    new_driver: Callable[[], Driver], function: Callable[[Attempt], Any], new_gate: Callable[[], Gate]
) -> AsyncGenerator[Any, None]:
    async def attempt(flight: Flight) -> AsyncSource:
        stack = AsyncExitStack()
        flight.release = stack.aclose
        items = await _open_async(function(Attempt(driver, flight)), stack)
        source = AsyncSource(driver, flight, new_gate(), items, stack.aclose)
        await source.prime()
        return source

    driver = new_driver()
    result = await loop_async(driver, attempt)
    async with AsyncExitStack() as stack:
        given = result.deliver() if isinstance(result, AsyncSource) else result
        if isinstance(given, list | tuple):  # A fallback's plain answer.
            for item in given:
                yield item
        else:
            async for item in await _open_async(given, stack):
                yield item


async def _open_async(given: Any, stack: AsyncExitStack) -> AsyncIterator[Any]:
    if not isinstance(given, AsyncIterable) and isawaitable(given):
        given = await given
    if not isinstance(given, AsyncIterable) and hasattr(given, "__aenter__"):
        given = await stack.enter_async_context(given)
    elif callable(close := getattr(given, "aclose", None) or getattr(given, "close", None)):
        stack.push_async_callback(partial(_call, close))
    items: AsyncIterator[Any] = aiter(_checked(given, AsyncIterable, "async for"))
    if isinstance(items, AsyncGenerator):
        stack.push_async_callback(items.aclose)
    return items


async def _call(close: Callable[[], object]) -> None:
    if isawaitable(closing := close()):
        await closing


def _checked(given: Any, kind: type, loop_keywords: str) -> Any:
    if not isinstance(given, kind) or isinstance(given, str | bytes | Mapping):
        raise TypeError(
            f"a stream that is read with `{loop_keywords}` needs a source that can be (got {type(given).__name__})"
        )
    return given
