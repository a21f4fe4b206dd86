"""What a clock is, and the one of every run that was not given one."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from ritenta import _event_loop


class Clock(Protocol):
    """Where a run reads the time and sleeps. All times are in seconds."""

    def now(self) -> float:
        """A reading that is never negative and does not go back."""

    def sleep(self, seconds: float, /) -> None:
        """Blocks for this long."""

    def sleep_async(self, seconds: float, /) -> Awaitable[None]:
        """Waits for this long in async code."""


_REAL_SLEEP = time.sleep


def _sleep(seconds: float) -> None:
    # Looked up on each call, so that a test can patch it.
    time.sleep(seconds)


class Ambient:
    """`ritenta.testing` swaps these fields, so functions that are already decorated follow it at no cost."""

    __slots__ = ("now", "skipped", "sleep", "sleep_async")

    def __init__(self) -> None:
        self.now: Callable[[], float] = time.monotonic
        # The time that a test's clock has jumped over, which a saved run counts as time away.
        self.skipped: Callable[[], float] = float
        self.sleep: Callable[[float], None] = _sleep
        self.sleep_async: Callable[[float], Awaitable[None]] = _event_loop.sleep

    def __reduce__(self) -> str | tuple[type, tuple[()]]:
        return "ambient" if self is ambient else (Ambient, ())


ambient = Ambient()


def sleeps_for_real(clock: Clock) -> bool:
    """Whether blocking on something else can stand in for this clock's sleep, which no test has replaced."""
    return clock.sleep is _sleep and time.sleep is _REAL_SLEEP
