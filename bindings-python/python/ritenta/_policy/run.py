"""Runs, for callers who write their own loop."""

from __future__ import annotations

from typing import Any, Literal

from ritenta import _core
from ritenta._clock import ambient
from ritenta._policy.checks import new_key
from ritenta._records import AttemptStep, DoneStep, Failure, Report, Step, StopStep, WaitStep


class Run:
    """One operation under a policy, from `Policy.start` or `Policy.resume`.

    Call `next`. On an attempt, make the call and `record` its outcome once. On a wait, sleep. Repeat until it
    stops or is done. `now` is a reading of one monotonic clock, in seconds. Give it always or never.
    """

    __slots__ = ("_core", "_given_now", "_key")

    def __init__(self, core: _core.Run, key: str | None, now: float | None) -> None:
        self._core = core
        self._key = key
        self._given_now = now

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt, and after `save` and `resume`."""
        if self._key is None:
            self._key = new_key()
        return self._key

    def next(self, now: float | None = None) -> Step:
        """Says what to do now. Asked again during an attempt, it gives that attempt again."""
        return _step(*self._core.next(self._read(now)))

    def record(self, outcome: Literal["success", "cancelled"] | Failure, now: float | None = None) -> Step:
        """Records how the attempt ended, and says what follows. `"cancelled"` is accepted at any point."""
        if isinstance(outcome, Failure):
            return _step(*self._core.fail(outcome, self._read(now)))
        if outcome == "success":
            return _step(*self._core.succeed(self._read(now)))
        if outcome == "cancelled":
            return _step(*self._core.cancel(self._read(now)))
        raise TypeError('the outcome must be "success", "cancelled" or a ritenta.Failure')

    def report(self) -> Report:
        """The run's state at its last step."""
        reason, kind, attempts, elapsed, retry_after, in_doubt = self._core.report()
        return Report(reason, kind, attempts, elapsed, retry_after, may_have_taken_effect=in_doubt)

    def save(self, now: float | None = None) -> str:
        """The run as a short JSON text for `Policy.resume`."""
        return self._core.save(self.idempotency_key, self._read(now), ambient.skipped())

    def _read(self, now: float | None) -> float:
        """A run on the caller's clock never reads ours: without a new reading, no time has passed."""
        if now is None:
            return ambient.now() if self._given_now is None else self._given_now
        if now >= 0:  # The core refuses any other.
            self._given_now = now
        return now


def _step(action: Literal["attempt", "wait", "stop", "done"], number: int, time: Any, name: Any) -> Step:
    if action == "attempt":
        return AttemptStep(action, number, time)
    if action == "wait":
        return WaitStep(action, time, name)
    return StopStep(action, name, time) if action == "stop" else DoneStep(action)
