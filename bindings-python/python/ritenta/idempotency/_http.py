"""The replies of the ASGI and WSGI middlewares that are not the app's."""

import json

from ritenta import _core
from ritenta.idempotency._errors import LeaseLost, Refusal, ResultNotStored, StoreUnavailable, TableError
from ritenta.idempotency._log import log_error
from ritenta.idempotency._results import Reply, Stored


def replay(stored: Stored) -> Reply:
    if stored.result is None:
        return refusal(ResultNotStored())
    # A key that was resolved with a plain result has no head.
    head = json.loads(stored.head or '{"status": 200, "headers": [["content-type", "application/json"]]}')
    headers = [(name, value) for name, value in head["headers"]]
    return _reply(head["status"], [*headers, ("idempotent-replayed", "true")], stored.result)


def refusal(error: Refusal) -> Reply:
    if isinstance(error, StoreUnavailable | LeaseLost):
        # A driver's message may hold the connection string, so only the core's own is shown.
        cause = error.__cause__ or error
        detail = {"detail": str(cause)} if isinstance(cause, TableError) else {}
        log_error("store-error", code=error._code, error_type=type(cause).__name__, **detail)
    return problem(error._code, getattr(error, "retry_after", None))


def missing_scope() -> Reply:
    fix = (
        "scope gave None for a request with a key. Run authentication before this middleware, give each guest a "
        "scope such as a session id, or list the routes to guard in paths"
    )
    log_error("scope-missing", fix=fix)
    return problem("idempotency_scope_missing")


def problem(code: str, retry_after: float | None = None) -> Reply:
    status, title = _core.refusal(code)
    headers = [("content-type", "application/problem+json")]
    if retry_after is not None:
        headers.append(("retry-after", str(_core.retry_after_seconds(retry_after))))
    return _reply(status, headers, json.dumps({"title": title, "status": status, "code": code}).encode())


def _reply(status: int, headers: list[tuple[str, str]], body: bytes) -> Reply:
    return Reply(status, headers if status in (204, 304) else [*headers, ("content-length", str(len(body)))], body)
