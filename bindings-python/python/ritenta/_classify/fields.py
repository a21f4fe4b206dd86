"""Pulls the fields out of one exception, for the core to judge. No client library is imported."""

from __future__ import annotations

import errno
import json
import opcode
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import TracebackType
from typing import Any, TypeVar

from ritenta import _core
from ritenta._classify import notes
from ritenta._errors import StreamError

T = TypeVar("T")

_STATUS_FIELDS = ("status_code", "status", "http_status", "code")
_MESSAGE_LIMIT = 1024

_EARLIER_REQUESTS: dict[tuple[str, str], Callable[[dict[str, Any], BaseException], object]] = {
    ("requests", "resolve_redirects"): lambda local, _: local.get("url"),
    ("urllib", "http_error_302"): lambda local, _: local.get("newurl"),
    ("httpx", "_send_handling_redirects"): lambda local, _: local.get("history"),
    ("httpx2", "_send_handling_redirects"): lambda local, _: local.get("history"),
    ("aiohttp", "_request"): lambda local, _: local.get("history"),
    ("urllib3", "urlopen"): lambda local, _: getattr(local.get("retries"), "history", None),
    ("botocore", "_send_request"): lambda local, _: local.get("attempts", 1) > 1,
    ("stripe", "_request_with_retries_internal"): lambda local, _: local.get("num_retries"),
    ("stripe", "_request_with_retries_internal_async"): lambda local, _: local.get("num_retries"),
    # Stripe's SDK keeps no count of the tries that came before a reply.
    ("stripe", "handle_error_response"): lambda *_: True,
    ("google", "retry_target"): lambda local, _: len(local.get("error_list", ())) > 1,
    ("tenacity", "__call__"): lambda local, _: getattr(local.get("retry_state"), "attempt_number", 1) > 1,
    ("pymongo", "run"): lambda local, error: getattr(local.get("self"), "_last_error", None) not in (None, error),
    # The count includes the last failure if redis-py would retry that too.
    ("redis", "call_with_retry"): lambda local, error: (
        local.get("failures", 0) > isinstance(error, getattr(local.get("self"), "_supported_errors", ()))
    ),
}
"""The functions in which libraries follow a redirect or try again, and how their variables show that they have."""

_KEYED_TRIES = {"stripe"}
"""The libraries that send all of their tries under one idempotency key."""

_CONNECTING = {("redis", "get_connection")}
"""The functions below which no try can have sent a command."""

_FUNCTION_NAMES = {name for _, name in (*_EARLIER_REQUESTS, *_CONNECTING)}


def once_per_type(function: Callable[[type], T]) -> Callable[[type], T]:
    return lru_cache(512)(function)


@once_per_type
def family_of(kind: type) -> _core.Family:
    return _core.Family([(str(each.__module__), each.__name__) for each in kind.__mro__])


def describe(error: Any, family: _core.Family, diagnosis: _core.Diagnosis) -> tuple[int | None, list[notes.Note]]:
    """Adds all that one error shows to a diagnosis. Gives its HTTP status, and the notes that it carries."""
    status = reply = None
    steps = _steps(error)
    is_bare = family.is_builtin and not error.__dict__
    found = [] if is_bare else notes.found_on(error)
    for note in found:
        # An inner run knew that the call may have taken effect, even if the error says "refused".
        if note["report"]["reason"] == "unsafe" and note["report"]["may_have_taken_effect"]:
            diagnosis.add_doubt()
    try:
        if not is_bare:
            status, reply = _reply_in(error, family)
        if reply is not None:
            diagnosis.add_reply(reply)
            diagnosis.add_method(_method_in(error))
        else:
            code = message = ""
            if (protocol := family.protocol) is not None:
                code, message = str(_CODES.get(protocol, _number_in)(error) or ""), str(error)[:_MESSAGE_LIMIT]
            raised_in = steps[-1].tb_frame.f_code.co_name if steps and protocol else ""
            diagnosis.add_error(family, code, message, raised_in, _wait_in(error))
        if (package := _package_that_tried_before(error, steps)) in _KEYED_TRIES:
            diagnosis.add_keyed_try()
        elif package or (not is_bare and _fields_show_a_request(error)):
            diagnosis.add_doubt()
    except Exception:
        # A field that raises tells nothing, and must not take the place of the caller's error.
        diagnosis.add_error(family, "", "", "", None)
    return status, found


