"""The calls that wait for one pacer, and a sleep that another call can cut short.

The core decides whose turn it is. This file only knows how to reach the thread or the task that it names.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ritenta import _event_loop
from ritenta._clock import Clock, sleeps_for_real


class Line:
    def __init__(self) -> None:
        # A dictionary keeps the order of arrival, and lets any member leave at once.
        self.waiters: dict[Waiter, None] = {}
        self.lock = threading.RLock()

    def wake_first(self) -> None:
        with self.lock:
            first = next(iter(self.waiters), None)
        if first is not None:
            first.wake()

    def forget(self) -> None:
        """For the child of a fork, where another thread of the parent may have held the lock."""
        self.waiters, self.lock = {}, threading.RLock()


class Waiter:
    """One call's place in a line. Each sleep says whether it was woken, and a wake between two sleeps is kept."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self._woken = threading.Event()
        self._interrupt: Callable[[], object] | None = None
        with line.lock:
            line.waiters[self] = None

    def leave(self) -> None:
        with self.line.lock:
            self.line.waiters.pop(self, None)

    def wake(self) -> None:
        self._woken.set()
        if (interrupt := self._interrupt) is not None:
            with suppress(RuntimeError):  # Its event loop has ended.
                interrupt()

    def sleep(self, clock: Clock, seconds: float) -> bool:
        if sleeps_for_real(clock):
            self._woken.wait(min(seconds, threading.TIMEOUT_MAX))
        elif not self._woken.is_set():
            clock.sleep(seconds)
        return self._take_wake()

    async def sleep_async(self, clock: Clock, seconds: float) -> bool:
        library = _event_loop.running()
        try:
            if library is None:
                await clock.sleep_async(seconds)
            elif library.__name__ == "trio":
                await self._sleep_in_trio(library, clock, seconds)
            else:
                await self._sleep_in_asyncio(library, clock, seconds)
        finally:
            self._interrupt = None
        return self._take_wake()

    async def _sleep_in_trio(self, trio: Any, clock: Clock, seconds: float) -> None:
        token = trio.lowlevel.current_trio_token()
        with trio.CancelScope() as scope:
            self._interrupt = lambda: token.run_sync_soon(scope.cancel)
            if not self._woken.is_set():
                await clock.sleep_async(seconds)

    async def _sleep_in_asyncio(self, asyncio: Any, clock: Clock, seconds: float) -> None:
        # The sleep has a task of its own, so that a wake is never taken for the caller's cancellation.
        async def nap() -> None:
            if not self._woken.is_set():
                await clock.sleep_async(seconds)

        loop = asyncio.get_running_loop()
        task = loop.create_task(nap())
        self._interrupt = lambda: loop.call_soon_threadsafe(task.cancel)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if not task.cancelled():
            task.result()

    def _take_wake(self) -> bool:
        if was_woken := self._woken.is_set():
            self._woken.clear()
        return was_woken
