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
from contextlib import AsyncExitStack, ExitStack, closing
from functools import partial
from inspect import isasyncgenfunction, isawaitable, iscoroutinefunction
from typing import Any, Generic, TypeVar

from ritenta import _event_loop
from ritenta._call.attempt import Attempt
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.loops import loop, loop_async
from ritenta._call.verdicts import is_coroutine
from ritenta._stream.gates import Gate
from ritenta._stream.sources import AsyncSource, Source
from ritenta._stream.threaded import Threaded
from ritenta._stream.watchdog import severing

T_co = TypeVar("T_co", covariant=True)


class Stream(Generic[T_co]):
    """What a retrier's `stream` returns. Read it once, with `for` or `async for`; nothing is sent before that.

    To wait for the first content before you read, as a route does before it sends its headers, `await` it or call
    `start`. Under `async for`, a sync source is read in a thread.

    Leaving the loop closes the source once nothing refers to this object. `with` or `async with` closes it at once.
    """

    def __init__(
        self,
        new_driver: Callable[[], Driver],
        function: Callable[[Attempt], object],
        new_gate: Callable[[], Gate],
    ) -> None:
        self._arguments = (new_driver, function, new_gate)
        is_async = iscoroutinefunction(function) or isasyncgenfunction(function)
        self._may_block = not is_async and _event_loop.running() is None
        """Sync code has made this stream, so its function may not expect to be called on an event loop."""
        self._items: Generator[T_co, None, None] | None = None
        self._async_items: AsyncGenerator[T_co, None] | None = None

    def start(self) -> Stream[T_co]:
        """Waits for the first content, and raises the error of a run that stops before it."""
        if self._items is None and self._async_items is None:
            self._items = _read(*self._arguments, pauses=True)
            next(self._items)
        return self

    def __await__(self) -> Generator[Any, None, Stream[T_co]]:
        if self._items is None and self._async_items is None:
            self._async_items = _read_async(*self._arguments, may_block=self._may_block, pauses=True)
            yield from self._async_items.asend(None).__await__()
        return self

    def __iter__(self) -> Iterator[T_co]:
        if self._async_items is not None:
            raise TypeError("this stream is being read with `async for`")
        self._items = self._items or _read(*self._arguments, pauses=False)
        return self._items

    def __aiter__(self) -> AsyncIterator[T_co]:
        if self._async_items is None and self._items is not None:
            self._async_items = _pass_on(self._items)
        elif self._async_items is None:
            self._async_items = _read_async(*self._arguments, may_block=self._may_block, pauses=False)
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
    new_driver: Callable[[], Driver], function: Callable[[Attempt], Any], new_gate: Callable[[], Gate], *, pauses: bool
) -> Generator[Any, None, None]:
    """One that `pauses` yields `None` once the run has ended, before the first item."""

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
    with ExitStack() as stack:
        if isinstance(result, Source):
            stack.enter_context(closing(result))
        if pauses:
            _raise_if_stopped(result)
            yield None
        yield from result.deliver() if isinstance(result, Source) else _iterate(_open(result, stack), stack)


def _raise_if_stopped(result: object) -> None:
    if isinstance(result, Source | AsyncSource) and (error := result.stopped_with()) is not None:
        raise error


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
    new_driver: Callable[[], Driver],
    function: Callable[[Attempt], Any],
    new_gate: Callable[[], Gate],
    *,
    may_block: bool,
    pauses: bool,
) -> AsyncGenerator[Any, None]:
    async def attempt(flight: Flight) -> AsyncSource:
        stack = AsyncExitStack()
        flight.release = stack.aclose
        opener = partial(function, Attempt(driver, flight))
        if may_block:
            items = await _open_in_thread(opener, stack)
        else:
            items = await _open_async(opener(), stack)
        source = AsyncSource(driver, flight, new_gate(), items, stack.aclose)
        await source.prime()
        return source

    driver = new_driver()
    result = await loop_async(driver, attempt)
    async with AsyncExitStack() as stack:
        if isinstance(result, AsyncSource):
            stack.push_async_callback(result.aclose)
        if pauses:
            _raise_if_stopped(result)
            yield None
        async for item in await _open_async(result.deliver() if isinstance(result, AsyncSource) else result, stack):
            yield item


async def _pass_on(items: Generator[Any, None, None]) -> AsyncGenerator[Any, None]:
    async with AsyncExitStack() as stack:
        async for item in await _open_async(items, stack):
            yield item


def _is_sync(given: object) -> bool:
    is_async = isinstance(given, AsyncIterable) or isawaitable(given) or hasattr(given, "__aenter__")
    return not is_async and (isinstance(given, Iterable) or hasattr(given, "__enter__"))


async def _open_in_thread(opener: Callable[[], Any], stack: AsyncExitStack) -> AsyncIterator[Any]:
    """A source that turns out to be async is read on the event loop after all."""
    threaded = Threaded()
    stack.push_async_callback(threaded.aclose)

    def open_source() -> Any:
        if not _is_sync(given := opener()):
            return given
        opened = _open(given, threaded.stack)
        threaded.items, threaded.sever = _iterate(opened, threaded.stack), severing(getattr(opened, "response", None))
        return threaded

    given = await threaded.run(open_source)
    return threaded if given is threaded else await _open_async(given, stack)


async def _open_async(given: Any, stack: AsyncExitStack) -> AsyncIterator[Any]:
    if not isinstance(given, AsyncIterable) and isawaitable(given):
        given = await given
    if _is_sync(given):
        return await _open_in_thread(lambda: given, stack)
    if not isinstance(given, AsyncIterable) and hasattr(given, "__aenter__"):
        given = await stack.enter_async_context(given)
    elif callable(close := getattr(given, "aclose", None) or getattr(given, "close", None)):
        stack.push_async_callback(partial(_call, close))
    items: AsyncIterator[Any] = aiter(_checked(given, AsyncIterable, "async for"))
    if isinstance(items, AsyncGenerator):
        stack.push_async_callback(items.aclose)
    return items


async def _call(close: Callable[[], object]) -> None:
    if isawaitable(ending := close()):
        await ending


def _checked(given: Any, kind: type, loop_keywords: str) -> Any:
    if not isinstance(given, kind) or isinstance(given, str | bytes | Mapping):
        raise TypeError(
            f"a stream that is read with `{loop_keywords}` needs a source that can be (got {type(given).__name__})"
        )
    return given