def encoded(text: object) -> bytes:
    return bytes(text) if isinstance(text, bytes | bytearray | memoryview) else str(text).encode(errors="replace")


def read_head(status: int, headers: Any) -> _core.Reply:
    reply = _core.Reply(status)
    for name, value in headers.items() if hasattr(headers, "items") else headers:
        reply.header(encoded(name), encoded(value))
    return reply


def _steps(error: BaseException) -> list[TracebackType]:
    """From the frame that caught the error to the one that raised it."""
    steps, step = [], error.__traceback__
    while step is not None:
        steps.append(step)
        step = step.tb_next
    return steps


def replaces(error: BaseException, handled: BaseException) -> bool:
    """Whether the function that caught `handled` raised `error` with a `raise` statement of its own."""
    steps, caught = _steps(error), handled.__traceback__
    if not steps or caught is None or steps[-1].tb_frame is not caught.tb_frame:
        return False
    return steps[-1].tb_frame.f_code.co_code[steps[-1].tb_lasti] == opcode.opmap["RAISE_VARARGS"]


def _fields_show_a_request(error: BaseException) -> bool:
    """Whether the library sent another request before the one that failed."""
    response = getattr(error, "response", error)
    if getattr(response, "history", None):
        return True
    if isinstance(response, dict) and response.get("ResponseMetadata", {}).get("RetryAttempts"):
        return True
    # The SDKs of OpenAI and Anthropic, and others from the same generator, number their tries.
    return bool(getattr(vars(error).get("request"), "headers", {}).get("x-stainless-retry-count", "0") != "0")


def _package_that_tried_before(error: BaseException, steps: list[TracebackType]) -> str | None:
    """The same for the libraries in which only the stack frames show it."""
    for step in steps:
        frame = step.tb_frame
        if frame.f_code.co_name not in _FUNCTION_NAMES:
            continue
        function = (frame.f_globals.get("__name__", "").partition(".")[0], frame.f_code.co_name)
        if function in _CONNECTING:
            break
        if (shows := _EARLIER_REQUESTS.get(function)) and shows(frame.f_locals, error):
            return function[0]  # type: ignore[no-any-return]
    return None


def _reply_in(error: BaseException, family: _core.Family) -> tuple[int | None, _core.Finding | None]:
    """The HTTP status that an error stands for, and what the server's reply shows."""
    if family.invents_status or family_of(type(error.__cause__)).invents_status:
        return None, None
    if isinstance(error, StreamError) and error.body is not None:
        return None, _core.Finding.reported(json.dumps(error.body, default=str).encode())
    response = getattr(error, "response", None)
    if isinstance(response, dict) and ("ResponseMetadata" in response or "Error" in response):
        return _botocore_reply(response)
    if family.protocol == "grpc" and _status_in(response) is None and (found := _grpc_reply(error, response)):
        return None, found
    status = _status_in(error) or _status_in(response)
    # An error inside a stream has a body, and a good status or none.
    if (status or 0) < 400 and not isinstance(getattr(error, "body", None), dict):
        return status, None

    # An error that has a status, but no headers or body, takes them from a cause that has the same status.
    cause = error.__cause__
    is_bare = response is None and not any(getattr(error, name, None) for name in ("headers", "body", "details"))
    if is_bare and cause is not None and status == (_status_in(cause) or _status_in(getattr(cause, "response", None))):
        error, response = cause, getattr(cause, "response", None)

    holders = ((error, "litellm_response_headers"), (response, "headers"), (error, "headers"))
    headers = next(filter(None, (getattr(holder, field, None) for holder, field in holders)), None)
    reply = read_head(status if status and status >= 400 else 0, headers if hasattr(headers, "items") else ())
    if reply.wants_body():
        body = next((each for each in _bodies(error, response) if each and isinstance(each, bytes | str | dict)), b"")
        reply.body(_document(body) if isinstance(body, dict) else encoded(body))
        if body is getattr(error, "message", None):
            reply.kept_by_sdk()
    return status, reply.finding()


