"""The options of `retry`, `attempts` or an HTTP adapter, checked once and shared by all of their calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ritenta import _core
from ritenta._call.verdicts import Rules
from ritenta._clock import Clock, ambient
from ritenta._errors import PolicyError, refuse
from ritenta._policy.checks import checked_idempotent, checked_seed, refuse_no_attempts
from ritenta._telemetry.log import checked_logger

if TYPE_CHECKING:
    from typing_extensions import Self

    from ritenta._call.options import Fallback, Hook, On, Until
    from ritenta._limits.objects import Objects

_OWN_OPTIONS = (
    "on notOn until fallback policy idempotent idempotencyKey onRetry onWait onGiveUp onSuccess logger name clock seed "
    "budget breaker pacer cost priority targets hedger nested"
)
_SHARED_OPTIONS = ("budget", "breaker", "pacer", "targets", "hedger")
_MISPLACED = {
    "idempotency_key": "belongs to one call; use ritenta.attempts, a retrier's run, or an HTTP adapter",
    "until": "needs a result, which a block does not have; use ritenta.retry",
    "fallback": "needs a result, which a block does not have; use ritenta.retry",
    "wait_for": "is an option of the httpx and requests adapters; elsewhere use a retrier's stream",
}


class Plan:
    def __init__(
        self, on: On, options: Mapping[str, Any], until: Until | None = None, fallback: Fallback | None = None
    ) -> None:
        self._given = (on, dict(options), until, fallback)
        rest = dict(options)
        take = rest.pop
        self.rules = Rules(on, take("not_on", None))
        self.until: Until | None = checked_function("until", until)
        self.fallback: Fallback | None = checked_function("fallback", fallback)
        self.on_retry: Hook | None = checked_function("on_retry", take("on_retry", None))
        self.on_wait: Hook | None = checked_function("on_wait", take("on_wait", None))
        self.on_give_up: Hook | None = checked_function("on_give_up", take("on_give_up", None))
        self.on_success: Hook | None = checked_function("on_success", take("on_success", None))
        self.idempotent = checked_idempotent(take("idempotent", None))
        self.seed = checked_seed(take("seed", None))
        self.logger = checked_logger(take("logger", None))
        self.clock = _clock(take("clock", None))

        shared = {option: given for option in _SHARED_OPTIONS if (given := take(option, None)) is not None}
        self.objects = _objects(shared) if shared else None
        self.targets = self.objects.targets if self.objects else ()
        self.hedges = "hedger" in shared
        if callable(cost := take("cost", None)):
            raise refuse("cost", "may be a function only in an HTTP adapter or in each; give names and amounts", cost)
        self.cost = None if cost is None else _core.Cost("cost", cost)
        priority = take("priority", None)
        self.priority, self.has_priority = checked_priority(priority), priority is not None

        self.name: str | None = take("name", None)
        if not isinstance(self.name, str | None):
            raise refuse("name", "must be text", self.name)
        if (nested := take("nested", None)) not in (None, "independent"):
            raise refuse("nested", 'must be "independent", or left out', nested)
        self.nests = nested is None
        self.policy = _policy(take("policy", None), rest)

    def copy(self) -> Self:
        """A plan whose fields can be changed. `copy.copy` would check every option again."""
        plan = object.__new__(type(self))
        vars(plan).update(vars(self))
        return plan

    def refuse_hedger(self, fix: str) -> None:
        if self.hedges:
            raise PolicyError(f"hedger needs async code that can run twice at once; {fix}", "hedger")

    def refuse_targets(self, where: str) -> None:
        if self.targets:
            fix = "use a retrier's run or stream, or ritenta.attempts, and read attempt.target"
            raise PolicyError(f"targets have no way to reach {where}; {fix}", "targets")

    def __reduce__(self) -> tuple[type[Plan], tuple[object, ...]]:
        return Plan, self._given


def _objects(shared: dict[str, Any]) -> Objects:
    from ritenta._limits.objects import Objects

    return Objects(**shared)


def _policy(kept: object, inline: dict[str, Any]) -> _core.Policy:
    for option, fix in _MISPLACED.items():
        if inline.pop(option, None) is not None:
            raise PolicyError(f"{option} {fix}", option)
    policy = _core.Policy.from_options(inline, _OWN_OPTIONS)
    if kept is None:
        refuse_no_attempts(inline)
        return policy
    from ritenta._policy.policy import Policy

    if not isinstance(kept, Policy):
        raise refuse("policy", "must be a ritenta.Policy", kept)
    # Beside a policy, `None` means that the option was not given, so that a wrapper can pass on its own defaults.
    changes = {option: value for option, value in inline.items() if value is not None}
    return kept._core.replace(changes, _OWN_OPTIONS) if changes else kept._core


def _clock(given: Any) -> Clock:
    methods = ("now", "sleep", "sleep_async")
    if given is not None and not all(callable(getattr(given, method, None)) for method in methods):
        raise refuse("clock", f"must have the methods {', '.join(methods)}", given)
    return ambient if given is None else given


def checked_priority(given: Any) -> int:
    if type(given) not in (int, type(None)):
        raise refuse("priority", "must be a whole number", given)
    return _core.priority(given or 0)


def checked_function(option: str, given: Callable[..., Any] | None) -> Callable[..., Any] | None:
    if given is not None and not callable(given):
        raise refuse(option, "must be a function", given)
    return given
