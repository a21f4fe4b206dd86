"""The ASGI middleware."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, TypeAlias
from urllib.parse import quote

from ritenta import _core, _event_loop
from ritenta._errors import refuse
from ritenta._policy_options import Duration
from ritenta.idempotency import _http, _routes
from ritenta.idempotency._claim import ActiveClaim, Request, take_async, terms_of
from ritenta.idempotency._detached import HasLeft
from ritenta.idempotency._errors import LeaseLost, Refusal
from ritenta.idempotency._guarded import Guarded
from ritenta.idempotency._results import Reply, Stored, stored_reply
from ritenta.idempotency._store import Store, backend_of

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Message, Receive, Send], Awaitable[None]]


class IdempotencyMiddleware:
    """Runs each request once for its `Idempotency-Key`, and answers repeats with the stored reply.

    `scope` gets the ASGI scope and says whose key it is, such as the user's id. It may be async. If it
    gives `None`, a request with a key is refused, and one with no key passes untouched, as GET, HEAD and OPTIONS
    always do. `paths` guards only those paths and what lies under them. The app finds its `Claim` at
    `scope["state"]["claim"]`, which is `request.state.claim` in Starlette and FastAPI. The terms are those of `once`.
    """

    def __init__(
        self,
        app: App,
        *,
        store: Store,
        scope: Callable[[Any], str | Awaitable[str | None] | None],
        paths: Iterable[str] | None = None,
        lease: Duration | None = None,
        retention: Duration | None = None,
        renew_for: Duration | None = None,
        at_most_once: bool = True,
    ) -> None:
        if not callable(scope):
            raise refuse("scope", "must be a function that says whose request it is", scope)
        self._app = app
        self._backend = backend_of(store)
        self._scope_of = scope
        self._guarded = Guarded(paths, lambda: _routes.of_asgi(app))
        self._terms = terms_of(lease, retention, renew_for, at_most_once)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._guarded.includes(
            scope["method"], scope.get("root_path", ""), scope["path"]
        ):
            return await self._app(scope, receive, send)
        owner, given = self._scope_of(scope), _header(scope, b"idempotency-key")
        if inspect.isawaitable(owner):
            owner = await owner
        if owner is None:
            return await (_send(send, _http.missing_scope()) if given else self._app(scope, receive, send))
        if not given:
            return await _send(send, _http.problem("idempotency_key_missing"))
        if (key := _core.parse_key(b", ".join(given))) is None:
            return await _send(send, _http.problem("idempotency_key_invalid"))
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > _core.Receiver.MAX_REQUEST:
                return await _send(send, _http.problem("request_too_large"))
            if not message.get("more_body"):
                request = Request(owner, key, self._terms, bytes(body), _request_head(scope))
                return await self._serve(scope, request, receive, send)
        return None  # The client left before it had sent the request.

    async def _serve(self, scope: Message, request: Request, receive: Receive, send: Send) -> None:
        try:
            claim = await take_async(self._backend, request)
        except Refusal as error:
            return await _send(send, _http.refusal(error))
        if isinstance(claim, Stored):
            return await _send(send, _http.replay(claim))

        # A reply that bypasses `send` could not be stored.
        extensions = {name: on for name, on in (scope.get("extensions") or {}).items() if "response" not in name}
        scope["extensions"] = extensions
        # A server may give the requests of one connection the same `state`.
        scope["state"] = {**scope.get("state", {}), "claim": claim}
        return await claim._carry_out(
            lambda has_left: _Recorder(claim, request.body, receive, send, has_left).run(self._app, scope)
        )


class _Recorder:
    """Stands between the app and the server, and holds the reply back until its record is committed."""

    def __init__(self, claim: ActiveClaim, request: bytes, receive: Receive, send: Send, has_left: HasLeft) -> None:
        self._claim = claim
        self._request: bytes | None = request
        self._receive, self._send, self._has_left = receive, send, has_left
        self._start: Message | None = None
        self._body = bytearray()
        self._settled = _event_loop.library().Event()
        self._is_refused = self._is_complete = self._is_settling = False

    async def run(self, app: App, scope: Message) -> None:
        try:
            await app(scope, self.receive, self.send)
        except BaseException as error:
            if self._is_settling:
                raise
            if self._start is not None and not self._is_complete and isinstance(error, Exception):
                # The handler has returned, and a body that breaks does not undo its work.
                await self._settle()
            elif not await self._fail(error):
                return
            raise
        if self._start is None:
            await self._fail(RuntimeError("the app returned without a reply"))
        elif not self._is_settling:
            await self._settle()

    async def receive(self) -> Message:
        if self._request is not None:
            body, self._request = self._request, None
            return {"type": "http.request", "body": body, "more_body": False}
        # An app that heard of a client's leaving would drop its reply, and the retry would repeat the effect.
        await self._settled.wait()
        return {"type": "http.disconnect"} if self._has_left() else await self._receive()

    async def send(self, message: Message) -> None:
        if self._is_settling:
            if not self._is_refused:
                await self._pass_on(message)
        elif message["type"] == "http.response.start":
            self._start = {**message, "headers": list(message.get("headers", ()))}
        elif message["type"] == "http.response.body" and self._start is not None:
            self._body += message.get("body", b"")
            self._is_complete = not message.get("more_body")
            # A framework answers an exception with a 500 and then raises it, so a 500 waits for the app's end.
            is_final = self._is_complete and self._start["status"] != 500
            if is_final or (not self._is_complete and len(self._body) > _core.Receiver.MAX_RESULT):
                await self._settle()

    async def _settle(self) -> None:
        assert self._start is not None
        self._is_settling = True
        status, claim = self._start["status"], self._claim
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in self._start["headers"]]
        stored = stored_reply(status, headers, bytes(self._body) if self._is_complete else None)
        try:
            await claim._in_thread(lambda: claim._finish(stored, status, work_has_ended=self._is_complete))
            await self._flush()
        except LeaseLost as lost:
            self._is_refused = True
            await _send(self._pass_on, _http.refusal(lost))
        finally:
            self._settled.set()

    async def _fail(self, error: BaseException) -> bool:
        """Says whether the error is still the server's to handle."""
        try:
            await self._claim._fail_async(error, self._has_left)
        except LeaseLost as lost:
            await _send(self._pass_on, _http.refusal(lost))
            return False
        if isinstance(error, Exception) and self._is_complete:
            await self._flush()
        return True

    async def _flush(self) -> None:
        assert self._start is not None
        await self._pass_on(self._start)
        await self._pass_on(
            {"type": "http.response.body", "body": bytes(self._body), "more_body": not self._is_complete}
        )

    async def _pass_on(self, message: Message) -> None:
        """Sends nothing for a request that was cancelled, since whatever cancelled it has answered it."""
        if not self._has_left():
            await self._send(message)


def _header(scope: Message, wanted: bytes) -> list[bytes]:
    return [value for name, value in scope["headers"] if name.lower() == wanted]


def _request_head(scope: Message) -> tuple[str, bytes, bytes]:
    path = (scope.get("raw_path") or quote(scope["path"]).encode()).partition(b"?")[0]
    target = path + b"?" + scope.get("query_string", b"")
    return scope["method"], target, b"".join(_header(scope, b"content-type"))


async def _send(send: Send, reply: Reply) -> None:
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.header_pairs]
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body})
