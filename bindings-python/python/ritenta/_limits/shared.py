"""State that all the calls to one service share. Each object is safe across threads, tasks and fork."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn
from weakref import WeakSet

from ritenta import _core
from ritenta._clock import Clock, ambient
from ritenta._errors import refuse
from ritenta._limits.fleet import Fleet, checked_fleet
from ritenta._limits.line import Line
from ritenta._policy_options import BreakerState, Duration
from ritenta._telemetry import log


class Shared:
    __slots__ = ("__weakref__", "_clock", "_fleet")

    def __init__(self, fleet: Fleet | None) -> None:
        self._fleet = fleet
        # The state is shown at the time of the runs that use it.
        self._clock: Clock = ambient

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} is shared within one process and cannot be copied or pickled: "
            "make one in each process, and give them a fleet if they must act as one"
        )


class Budget(Shared):
    """Holds retries to a share of successes, so that an outage does not multiply the load.

    It holds up to `reserve` tokens. A retry costs one, a success earns `ratio` of one, and time alone fills an
    empty budget in `refill`. A first attempt is always free.
    """

    __slots__ = ("_core",)

    def __init__(
        self,
        *,
        ratio: float | None = None,
        reserve: int | None = None,
        refill: Duration | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        super().__init__(checked_fleet(fleet))
        self._core = _core.Budget({"ratio": ratio, "reserve": reserve, "refill": refill})

    @property
    def tokens(self) -> int:
        """How many retries the budget can pay for now."""
        return self._core.tokens(self._clock.now())

    @property
    def retry_after(self) -> float | None:
        """Seconds until time alone pays for a retry, if the budget cannot now."""
        return self._core.retry_after(self._clock.now())

    def __repr__(self) -> str:
        return f"<Budget tokens={self.tokens}>"


class Breaker(Shared):
    """Refuses calls during an outage, and finds out with one probe when it is over.

    It opens after `threshold` failures of kind `refused` or `unknown` in a row, and stays open for `cooldown`.
    With no `threshold`, it opens on a run of failures that the recent failure rate cannot explain.
    A probe that is unanswered after `probe_timeout` gives way to another. `on_change` is called with the new
    state and the one before.
    """

    __slots__ = ("_core", "_on_change")

    def __init__(
        self,
        *,
        threshold: int | None = None,
        cooldown: Duration | None = None,
        probe_timeout: Duration | None = None,
        on_change: Callable[[BreakerState, BreakerState], object] | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        super().__init__(checked_fleet(fleet))
        if on_change is not None and not callable(on_change):
            raise refuse("on_change", "must be a function", on_change)
        self._on_change = on_change
        self._core = _core.Breaker({"threshold": threshold, "cooldown": cooldown, "probe_timeout": probe_timeout})

    @property
    def state(self) -> BreakerState:
        """The state after the last call that used the breaker."""
        return self._core.state()

    @property
    def failures(self) -> int:
        """The failures counted since the last success."""
        return self._core.failures()

    @property
    def retry_after(self) -> float | None:
        """For how many more seconds the breaker refuses calls, if it does now."""
        return self._core.retry_after(self._clock.now())

    def _changed(self, state: BreakerState, previous: BreakerState) -> None:
        if self._on_change is not None:
            log.call_sync_hook(log.default_logger, "on_change", self._on_change, state, previous)

    def __repr__(self) -> str:
        return f"<Breaker state={self.state} failures={self.failures}>"


class Pacer(Shared):
    """Shares one call's 429 with all the others, and finds the rate that the server allows.

    It learns intervals of up to `max_interval`, and forgets its rate once no call has needed it for `forget_after`.
    `limits` are those that you know, such as `{"requests": ["15/m", "1500/d"], "tokens": "250000/m"}`, and
    `concurrency` is the most attempts in flight at once.
    """

    __slots__ = ("_core", "_line")

    def __init__(
        self,
        *,
        max_interval: Duration | None = None,
        forget_after: Duration | None = None,
        limits: Mapping[str, str | Sequence[str]] | None = None,
        concurrency: int | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        super().__init__(checked_fleet(fleet))
        self._core = _core.Pacer(
            {"max_interval": max_interval, "forget_after": forget_after, "limits": limits, "concurrency": concurrency}
        )
        self._line = Line()
        _pacers.add(self)

    @property
    def interval(self) -> float | None:
        """The seconds between attempts, or `None` while the pacer does nothing."""
        return self._core.interval(self._clock.now())

    @property
    def waiting(self) -> int:
        """How many runs are waiting for their turn."""
        return self._core.waiting()

    @property
    def retry_after(self) -> float | None:
        """The seconds that are left of the server's wait."""
        return self._core.retry_after(self._clock.now())

    def __repr__(self) -> str:
        return f"<Pacer interval={self.interval} waiting={self.waiting}>"


def check_type(option: str, given: object, kind: type[Shared]) -> None:
    if given is not None and not isinstance(given, kind):
        raise refuse(option, f"must be a ritenta.{kind.__name__}", given)


_pacers: WeakSet[Pacer] = WeakSet()


def _forget_the_parents_calls() -> None:
    for pacer in _pacers:
        pacer._core.forget_calls()
        pacer._line.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_calls)
