"""The options of `retry`, `attempts` or an HTTP adapter, checked once and shared by all of its runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ritenta import _core
from ritenta._classify.errors import transient
from ritenta._clock import Clock, ambient
from ritenta._driver.options import Fallback, Hook, On, Predicate, Until
from ritenta._errors import PolicyError, refuse
from ritenta._policy.policy import Policy, checked_idempotent, checked_seed
from ritenta._protection.shared import protection
from ritenta._telemetry.log import Logger, default_logger

_OWN_OPTIONS = (
    "on notOn until fallback policy idempotent idempotencyKey onRetry onGiveUp onSuccess logger name clock seed "
    "budget breaker pacer nested"
)
_MISPLACED = {
    "idempotency_key": "has no way to reach a decorated function; use ritenta.attempts or an HTTP adapter",
    "until": "needs a result, which a block does not have; use ritenta.retry",
    "fallback": "needs a result, which a block does not have; use ritenta.retry",
}


class Plan:
    __slots__ = (
        "always_retried",
        "by_diagnosis",
        "clock",
        "excluded",
        "fallback",
        "idempotent",
        "logger",
        "name",
        "nests",
        "on_give_up",
        "on_retry",
        "on_success",
        "policy",
        "predicate",
        "protection",
        "retried",
        "seed",
        "until",
    )

    def __init__(
        self, on: On, options: Mapping[str, Any], until: Until | None = None, fallback: Fallback | None = None
    ) -> None:
        rest = dict(options)
        take = rest.pop
        self._read_on(on)
        self.excluded = _listed(take("not_on", None))
        if not all(map(_is_exception_type, self.excluded)):
            raise refuse("not_on", "must be an exception type, or a tuple of them", options["not_on"])
        # The types that a loop may retry without asking.
        self.always_retried = () if self.excluded else self.retried

        self.until: Until | None = _function("until", until)
        self.fallback: Fallback | None = _function("fallback", fallback)
        self.on_retry: Hook | None = _function("on_retry", take("on_retry", None))
        self.on_give_up: Hook | None = _function("on_give_up", take("on_give_up", None))
        self.on_success: Hook | None = _function("on_success", take("on_success", None))
        self.idempotent = checked_idempotent(take("idempotent", None))
        self.seed = checked_seed(take("seed", None))
        self.logger: Logger | None = _with_methods("logger", take("logger", None), "isEnabledFor", "log", "error")
        self.clock: Clock = _with_methods("clock", take("clock", None), "now", "sleep", "sleep_async") or ambient
        self.protection = protection(take("budget", None), take("breaker", None), take("pacer", None), self.clock)

        self.name: str | None = take("name", None)
        if not isinstance(self.name, str | None):
            raise refuse("name", "must be text", self.name)
        if (nested := take("nested", None)) not in (None, "independent"):
            raise refuse("nested", 'must be "independent", or left out', nested)
        self.nests = nested is None
        self.policy = _policy(take("policy", None), rest)

    def _read_on(self, on: Any) -> None:
        listed = _listed(on)
        self.retried = tuple(filter(_is_exception_type, listed))
        self.by_diagnosis = transient in listed
        functions = [each for each in listed if not _is_exception_type(each)]
        if not listed or len(functions) > 1 or any(isinstance(each, type) or not callable(each) for each in functions):
            raise refuse("on", "must be exception types, one predicate or ritenta.transient, or a tuple of both", on)
        self.predicate: Predicate | None = functions[0] if functions and not self.by_diagnosis else None

    def load_logger(self) -> Logger:
        self.logger = default_logger
        return default_logger


def _policy(kept: object, inline: dict[str, Any]) -> _core.Policy:
    for option, fix in _MISPLACED.items():
        if inline.pop(option, None) is not None:
            raise PolicyError(f"{option} {fix}", option)
    if kept is None:
        return _core.Policy.from_options(inline, _OWN_OPTIONS)
    if not isinstance(kept, Policy):
        raise refuse("policy", "must be a ritenta.Policy", kept)
    if inline:
        _core.Policy.from_options(inline, _OWN_OPTIONS)
        for option, value in inline.items():
            if value is not None:
                raise PolicyError(f"{option} cannot be given beside policy; put it in the policy", option)
    return kept._core


def _listed(given: Any) -> tuple[Any, ...]:
    return () if given is None else tuple(given) if isinstance(given, tuple | list) else (given,)


def _is_exception_type(given: object) -> bool:
    return isinstance(given, type) and issubclass(given, BaseException)


def _function(option: str, given: Callable[..., Any] | None) -> Callable[..., Any] | None:
    if given is not None and not callable(given):
        raise refuse(option, "must be a function", given)
    return given


def _with_methods(option: str, given: Any, *methods: str) -> Any:
    if given is not None and not all(callable(getattr(given, method, None)) for method in methods):
        raise refuse(option, f"must have the methods {', '.join(methods)}", given)
    return given
