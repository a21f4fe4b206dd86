"""Round trips that run beside their caller. Each gives a future that its caller may wait for, or walk away from.

An errand that nobody waits for still gets its time when the program ends, and a frozen server cannot keep the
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

_pools: WeakSet[ThreadErrands] = WeakSet()
_tasks: set[object] = set()
"""An event loop holds its tasks only weakly."""


class ThreadErrands:
    """Daemon threads that start when they are needed. An errand that has not begun within `timeout` is dropped."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.reset()
        _pools.add(self)

    def reset(self) -> None:
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[str], object], str, float]] = SimpleQueue()
        self._open: set[Future[Any]] = set()
        self._threads = 0
        self._lock = threading.RLock()

    def start(self, send: Callable[[str], object], question: str) -> Future[Any]:
        errand: Future[Any] = Future()
        with self._lock:
            self._open.add(errand)
            self._queue.put((errand, send, question, time.monotonic() + self._timeout))
            if self._threads < min(len(self._open), _MOST_THREADS):
                threading.Thread(target=self._work, name="ritenta-fleet", daemon=True).start()
                self._threads += 1
        return errand

    def finish(self) -> None:
        with self._lock:
            errands = list(self._open)
        wait(errands, self._timeout)

    def _work(self) -> None:
        while True:
            try:
                self._carry_out(*self._queue.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._queue.empty():
                        self._threads -= 1
                        return

    def _carry_out(self, errand: Future[Any], send: Callable[[str], object], question: str, due: float) -> None:
        if time.monotonic() > due:
            errand.cancel()
        if errand.set_running_or_notify_cancel():
            try:
                errand.set_result(send(question))
            except Exception as error:
                errand.set_exception(error)
        with self._lock:
            self._open.discard(errand)


def start_task_errand(send: Callable[[str], Awaitable[object]], question: str, timeout: float) -> Future[Any]:
    errand: Future[Any] = Future()
    errand.set_running_or_notify_cancel()

    async def carry_out() -> None:
        try:
            errand.set_result(await send(question))
        except Exception as error:
            errand.set_exception(error)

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
    return errand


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
