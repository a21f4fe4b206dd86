"""The tasks that run an async batch's calls. The batch machine bounds how many there are."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import copy_context
from typing import Any

from ritenta import _event_loop
from ritenta._call.waiting import Waiter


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
