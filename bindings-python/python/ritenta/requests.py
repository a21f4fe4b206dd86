"""Retries for a requests session."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import urlsplit

import requests
import urllib3

from ritenta._call.flight import Flight
from ritenta._call.loops import loop
from ritenta._call.operations import Place
from ritenta._call.options import Fallback, On, RetryOptions, Until
from ritenta._http import urllib3_internals
from ritenta._http.decoding import Decoding, decoded
from ritenta._http.exchange import KEY_HEADER, Exchange, HttpPlan, digest_of, pieces_of
from ritenta._http.prefetch import Prefetch
from ritenta._stream.gates import BytesGate, Gate
from ritenta._stream.sources import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack


__all__ = ["with_retries"]

_SessionT = TypeVar("_SessionT", bound=requests.Session)
_CHUNK = 16 * 1024

_sending: ContextVar[tuple[_RequestsExchange, Flight] | None] = ContextVar("ritenta.requests", default=None)
"""The attempt under way. A session follows a redirect by calling its own `send`, which is part of that attempt."""


def with_retries(
    session: _SessionT,
    *,
    on: On | None = None,
    until: Until | None = None,
    fallback: Fallback | None = None,
    idempotency_key: bool = False,
    wait_for: Literal["headers", "content"] = "headers",
    check_end: bool = True,
    **options: Unpack[RetryOptions],
) -> _SessionT:
    """Makes a session retry its requests, and returns it.

    Each attempt goes through the session's own `send`, so its adapters, TLS settings, proxies and hooks all apply.
    A run that stops on a reply returns that response. Calling this again replaces the options.

    With `wait_for="content"`, an attempt lasts until a stream's first content, or the end of any other body. With
    `check_end=False` beside it, a stream may end anywhere.
    """
    plan = HttpPlan(on, until, fallback, idempotency_key, options, wait_for, check_end)
    plan.refuse_hedger("use an httpx.AsyncClient")
    if not isinstance(session, requests.Session):
        raise TypeError(f"with_retries needs a requests.Session (got {type(session).__name__})")
    send_once = vars(getattr(session.send, "__func__", session.send)).get("_ritenta_send", session.send)

    def send(request: requests.PreparedRequest, **settings: Any) -> Any:
        outer = _sending.get()
        if outer is not None and outer[0].session is session:
            outer[0].follow(outer[1], request, settings)
            return send_once(request, **settings)
        if not isinstance(request, requests.PreparedRequest):
            return send_once(request, **settings)  # requests raises its own error for this.

        stream = settings.pop("stream", session.stream)
        exchange = _RequestsExchange(plan, session, request, stream)
        result = loop(exchange, partial(exchange.attempt, send_once, **settings))
        if not stream and exchange.returns_own:
            try:
                _ = result.content
            except BaseException:
                result.close()
                raise
        return result

    wrapper = update_wrapper(send, send_once)
    vars(wrapper)["_ritenta_send"] = send_once
    vars(session)["send"] = wrapper
    return session


class _RequestsExchange(Exchange):
    def __init__(
        self, plan: HttpPlan, session: requests.Session, request: requests.PreparedRequest, stream: bool
    ) -> None:
        self.session, self.request, self.stream = session, request, stream
        self.position: int | None = None
        self.proxies: dict[str, Any] = {}
        """The setting for a redirect's GET, whose address may need another proxy."""
        body: Any = request.body
        is_in_memory = isinstance(body, str | bytes | bytearray | list | tuple | None)
        if not is_in_memory:
            with suppress(AttributeError, OSError):
                self.position = body.tell() if body.seekable() else None
        replayable = is_in_memory or self.position is not None
        own_key = request.headers.get(KEY_HEADER)
        keying = plan.keying(request.method or "", own_key, lambda: self._digest() if replayable else None)
        if keying.generated is not None:
            self.request = request.copy()
            self.request.headers[KEY_HEADER] = keying.generated
        place = Place("requests", urlsplit(request.url or "").netloc)
        super().__init__(plan, place, request, body, keying, replayable=replayable)

    def _digest(self) -> int:
        request = self.request
        body: Any = request.body
        if self.position is not None:
            body = pieces_of(body)
        elif not isinstance(body, list | tuple):
            body = [body or b""]
        return digest_of(request.method or "", request.url, request.headers.items(), body)

    def follow(self, flight: Flight, redirected: requests.PreparedRequest, settings: dict[str, Any]) -> None:
        """Notes that the session is about to follow a redirect."""
        flight.doubt = True
        if self.turns_into_get(redirected.method):
            self.request, self.position, self.proxies = redirected, None, {"proxies": settings.get("proxies")}

    def attempt(
        self, send: Callable[..., requests.Response], flight: Flight, /, timeout: Any = None, **settings: Any
    ) -> Any:
        if self.position is not None:
            self.request.body.seek(self.position)  # type: ignore[union-attr]
        limit, began = flight.timeout, time.monotonic()
        own = (None, None) if limit is None else _phases(timeout)
        if limit is not None:
            timeout = tuple(limit if phase is None else min(phase, limit) for phase in own)

        token = _sending.set((self, flight))
        try:
            response = send(self.request, stream=True, timeout=timeout, **settings | self.proxies)
        finally:
            _sending.reset(token)
        flight.release = partial(_close, flight, response)
        if limit is not None and (socket := urllib3_internals.socket_of(response.raw)) is not None:
            with suppress(OSError):
                socket.settimeout(own[1])  # The attempt's timeout ends at the headers.

        sever = getattr(response.raw, "shutdown", None)
        if (reply := self.read_head(flight, response.status_code, response.headers)) is not None:
            self.read_body(flight, reply, _read_ahead(response))
        gate = self.gate_for(flight, self.request.method, response.headers, asks_for_stream=self.stream)
        if gate is not None and _is_unread(response):
            self._pass_body(flight, response, gate, sever, began)
        if not self.stream and not flight.is_streaming and (flight.reply is None or flight.outlives_release):
            _ = response.content
            flight.outlives_release = True
        return response

    def _pass_body(self, flight: Flight, response: requests.Response, gate: Gate, sever: Any, began: float) -> None:
        """Reads as much of the body as belongs to the attempt, and puts the rest under its limits."""
        raw, release, chunks = response.raw, flight.release, _chunks(response.raw)
        if isinstance(gate, BytesGate):
            chunks = Decoding(response.headers, gate, requests.exceptions.ContentDecodingError).chunks(chunks)
        source = Source(self, flight, gate, chunks, partial(_close_raw, raw), sever)
        try:
            source.prime(began)
        except TimeoutError as error:
            # Code that uses requests catches its timeouts, not the built-in one.
            raise requests.ReadTimeout(error, request=self.request) from error
        response.raw = _with_body(raw, response.headers, _Body(source.deliver(), source.close))
        self.read_gate(flight, gate)
        if not flight.is_streaming:
            flight.release, source.stall_error = release, partial(requests.ReadTimeout, request=self.request)


