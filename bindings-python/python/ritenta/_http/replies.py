"""What a route answers its own client once a run has stopped. The rules are in core/src/call/route.rs."""

from __future__ import annotations

import json
from typing import NamedTuple

from ritenta import _core
from ritenta._classify import notes, responses
from ritenta._classify.errors import examine


class Reply(NamedTuple):
    """Flask takes it as it is, and Starlette and FastAPI as `Response(*reply)`."""

    body: str
    status: int
    headers: dict[str, str]


def to_reply(outcome: object) -> Reply:
    """What a route answers once a run has stopped with this error or response.

    It is 429, 502, 503 or 504, with `Retry-After` where the time to come back is known, or 500 for a bug of the
    route's own. It says 429 or 503 only if the call was idempotent or certainly had no effect. Nothing of the
    upstream's body or of the error's message is in it.
    """
    finding, upstream = _examine(outcome)
    stop: dict[str, object] = {"upstream": upstream, "timedOut": _has_timed_out(outcome)}
    if (note := notes.nearest(outcome)) is not None:
        report = notes.report_in(note)
        stop |= {"reason": report.reason, "kind": report.kind, "limit": report.limit, "span": report.span}
        stop["retryAfter"] = None if report.retry_after is None else report.retry_after * 1000
        stop["forbidsRepeat"] = note["hazard"] is not None
    status, title, seconds = finding.answer(stop)
    headers = {"content-type": "application/problem+json"}
    if seconds is not None:
        headers["retry-after"] = str(seconds)
    return Reply(json.dumps({"status": status, "title": title}), status, headers)


def _examine(outcome: object) -> tuple[_core.Finding, int | None]:
    if isinstance(outcome, BaseException):
        return examine(outcome)[:2]
    if responses.is_response(type(outcome)):
        return responses.finding_of(outcome) or _core.Finding(), responses.status_of(outcome)
    raise TypeError(f"to_reply needs an error or an HTTP response (got {type(outcome).__name__})")


def _has_timed_out(outcome: object) -> bool:
    for _ in range(_core.MAX_CAUSES):
        if any("Timeout" in kind.__name__ for kind in type(outcome).__mro__):
            return True
        outcome = getattr(outcome, "__cause__", None)
    return False
