"""The plain values that Ritenta takes and gives. Times are in seconds.

Pickles name this module, so it stays where it is.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from ritenta import _core
from ritenta._errors import refuse
from ritenta._policy_options import Duration, Kind, Reason, WaitSource


@dataclass(frozen=True, init=False)
class Failure:
    """A failed attempt, as `Run.record` takes it and an `on` predicate may return it."""

    kind: Kind | None
    """Left out by a predicate, it comes from the error, as a kind that is retried."""
    retry_after: float | None
    """The wait that the server asked for."""
    class_: str | None
    """One of the policy's classes."""
    failover: bool | None = None
    """Whether this target cannot serve this request, though another may. Left out, it comes from the error."""

    def __init__(
        self,
        kind: Kind | None = None,
        *,
        retry_after: Duration | None = None,
        class_: str | None = None,
        failover: bool | None = None,
    ) -> None:
        if kind is not None:
            _core.check_kind(kind)
        if not isinstance(class_, str | None):
            raise refuse("class_", "must be the name of one of the policy's classes", class_)
        if not isinstance(failover, bool | None):
            raise refuse("failover", "must be True or False", failover)
        # A server may ask for more than the 100 years that a setting takes.
        if retry_after is not None and not (type(retry_after) in (int, float) and retry_after >= 0):  # type: ignore[operator]
            retry_after = _core.duration("retry_after", retry_after)
        vars(self).update(kind=kind, retry_after=retry_after, class_=class_, failover=failover)


class TargetFailure(NamedTuple):
    """The last failure of one target in a run."""

    target: str
    kind: Kind | None
    status: int | None
    error_type: str | None
    code: str | None = None


@dataclass(frozen=True)
class Report:
    """How a run ended, or where it stands."""

    reason: Reason | None
    """Why it stopped, if it did."""
    kind: Kind | None
    """The kind of its last failure. It is `unknown` if a call with a key, or not idempotent, stopped in doubt."""
    attempts: int
    elapsed: float
    retry_after: float | None
    """When to come back, if the server or a shared object said."""
    target: str | None = None
    """The name of the last attempt's target."""
    limit: str | None = None
    """The name of the pacer's limit that refused the run."""
    failures: tuple[TargetFailure, ...] = ()
    """The last failure of each target that was tried. If all were benched, it has the failures that benched them."""
    may_have_taken_effect: bool = False
    """Whether some attempt may have been carried out, and nothing has settled that since."""
    code: str | None = None
    """The service's or the system's short name for the last error, such as `API_KEY_INVALID` or `ECONNRESET`."""
    span: float | None = None
    """The length of the limit that `limit` names, which tells a spent day from a spent minute."""


@dataclass(frozen=True)
class Bounds:
    """The extremes of a run in which every attempt fails. `None` means that the policy sets no bound."""

    attempts: int | None
    min_wait: float | None
    """The least that backoff waits in all."""
    max_wait: float | None
    """The most that backoff waits in all."""
    max_elapsed: float | None
    """The longest that the run can take."""


@dataclass(frozen=True)
class RetryEvent:
    """What a hook is told. A field that does not apply is `None`."""

    name: str
    run_id: str
    attempt: int
    """The number of the last attempt, or 0 if none was made."""
    elapsed: float
    kind: Kind | None
    error_type: str | None
    status: int | None
    error: Exception | None = field(repr=False)
    """It is left out of the `repr`, since its message may hold a secret."""
    wait: float | None
    wait_source: WaitSource | None
    reason: Reason | None
    retry_after: float | None
    target: str | None = None
    """The name of the last attempt's target."""
    limit: str | None = None
    """The name of the pacer's limit that makes the run wait, or that refused it."""
    code: str | None = None
    """The service's or the system's short name for the error, such as `API_KEY_INVALID` or `ECONNRESET`."""
    span: float | None = None
    """The length of the limit that `limit` names, which tells a spent day from a spent minute."""
    index: int | None = None
    """In a batch, the item's position in its source, from 0."""


@dataclass(frozen=True)
class AttemptStep:
    """Make the call, then record its outcome."""

    action: Literal["attempt"]
    number: int
    timeout: float | None


@dataclass(frozen=True)
class WaitStep:
    """Sleep, then ask again."""

    action: Literal["wait"]
    delay: float
    source: WaitSource


@dataclass(frozen=True)
class StopStep:
    """Give up."""

    action: Literal["stop"]
    reason: Reason
    retry_after: float | None


@dataclass(frozen=True)
class DoneStep:
    """The operation succeeded."""

    action: Literal["done"]


Step: TypeAlias = AttemptStep | WaitStep | StopStep | DoneStep
"""What a run says to do now. `action` tells which."""
