"""The report that a run leaves on its last error or response.

A note is a tuple of plain values in the object's `__dict__`. Built-in exceptions take no weak reference, and this
way a noted error can be unpickled where Ritenta is not installed.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from ritenta import _core
from ritenta._policy_options import Kind, Reason
from ritenta._records import Report, TargetFailure

Fields: TypeAlias = tuple[Reason | None, Kind | None, int, float, float | None, str | None, str | None, tuple[Any, ...]]
Note: TypeAlias = tuple[Fields, tuple[int, ...]]

_FIELD = "_ritenta"


def leave(holder: object, report: Fields, layers: tuple[int, ...]) -> None:
    """`layers` are the runs that have given up on this failure."""
    fields = getattr(holder, "__dict__", None)
    if isinstance(fields, dict):
        fields[_FIELD] = (report, layers)


def as_report(fields: Fields) -> Report:
    return Report(*fields[:7], *(tuple(map(TargetFailure._make, failures)) for failures in fields[7:]))


def found_on(holder: object) -> list[Note]:
    """The notes of an object, and of the response that it was raised for. aiohttp keeps only `request_info`."""
    fields: Any = getattr(holder, "__dict__", None)
    if not fields or not isinstance(fields, dict):
        return []
    inner = (getattr(each, "__dict__", None) for each in (holder, fields.get("response"), fields.get("request_info")))
    return [each[_FIELD] for each in inner if isinstance(each, dict) and _FIELD in each]


def report_of(outcome: object) -> Report | None:
    """The report of the run that raised this error, or that an HTTP adapter made for this response.

    An error that was raised from such an error, or for such a response, gives the same report.
    """
    for _ in range(_core.MAX_CAUSES):
        for report, _layers in found_on(outcome):
            return as_report(report)
        if not isinstance(outcome, BaseException):
            break
        outcome = outcome.__cause__
    return None
