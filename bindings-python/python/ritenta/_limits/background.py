"""Round trips that run beside their caller. Each gives a future that its caller may wait for, or walk away from.

A message that nobody waits for still gets its time when the program ends, and a frozen server cannot keep the
program from ending. `ThreadPoolExecutor` would wait for it without limit.
"""

from __future__ import annotations

import atexit
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from ritenta import _core, _event_loop
from ritenta._threads import Workers, start_with_each_fork

_MOST_THREADS = 2 * _core.Link.MOST_QUESTIONS
"""Enough for the questions, and for as many messages in the background."""
_LATEST = 2

_senders: WeakSet[Sender] = WeakSet()
_tasks: set[object] = set()
"""An event loop holds its tasks only weakly."""


class Expired(Exception):
    """A task's time ran out before its reply came."""


class Sender:
    """Sends the messages of a sync client on threads. One that has not begun long after its timeout is dropped."""

    def __init__(self) -> None:
        self._workers = Workers("ritenta-fleet", _MOST_THREADS)
        start_with_each_fork(self)
        _senders.add(self)

    def start_over(self) -> None:
        self._open: dict[Future[Any], float] = {}

    def start(self, send: Callable[[], object], timeout: float) -> Future[Any]:
        future: Future[Any] = Future()
        self._open[future] = time.monotonic() + timeout
        self._workers.start(partial(self._carry_out, future, send))
        return future

    def finish(self) -> None:
        dues = self._open.copy()
        wait(dues, max(dues.values(), default=0) - time.monotonic())

    def _carry_out(self, future: Future[Any], send: Callable[[], object]) -> None:
        if time.monotonic() > self._open[future] + _LATEST:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(send())
            except Exception as error:
                future.set_exception(error)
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
    task.add_done_callback(lambda _: None if future.done() else future.set_exception(Expired()))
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
    for sender in list(_senders):
        sender.finish()
