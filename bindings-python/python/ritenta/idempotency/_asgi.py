"""The ASGI middleware."""

import hashlib
import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, TypeAlias
from urllib.parse import quote

from ritenta import _core, _event_loop
from ritenta._errors import refuse
from ritenta._policy_options import Duration
from ritenta._telemetry.log import default_logger
from ritenta.idempotency._claim import Claim, checked_store
from ritenta.idempotency._errors import LeaseLost, Refusal, ResultNotStored, StoreUnavailable
from ritenta.idempotency._store import Store, Stored
from ritenta.idempotency._threads import in_thread

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Message, Receive, Send], Awaitable[None]]


class IdempotencyMiddleware:
    """Runs each request once for its `Idempotency-Key`, and answers repeats with the stored reply.

    `scope` gets the ASGI scope and says whose key it is, such as the user's id. It may be async. It returns
    `None` to let a request pass untouched, as GET, HEAD and OPTIONS always do. The app finds its `Claim` at
    `scope["state"]["claim"]`, which is `request.state.claim` in Starlette and FastAPI.
    """

    def __init__(
        self,
        app: App,
        *,
        store: Store,
        scope: Callable[[Any], str | Awaitable[str | None] | None],
        lease: Duration | None = None,
        retention: Duration | None = None,
    ) -> None:
        if not callable(scope):
            raise refuse("scope", "must be a function that says whose request it is", scope)
        self._app = app
        self._store = checked_store(store)
        self._scope_of = scope
        self._terms = _core.Terms({"lease": lease, "retention": retention})

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        owner = None if scope["type"] != "http" or _core.is_safe(scope["method"]) else self._scope_of(scope)
        if inspect.isawaitable(owner):
            owner = await owner
        if owner is None:
            return await self._app(scope, receive, send)

        given = [value for name, value in scope["headers"] if name.lower() == b"idempotency-key"]
        if not given:
            return await _answer(send, "idempotency_key_missing")
        if (key := _core.parse_key(b", ".join(given))) is None:
            return await _answer(send, "idempotency_key_invalid")
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > _core.Receiver.MAX_REQUEST:
                return await _answer(send, "request_too_large")
            if not message.get("more_body"):
                claim = Claim(self._store, self._terms, owner, key, _fingerprint(scope, body))
                return await self._serve(claim, scope, bytes(body), receive, send)
        return None  # The client left before it had sent the request.

    async def _serve(self, claim: Claim, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        try:
            if (stored := await claim._take_async()) is not None:
                return await _replay(send, stored)
        except Refusal as refusal:
            return await _refuse(send, refusal)

        # A reply that bypasses `send` could not be stored.
        extensions = {name: on for name, on in (scope.get("extensions") or {}).items() if "response" not in name}
        scope.setdefault("state", {})["claim"] = claim
        scope["extensions"] = extensions
        recorder = _Recorder(claim, body, receive, send)
        try:
            await self._app(scope, recorder.receive, recorder.send)
        except BaseException as error:
            if recorder.is_settled:
                raise
            await claim._release_after(error)
            if isinstance(error, StoreUnavailable):
                return await _refuse(send, error)
            if isinstance(error, Exception) and recorder.is_complete:
                await recorder.flush()
            raise
        return await recorder.settle(has_returned=True)


class _Recorder:
    """Stands between the app and the server, and holds the reply back until its record is committed."""

    def __init__(self, claim: Claim, request: bytes, receive: Receive, send: Send) -> None:
        self._claim = claim
        self._request: bytes | None = request
        self._receive, self._send = receive, send
        self._start: Message | None = None
        self._body = bytearray()
        self._settled = _event_loop.library().Event()
        self._is_refused = False
        self.is_complete = False
        self.is_settled = False

    async def receive(self) -> Message:
        if self._request is not None:
            body, self._request = self._request, None
            return {"type": "http.request", "body": body, "more_body": False}
        # An app that heard of a client's leaving would drop its reply, and the retry would repeat the effect.
        await self._settled.wait()
        return await self._receive()

    async def send(self, message: Message) -> None:
        if self.is_settled:
            if not self._is_refused:
                await self._send(message)
        elif message["type"] == "http.response.start":
            self._start = {**message, "headers": list(message.get("headers", ()))}
        elif message["type"] == "http.response.body" and self._start is not None:
            self._body += message.get("body", b"")
            self.is_complete = not message.get("more_body")
            # A framework answers an exception with a 500 and then raises it, so a 500 waits for the app's end.
            is_final = self.is_complete and self._start["status"] != 500
            if is_final or (not self.is_complete and len(self._body) > _core.Receiver.MAX_RESULT):
                await self.settle(has_returned=False)

    async def settle(self, *, has_returned: bool) -> None:
        if self.is_settled:
            return None
        self.is_settled = True
        try:
            if self._start is None or (has_returned and not self.is_complete):
                return await self._claim._release_after(None)
            if _core.releases_key(self._start["status"]):
                await self._claim._release_after(None)
            else:
                fits = len(self._body) <= _core.Receiver.MAX_RESULT
                stored = Stored(_head(self._start), bytes(self._body) if fits else None)
                await in_thread(lambda: self._claim._complete(stored, work_has_ended=self.is_complete))
            await self.flush()
        except LeaseLost as lost:
            self._is_refused = True
            await _refuse(self._send, lost)
        finally:
            self._settled.set()

    async def flush(self) -> None:
        assert self._start is not None
        await self._send(self._start)
        await self._send({"type": "http.response.body", "body": bytes(self._body), "more_body": not self.is_complete})


def _fingerprint(scope: Message, body: bytearray) -> bytes:
    path = (scope.get("raw_path") or quote(scope["path"]).encode()).partition(b"?")[0]
    query = scope.get("query_string")
    line = scope["method"].upper().encode() + b" " + path + (b"?" + query if query else b"")
    return hashlib.sha256(line + b"\n" + body).digest()


def _head(start: Message) -> str:
    headers = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in start["headers"]]
    kept = [header for header in headers if _core.is_replayed_header(header[0])]
    return json.dumps({"status": start["status"], "headers": kept}, separators=(",", ":"))


async def _replay(send: Send, stored: Stored) -> None:
    if stored.head is None or stored.result is None:
        raise ResultNotStored
    head = json.loads(stored.head)
    await _reply(send, head["status"], [*head["headers"], ("idempotent-replayed", "true")], stored.result)


async def _refuse(send: Send, refusal: Refusal) -> None:
    if isinstance(refusal, StoreUnavailable | LeaseLost):
        # The client is told only to come back, so this is where the operator learns why.
        fields = {
            "event": "store-error",
            "code": refusal._code,
            "error_type": type(refusal.__cause__ or refusal).__name__,
        }
        line = " ".join(f"{field}={value}" for field, value in fields.items())
        default_logger.error(f"ritenta {line}", extra={"ritenta": fields})
    await _answer(send, refusal._code, getattr(refusal, "retry_after", None))


async def _answer(send: Send, code: str, retry_after: float | None = None) -> None:
    status, title = _core.refusal(code)
    headers = [("content-type", "application/problem+json")]
    if retry_after is not None:
        headers.append(("retry-after", str(_core.retry_after_seconds(retry_after))))
    await _reply(send, status, headers, json.dumps({"title": title, "status": status, "code": code}).encode())


async def _reply(send: Send, status: int, headers: Iterable[tuple[str, str]], body: bytes) -> None:
    encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
    if status not in (204, 304):
        encoded.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": body})
