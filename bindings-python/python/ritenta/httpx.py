"""Retries for httpx clients, sync and async. Clients of the fork `httpx2` work too."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Hashable
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from ritenta import _core
from ritenta._call.flight import Flight
from ritenta._call.loops import loop, loop_async
from ritenta._call.operations import Place
from ritenta._call.options import Fallback, On, RetryOptions, Until
from ritenta._http import httpx_internals
from ritenta._http.decoding import Decoding, decoded
from ritenta._http.exchange import KEY_HEADER, Exchange, HttpPlan, digest_of, pieces_of
from ritenta._http.httpx_streams import (
    AsyncDelivered,
    AsyncPutBack,
    Delivered,
    PutBack,
    as_stream,
    file_positions,
)
from ritenta._stream.gates import BytesGate, Gate
from ritenta._stream.sources import AsyncSource, Source
from ritenta._stream.watchdog import severing

if TYPE_CHECKING:
    from typing_extensions import Unpack


__all__ = ["with_retries"]


class _Client(Protocol):
    @property
    def build_request(self) -> Callable[..., object]: ...


_ClientT = TypeVar("_ClientT", bound=_Client)


def with_retries(
    client: _ClientT,
    *,
    on: On | None = None,
    until: Until | None = None,
    fallback: Fallback | None = None,
    idempotency_key: bool = False,
    wait_for: Literal["headers", "content"] = "headers",
    check_end: bool = True,
    **options: Unpack[RetryOptions],
) -> _ClientT:
    """Makes a `Client` or an `AsyncClient` retry its requests, and returns it.

    Each attempt goes through the client's own `send`, so its TLS context, limits, mounts, proxies, auth and event
    hooks all apply. A run that stops on a reply returns that response. Calling this again replaces the options.

    With `wait_for="content"`, an attempt lasts until a stream's first content, or the end of any other body. With
    `check_end=False` beside it, a stream may end anywhere.
    """
    plan = HttpPlan(on, until, fallback, idempotency_key, options, wait_for, check_end)
    library, is_async = _library_of(client)
    if not is_async:
        plan.refuse_hedger("use an httpx.AsyncClient")
    current = client.send  # type: ignore[attr-defined]
    send_once = vars(getattr(current, "__func__", current)).get("_ritenta_send", current)

    def send(request: Any, *, stream: bool = False, **settings: Any) -> Any:
        exchange = _SyncExchange(plan, library, client, request, stream, send_once, settings)
        result = loop(exchange, exchange.attempt)
        if not stream and exchange.returns_own:
            try:
                result.read()
            except BaseException:
                result.close()
                raise
        return result

    async def send_async(request: Any, *, stream: bool = False, **settings: Any) -> Any:
        exchange = _AsyncExchange(plan, library, client, request, stream, send_once, settings)
        result = await loop_async(exchange, exchange.attempt)
        if not stream and exchange.returns_own:
            try:
                await result.aread()
            except BaseException:
                await result.aclose()
                raise
        return result

    wrapper = update_wrapper(send_async if is_async else send, send_once)
    vars(wrapper)["_ritenta_send"] = send_once
    vars(client)["send"] = wrapper
    return client


def _library_of(client: object) -> tuple[Any, bool]:
    for kind in type(client).__mro__:
        package = kind.__module__.partition(".")[0]
        if package.startswith("httpx") and kind.__name__ in ("Client", "AsyncClient"):
            return sys.modules[package], kind.__name__ == "AsyncClient"
    raise TypeError(f"with_retries needs an httpx.Client or an httpx.AsyncClient (got {type(client).__name__})")


class _HttpxExchange(Exchange):
    def __init__(
        self,
        plan: HttpPlan,
        library: Any,
        client: Any,
        request: Any,
        stream: bool,
        send: Callable[..., Any],
        settings: dict[str, Any],
    ) -> None:
        self.library, self.client, self.stream = library, client, stream
        self.send = partial(send, stream=True, **settings)
        self.request = request
        self.positions = file_positions(library, request.stream)
        body = request.content if isinstance(request.stream, library.ByteStream) else None
        keying = plan.keying(request.method, request.headers.get(KEY_HEADER), partial(self._digest, settings))
        if keying.generated is not None:
            self.request = _copy(request)
            self.request.headers = request.headers.copy()
            self.request.headers[KEY_HEADER] = keying.generated
        place = Place("httpx", request.url.netloc)
        super().__init__(plan, place, request, body, keying, replayable=self.positions is not None)
        # Two attempts at once would read one file from under each other.
        self.may_hedge = not self.positions

    def _digest(self, settings: dict[str, Any]) -> Hashable | None:
        if self.positions is None:
            return None
        request = self.request
        is_file = self.positions and not httpx_internals.is_form(request.stream)
        body = pieces_of(self.positions[0][0]) if is_file else request.stream
        digest = digest_of(request.method, request.url, request.headers.raw, body)
        self.rewind()
        return digest, self._credentials(settings.get("auth", self.library.USE_CLIENT_DEFAULT))

    def _credentials(self, auth: Any) -> Hashable:
        """httpx adds `auth` to a request only as it sends it. Only a name and a password show that two are equal."""
        auth = self.client.auth if auth is self.library.USE_CLIENT_DEFAULT else auth
        auth = self.library.BasicAuth(*auth) if isinstance(auth, tuple) else auth
        if type(auth) is self.library.BasicAuth:
            return str(next(auth.auth_flow(self.library.Request("GET", "/"))).headers["authorization"])
        return auth if isinstance(auth, Hashable) else repr(auth)

    def follow(self, sent: Any) -> None:
        """Notes the last request that an attempt sent. The GET of a redirect has whatever credentials it may have."""
        if self.turns_into_get(sent.method):
            self.request, self.positions, self.send = sent, [], partial(self.send, auth=None)

    def rewind(self) -> None:
        for file, position in self.positions or ():
            file.seek(position)
        if self.positions and not httpx_internals.is_form(self.request.stream):
            # httpx may refuse to read a file twice through one stream, so each attempt gets a new one.
            self.request = _copy(self.request)
            self.request.stream = self.library.Request("PUT", "/", content=self.positions[0][0]).stream

    def note_error(self, flight: Flight, error: Exception) -> None:
        # A copy of ours shares the request's headers, and a redirect does not.
        failed = _request_of(error) if isinstance(error, self.library.HTTPError) else None
        flight.doubt |= failed is not None and failed.headers is not self.request.headers
        if failed is not None and flight.doubt:
            self.follow(failed)
        if flight.timed_out:
            # Code that uses httpx catches its timeouts, not the built-in one.
            raise self.library.TimeoutException(str(error), request=self.request) from error

    def head_of(self, flight: Flight, response: Any) -> _core.Reply | None:
        """The reply, if its body is to be read ahead."""
        flight.doubt = any(earlier.has_redirect_location for earlier in response.history)
        if flight.doubt:
            self.follow(response.request)
        reply = self.read_head(flight, response.status_code, response.headers.raw)
        if reply is not None and response.is_stream_consumed:  # An event hook has read it, or it came from a mock.
            self.read_body(flight, reply, response.content)
            return None
        return reply

    def gate_of(self, flight: Flight, response: Any) -> Gate | None:
        if response.is_stream_consumed:
            return None
        return self.gate_for(flight, self.request.method, response.headers, asks_for_stream=self.stream)

    def decoding(self, response: Any, gate: Gate) -> Decoding:
        return Decoding(response.headers, gate, partial(self.library.DecodingError, request=self.request))

    def reads_whole(self, flight: Flight) -> bool:
        """Whether to read the body as part of the attempt, for a caller who has not asked for a stream."""
        return not self.stream and not flight.is_streaming and (flight.reply is None or flight.outlives_release)


class _SyncExchange(_HttpxExchange):
    def attempt(self, flight: Flight) -> Any:
        self.rewind()
        began = time.monotonic()
        try:
            response = self._send_within(flight.timeout)
            flight.release = partial(_close, flight, response)
            reply = self.head_of(flight, response)
            if reply is None:
                self._pass_body(flight, response, began)
        except Exception as error:
            self.note_error(flight, error)
            raise

        if reply is not None:
            stream = response.stream = as_stream(PutBack, self.library.SyncByteStream)(response)
            self.read_body(flight, reply, decoded(stream.ahead.fetch(), response.headers.get("content-encoding", "")))
            self._pass_body(flight, response, began)
        if self.reads_whole(flight):
            response.read()
            flight.outlives_release = True
        return response

    def _pass_body(self, flight: Flight, response: Any, began: float) -> None:
        """Reads as much of the body as belongs to the attempt, and puts the rest under its limits."""
        if (gate := self.gate_of(flight, response)) is None:
            return
        sent, release = response.stream, flight.release
        chunks = self.decoding(response, gate).chunks(sent) if isinstance(gate, BytesGate) else iter(sent)
        source = Source(self, flight, gate, chunks, sent.close, severing(response))
        source.prime(began)
        response.stream = as_stream(Delivered, self.library.SyncByteStream)(source)
        self.read_gate(flight, gate)
        if not flight.is_streaming:
            flight.release, source.stall_error = release, partial(self.library.ReadTimeout, request=self.request)

    def _send_within(self, timeout: float | None) -> Any:
        """Holds each phase up to the response's headers to the timeout. Sync code has no way to limit their sum."""
        if timeout is None:
            return self.send(self.request)
        extensions = self.request.extensions
        own = extensions.get("timeout") or self.client.timeout.as_dict()
        phases = {"connect": timeout, "read": timeout, "write": timeout, "pool": timeout}
        for phase, limit in own.items():
            if limit is not None and limit < timeout:
                phases[phase] = limit
        request = _copy(self.request)
        request.extensions = {**extensions, "timeout": phases}
        try:
            return self.send(request)
        finally:
            # The transport looks at this dictionary again when it starts on the body.
            phases.clear()
            phases.update(own)


