"""A virtual clock and caps, so that tests of code that retries need no sleeping and no change to that code.

With pytest, ask for the fixture `virtual_clock`.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ritenta import _core, _event_loop
from ritenta._clock import ambient
from ritenta._errors import refuse
from ritenta._policy import caps
from ritenta._policy_options import Duration

__all__ = ["VirtualClock", "capped"]


class VirtualClock:
    """A clock that starts at zero, and jumps to the end of each wait.

    Inside `with`, it is the clock of every run in the process that has no `clock` option. It can also be given as
    that option. Attempt timeouts stay on real time, as the attempts do.
    """

    _is_virtual = True
    waits: list[float]
    """The seconds of each wait, in the order that they began."""

    def __init__(self) -> None:
        self.waits = []
        self._now = 0.0
        self._lock = threading.Lock()
        self._sleepers: set[tuple[float, int]] = set()
        self._first: tuple[float, int] | None = None
        self._order = itertools.count()
        self._replaced: list[dict[str, object]] = []

    def now(self) -> float:
        return self._now

    def advance(self, duration: Duration) -> None:
        """Moves time on, as a slow attempt would."""
        seconds = _core.duration("duration", duration)
        with self._lock:
            self._now += seconds

    def sleep(self, seconds: float) -> None:
        with self._lock:
            self.waits.append(seconds)
            self._now += seconds

    async def sleep_async(self, seconds: float) -> None:
        """Tasks that wait at once overlap, and wake in the order of their ends."""
        with self._lock:
            self.waits.append(seconds)
            sleeper = (self._now + seconds, next(self._order))
            self._sleepers.add(sleeper)
            self._first = min(self._first or sleeper, sleeper)
        try:
            await _event_loop.sleep(0)
            while self._first is not sleeper and self._now < sleeper[0]:
                await _event_loop.sleep(0)
            with self._lock:
                self._now = max(self._now, sleeper[0])
        finally:
            with self._lock:
                self._sleepers.remove(sleeper)
                if self._first is sleeper:
                    self._first = min(self._sleepers, default=None)

    def __enter__(self) -> VirtualClock:
        own = {"now": self.now, "skipped": self.now, "sleep": self.sleep, "sleep_async": self.sleep_async}
        self._replaced.append({name: getattr(ambient, name) for name in own})
        _set_ambient(own)
        return self

    def __exit__(self, *_: object) -> None:
        _set_ambient(self._replaced.pop())


def _set_ambient(fields: Mapping[str, object]) -> None:
    for name, function in fields.items():
        setattr(ambient, name, function)


@contextmanager
def capped(*, max_attempts: int | None = None, max_wait: Duration | None = None) -> Iterator[None]:
    """Caps the attempts and each wait of every call that starts in the process during the block.

    A server that asks for longer than `max_wait` stops the call, and is not disobeyed. Runs from `Policy.start` are
    left alone, since they may be saved.
    """
    if max_attempts is not None and not (type(max_attempts) is int and 1 <= max_attempts < 2**32):
        raise refuse("max_attempts", "must be a whole number from 1 up", max_attempts)
    cap = (max_attempts, None if max_wait is None else _core.duration("max_wait", max_wait))
    caps.in_force.append(cap)
    try:
        yield
    finally:
        caps.in_force.remove(cap)
