"""Retries for a requests session."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3

from ritenta import _core
from ritenta._classify.errors import read_head
from ritenta._driver.loops import loop
from ritenta._driver.options import Fallback, On, RetryOptions, Until
from ritenta._http.exchange import KEY_HEADER, Exchange, HttpPlan, may_fail
from ritenta._http.prefetch import Prefetch

if TYPE_CHECKING:
    from typing_extensions import Unpack


__all__ = ["with_retries"]

_SessionT = TypeVar("_SessionT", bound=requests.Session)
_CHUNK = 16 * 1024

_sending: ContextVar[_RequestsExchange | None] = ContextVar("ritenta.requests", default=None)
"""The attempt under way. A session follows a redirect by calling its own `send`, which is part of that attempt."""


def with_retries(
    session: _SessionT,
    *,
    on: On | None = None,
    until: Until | None = None,
    fallback: Fallback | None = None,
    idempotency_key: bool = False,
    **options: Unpack[RetryOptions],
) -> _SessionT:
    """Makes a session retry its requests, and returns it.

    Each attempt goes through the session's own `send`, so its adapters, TLS settings, proxies and hooks all apply.
    A run that stops on a reply returns that response. Calling this again replaces the options.
    """
    plan = HttpPlan(on, until, fallback, idempotency_key, options)
    if not isinstance(session, requests.Session):
        raise TypeError(f"with_retries needs a requests.Session (got {type(session).__name__})")
    send_once = vars(getattr(session.send, "__func__", session.send)).get("_ritenta_send", session.send)

    def send(request: requests.PreparedRequest, **settings: Any) -> Any:
        outer = _sending.get()
        if outer is not None and outer.session is session:
            outer.redirected = True
            return send_once(request, **settings)
        if not isinstance(request, requests.PreparedRequest):
            return send_once(request, **settings)  # It says what is wrong.

        stream = settings.pop("stream", session.stream)
        exchange = _RequestsExchange(plan, session, request, stream)
        kept = None
        try:
            result = loop(exchange, exchange.attempt, (send_once,), settings)
            if not stream and exchange.is_last_response(result):
                _ = result.content
            kept = result
            return result
        finally:
            if exchange.response is not None and exchange.response is not kept:
                exchange.response.close()

    wrapper = update_wrapper(send, send_once)
    vars(wrapper)["_ritenta_send"] = send_once
    vars(session)["send"] = wrapper
    return session


class _RequestsExchange(Exchange):
    def __init__(
        self, plan: HttpPlan, session: requests.Session, request: requests.PreparedRequest, stream: bool
    ) -> None:
        self.session, self.request, self.stream = session, request, stream
        method = request.method or ""
        if (key := plan.key_for(method, KEY_HEADER in request.headers)) is not None:
            self.request = request.copy()
            self.request.headers[KEY_HEADER] = key

        body: Any = request.body
        self.position: int | None = None
        replayable = isinstance(body, str | bytes | bytearray | list | tuple | None)
        if not replayable:
            with suppress(AttributeError, OSError):
                self.position = body.tell() if body.seekable() else None
        idempotent = _core.is_idempotent(method, KEY_HEADER in self.request.headers)
        super().__init__(plan, "requests", idempotent=idempotent, replayable=replayable or self.position is not None)

    def host(self) -> object:
        return urlsplit(self.request.url or "").netloc

    def attempt(self, send: Callable[..., requests.Response], /, timeout: Any = None, **settings: Any) -> Any:
        self.begin()
        self.redirected = False
        if self.position is not None:
            self.request.body.seek(self.position)  # type: ignore[union-attr]
        limit = self.timeout()
        own = (None, None) if limit is None else _phases(timeout)
        if limit is not None:
            timeout = tuple(limit if phase is None else min(phase, limit) for phase in own)

        token = _sending.set(self)
        try:
            response = self.response = send(self.request, stream=True, timeout=timeout, **settings)
        finally:
            _sending.reset(token)
        self.status = response.status_code
        if limit is not None:
            # The attempt's timeout ends at the headers. urllib3 has no public way to the socket.
            with suppress(AttributeError, OSError):
                response.raw._fp.fp.raw._sock.settimeout(own[1])  # type: ignore[union-attr]

        if may_fail(response.status_code):
            reply = read_head(response.status_code, response.headers)
            if self.is_worth_reading(reply):
                self.read_body(reply, _read_ahead(response))
        if not self.stream and (self.reply is None or self.is_whole):
            _ = response.content
            self.is_whole = True
        return response

    def discard(self) -> None:
        if self.is_whole:
            _ = self.response.content
        self.response.close()


def _phases(timeout: Any) -> tuple[float | None, float | None]:
    """The connect and read timeouts, from any form that requests takes."""
    if isinstance(timeout, urllib3.Timeout):
        started = timeout.clone()
        started.start_connect()
        connect: Any = started.connect_timeout
        return connect if isinstance(connect, int | float) else None, started.read_timeout
    return timeout if isinstance(timeout, tuple) else (timeout, timeout)


def _read_ahead(response: requests.Response) -> bytes | None:
    """The decoded body, if it all comes within the limits. The response stays unread."""
    raw = response.raw
    if not isinstance(raw, urllib3.HTTPResponse) or raw.closed:  # A hook has read it, or it came from a mock.
        return response.content
    ahead = Prefetch(iter(lambda: raw.read1(_CHUNK, decode_content=False), b""))
    response.raw = urllib3.HTTPResponse(
        _PutBack(raw, ahead),
        headers=raw.headers,
        status=raw.status,
        version=raw.version,
        reason=raw.reason,
        preload_content=False,
        decode_content=False,
        enforce_content_length=False,
        original_response=raw._original_response,
    )
    if (sent := ahead.fetch()) is None:
        return None
    encoding = {"content-encoding": raw.headers.get("content-encoding", "")}
    with suppress(urllib3.exceptions.DecodeError):
        body = urllib3.HTTPResponse(io.BytesIO(sent), encoding, preload_content=False).read(_core.BODY_LIMIT + 1)
        return body if len(body) <= _core.BODY_LIMIT else None
    return None


class _PutBack(io.RawIOBase):
    def __init__(self, raw: urllib3.HTTPResponse, ahead: Prefetch) -> None:
        self._raw, self._ahead = raw, ahead
        self._chunks: Iterator[bytes] = iter(ahead)
        self._rest = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or next(self._chunks, b"")
        taken, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)

    def close(self) -> None:
        if self._ahead.is_reading():
            # Closing would block until the reader's next byte.
            with suppress(OSError, RuntimeError, ValueError):
                self._raw.shutdown()
            self._ahead.wait()
        self._raw.close()
        self._raw.release_conn()
        super().close()
