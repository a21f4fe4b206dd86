"""Reading a sync source from async code, as a web framework's streaming response does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import copy_context
from typing import Any

from ritenta import _event_loop

_END = object()
_LONG_WAIT = 3600


class Threaded:
    """Each stream has one thread of its own, so that closing comes after a read that was given up on."""

    def __init__(self) -> None:
        self.stack = ExitStack()
        """What to close in the thread."""
        self.items: Iterator[Any] = iter(())
        self.sever: Callable[[], object] | None = None
        """Breaks off a read that is stuck."""
        self._thread = ThreadPoolExecutor(1, "ritenta-stream")
        self._context = copy_context()
        self._is_working = False

    async def run(self, work: Callable[[], Any]) -> Any:
        future, self._is_working = self._thread.submit(self._context.run, work), True
        while not future.done():
            await _event_loop.wait_until_done(future, _LONG_WAIT)
        self._is_working = False
        return future.result()

    def __aiter__(self) -> Threaded:
        return self

    async def __anext__(self) -> Any:
        if (item := await self.run(lambda: next(self.items, _END))) is _END:
            raise StopAsyncIteration
        return item

    async def aclose(self) -> None:
        if self._is_working and self.sever is not None:
            with suppress(OSError):
                self.sever()
        closing = self._thread.submit(self._context.run, self.stack.close)
        self._thread.shutdown(wait=False)
        if not self._is_working:
            await _event_loop.wait_until_done(closing, _LONG_WAIT)