def _method_in(error: BaseException) -> str:
    """The method of the request that was answered. aiohttp keeps only `request_info`."""
    with suppress(AttributeError, RuntimeError):  # httpx raises for a response that has no request.
        return str((getattr(error, "request_info", None) or error.response.request).method)  # type: ignore[attr-defined]
    return ""


def _status_in(holder: object) -> int | None:
    for field in _STATUS_FIELDS:
        # Too many things are a `code`: it is a status only beside a response or headers.
        if field == "code" and not (hasattr(holder, "response") or hasattr(holder, "headers")):
            break
        status = getattr(holder, field, None)
        if isinstance(status, int) and 100 <= status <= 599:
            return int(status)
    return None


def _bodies(error: BaseException, response: object) -> Iterator[object]:
    # httpx and requests keep a body that was read in `_content`, and aiohttp in `_body`.
    yield from (getattr(response, field, None) for field in ("_content", "_body"))
    yield from (getattr(error, field, None) for field in ("body", "json_body", "details"))
    yield _unread_body(getattr(error, "fp", None))
    # LiteLLM keeps the body only in its message, and may keep no headers.
    yield getattr(error, "message", None)


def _unread_body(response: Any) -> bytes | None:
    """Looks at the start of a response of urllib, which is left for its owner to read."""
    if getattr(response, "fp", None) is None or not hasattr(response, "peek"):
        return None
    import selectors

    # urllib asks the server to close, so its socket is readable once the reply has come.
    with selectors.DefaultSelector() as selector:
        selector.register(response, selectors.EVENT_READ)
        return bytes(response.peek()) if selector.select(_core.BODY_TIMEOUT) else None


def _document(parsed: dict[object, object]) -> bytes:
    # OpenAI's SDK keeps only what was under "error".
    return json.dumps(parsed if "error" in parsed else {"error": parsed}, default=str).encode()


def _botocore_reply(response: dict[str, Any]) -> tuple[int, _core.Finding | None]:
    head, error = response.get("ResponseMetadata", {}), response.get("Error", {})
    status = head.get("HTTPStatusCode", 400)
    reply = read_head(status, head.get("HTTPHeaders", {}))
    reply.body(_document({"__type": error.get("Code"), "message": error.get("Message")}))
    return status, reply.finding()


def _grpc_reply(error: Any, response: object) -> _core.Finding | None:
    """google-api-core keeps gRPC's error as its response, and its own `code` is a status that no server sent."""
    code = error.grpc_status_code if hasattr(error, "grpc_status_code") else error.code()
    if code is None:
        return None
    trailers = dict(iter(getattr(response or error, "trailing_metadata", tuple)() or ()))
    return read_head(0, trailers).grpc_finding(code.value[0], trailers.get("grpc-status-details-bin", b""))


def _wait_in(error: BaseException) -> float | None:
    wait: Any = getattr(error, "retry_after", None)
    if hasattr(wait, "total_seconds"):
        wait = wait.total_seconds()
    return wait if type(wait) in (int, float) else None


def _number_in(error: Any) -> object:
    return getattr(error, "errno", None) or error.args[0]


def _errno_name(error: OSError) -> str | None:
    """The name of the error's number. Two subclasses of `OSError` count in numbers of their own."""
    if error.errno is None:
        return None
    socket, ssl = sys.modules.get("_socket"), sys.modules.get("_ssl")
    if socket and isinstance(error, socket.gaierror):
        names = (name for name, number in vars(socket).items() if name.startswith("EAI_") and number == error.errno)
        return next(names, None)
    return None if ssl and isinstance(error, ssl.SSLError) else errno.errorcode.get(error.errno)


_CODES: dict[str, Callable[[Any], object]] = {
    "system": _errno_name,
    "postgres": lambda error: getattr(error, "sqlstate", None) or getattr(error, "pgcode", None),
    "sqlite": lambda error: getattr(error, "sqlite_errorcode", None),
    "redis": lambda error: str(error).partition(" ")[0],
    "mongodb": lambda error: " ".join([*error._error_labels, str(getattr(error, "code", ""))]),
    "websocket": lambda error: int((error.rcvd or error.sent).code) if error.rcvd or error.sent else 1006,
    "smtp": lambda error: getattr(error, "smtp_code", None) or min(code for code, _ in error.recipients.values()),
}
"""Where the exceptions of each protocol keep their code. The others have it as a number."""
