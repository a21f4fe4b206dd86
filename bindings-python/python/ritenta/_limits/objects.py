"""The shared objects of one set of options, arranged as the core and a driver take them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ritenta import _core
from ritenta._limits.member import Member
from ritenta._limits.protection import Breaker, Budget
from ritenta._limits.shared import check_role
from ritenta._limits.targets import Hedger, Target, Targets

if TYPE_CHECKING:
    from ritenta._pacer import Pacer


class Members(NamedTuple):
    """What an attempt on one target uses, in the order of the core's roles."""

    bench: Member | None
    breaker: Member | None
    budget: Member | None
    pacer: Member | None


class _Lane(NamedTuple):
    """The same for the native module, which reads these fields by name."""

    bench: _core.Shared | None
    breaker: _core.Shared | None
    pacer: _core.Shared | None
    on_change: object
    own_breaker: bool
    shares_pacer: bool


class Objects:
    def __init__(
        self,
        budget: Budget | None = None,
        breaker: Breaker | None = None,
        pacer: Pacer | None = None,
        targets: Targets | None = None,
        hedger: Hedger | None = None,
    ) -> None:
        check_role("budget", budget)
        check_role("breaker", breaker)
        check_role("pacer", pacer)
        check_role("targets", targets)
        check_role("hedger", hedger)
        self._given = (budget, breaker, pacer, targets)
        """A copy from `of` is not forgotten while it is held here."""
        self.hedges = hedger is not None
        self.targets: tuple[Target, ...] = tuple(targets or ())
        _core.Objects.check_beside_targets(
            pacer is not None and any(target.pacer for target in self.targets),
            breaker is not None and any(target.breaker for target in self.targets),
        )
        self.of_target: list[Members] = []

        lanes = []
        for index, target in enumerate(self.targets or [Target("")]):
            shared = (target.breaker or breaker, budget, target.pacer or pacer)
            members = Members(
                targets._members[index] if targets else None, *(each._member if each else None for each in shared)
            )
            self.of_target.append(members)
            lane = _Lane(
                bench=_core_of(members.bench),
                breaker=_core_of(members.breaker),
                pacer=_core_of(members.pacer),
                on_change=members.breaker.on_change if members.breaker else None,
                own_breaker=target.breaker is not None,
                shares_pacer=target.pacer is None and pacer is not None and len(self.targets) > 1,
            )
            lanes.append(lane)
        self.core = _core.Objects(_core_of(self.of_target[0].budget), hedger._core if hedger else None, lanes)
        self.members = tuple({member for members in self.of_target for member in members if member is not None})
        self.fleets = [member.fleet for member in self.members if member.fleet is not None]
        self.has_pacer = any(members.pacer for members in self.of_target)
        self.needs_async = self.hedges or any(fleet._is_async for fleet in self.fleets)

    def use_clock(self, read_clock: Callable[[], float]) -> None:
        for member in self.members:
            if member.read_clock != read_clock:
                member.use_clock(read_clock)

    def tell(self, target: int) -> None:
        for member in self.of_target[target]:
            if member is not None:
                member.tell()


def _core_of(member: Member | None) -> _core.Shared | None:
    return None if member is None else member.core
