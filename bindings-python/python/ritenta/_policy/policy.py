"""Policies, and runs for callers who write their own loop."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Literal

from ritenta import _core
from ritenta._clock import ambient
from ritenta._errors import PolicyError, refuse
from ritenta._policy_options import Duration, PolicyOptions
from ritenta._protection.shared import Breaker, Budget, Pacer, protection
from ritenta._records import AttemptStep, Bounds, DoneStep, Failure, Report, Step, StopStep, WaitStep

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Policy:
    """The rules of a run: how many attempts, how long between them and how long in all.

    A policy is immutable and always valid. Two are equal when they decide alike.
    """

    __module__ = "ritenta"  # For pickles.
    __slots__ = ("_core",)

    def __init__(self, **options: Unpack[PolicyOptions]) -> None:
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

    def to_json(self) -> str:
        """The options that were given, as a document that every language reads."""
        return self._core.to_json()

    def schedule(self, *, seed: int | None = None, limit: int | None = None) -> list[float]:
        """The waits of a run in which every attempt fails. A policy with more than 1,000 needs a `limit`."""
        if limit is not None and not _is_u64(limit):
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
        shared = protection(budget, breaker, pacer, ambient)
        core = _core.Run(self._core, shared, checked_seed(seed), checked_idempotent(idempotent) is not False)
        if now is not None:
            core.start_at(now)
        return Run(core, checked_key(idempotency_key), now)

    def resume(
        self,
        text: str | bytes,
        *,
        budget: Budget | None = None,
        breaker: Breaker | None = None,
        pacer: Pacer | None = None,
        now: float | None = None,
    ) -> Run:
        """Goes on from `Run.save`, in any process or language. The time away counts.

        Raises `ValueError` if the text is damaged, too long or from a newer version, or had another policy.
        """
        shared = protection(budget, breaker, pacer, ambient)
        reading = ambient.now() if now is None else now
        return Run(*_core.Run.resume(self._core, shared, _document(text), reading), now)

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


class Run:
    """One operation under a policy, from `Policy.start` or `Policy.resume`.

    Call `next`. On an attempt, make the call and `record` its outcome once. On a wait, sleep. Repeat until it
    stops or is done. `now` is a reading of one monotonic clock, in seconds. Give it always or never.
    """

    __slots__ = ("_core", "_given_now", "_key")

    def __init__(self, core: _core.Run, key: str | None, now: float | None) -> None:
        self._core = core
        self._key = key
        self._given_now = now

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt, and after `save` and `resume`."""
        if self._key is None:
            self._key = new_key()
        return self._key

    def next(self, now: float | None = None) -> Step:
        """Says what to do now. Asked again during an attempt, it gives that attempt again."""
        self._core.next(self._read(now))
        return self._step()

    def record(self, outcome: Literal["success", "cancelled"] | Failure, now: float | None = None) -> Step:
        """Records how the attempt ended, and says what follows. `"cancelled"` is accepted at any point."""
        if isinstance(outcome, Failure):
            self._core.fail_as(_core.Finding(), outcome.kind, outcome.retry_after, outcome.class_, self._read(now))
        elif outcome == "success":
            self._core.succeed(self._read(now))
        elif outcome == "cancelled":
            self._core.cancel(self._read(now))
        else:
            raise TypeError('the outcome must be "success", "cancelled" or a ritenta.Failure')
        return self._step()

    def report(self) -> Report:
        """The run's state at its last step."""
        return Report(*self._core.report())

    def save(self, now: float | None = None) -> str:
        """The run as a short JSON text for `Policy.resume`."""
        return self._core.save(self.idempotency_key, self._read(now))

    def _read(self, now: float | None) -> float:
        """A run on the caller's clock never reads ours: without a new reading, no time has passed."""
        if now is None:
            return ambient.now() if self._given_now is None else self._given_now
        if now >= 0:  # The core refuses any other.
            self._given_now = now
        return now

    def _step(self) -> Step:
        action, number, time, name = self._core.step()
        if action == "attempt":
            return AttemptStep(action, number, time)
        if action == "wait":
            return WaitStep(action, time, name)
        return StopStep(action, name, time) if action == "stop" else DoneStep(action)


def _document(text: str | bytes) -> str:
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(f"the document must be its JSON text, as str or bytes (got {type(text).__name__})")
    return text if isinstance(text, str) else text.decode()


def _is_u64(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**64


def checked_seed(seed: int | None) -> int | None:
    if seed is not None and not _is_u64(seed):
        raise refuse("seed", "must be a whole number from 0 to 2**64 - 1", seed)
    return seed


def checked_idempotent(idempotent: bool | None) -> bool | None:
    if not isinstance(idempotent, bool | None):
        raise refuse("idempotent", "must be True or False", idempotent)
    return idempotent


def checked_key(key: str | None) -> str | None:
    if key is None:
        return None
    if not isinstance(key, str):
        raise refuse("idempotency_key", "must be text", key)
    try:
        _core.check_key(key.encode(errors="surrogatepass"))
    except ValueError as error:
        raise PolicyError(str(error), "idempotency_key") from None
    return key


def new_key() -> str:
    return str(uuid.uuid4())
