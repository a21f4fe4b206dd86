"""One thread for all that must happen later with nobody waiting, such as the renewal of a lease. It ends when idle."""

from __future__ import annotations

import heapq
import itertools
import os
import threading
import time
from collections.abc import Callable


class _Timers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._news = threading.Condition()
        self._has_thread = False

    def call_later(self, delay: float, action: Callable[[], object]) -> None:
        """The action must be quick, and must not raise."""
        with self._news:
            heapq.heappush(self._due, (time.monotonic() + delay, next(self._order), action))
            if not self._has_thread:
                threading.Thread(target=self._work, name="ritenta-timers", daemon=True).start()
                self._has_thread = True
            self._news.notify()

    def _work(self) -> None:
        while (action := self._next()) is not None:
            action()

    def _next(self) -> Callable[[], object] | None:
        with self._news:
            while self._due:
                if (left := self._due[0][0] - time.monotonic()) <= 0:
                    return heapq.heappop(self._due)[2]
                self._news.wait(left)
            self._has_thread = False
            return None


_timers = _Timers()
call_later = _timers.call_later

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_timers.reset)