class _AsyncExchange(_HttpxExchange):
    async def attempt(self, flight: Flight) -> Any:
        self.rewind()
        try:
            with flight.limit():
                response = await self.send(self.request)
                flight.release = partial(_close_async, flight, response)
                reply = self.head_of(flight, response)
                if reply is None:
                    await self._pass_body(flight, response)
        except Exception as error:
            self.note_error(flight, error)
            raise

        if reply is not None:
            stream = response.stream = as_stream(AsyncPutBack, self.library.AsyncByteStream)(response)
            sent = await stream.ahead.fetch()
            self.read_body(flight, reply, decoded(sent, response.headers.get("content-encoding", "")))
            await self._pass_body(flight, response)
        if self.reads_whole(flight):
            await response.aread()
            flight.outlives_release = True
        return response

    async def _pass_body(self, flight: Flight, response: Any) -> None:
        if (gate := self.gate_of(flight, response)) is None:
            return
        sent, release = response.stream, flight.release
        chunks = self.decoding(response, gate).async_chunks(sent) if isinstance(gate, BytesGate) else aiter(sent)
        source = AsyncSource(self, flight, gate, chunks, sent.aclose)
        await source.prime()
        response.stream = as_stream(AsyncDelivered, self.library.AsyncByteStream)(source)
        self.read_gate(flight, gate)
        if not flight.is_streaming:
            flight.release, source.stall_error = release, partial(self.library.ReadTimeout, request=self.request)


def _close(flight: Flight, response: Any) -> None:
    if flight.outlives_release:
        response.read()
    response.close()


async def _close_async(flight: Flight, response: Any) -> None:
    if flight.outlives_release:
        await response.aread()
    await response.aclose()


def _request_of(error: Any) -> Any:
    try:
        return error.request
    except RuntimeError:  # httpx raises where none was set.
        return None


def _copy(request: Any) -> Any:
    """The caller's request is left as it was, so that sending it again is another operation with another key."""
    copy = object.__new__(type(request))
    vars(copy).update(vars(request))
    return copy
