"""What the caller's code is told of its attempt."""

from __future__ import annotations

from collections.abc import Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ritenta import _core
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight

if TYPE_CHECKING:
    from ritenta._limits.targets import Target


class Attempt:
    """One attempt. In a loop over `attempts`, `with` records how it ends and holds back an error that is retried."""

    __slots__ = ("_driver", "_target", "number", "timeout")

    number: int
    """1 for the first."""
    timeout: float | None
    """The seconds that it may take. Async code is held to this; sync code passes it to what it calls."""

    def __init__(self, driver: Driver, flight: Flight) -> None:
        self._driver = driver
        self._target = flight.target
        self.number = flight.number
        self.timeout = flight.timeout

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt of the run."""
        return self._driver.use_key()

    @property
    def target(self) -> Target:
        """Where this attempt should go."""
        if not (targets := self._driver.plan.targets):
            raise AttributeError("this attempt has no target, since the call was given no targets")
        return targets[self._target]

    @property
    def last_error(self) -> Exception | None:
        """What the attempt before this one raised. Read it while this one runs."""
        last = self._driver.last
        return last.error if last and last.number < self.number else None

    @property
    def last_result(self) -> Any:
        """What the attempt before this one returned, if that was turned down. Read it while this one runs."""
        last = self._driver.last
        return last.result if last and last.number < self.number else None

    def settle(self, cost: Mapping[str, float | None] | None = None, /, **amounts: float | None) -> None:
        """Gives the attempt's real cost, as in `settle(tokens=812)`. Once it has ended this does nothing."""
        real = _core.Cost("settle", amounts if cost is None else {**cost, **amounts})
        self._driver.settle(self.number, real)

    def __enter__(self) -> Attempt:
        raise RuntimeError("`with` is for the attempts of ritenta.attempts; this one is under way already")

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        raise RuntimeError("this attempt was never entered")
