"""A response that a function returns. It may be a failure, though nothing was raised."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ritenta import _core
from ritenta._classify.fields import once_per_type, read_head

_CLASSES = {
    ("httpx", "Response"),
    ("httpx2", "Response"),
    ("requests", "Response"),
    ("aiohttp", "ClientResponse"),
    ("urllib3", "BaseHTTPResponse"),
}


class FailedResponse(NamedTuple):
    finding: _core.Finding
    status: int
    is_unsafe: bool
    """Whether its request may have taken effect, and is not known to be idempotent."""
    close: Callable[[], object] | None
    """Frees its connection, if its body has not been read."""


@once_per_type
def is_response(kind: type) -> bool:
    return any((str(each.__module__).partition(".")[0], each.__name__) in _CLASSES for each in kind.__mro__)


def examine_response(result: Any, *, is_in_batch: bool) -> FailedResponse | None:
    """`None` for any other result, and for a response that is an answer, such as a 404."""
    if not is_response(type(result)) or (status := status_of(result)) < 400:
        return None
    fields, body = vars(result), _body_of(result)
    if (finding := finding_of(result)) is None:
        return None
    history = getattr(result, "history", None)
    finding = finding.with_doubt() if history else finding
    if (is_unsafe := finding.judge_returned(_method_of(history[0] if history else result), is_in_batch)) is None:
        return None
    is_async = hasattr(fields.get("stream"), "__aiter__") and not hasattr(fields.get("stream"), "__iter__")
    is_open = body is None and fields.get("raw", True) is not None
    return FailedResponse(
        finding, status, is_unsafe, (result.aclose if is_async else result.close) if is_open else None
    )


def finding_of(response: Any) -> _core.Finding | None:
    """What a response shows, with as much of its body as has been read."""
    reply = read_head(status_of(response), response.headers)
    reply.body(_body_of(response) or b"")
    return reply.finding()


def _body_of(response: Any) -> bytes | None:
    return next((each for name in ("_content", "_body") if isinstance(each := vars(response).get(name), bytes)), None)


def status_of(response: Any) -> int:
    status = getattr(response, "status_code", None) or getattr(response, "status", None)
    return status if isinstance(status, int) else 0


def _method_of(response: Any) -> str:
    # The property of httpx raises if the response has no request.
    request = vars(response).get("_request") or vars(response).get("request") or response
    return str(getattr(request, "method", None) or "")
