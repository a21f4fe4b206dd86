"""The questions for one store, of which only so many are on their way at once."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from ritenta import _core
from ritenta._threads import start_with_each_fork


class Backlog:
    def __init__(self) -> None:
        start_with_each_fork(self)

    def start_over(self) -> None:
        self._waiting: deque[Callable[[], bool]] = deque()
        self._flying: set[object] = set()
        self._lock = threading.RLock()

    def add(self, send: Callable[[], bool]) -> None:
        """Calls `send` now, or when there is room. It says whether it sent anything, and `land` must follow if so."""
        self._waiting.append(send)
        self._send_more()

    def land(self, send: Callable[[], bool]) -> None:
        """That question is over. Saying so twice does no harm."""
        with self._lock:
            self._flying.discard(send)
        self._send_more()

    def _send_more(self) -> None:
        while (send := self._next()) is not None:
            if not send():
                with self._lock:
                    self._flying.discard(send)

    def _next(self) -> Callable[[], bool] | None:
        with self._lock:
            if not self._waiting or len(self._flying) >= _core.Link.MOST_QUESTIONS:
                return None
            self._flying.add(send := self._waiting.popleft())
            return send
