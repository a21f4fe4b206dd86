"""A store's threads: those that run its blocking calls for async code, and one for its timers.

The calls go into lanes. In one pool, the calls that wait for a lock could take every thread, and leave none for the
call that would free it.
"""

import heapq
import itertools
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Literal, TypeAlias, TypeVar

from ritenta import _event_loop

T = TypeVar("T")

Lane: TypeAlias = Literal["claiming", "waiting", "holding"]
"""For calls that take a key, that wait for a connection on behalf of begun work, and that already hold one."""


class Threads:
    def __init__(self, size: int) -> None:
        self._size = size
        self.start_over()
        _all.add(self)

    def start_over(self) -> None:
        """A forked child has none of its parent's threads, and none of its claims."""
        # The connections already bound the calls that hold one. Work that hangs keeps its thread after it has lost
        # its connection, so a bound on that lane would let such work stop all other.
        sizes: dict[Lane, int] = {"claiming": self._size, "waiting": self._size, "holding": sys.maxsize}
        self._lanes = {lane: ThreadPoolExecutor(size, f"ritenta-{lane}") for lane, size in sizes.items()}
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._is_timing = False
        self._wakes_at = math.inf

    def start(self, lane: Lane, action: Callable[[], T]) -> Future[T]:
        """The future cannot be cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(action())
            except BaseException as error:
                future.set_exception(error)

        self._lanes[lane].submit(copy_context().run, run)
        return future

    async def run(self, lane: Lane, action: Callable[[], T]) -> T:
        """The action runs to its end even if the task is cancelled."""
        return await result_of(self.start(lane, action))

    def later(self, delay: float, action: Callable[[], object]) -> None:
        """Runs an action, which must not raise, on the one thread of the timers. It ends with the process."""
        with self._changed:
            heapq.heappush(self._timers, (due := time.monotonic() + delay, next(self._order), action))
            if due < self._wakes_at:
                self._changed.notify()
            if not self._is_timing:
                threading.Thread(target=self._keep_time, name="ritenta-timers", daemon=True).start()
                self._is_timing = True

    def cancel(self, action: Callable[[], object]) -> None:
        """The thread is left asleep, so a run of short claims does not wake it for each."""
        with self._changed:
            self._timers[:] = [timer for timer in self._timers if timer[2] != action]
            heapq.heapify(self._timers)

    def _keep_time(self) -> None:
        while (action := self._next_due()) is not None:
            action()

    def _next_due(self) -> Callable[[], object] | None:
        with self._changed:
            while self._timers and (wait := self._timers[0][0] - time.monotonic()) > 0:
                self._wakes_at = self._timers[0][0]
                self._changed.wait(min(wait, threading.TIMEOUT_MAX))
            self._is_timing = bool(self._timers)
            return heapq.heappop(self._timers)[2] if self._timers else None


async def result_of(future: Future[T]) -> T:
    library = _event_loop.library()
    if library.__name__ == "asyncio":
        await library.wrap_future(future)
    else:
        done, token = library.Event(), library.lowlevel.current_trio_token()

        def wake(_: object) -> None:
            with suppress(library.RunFinishedError):
                token.run_sync_soon(done.set)

        future.add_done_callback(wake)
        await done.wait()
    return future.result()


_all: weakref.WeakSet[Threads] = weakref.WeakSet()


def _start_over() -> None:
    for threads in list(_all):
        threads.start_over()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_over)
