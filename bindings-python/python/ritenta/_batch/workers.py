"""The threads or the tasks that run a batch's calls. The batch machine bounds how many there are."""

from __future__ import annotations

import sys
import threading
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

from ritenta import _event_loop
from ritenta._call.waiting import Waiter


class Threads:
    """They are daemons, unlike an executor's, so that a batch which nobody closed cannot keep the program alive."""

    def __init__(self) -> None:
        self._context = copy_context()
        self._work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []

    def start(self, work: Callable[[], None]) -> None:
        self._work.put(partial(self._context.copy().run, work))
        if not self._idle.acquire(blocking=False):
            thread = threading.Thread(target=self._serve, name="ritenta-batch", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self) -> None:
        while (work := self._work.get()) is not None:
            work()
            del work
            self._idle.release()

    def close(self) -> None:
        """Waits for the attempts in flight, which nothing can interrupt."""
        for _ in self._threads:
            self._work.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread() and not sys.is_finalizing():
                thread.join()


class Tasks:
    def __init__(self) -> None:
        self._context = copy_context()
        self._running: dict[object, Any] = {}
        self._ended = Waiter()

    def start(self, work: Callable[[], Awaitable[None]]) -> None:
        token = object()

        def forget(_: object = None) -> None:
            self._running.pop(token, None)
            self._ended.wake()

        async def run() -> None:
            try:
                await work()
            finally:
                forget()

        task = self._running[token] = self._context.copy().run(_event_loop.spawn, run)
        # An asyncio task that is cancelled before its first step never enters its function.
        if hasattr(task, "add_done_callback"):
            task.add_done_callback(forget)

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        while self._running:
            await self._ended.wait_async()
