"""Policies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ritenta import _core
from ritenta._clock import ambient
from ritenta._errors import PolicyError, refuse
from ritenta._limits.objects import Objects
from ritenta._limits.protection import Breaker, Budget
from ritenta._policy.checks import checked_idempotent, checked_key, checked_seed, is_u64, refuse_no_attempts
from ritenta._policy.run import Run
from ritenta._policy_options import Duration, PolicyOptions
from ritenta._records import Bounds

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ritenta._pacer import Pacer


class Policy:
    """The rules of a run: how many attempts, how long between them and how long in all.

    A policy is immutable and always valid. Two are equal when they decide alike.
    """

    __module__ = "ritenta"  # For pickles.
    __slots__ = ("_core",)

    def __init__(self, **options: Unpack[PolicyOptions]) -> None:
        refuse_no_attempts(options)
        self._core = _core.Policy.from_options(options, "")

    @classmethod
    def _of(cls, core: _core.Policy) -> Policy:
        policy = object.__new__(cls)
        policy._core = core
        return policy

    @classmethod
    def from_json(cls, text: str | bytes) -> Policy:
        """Reads a policy document of up to 64 KiB. Bytes are UTF-8."""
        return cls._of(_core.Policy.from_json(_document(text)))

    @classmethod
    def covering(cls, outage: Duration, **options: Unpack[PolicyOptions]) -> Policy:
        """The shortest delays whose last attempt starts after an outage this long, under any jitter."""
        return cls._of(_core.Policy.covering(outage, options))

    def replace(self, **options: Unpack[PolicyOptions]) -> Policy:
        """A copy with these options changed. Each displaces those that it would contradict, and `None` unsets one."""
        return self._of(self._core.replace(options, ""))

    @property
    def options(self) -> PolicyOptions:
        """The options that were given, with durations in seconds. `Policy(**policy.options)` is an equal policy."""
        return self._core.options()

    def to_json(self) -> str:
        """The options that were given, as a document that every language reads."""
        return self._core.to_json()

    def schedule(self, *, seed: int | None = None, limit: int | None = None) -> list[float]:
        """The waits of a run in which every attempt fails. A policy with more than 1,000 needs a `limit`."""
        if limit is not None and not is_u64(limit):
            raise refuse("limit", "must be a whole number from 0 up", limit)
        return self._core.schedule(checked_seed(seed), limit)

    def bounds(self) -> Bounds:
        """The most attempts, the least and most waiting, and the longest run. Computed, not sampled."""
        return Bounds(*self._core.bounds())

    def start(
        self,
        *,
        seed: int | None = None,
        idempotent: bool = True,
        idempotency_key: str | None = None,
        budget: Budget | None = None,
        breaker: Breaker | None = None,
        pacer: Pacer | None = None,
        now: float | None = None,
    ) -> Run:
        """A new run. Its time counts from `now`, or else from its first step."""
        shared = _objects(budget, breaker, pacer)
        core = _core.Run(self._core, shared, checked_seed(seed), checked_idempotent(idempotent) is not False)
        if now is not None:
            core.start_at(now)
        return Run(core, checked_key(idempotency_key), now)

    def resume(
        self,
        text: str | bytes,
        *,
        adopt: bool = False,
        budget: Budget | None = None,
        breaker: Breaker | None = None,
        pacer: Pacer | None = None,
        now: float | None = None,
    ) -> Run:
        """Goes on from `Run.save`, in any process or language. The time away counts.

        Raises `ValueError` if the text is damaged, too long or from a newer version, or had another policy. With
        `adopt`, a run of another policy keeps its attempts, age and key, and this policy decides from there.
        """
        shared = _objects(budget, breaker, pacer)
        reading = ambient.now() if now is None else now
        resumed = _core.Run.resume(self._core, shared, _document(text), bool(adopt), reading, ambient.skipped())
        return Run(*resumed, now)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Policy):
            return NotImplemented
        return self._core.fingerprint() == other._core.fingerprint()

    def __hash__(self) -> int:
        return hash(self._core.fingerprint())

    def __repr__(self) -> str:
        return f"Policy.from_json({self.to_json()!r})"

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return type(self).from_json, (self.to_json(),)


def _objects(budget: Budget | None, breaker: Breaker | None, pacer: Pacer | None) -> _core.Objects | None:
    if budget is None and breaker is None and pacer is None:
        return None
    objects = Objects(budget, breaker, pacer)
    if objects.fleets:
        fix = "a run does no I/O, so it cannot reach one; use retry, attempts or an HTTP adapter"
        raise PolicyError(f"fleet cannot be used by a run's budget, breaker or pacer: {fix}", "fleet")
    return objects.core


def _document(text: str | bytes) -> str:
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(f"the document must be its JSON text, as str or bytes (got {type(text).__name__})")
    return text if isinstance(text, str) else text.decode()
