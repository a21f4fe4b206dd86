"""Pulls the fields out of exceptions and replies, for the core to judge. No client library is imported."""

from __future__ import annotations

import errno
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from ritenta import _core
from ritenta._classify import notes
from ritenta._policy_options import Domain, Kind
from ritenta._records import Failure

Headers: TypeAlias = Mapping[str, str] | Mapping[bytes, bytes] | Iterable[tuple[str | bytes, str | bytes]]

_NOTHING = _core.Diagnosis()
_STATUS_FIELDS = ("status_code", "status", "code")
_MESSAGE_LIMIT = 1024
_TYPES_KEPT = 512

_families: dict[type, _core.Family] = {}


class Findings(NamedTuple):
    """All that a driver needs to know of a failure."""

    finding: _core.Finding
    status: int | None = None
    """The HTTP status, for events."""
    layers: tuple[int, ...] = ()
    """The inner runs that have given up on the failure."""


def transient(error: BaseException) -> bool:
    """Whether the error, or one of its causes, shows a failure that is known to pass. Give it as `on`."""
    return examine(error).finding.is_transient()


def classify_error(error: BaseException) -> Failure | None:
    """The failure that an error and its causes show, or `None` if nothing in them is recognised."""
    return _failure_of(examine(error).finding)


def classify_reply(status: int, headers: Headers | None = None, body: str | bytes | None = None) -> Failure | None:
    """The failure that an HTTP reply is, or `None` for a status below 400."""
    if isinstance(status, bool) or not isinstance(status, int) or not 0 <= status <= 999:
        raise ValueError(f"status must be a whole number from 0 to 999 (got {status!r:.40})")
    reply = read_head(status, () if headers is None else headers)
    if body is not None:
        reply.body(_encoded(body))
    return _failure_of(reply.finding())


def classify_code(domain: Domain, code: str | int) -> Kind | None:
    """What an error code means, or `None` if the domain's table does not have it."""
    return _core.classify_code(domain, str(int(code)) if isinstance(code, int) else code)


def _failure_of(finding: _core.Finding | None) -> Failure | None:
    found = finding.classification() if finding else None
    return Failure(found[0], retry_after=found[1]) if found else None


def read_head(status: int, headers: Any) -> _core.Reply:
    reply = _core.Reply(status)
    for name, value in headers.items() if hasattr(headers, "items") else headers:
        reply.header(_encoded(name), _encoded(value))
    return reply


def _encoded(text: object) -> bytes:
    return bytes(text) if isinstance(text, bytes | bytearray | memoryview) else str(text).encode(errors="replace")


def examine(error: BaseException, outer: BaseException | None = None) -> Findings:
    """Walks the chain of causes. `outer` was being handled when the attempt began, so it is no cause."""
    diagnosis, status, layers, unsafe = _NOTHING, None, set[int](), False
    for link in _chain(error, outer):
        for (reason, *_), noted in notes.found_on(link):
            layers.update(noted)
            unsafe = unsafe or reason == "unsafe"
        try:
            found, reply = _reply_in(link)
            status = status or found
            diagnosis = diagnosis.with_reply(reply) if reply else _add_error(diagnosis, link)
        except Exception:
            # A field that raises tells nothing, and must not take the place of the caller's error.
            diagnosis = diagnosis.with_error(_family(type(link)), "", "", "", None)
    # An inner run knew that the call may have taken effect, even if the error says "refused".
    finding = diagnosis.finding()
    return Findings(finding.with_doubt() if unsafe else finding, status, tuple(layers))


def _chain(error: BaseException, outer: BaseException | None) -> list[BaseException]:
    chain = [error]
    for link in chain:
        # httpcore raises `from None`, so a suppressed context counts too. Of a group, only a sole member does.
        members: Any = link.exceptions if type(link).__name__ == "ExceptionGroup" else ()  # type: ignore[attr-defined]
        context = None if link.__context__ is outer else link.__context__
        for cause in (members[0] if len(members) == 1 else None, link.__cause__, context):
            if cause is not None and len(chain) < _core.MAX_CAUSES and all(cause is not seen for seen in chain):
                chain.append(cause)
    return chain


def _family(kind: type) -> _core.Family:
    if (family := _families.get(kind)) is not None:
        return family
    if len(_families) >= _TYPES_KEPT:
        _families.clear()
    family = _families[kind] = _core.Family([(str(each.__module__), each.__name__) for each in kind.__mro__])
    return family


def _status_in(holder: object) -> int | None:
    for field in _STATUS_FIELDS:
        # Too many things are a `code`: it is a status only beside a response or headers.
        if field == "code" and not (hasattr(holder, "response") or hasattr(holder, "headers")):
            break
        status = getattr(holder, field, None)
        if isinstance(status, int) and 100 <= status <= 599:
            return int(status)
    return None


def _reply_in(error: BaseException) -> tuple[int | None, _core.Finding | None]:
    """Reads the HTTP reply that an error stands for. Only what is already in memory is read."""
    if any(_family(type(each)).invents_status for each in (error, error.__cause__)):
        return None, None
    response = getattr(error, "response", None)
    status = _status_in(error) or _status_in(response)
    parsed = getattr(error, "body", None)
    # An error inside a stream has a body and no status.
    if status is None and not isinstance(parsed, dict):
        return None, None

    headers = getattr(response, "headers", None) or getattr(error, "headers", None)
    reply = read_head(status or 0, headers if hasattr(headers, "items") else ())
    if reply.wants_body():
        # httpx and requests keep a body that was read in `_content`, and aiohttp in `_body`.
        bodies = (getattr(response, "_content", None), getattr(response, "_body", None), parsed)
        for body in (*bodies, getattr(error, "details", None)):
            if body and isinstance(body, bytes | str | dict):
                reply.body(_document(body) if isinstance(body, dict) else _encoded(body))
                break
    return status, reply.finding()


def _document(parsed: dict[object, object]) -> bytes:
    # OpenAI's SDK keeps only what was under "error".
    return json.dumps(parsed if "error" in parsed else {"error": parsed}, default=str).encode()


def _add_error(diagnosis: _core.Diagnosis, error: BaseException) -> _core.Diagnosis:
    family = _family(type(error))
    code = message = raised_in = ""
    if family.domain is not None:
        code = str(_code_in(error, family.domain) or "")
        message = str(error)[:_MESSAGE_LIMIT].encode(errors="replace").decode()
        traceback = error.__traceback__
        while traceback is not None:
            raised_in, traceback = traceback.tb_frame.f_code.co_name, traceback.tb_next
    wait = getattr(error, "retry_after", None)
    if hasattr(wait, "total_seconds"):
        wait = wait.total_seconds()  # type: ignore[union-attr]
    return diagnosis.with_error(family, code, message, raised_in, wait if type(wait) in (int, float) else None)


def _code_in(error: Any, domain: Domain) -> object:
    if domain == "system":
        return _errno_name(error)
    if domain == "postgres":
        return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    if domain == "sqlite":
        return getattr(error, "sqlite_errorcode", None)
    if domain == "grpc":
        return error.code().name
    return getattr(error, "errno", None) or error.args[0]


def _errno_name(error: OSError) -> str | None:
    """The name of the error's number. Two subclasses of `OSError` count in numbers of their own."""
    socket, ssl = sys.modules.get("_socket"), sys.modules.get("_ssl")
    if socket and isinstance(error, socket.gaierror):
        names = (name for name, number in vars(socket).items() if name.startswith("EAI_") and number == error.errno)
        return next(names, None)
    return None if ssl and isinstance(error, ssl.SSLError) else errno.errorcode.get(error.errno or 0)
