"""Round trips that run beside their caller. Each gives a future that its caller may wait for, or walk away from.

A message that nobody waits for still gets its time when the program ends, and a frozen server cannot keep the
program from ending. `ThreadPoolExecutor` would wait for it without limit.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakSet

from ritenta import _event_loop

_MOST_THREADS = 16
_IDLE_SECONDS = 30

_pools: WeakSet[Threads] = WeakSet()
_tasks: set[object] = set()
"""An event loop holds its tasks only weakly."""


class Threads:
    """Daemon threads that start when they are needed. A job that has not begun within its timeout is dropped."""

    def __init__(self) -> None:
        self.reset()
        _pools.add(self)

    def reset(self) -> None:
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], object], float]] = SimpleQueue()
        self._open: dict[Future[Any], float] = {}
        self._threads = 0
        self._lock = threading.RLock()

    def start(self, send: Callable[[], object], timeout: float) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            due = self._open[future] = time.monotonic() + timeout
            self._queue.put((future, send, due))
            if self._threads < min(len(self._open), _MOST_THREADS):
                threading.Thread(target=self._work, name="ritenta-fleet", daemon=True).start()
                self._threads += 1
        return future

    def finish(self) -> None:
        with self._lock:
            dues = dict(self._open)
        wait(dues, max(dues.values(), default=0) - time.monotonic())

    def _work(self) -> None:
        while True:
            try:
                self._carry_out(*self._queue.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._queue.empty():
                        self._threads -= 1
                        return

    def _carry_out(self, future: Future[Any], send: Callable[[], object], due: float) -> None:
        if time.monotonic() > due:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(send())
            except Exception as error:
                future.set_exception(error)
        with self._lock:
            self._open.pop(future, None)


def start_task(send: Callable[[], Awaitable[object]], timeout: float) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    async def carry_out() -> None:
        try:
            future.set_result(await send())
        except Exception as error:
            future.set_exception(error)

    asyncio = _event_loop.library()
    task = _steadfast_task(asyncio.Task)(carry_out())

    def wait(slices: int) -> None:
        if slices == 0:
            task.expire()
        else:
            timer = asyncio.get_running_loop().call_later(timeout / _event_loop.SLICES, wait, slices - 1)
            task.add_done_callback(lambda _: timer.cancel())

    wait(_event_loop.SLICES)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return future


@cache
def _steadfast_task(task_type: type) -> Any:
    class SteadfastTask(task_type):  # type: ignore[misc]
        """`asyncio.run` cancels every task as it ends, and waits for them. Only its own timer can cancel this one."""

        def cancel(self, msg: object = None) -> bool:
            return False

        def expire(self) -> None:
            super().cancel()

    return SteadfastTask


@atexit.register
def _finish_all() -> None:
    for pool in list(_pools):
        pool.finish()


def _reset_all() -> None:
    for pool in _pools:
        pool.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
