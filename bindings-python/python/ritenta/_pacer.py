"""The pacer. It stands above the other shared objects, since `take` is a call whose one attempt does nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from ritenta import _core
from ritenta._call.driver import Driver
from ritenta._call.loops import loop, loop_async
from ritenta._call.plan import Plan
from ritenta._limits.fleet import Fleet
from ritenta._limits.protection import Single
from ritenta._policy_options import Duration, WaitSource

Cost: TypeAlias = Mapping[str, float | None]


class Pacer(Single):
    """Shares one call's 429 with all the others, and finds the rate that the server allows.

    It learns intervals of up to `max_interval`, and forgets its rate once no call has needed it for `forget_after`.
    `limits` are those that you know, such as `{"requests": ["15/m", "1500/d"], "tokens": "250000/m"}`, and
    `concurrency` is the most attempts in flight at once.
    """

    __slots__ = ()
    _role = "pacer"

    def __init__(
        self,
        *,
        max_interval: Duration | None = None,
        forget_after: Duration | None = None,
        limits: Mapping[str, str | Sequence[str]] | None = None,
        concurrency: int | None = None,
        fleet: Fleet | None = None,
        **unknown: NoReturn,  # The core refuses these, and names the option that was meant.
    ) -> None:
        options = {"max_interval": max_interval, "forget_after": forget_after, "concurrency": concurrency, **unknown}
        super().__init__(options | {"limits": dict(limits) if isinstance(limits, Mapping) else limits}, fleet)

    def take(self, *, cost: Cost | None = None, max_wait: Duration = 0) -> Turn:
        """Takes one turn outside any call, as for a limit on each user.

        If there is none within `max_wait`, it raises a `RetryError`, for which `to_reply` gives 429 and `Retry-After`.
        A fleet's round trip does not count as waiting.
        """
        driver = _TakeDriver(self, cost, max_wait)
        loop(driver, lambda _: None)
        return Turn(driver)

    async def take_async(self, *, cost: Cost | None = None, max_wait: Duration = 0) -> Turn:
        """As `take`, without blocking the event loop."""
        driver = _TakeDriver(self, cost, max_wait)
        await loop_async(driver, _do_nothing)
        return Turn(driver)

    @property
    def interval(self) -> float | None:
        """The seconds between attempts, or `None` while the pacer does nothing."""
        return self._member.core.interval(self._member.now())

    @property
    def waiting(self) -> int:
        """How many runs of this process are waiting for their turn."""
        return self._member.core.count(0)

    def _view(self) -> dict[str, Any]:
        core, now = self._member.core, self._member.now()
        return {
            "interval": self.interval,
            "waiting": self.waiting,
            "retry_after": self.retry_after,
            "in_flight": core.in_flight(now),
            "limits": [dict(zip(("name", "limit", "span", "used"), row, strict=True)) for row in core.usage(now)],
        }

    def __repr__(self) -> str:
        return f"<Pacer interval={self.interval} waiting={self.waiting}>"


class Turn:
    """A turn that has been taken from a pacer."""

    __slots__ = ("_driver",)

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def settle(self, cost: Cost | None = None, /, **amounts: float | None) -> None:
        """Puts the real cost in the place of the estimate. `settle(requests=0)` gives the request back."""
        self._driver.settle(1, _core.Cost("settle", {**(cost or {}), **amounts}))


class _TakeDriver(Driver):
    only_reads = True
    may_hold_runs = False

    def __init__(self, pacer: Pacer, cost: Cost | None, max_wait: Duration) -> None:
        self._max_wait = _core.duration("max_wait", max_wait)
        super().__init__(Plan(Exception, {"pacer": pacer, "cost": cost}), Pacer.take)

    def describe(self) -> None:
        self.call.only_take(self._max_wait)

    def _notify(self, moment: str, wait: float | None, source: WaitSource | None) -> None:
        """A user who is over a limit is no news for the log."""


async def _do_nothing(_: object) -> None:
    pass
