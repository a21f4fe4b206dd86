"""What the ASGI and WSGI middlewares share: a request's fingerprints, and the replies that are not the app's."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ritenta import _core
from ritenta._telemetry.log import default_logger
from ritenta.idempotency._errors import LeaseLost, Refusal, ResultNotStored, StoreUnavailable
from ritenta.idempotency._table import Stored


class Request(NamedTuple):
    method: str
    target: bytes
    """The path and the query, as they were sent."""
    content_type: bytes
    body: bytes

    def fingerprints(self) -> Iterator[bytes]:
        """The first is the one to store. A record with any of the others is of the same request."""
        form = _core.Receiver.form_without_boundary(self.content_type, self.body)
        for body in [self.body] if form is None else [form, self.body]:
            for line in _core.Receiver.request_lines(self.method, self.target):
                yield hashlib.sha256(line + body).digest()


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


def stored_from(status: int, headers: Iterable[tuple[str, str]], body: bytes | None) -> Stored:
    """`body` is `None` if it broke."""
    kept = [(name.lower(), value) for name, value in headers if _core.is_replayed_header(name)]
    head = json.dumps({"status": status, "headers": kept}, separators=(",", ":"))
    return Stored(head, body if body is not None and len(body) <= _core.Receiver.MAX_RESULT else None)


def replay(stored: Stored) -> Reply:
    if stored.head is None or stored.result is None:
        return refusal(ResultNotStored())
    head = json.loads(stored.head)
    headers = [(name, value) for name, value in head["headers"]]
    return _reply(head["status"], [*headers, ("idempotent-replayed", "true")], stored.result)


def refusal(error: Refusal) -> Reply:
    if isinstance(error, StoreUnavailable | LeaseLost):
        # The client is told only to come back, so this is where the operator learns why.
        fields = {"event": "store-error", "code": error._code, "error_type": type(error.__cause__ or error).__name__}
        line = " ".join(f"{field}={value}" for field, value in fields.items())
        default_logger.error(f"ritenta {line}", extra={"ritenta": fields})
    return problem(error._code, getattr(error, "retry_after", None))


def problem(code: str, retry_after: float | None = None) -> Reply:
    status, title = _core.refusal(code)
    headers = [("content-type", "application/problem+json")]
    if retry_after is not None:
        headers.append(("retry-after", str(_core.retry_after_seconds(retry_after))))
    return _reply(status, headers, json.dumps({"title": title, "status": status, "code": code}).encode())


def _reply(status: int, headers: list[tuple[str, str]], body: bytes) -> Reply:
    return Reply(status, headers if status in (204, 304) else [*headers, ("content-length", str(len(body)))], body)
