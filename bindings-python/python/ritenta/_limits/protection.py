"""The budget and the breaker: state that all the calls to one service share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ritenta._errors import refuse
from ritenta._limits.fleet import Fleet
from ritenta._limits.member import Member
from ritenta._limits.shared import Shared
from ritenta._policy_options import BreakerState, Duration
from ritenta._telemetry import log

if TYPE_CHECKING:
    from typing_extensions import Self


class Single(Shared):
    """A shared object with one member."""

    __slots__ = ()

    @property
    def _member(self) -> Member:
        return self._members[0]

    @property
    def retry_after(self) -> float | None:
        """For how many more seconds it holds calls back, if it does now."""
        return self._member.core.retry_after(self._member.now())


class Budget(Single):
    """Holds retries to a share of successes, so that an outage does not multiply the load.

    It holds up to `reserve` tokens. A retry costs one, a success earns `ratio` of one, and time alone fills an
    empty budget in `refill`. A first attempt is always free.
    """

    __slots__ = ()
    _role = "budget"

    def __init__(
        self,
        *,
        ratio: float | None = None,
        reserve: int | None = None,
        refill: Duration | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        super().__init__({"ratio": ratio, "reserve": reserve, "refill": refill}, fleet)

    @property
    def tokens(self) -> int:
        """How many retries the budget can pay for now."""
        return self._member.core.count(self._member.now())

    def _view(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "retry_after": self.retry_after}

    def __repr__(self) -> str:
        return f"<Budget tokens={self.tokens}>"


class Breaker(Single):
    """Refuses calls during an outage, and finds out with one probe when it is over.

    It opens after `threshold` failures of kind `refused` or `unknown` in a row, and stays open for `cooldown`.
    With no `threshold`, it opens on a run of failures that the recent failure rate cannot explain.
    A probe that is unanswered after `probe_timeout` gives way to another. `on_change` is called with the new
    state and the one before. If it has a parameter named `key`, that is given the key of a copy from `of`.
    """

    __slots__ = ("_on_change", "_takes_key")
    _role = "breaker"

    def __init__(
        self,
        *,
        threshold: int | None = None,
        cooldown: Duration | None = None,
        probe_timeout: Duration | None = None,
        on_change: Callable[[BreakerState, BreakerState], object] | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        super().__init__({"threshold": threshold, "cooldown": cooldown, "probe_timeout": probe_timeout}, fleet)
        if on_change is not None and not callable(on_change):
            raise refuse("on_change", "must be a function", on_change)
        self._on_change: Any = on_change
        self._takes_key = on_change is not None and _takes_key(on_change)
        self._watch(on_change)

    def _watch(self, hook: Callable[..., object] | None) -> None:
        if hook is not None:
            self._member.on_change = partial(log.call_sync_hook, log.default_logger, "on_change", hook)

    def _copy(self, key: str) -> Self:
        copy = super()._copy(key)
        copy._on_change, copy._takes_key = self._on_change, self._takes_key
        copy._watch(partial(self._on_change, key=key) if self._takes_key else self._on_change)
        return copy

    @property
    def state(self) -> BreakerState:
        """The state after the last call that used the breaker. `snapshot` asks a fleet for its own."""
        return self._member.core.state() or "closed"

    @property
    def failures(self) -> int:
        """The failures counted since the last success."""
        return self._member.core.count(0)

    def _view(self) -> dict[str, Any]:
        return {"state": self.state, "failures": self.failures, "retry_after": self.retry_after}

    def __repr__(self) -> str:
        return f"<Breaker state={self.state} failures={self.failures}>"


def _takes_key(hook: Callable[..., object]) -> bool:
    """Whether a parameter named `key` is left open, beside the two states. A partial may have filled it."""
    try:
        signature = inspect.signature(hook)
        signature.bind("open", "closed", key="")
    except (TypeError, ValueError):
        return False
    return "key" in signature.parameters and not (isinstance(hook, partial) and "key" in hook.keywords)
