"""A call at its pacer: a sleep that another call can cut short, and the check that it would not block its own waker.

The core decides whose turn it is. This file only knows how to reach the thread or the task that it names.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ritenta import _event_loop
from ritenta._clock import Clock, sleeps_for_real

if TYPE_CHECKING:
    from ritenta._limits.member import Member


class BlockedEventLoop(RuntimeError):
    def __init__(self) -> None:
        super().__init__(
            "this sync call would wait for a task of the event loop that it blocks: for an async function, use the "
            "retrier's call_async or run_async, and otherwise make the call in a thread"
        )


class LoopCall:
    """A call that an event loop runs, while it waits at a pacer or holds a place there."""

    def __init__(self, pacer: Member, *, is_waiting: bool) -> None:
        self.thread, self.is_waiting = threading.get_ident(), is_waiting
        calls = pacer.loop_calls = WeakSet() if pacer.loop_calls is None else pacer.loop_calls
        calls.add(self)


def loop_call_at(pacer: Member, *, is_waiting: bool) -> LoopCall | None:
    return LoopCall(pacer, is_waiting=is_waiting) if _event_loop.running() else None


def would_deadlock(pacer: Member, own: LoopCall, *, needs_place: bool) -> bool:
    """Whether only the calls of this thread's event loop can let this one go on."""
    others = [call for call in tuple(pacer.loop_calls or ()) if call is not own and call.thread == own.thread]
    if any(call.is_waiting for call in others):
        return True
    return needs_place and len(others) >= max(pacer.core.in_flight(pacer.now()), 1)


class Waiter:
    """Each sleep says whether it was woken, and a wake between two sleeps is kept."""

    def __init__(self) -> None:
        self._woken = threading.Event()
        self._interrupt: Callable[[], object] | None = None

    def wake(self) -> None:
        self._woken.set()
        if (interrupt := self._interrupt) is not None:
            with suppress(RuntimeError):  # Its event loop has ended.
                interrupt()

    def clear(self) -> None:
        self._woken.clear()

    def wait(self) -> None:
        """Blocks until it is woken, whatever any clock says."""
        self._woken.wait()
        self._woken.clear()

    async def wait_async(self) -> None:
        """As `wait`, where only the tasks of this event loop wake it."""
        if not self._woken.is_set():
            woken = _event_loop.library().Event()
            self._interrupt = woken.set
            try:
                await woken.wait()
            finally:
                self._interrupt = None
        self._woken.clear()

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
