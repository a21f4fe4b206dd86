"""The shared objects of one set of options, arranged as the core and a driver take them."""

from __future__ import annotations

from typing import NamedTuple

from ritenta import _core
from ritenta._clock import Clock
from ritenta._limits.fleet import Fleet
from ritenta._limits.line import Line
from ritenta._limits.shared import Breaker, Budget, Pacer, Shared, check_type
from ritenta._limits.targets import Hedger, Target, Targets


class _Lane(NamedTuple):
    """What an attempt on one target uses. The native module reads these fields by name."""

    bench: _core.Bench | None
    breaker: _core.Breaker | None
    pacer: _core.Pacer | None
    on_change: object
    own_breaker: bool
    shares_pacer: bool
    fleets: tuple[int, ...]


class Objects:
    def __init__(
        self,
        clock: Clock,
        budget: Budget | None = None,
        breaker: Breaker | None = None,
        pacer: Pacer | None = None,
        targets: Targets | None = None,
        hedger: Hedger | None = None,
    ) -> None:
        check_type("budget", budget, Budget)
        check_type("breaker", breaker, Breaker)
        check_type("pacer", pacer, Pacer)
        check_type("targets", targets, Targets)
        check_type("hedger", hedger, Hedger)
        self._clock = clock
        self.hedges = hedger is not None
        self.targets: tuple[Target, ...] = tuple(targets or ())
        self.fleets: list[Fleet] = []
        """The core knows each by its place here, counting from 1."""
        self.lines: list[Line | None] = []
        """The line of each target's pacer."""

        lanes = []
        for index, target in enumerate(self.targets or [Target("")]):
            its_breaker, its_pacer = target.breaker or breaker, target.pacer or pacer
            self.lines.append(its_pacer._line if its_pacer else None)
            lane = _Lane(
                bench=targets._benches[index] if targets else None,
                breaker=its_breaker._core if its_breaker else None,
                pacer=its_pacer._core if its_pacer else None,
                on_change=its_breaker._changed if its_breaker else None,
                own_breaker=target.breaker is not None,
                shares_pacer=target.pacer is None and pacer is not None and len(self.targets) > 1,
                fleets=tuple(map(self._enlist, (targets, its_breaker, budget, its_pacer))),
            )
            lanes.append(lane)
        self.core = _core.Objects(budget._core if budget else None, hedger._core if hedger else None, lanes)
        self.needs_async = self.hedges or any(fleet._is_async for fleet in self.fleets)

    def _enlist(self, shared: Shared | None) -> int:
        """Puts an object on this clock, and gives the number of its fleet, or 0."""
        if shared is None:
            return 0
        shared._clock = self._clock
        if shared._fleet is None:
            return 0
        if shared._fleet not in self.fleets:
            self.fleets.append(shared._fleet)
        return self.fleets.index(shared._fleet) + 1
