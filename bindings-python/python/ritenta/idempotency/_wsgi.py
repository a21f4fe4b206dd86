"""The WSGI middleware."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from http.client import responses
from typing import Any, TypeAlias
from urllib.parse import quote

from ritenta import _core
from ritenta._errors import refuse
from ritenta._policy_options import Duration
from ritenta.idempotency import _http, _routes
from ritenta.idempotency._claim import ActiveClaim, Request, take, terms_of
from ritenta.idempotency._errors import LeaseLost, Refusal
from ritenta.idempotency._guarded import Guarded
from ritenta.idempotency._results import Reply, Stored, stored_reply
from ritenta.idempotency._store import Store, backend_of

Environ: TypeAlias = dict[str, Any]
StartResponse: TypeAlias = Callable[..., Any]
App: TypeAlias = Callable[[Environ, Any], Iterable[bytes]]

_RAISED = "ritenta.raised"


class WsgiIdempotencyMiddleware:
    """Runs each request once for its `Idempotency-Key`, and answers repeats with the stored reply.

    `scope` gets the WSGI environ and says whose key it is, such as the user's id. If it gives `None`, a request
    with a key is refused, and one with no key passes untouched, as GET, HEAD and OPTIONS always do. `paths` guards
    only those paths and what lies under them. The app finds its `Claim` at `request.environ["ritenta.claim"]`, in
    Flask and in Django. The terms are those of `once`.
    """

    def __init__(
        self,
        app: App,
        *,
        store: Store,
        scope: Callable[[Environ], str | None],
        paths: Iterable[str] | None = None,
        lease: Duration | None = None,
        retention: Duration | None = None,
        renew_for: Duration | None = None,
        at_most_once: bool = True,
    ) -> None:
        if not callable(scope):
            raise refuse("scope", "must be a function that says whose request it is", scope)
        self._app, self._backend, self._scope_of = app, backend_of(store), scope
        self._guarded = Guarded(paths, lambda: _routes.of_wsgi(app))
        self._terms = terms_of(lease, retention, renew_for, at_most_once)
        _hear_of_exceptions()

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        method, given = environ["REQUEST_METHOD"], environ.get("HTTP_IDEMPOTENCY_KEY")
        if not self._guarded.includes(method, _text(environ, "SCRIPT_NAME"), _text(environ, "PATH_INFO")):
            return self._app(environ, start_response)
        if (owner := self._scope_of(environ)) is None:
            return self._app(environ, start_response) if given is None else _send(start_response, _http.missing_scope())
        if given is None:
            return _send(start_response, _http.problem("idempotency_key_missing"))
        if (key := _core.parse_key(given.encode("latin-1"))) is None:
            return _send(start_response, _http.problem("idempotency_key_invalid"))
        if (body := _read_body(environ)) is None:
            return _send(start_response, _http.problem("request_too_large"))

        content_type = environ.get("CONTENT_TYPE", "").encode("latin-1")
        try:
            claim = take(
                self._backend, Request(owner, key, self._terms, body, (method, _target(environ), content_type))
            )
        except Refusal as error:
            return _send(start_response, _http.refusal(error))
        if isinstance(claim, Stored):
            return _send(start_response, _http.replay(claim))

        environ.update({"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body)), "ritenta.claim": claim})
        reply = _HeldReply()
        try:
            reply.record(self._app, environ, claim)
        except LeaseLost as lost:
            reply.close()
            return _send(start_response, _http.refusal(lost))
        except BaseException:
            reply.close()
            raise
        start_response(reply.status, reply.headers)
        return reply


class _HeldReply:
    """The app's reply, held back until its record is committed. The server closes it, which closes the app's."""

    def __init__(self) -> None:
        self.status = ""
        self.headers: list[tuple[str, str]] = []
        self._body = bytearray()
        self._source: Iterable[bytes] = ()
        self._rest: Iterator[bytes] = iter(())
        self._broke: Exception | None = None

    def record(self, app: App, environ: Environ, claim: ActiveClaim) -> None:
        try:
            self._source = app(environ, self._start)
            is_whole = self._read()
            if not self.status:
                raise RuntimeError("the app returned without a reply")
        except BaseException as error:
            claim._fail(error)
            raise
        status = int(self.status[:3])
        if status == 500 and (raised := environ.get(_RAISED)) is not None:
            claim._fail(raised)
        else:
            stored = stored_reply(status, self.headers, bytes(self._body) if is_whole else None)
            claim._finish(stored, status, work_has_ended=is_whole)

    def _start(self, status: str, headers: list[tuple[str, str]], _exc_info: object = None) -> Callable[[bytes], None]:
        self.status, self.headers = status, headers
        return self._body.extend

    def _read(self) -> bool:
        """Reads as much as can be stored, and says whether that is all."""
        try:
            self._rest = iter(self._source)
            for piece in self._rest:
                self._body += piece
                if len(self._body) > _core.Receiver.MAX_RESULT:
                    return False
        except Exception as error:
            if not self.status:
                raise
            # The view has returned, and a body that breaks does not undo its work.
            self._broke = error
        return self._broke is None

    def __iter__(self) -> Iterator[bytes]:
        yield bytes(self._body)
        if self._broke is not None:
            raise self._broke
        yield from self._rest

    def close(self) -> None:
        if (close := getattr(self._source, "close", None)) is not None:
            close()


def _hear_of_exceptions() -> None:
    """Flask and Django answer a view's exception with a 500, and only a signal tells it from a 500 that is meant."""
    if (flask := sys.modules.get("flask")) is not None:
        flask.got_request_exception.connect(_raised_in_flask)
    if (signals := sys.modules.get("django.core.signals")) is not None:
        signals.got_request_exception.connect(_raised_in_django)


def _raised_in_flask(_app: object, exception: Exception, **_: object) -> None:
    _note(sys.modules["flask"].request.environ, exception)


def _raised_in_django(request: Any = None, **_: object) -> None:
    _note(getattr(request, "environ", {}), sys.exc_info()[1])


def _note(environ: Environ, error: BaseException | None) -> None:
    if "ritenta.claim" in environ:
        environ[_RAISED] = error


def _read_body(environ: Environ) -> bytes | None:
    """The body, or `None` if it is past the limit."""
    limit, stated = _core.Receiver.MAX_REQUEST, environ.get("CONTENT_LENGTH") or ""
    length = int(stated) if stated.isdecimal() else None
    if length is not None and length > limit:
        return None
    # Without a length, only a server that ends the stream by itself can be read from.
    wanted = length if length is not None else limit + 1 if environ.get("wsgi.input_terminated") else 0
    body = bytearray()
    while len(body) < wanted and (piece := environ["wsgi.input"].read(wanted - len(body))):
        body += piece
    if length is not None and len(body) < length:
        raise ConnectionError("the client left before it had sent the request")
    return bytes(body) if len(body) <= limit else None


def _text(environ: Environ, name: str) -> str:
    """WSGI gives a path's bytes as Latin-1, though some callers give text."""
    given: str = environ.get(name, "")
    try:
        return given.encode("latin-1").decode()
    except UnicodeError:
        return given


def _target(environ: Environ) -> bytes:
    sent: str = environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""
    decoded = (environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")).encode("latin-1")
    path = sent.partition("?")[0] if sent.startswith("/") else quote(decoded, safe="/:@!$&'()*+,;=")
    return f"{path}?{environ.get('QUERY_STRING', '')}".encode("latin-1")


def _send(start_response: StartResponse, reply: Reply) -> list[bytes]:
    start_response(f"{reply.status} {responses.get(reply.status, 'Unknown')}", reply.header_pairs)
    return [reply.body]
