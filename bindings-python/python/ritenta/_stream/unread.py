"""Noticing that nobody reads a stream, so that it can give its place back."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakMethod

from ritenta import _event_loop

_LOOKS = 4
"""How many times a stream is looked at in the time for which it may lie unread."""


class UnreadWatch:
    """It holds its action weakly, so that a stream which was dropped can still be collected."""

    def __init__(self) -> None:
        self.is_reading = False
        self._quiet_looks = 0
        self._stop: Callable[[], object] | None = None

    def rest(self) -> None:
        """The consumer has been given an item."""
        self.is_reading, self._quiet_looks = False, 0

    def _is_unread(self) -> bool:
        self._quiet_looks = 0 if self.is_reading else self._quiet_looks + 1
        return self._quiet_looks > _LOOKS

    def start_thread(self, limit: float, action: Callable[[], None]) -> None:
        stopped, weak = threading.Event(), WeakMethod(action)

        def watch() -> None:
            while not stopped.wait(min(limit / _LOOKS, threading.TIMEOUT_MAX)) and weak() is not None:
                if self._is_unread() and (act := weak()) is not None:
                    return act()
            return None

        self._stop = stopped.set
        threading.Thread(target=watch, name="ritenta-unread", daemon=True).start()

    def start_task(self, limit: float, action: Callable[[], Awaitable[None]]) -> None:
        weak = WeakMethod(action)

        async def watch() -> None:
            while weak() is not None and not self._is_unread():
                await _event_loop.sleep(limit / _LOOKS)
            self._stop = None
            if (act := weak()) is not None:
                await act()

        task: Any = _event_loop.spawn(watch)
        self._stop = task.cancel

    def stop(self) -> None:
        if self._stop is not None:
            self._stop()
