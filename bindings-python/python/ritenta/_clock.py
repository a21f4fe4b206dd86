"""The clock of every run that was not given one."""

from __future__ import annotations

import time

from ritenta import _event_loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable


def _sleep(seconds: float) -> None:
    # Looked up on each call, so that a test can patch it.
    time.sleep(seconds)


class Ambient:
    """`ritenta.testing` swaps these fields, so functions that are already decorated follow it at no cost."""

    __slots__ = ("now", "sleep", "sleep_async")

    def __init__(self) -> None:
        self.now: Callable[[], float] = time.monotonic
        self.sleep: Callable[[float], None] = _sleep
        self.sleep_async: Callable[[float], Awaitable[None]] = _event_loop.sleep


ambient = Ambient()