def _close(flight: Flight, response: requests.Response) -> None:
    if flight.outlives_release:
        _ = response.content
    response.close()


def _close_raw(raw: Any) -> None:
    raw.close()
    raw.release_conn()


def _is_unread(response: requests.Response) -> bool:
    """False if a hook has read the body, or if the response came from a mock."""
    return isinstance(response.raw, urllib3.HTTPResponse) and not response.raw.closed


def _chunks(raw: Any) -> Iterator[bytes]:
    """The body as it arrives, with the errors that `iter_content` would raise."""
    try:
        yield from iter(lambda: raw.read1(_CHUNK, decode_content=False), b"")
    except urllib3.exceptions.ProtocolError as error:
        raise requests.exceptions.ChunkedEncodingError(error) from error
    except urllib3.exceptions.HTTPError as error:
        raise requests.ConnectionError(error) from error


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
    if not _is_unread(response):
        return response.content
    raw: Any = response.raw
    ahead = Prefetch(iter(lambda: raw.read1(_CHUNK, decode_content=False), b""))
    response.raw = _with_body(raw, raw.headers, _Body(iter(ahead), partial(_close_read_ahead, raw, ahead)))
    return decoded(ahead.fetch(), raw.headers.get("content-encoding", ""))


class _Arriving(urllib3.HTTPResponse):
    """urllib3 would wait to fill each chunk, and so hold the events of a stream back."""

    def stream(self, amt: int | None = _CHUNK, decode_content: bool | None = None) -> Generator[bytes]:
        yield from iter(lambda: self.read1(amt or _CHUNK, decode_content=decode_content), b"")

    @contextmanager
    def _error_catcher(self) -> Generator[None]:
        """The errors of the body are already those that the caller expects, and urllib3 would wrap them again."""
        yield


def _with_body(raw: Any, headers: Any, body: _Body) -> urllib3.HTTPResponse:
    return _Arriving(
        body,
        headers=headers,
        status=raw.status,
        version=raw.version,
        reason=raw.reason,
        preload_content=False,
        decode_content=False,
        enforce_content_length=False,
        original_response=urllib3_internals.original_of(raw),
    )


def _close_read_ahead(raw: Any, ahead: Prefetch) -> None:
    if ahead.is_reading():
        # Closing would block until the reader's next byte.
        with suppress(OSError, RuntimeError, ValueError):
            raw.shutdown()
        ahead.wait()
    _close_raw(raw)


class _Body(io.RawIOBase):
    """A file over chunks of bytes. A read gives what has arrived, and does not wait to fill its buffer."""

    def __init__(self, chunks: Iterator[bytes], close: Callable[[], None]) -> None:
        self._chunks, self._close = chunks, close
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        # `iter_content(None)` asks for whatever comes next.
        return super().read(_CHUNK if size is None else size) or b""

    read1 = read

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        taken, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)

    def close(self) -> None:
        self._close()
        super().close()
