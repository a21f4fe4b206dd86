"""The plain values that Ritenta takes and gives. Times are in seconds."""

from __future__ import annotations

from ritenta import _core
from ritenta._errors import refuse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypeAlias

    from ritenta._policy_options import Duration, Kind, Reason, WaitSource


class Record:
    """An immutable value whose fields are its annotations. Importing `dataclasses` would cost more than the package."""

    def __init__(self, *values: object) -> None:
        vars(self).update(zip(type(self).__annotations__, values, strict=True))

    if not TYPE_CHECKING:  # A type checker would take these to allow any attribute.

        def __setattr__(self, name: str, value: object) -> None:
            raise AttributeError(f"a {type(self).__name__} cannot be changed")

        def __delattr__(self, name: str) -> None:
            raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        # An error's message may hold a secret, and events end up in logs.
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if name != "error")
        return f"{type(self).__name__}({', '.join(shown)})"


class Failure(Record):
    """A failed attempt, as `Run.record` takes it and an `on` predicate may return it."""

    kind: Kind | None
    """Left out by a predicate, it comes from the error, as a kind that is retried."""
    retry_after: float | None
    """The wait that the server asked for."""
    class_: str | None
    """One of the policy's classes."""

    def __init__(
        self, kind: Kind | None = None, *, retry_after: Duration | None = None, class_: str | None = None
    ) -> None:
        if kind is not None:
            _core.Diagnosis.check_kind(kind)
        if not isinstance(class_, str | None):
            raise refuse("class_", "must be the name of one of the policy's classes", class_)
        # A server may ask for more than the 100 years that a setting takes.
        if retry_after is not None and not (type(retry_after) in (int, float) and retry_after >= 0):  # type: ignore[operator]
            retry_after = _core.duration("retry_after", retry_after)
        vars(self).update(kind=kind, retry_after=retry_after, class_=class_)


class Report(Record):
    """How a run ended, or where it stands."""

    reason: Reason | None
    """Why it stopped, if it did."""
    kind: Kind | None
    """The kind of its last failure."""
    attempts: int
    elapsed: float
    retry_after: float | None
    """When to come back, if the server or a shared object said."""


class Bounds(Record):
    """The extremes of a run in which every attempt fails. `None` means that the policy sets no bound."""

    attempts: int | None
    min_wait: float | None
    """The least that backoff waits in all."""
    max_wait: float | None
    """The most that backoff waits in all."""
    max_elapsed: float | None
    """The longest that the run can take."""


class RetryEvent(Record):
    """What a hook is told. A field that does not apply is `None`."""

    name: str
    run_id: str
    attempt: int
    """The number of the last attempt, or 0 if none was made."""
    elapsed: float
    kind: Kind | None
    error_type: str | None
    status: int | None
    error: Exception | None
    wait: float | None
    wait_source: WaitSource | None
    reason: Reason | None
    retry_after: float | None


class AttemptStep(Record):
    """Make the call, then record its outcome."""

    action: Literal["attempt"]
    number: int
    timeout: float | None


class WaitStep(Record):
    """Sleep, then ask again."""

    action: Literal["wait"]
    delay: float
    source: WaitSource


class StopStep(Record):
    """Give up."""

    action: Literal["stop"]
    reason: Reason
    retry_after: float | None


class DoneStep(Record):
    """The operation succeeded."""

    action: Literal["done"]


Step: TypeAlias = AttemptStep | WaitStep | StopStep | DoneStep
"""What a run says to do now. `action` tells which."""
