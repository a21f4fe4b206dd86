"""Retries for httpx clients, sync and async. Clients of the fork `httpx2` work too."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ritenta import _core
from ritenta._classify import notes
from ritenta._classify.errors import read_head
from ritenta._driver.loops import loop, loop_async
from ritenta._driver.nesting import active
from ritenta._driver.options import Fallback, On, RetryOptions, Until
from ritenta._event_loop import Timeout
from ritenta._http.exchange import KEY_HEADER, Exchange, HttpPlan, may_fail
from ritenta._http.httpx_streams import AsyncPutBack, PutBack, as_stream, decoded, file_positions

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
    **options: Unpack[RetryOptions],
) -> _ClientT:
    """Makes a `Client` or an `AsyncClient` retry its requests, and returns it.

    Each attempt goes through the client's own `send`, so its TLS context, limits, mounts, proxies, auth and event
    hooks all apply. A run that stops on a reply returns that response. Calling this again replaces the options.
    """
    plan = HttpPlan(on, until, fallback, idempotency_key, options)
    library, is_async = _library_of(client)
    current = client.send  # type: ignore[attr-defined]
    send_once = vars(getattr(current, "__func__", current)).get("_ritenta_send", current)

    # Most requests succeed at once. While nothing needs a run before the first failure, one is sent without,
    # and only an outcome that is no success is handed to an exchange.
    direct_type = library.ByteStream if plan.can_start_without_run() else None
    timeout = plan.policy.first_timeout()

    def send(request: Any, *, stream: bool = False, **settings: Any) -> Any:
        first = None
        if type(request.stream) is direct_type and not active:
            first = _First(plan.clock.now())
            try:
                response = first.response = _send_within(timeout, send_once, client, request, settings)
                if not may_fail(response.status_code):
                    if not stream:
                        response.read()
                    return first.succeeded(plan)
            except BaseException as error:
                if first.response is not None:
                    first.response.close()
                if not isinstance(error, Exception):
                    raise
                first.error = error

        exchange = _SyncExchange(plan, library, client, request, stream, first)
        kept = None
        try:
            result = loop(exchange, exchange.attempt, (send_once,), settings)
            if not stream and exchange.is_last_response(result):
                result.read()
            kept = result
            return result
        finally:
            if exchange.response is not None and exchange.response is not kept:
                exchange.response.close()

    async def send_async(request: Any, *, stream: bool = False, **settings: Any) -> Any:
        first = None
        if type(request.stream) is direct_type and not active:
            first = _First(plan.clock.now())
            try:
                first.timer = Timeout(timeout)
                with first.timer:
                    response = first.response = await send_once(request, stream=True, **settings)
                if not may_fail(response.status_code):
                    if not stream:
                        await response.aread()
                    return first.succeeded(plan)
            except BaseException as error:
                if first.response is not None:
                    await first.response.aclose()
                if not isinstance(error, Exception):
                    raise
                first.error = error

        exchange = _AsyncExchange(plan, library, client, request, stream, first)
        kept = None
        try:
            result = await loop_async(exchange, exchange.attempt, (send_once,), settings, timed=False)
            if not stream and exchange.is_last_response(result):
                await result.aread()
            kept = result
            return result
        finally:
            if exchange.response is not None and exchange.response is not kept:
                await exchange.response.aclose()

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


class _First:
    """The outcome of a first attempt that was made without a run."""

    __slots__ = ("error", "response", "start", "timer")

    def __init__(self, start: float) -> None:
        self.start = start
        self.response: Any = None
        self.error: Exception | None = None
        self.timer: Timeout | None = None

    def succeeded(self, plan: HttpPlan) -> Any:
        notes.leave(self.response, (None, None, 1, plan.clock.now() - self.start, None), ())
        return self.response


class _HttpxExchange(Exchange):
    def __init__(
        self, plan: HttpPlan, library: Any, client: Any, request: Any, stream: bool, first: _First | None
    ) -> None:
        self.library, self.client, self.stream = library, client, stream
        self.request, self.first = request, first
        idempotent = _core.is_idempotent(request.method, False) or KEY_HEADER in request.headers
        if not idempotent and (key := plan.key_for(request.method, False)) is not None:
            self.request = _copy(request)
            self.request.headers = request.headers.copy()
            self.request.headers[KEY_HEADER] = key
            idempotent = True
        self.positions = file_positions(library, request.stream)
        super().__init__(plan, "httpx", idempotent=idempotent, replayable=self.positions is not None)
        if first is not None:
            self.run.start_at(first.start)

    def take_first(self) -> Any:
        """Gives or raises the outcome of the attempt that was made already."""
        first, self.first = self.first, None
        assert first is not None
        self.timer = first.timer
        if first.error is not None:
            self.error, first.error = first.error, None
            self.reraise()
        return first.response

    def host(self) -> object:
        return self.request.url.netloc

    def begin(self) -> None:
        super().begin()
        self.redirected = False
        for file, position in self.positions or ():
            file.seek(position)

    def note_error(self, error: Exception) -> None:
        # The `request` property raises where none was set. A copy of ours shares the headers; a redirect does not.
        failed = vars(error).get("_request")
        self.redirected = failed is not None and failed.headers is not self.request.headers

    def head_of(self, response: Any) -> _core.Reply | None:
        """The reply, if its body is to be read ahead."""
        self.response, self.status = response, response.status_code
        self.redirected = any(earlier.has_redirect_location for earlier in response.history)
        if not may_fail(response.status_code):
            return None
        reply = read_head(response.status_code, response.headers.raw)
        if not self.is_worth_reading(reply):
            return None
        if response.is_stream_consumed:  # By an event hook, or it came from a mock.
            self.read_body(reply, response.content)
            return None
        return reply


class _SyncExchange(_HttpxExchange):
    def attempt(self, send: Callable[..., Any], /, **settings: Any) -> Any:
        self.begin()
        try:
            if self.first is not None:
                response = self.take_first()
            else:
                response = _send_within(self.timeout(), send, self.client, self.request, settings)
        except Exception as error:
            self.note_error(error)
            raise

        if (reply := self.head_of(response)) is not None:
            stream = response.stream = as_stream(PutBack, self.library.SyncByteStream)(response)
            self.read_body(reply, decoded(self.library, response, stream.ahead.fetch()))
        if not self.stream and (self.reply is None or self.is_whole):
            response.read()
            self.is_whole = True
        return response

    def discard(self) -> None:
        if self.is_whole:
            self.response.read()
        self.response.close()


class _AsyncExchange(_HttpxExchange):
    async def attempt(self, send: Callable[..., Any], /, **settings: Any) -> Any:
        self.begin()
        try:
            if self.first is not None:
                response = self.take_first()
            else:
                with self.limit():
                    response = await send(self.request, stream=True, **settings)
        except Exception as error:
            self.note_error(error)
            if self.timer is not None and self.timer.expired:
                # Code that uses httpx catches its timeouts, not the built-in one.
                raise self.library.TimeoutException(str(error), request=self.request) from error
            raise

        if (reply := self.head_of(response)) is not None:
            stream = response.stream = as_stream(AsyncPutBack, self.library.AsyncByteStream)(response)
            self.read_body(reply, decoded(self.library, response, await stream.ahead.fetch()))
        if not self.stream and (self.reply is None or self.is_whole):
            await response.aread()
            self.is_whole = True
        return response

    def discard(self) -> None:
        # Before any hook, so that a cancellation there cannot keep the connection.
        self.pending = (_close(self.response, self.is_whole), *self.pending)


async def _close(response: Any, is_whole: bool) -> None:
    if is_whole:
        await response.aread()
    await response.aclose()


def _send_within(
    timeout: float | None, send: Callable[..., Any], client: Any, request: Any, settings: dict[str, Any]
) -> Any:
    """Holds each phase up to the response's headers to the timeout. Sync code has no way to limit their sum."""
    if timeout is None:
        return send(request, stream=True, **settings)
    extensions = request.extensions
    own = extensions.get("timeout") or client.timeout.as_dict()
    phases = {"connect": timeout, "read": timeout, "write": timeout, "pool": timeout}
    for phase, limit in own.items():
        if limit is not None and limit < timeout:
            phases[phase] = limit
    request = _copy(request)
    request.extensions = {**extensions, "timeout": phases}
    try:
        return send(request, stream=True, **settings)
    finally:
        # The transport looks at this dictionary again when it starts on the body.
        phases.clear()
        phases.update(own)


def _copy(request: Any) -> Any:
    """The caller's request is left as it was, so that sending it again is another operation with another key."""
    copy = object.__new__(type(request))
    vars(copy).update(vars(request))
    return copy
