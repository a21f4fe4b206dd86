"""Retries for aiohttp's client, as a middleware."""

from __future__ import annotations

import asyncio
import math
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import aiohttp

from ritenta import _core, _event_loop
from ritenta._call.flight import Flight
from ritenta._call.loops import catch_up, loop_async
from ritenta._call.operations import Place
from ritenta._call.options import Fallback, On, RetryOptions, Until
from ritenta._errors import PolicyError
from ritenta._event_loop import Timeout
from ritenta._http import aiohttp_internals
from ritenta._http.exchange import KEY_HEADER, Exchange, HttpPlan, Keying, digest_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


__all__ = ["middleware"]


class _Call:
    """What one call of a session carries from one pass through the middleware to the next.

    aiohttp passes through again for each redirect, and once more after a lost connection.
    """

    def __init__(self, plan: HttpPlan, request: aiohttp.ClientRequest, keying: Keying) -> None:
        self.plan = plan
        self.identity = aiohttp_internals.call_of(request)
        self.method, self.keying = request.method, keying
        self.redirected = False
        self.given_up: Exception | None = None

    def redirect(self) -> None:
        """The pass before this one succeeded, but only with a redirect, so the request has no answer yet."""
        self.redirected = True
        if (entry := self.keying.entry) is not None:
            entry.has_succeeded, entry.may_have_taken_effect = False, True


_last_call: ContextVar[_Call | None] = ContextVar("ritenta.aiohttp", default=None)


def middleware(
    *,
    on: On | None = None,
    until: Until | None = None,
    fallback: Fallback | None = None,
    idempotency_key: bool = False,
    **options: Unpack[RetryOptions],
) -> aiohttp.ClientMiddlewareType:
    """A middleware that retries requests: `aiohttp.ClientSession(middlewares=[ritenta.aiohttp.middleware()])`.

    A run that stops on a reply returns that response. The session's `total` timeout covers the whole run.
    """
    plan = HttpPlan(on, until, fallback, idempotency_key, options)
    if plan.hedges:
        raise PolicyError("hedger cannot send one aiohttp request twice at once; use a retrier's run", "hedger")

    async def retrying(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        call = _last_call.get()
        if call is None or call.identity is not aiohttp_internals.call_of(request) or call.plan is not plan:
            call = _Call(plan, request, await _keying(plan, request))
        elif call.given_up is not None:
            _last_call.set(None)
            raise call.given_up  # aiohttp's own second try would double the policy's attempts.
        else:
            call.redirect()
        if call.keying.generated is not None:
            request.headers[KEY_HEADER] = call.keying.generated

        exchange = _AiohttpExchange(call, request, handler)
        try:
            return await loop_async(exchange, exchange.attempt)  # type: ignore[no-any-return]
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            if _core.is_idempotent(request.method, False) and not isinstance(error, aiohttp.ClientConnectorError):
                call.given_up = error
            raise
        finally:
            _last_call.set(call)

    return retrying


def _is_replayable(body: object) -> bool:
    """A stream has no size. Asking for the size of a file that cannot seek marks it as consumed."""
    return not isinstance(body, aiohttp.Payload) or (body.size is not None and not body.consumed)


async def _keying(plan: HttpPlan, request: aiohttp.ClientRequest) -> Keying:
    own_key, body, digest = request.headers.get(KEY_HEADER), request.body, None
    if plan.records(request.method, own_key) and _is_replayable(body):
        whole = await body.as_bytes() if isinstance(body, aiohttp.Payload) else body
        digest = digest_of(request.method, request.url, request.headers.items(), [whole or b""])
    return plan.keying(request.method, own_key, lambda: digest)


class _AiohttpExchange(Exchange):
    def __init__(self, call: _Call, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> None:
        self.request, self.handler = request, handler
        self.redirected = call.redirected
        self.has_sent = False
        self.method = call.method
        place, body = Place("aiohttp", request.url.raw_authority), aiohttp_internals.body_of(request)
        super().__init__(call.plan, place, request, body, call.keying, replayable=_is_replayable(request.body))
        self.turns_into_get(request.method)

    async def attempt(self, flight: Flight) -> aiohttp.ClientResponse:
        flight.doubt = self.redirected
        if self.has_sent:
            await self.request.close()  # The last upload must have ended before its file is rewound.
        self.has_sent = True
        with flight.limit():
            response = await self.handler(self.request)
        flight.release = response.close
        if (reply := self.read_head(flight, response.status, response.raw_headers)) is not None:
            self.read_body(flight, reply, await _read_ahead(response))
        if flight.outlives_release:
            flight.release = None  # A response that has all arrived has given its connection back already.
        gate = self.gate_for(flight, self.request.method, response.headers, asks_for_stream=True)
        if gate is not None and response.connection is not None:
            self._follow(flight, response, gate.handover())
        return response

    def _follow(self, flight: Flight, response: aiohttp.ClientResponse, handover: str) -> None:
        """aiohttp reads the body by itself, so it is given the limit on silence, and tells us of the end."""
        silence, _, unread = _core.Scanner.read_limits(self.plan.policy, handover, 0)
        if silence != math.inf:
            aiohttp_internals.limit_silence(response, silence)
        if self.follows(handover):
            flight.is_streaming = True
            self._ending = _event_loop.spawn(partial(self._await_end, flight, response, unread))

    async def _await_end(self, flight: Flight, response: aiohttp.ClientResponse, unread: float) -> None:
        """Ends the call when the stream gives its connection back, or has lain unread for too long."""
        released, seen = asyncio.Event(), -1
        if response.connection is not None:
            response.connection.add_callback(released.set)
        while response.connection is not None and not released.is_set():
            taken = aiohttp_internals.bytes_taken(response)
            if taken == seen and not aiohttp_internals.is_being_read(response):
                break
            seen = taken
            with suppress(TimeoutError), Timeout(unread):
                await released.wait()
        while self.ending is None:
            await asyncio.sleep(0.01)  # A hook is still at work, so the stream has not been handed over.
        if self.ending == "deliver":
            flight.release = None
            self.record(flight, True)
            self.advance()
            self.close()
            await catch_up(self)

    def add_headers(self, response: Any, headers: dict[str, str]) -> None:
        """aiohttp's headers cannot be changed, so an SDK above makes its tries, of one attempt each."""

    def passes(self, result: Any, until: Until) -> Any:
        # A redirect is on the way to the result, so `until` is not asked about it.
        return (result.status >= 300 and "location" in result.headers) or super().passes(result, until)

    def leave_note(self, holder: object) -> None:
        super().leave_note(holder)
        if isinstance(holder, aiohttp.ClientResponse):
            super().leave_note(holder.request_info)


async def _read_ahead(response: aiohttp.ClientResponse) -> bytes | None:
    """The body, if it all comes within the limits. aiohttp buffers it unasked, so this only waits and looks."""
    content = response.content
    if (response.content_length or 0) <= _core.BODY_LIMIT and content.exception() is None:
        with suppress(TimeoutError, aiohttp.ClientError), Timeout(_core.BODY_TIMEOUT):
            await content.wait_eof()
    if not content.is_eof() or content.exception() is not None or content.total_bytes > _core.BODY_LIMIT:
        return None
    return aiohttp_internals.peek(response)
