"""The places that a call can go to, and hedging a slow attempt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ritenta import _core
from ritenta._errors import refuse
from ritenta._limits.fleet import Fleet
from ritenta._limits.protection import Breaker
from ritenta._limits.shared import Shared, check_role
from ritenta._policy_options import Duration

if TYPE_CHECKING:
    from typing_extensions import Self

    from ritenta._pacer import Pacer


@dataclass(frozen=True, eq=False)
class Target:
    """One model, key, region or provider. Only its name is ever shown or logged."""

    name: str
    _: KW_ONLY
    value: Any = field(default=None, repr=False)
    """Whatever an attempt needs to reach it, such as a client."""
    pacer: Pacer | None = field(default=None, repr=False)
    """For attempts on this target. The call may then have no pacer."""
    breaker: Breaker | None = field(default=None, repr=False)
    """For attempts on this target. The call may then have no breaker."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise refuse("name", "must be text", self.name)
        check_role("pacer", self.pacer)
        check_role("breaker", self.breaker)


class Targets(Shared):
    """Targets in order of preference. Make one for the application, since it remembers which of them are benched.

    Each attempt goes to the first target that can take it now. A name alone stands for `Target(name)`.
    """

    __slots__ = ("_targets",)
    _role = "targets"

    def __init__(self, targets: Sequence[Target | str], *, fleet: Fleet | None = None) -> None:
        if not isinstance(targets, list | tuple) or not all(isinstance(each, Target | str) for each in targets):
            raise refuse("targets", "must be a list of names and ritenta.Target objects", type(targets))
        self._targets = tuple(each if isinstance(each, Target) else Target(each) for each in targets)
        super().__init__({"names": [target.name for target in self._targets]}, fleet)

    def _new_cores(self) -> list[_core.Shared]:
        return _core.Shared.benches(self._options["names"])

    def _copy(self, key: str) -> Self:
        copy = super()._copy(key)
        copy._targets = tuple(
            replace(each, pacer=each.pacer and each.pacer.of(key), breaker=each.breaker and each.breaker.of(key))
            for each in self._targets
        )
        return copy

    def _view(self) -> dict[str, Any]:
        return {"benched": self.benched}

    @property
    def benched(self) -> dict[str, float]:
        """The names of the targets that are benched, each with the seconds until it is next tried."""
        waits = (bench.core.retry_after(bench.now()) for bench in self._members)
        return {target.name: wait for target, wait in zip(self._targets, waits, strict=True) if wait is not None}

    def __iter__(self) -> Iterator[Target]:
        return iter(self._targets)

    def __repr__(self) -> str:
        return f"<Targets {[target.name for target in self._targets]}>"


class Hedger:
    """Starts a second attempt beside a slow one, in async code. The first success wins.

    An attempt is slow once it has taken longer than `after`, which is a percentile of recent times such as `"p95"`
    (the default) or a duration. At most `ratio` of calls are hedged, 0.05 by default.
    """

    __slots__ = ("_core",)
    _role = "hedger"

    def __init__(self, *, after: Duration | None = None, ratio: float | None = None) -> None:
        self._core = _core.Shared("hedger", {"after": after, "ratio": ratio})

    @property
    def delay(self) -> float | None:
        """The seconds after which an attempt is hedged, or `None` until enough attempts have been timed."""
        return self._core.interval(0)

    def __repr__(self) -> str:
        return f"<Hedger delay={self.delay}>"

    __reduce__ = Shared.__reduce__
