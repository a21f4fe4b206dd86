"""The report that a run leaves on its last error or response.

A note is a dictionary of plain values in the object's `__dict__`. Built-in exceptions take no weak reference, and this
way a noted error can be unpickled where Ritenta is not installed.
"""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, TypedDict

from ritenta import _core
from ritenta._records import Report, TargetFailure

Hazard: TypeAlias = Literal["doubt", "key"]
"""Why a call must not be made again. With "key", it is only because a key that was generated for it could not be sent
again with certainty."""

_FIELD = "_ritenta_note"


class Note(TypedDict):
    report: dict[str, Any]
    layers: tuple[int, ...]
    """The runs that have given up on this failure."""
    hazard: Hazard | None
    """Set if the whole call could repeat an effect, were it made again by a caller who kept none of its keys."""
    was_seen: bool
    """Whether it ran in the scope of an outer attempt, which then knows all about it."""


def leave(holder: object, report: Report, layers: tuple[int, ...], hazard: Hazard | None, *, was_seen: bool) -> None:
    fields = getattr(holder, "__dict__", None)
    if isinstance(fields, dict):
        plain = vars(report) | {"failures": tuple(map(tuple, report.failures))}
        fields[_FIELD] = Note(report=plain, layers=layers, hazard=hazard, was_seen=was_seen)


def report_in(note: Note) -> Report:
    fields = note["report"].copy()
    fields["failures"] = tuple(TargetFailure(*failure) for failure in fields["failures"])
    return Report(**fields)


def found_on(holder: object) -> list[Note]:
    """The notes of an object, and of the response that it was raised for. aiohttp keeps only `request_info`."""
    fields: Any = getattr(holder, "__dict__", None)
    if not fields or not isinstance(fields, dict):
        return []
    inner = (getattr(each, "__dict__", None) for each in (holder, fields.get("response"), fields.get("request_info")))
    return [each[_FIELD] for each in inner if isinstance(each, dict) and _FIELD in each]


def nearest(outcome: object) -> Note | None:
    """The note on an error or a response, or else on the first of its causes that has one."""
    for _ in range(_core.MAX_CAUSES):
        for note in found_on(outcome):
            return note
        if not isinstance(outcome, BaseException):
            break
        outcome = outcome.__cause__
    return None


def report_of(outcome: object) -> Report | None:
    """The report of the run that raised this error, or that an HTTP adapter made for this response.

    An error that was raised from such an error, or for such a response, gives the same report.
    """
    note = nearest(outcome)
    return None if note is None else report_in(note)
