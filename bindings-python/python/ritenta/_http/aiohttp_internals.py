"""All that the middleware knows of aiohttp's private attributes."""

from __future__ import annotations

from typing import Any


def call_of(request: Any) -> object:
    """An object that the requests of one call share, redirects included, and no other request has: their timer."""
    return request._timer


def peek(response: Any) -> bytes:
    """The body that has arrived, without taking it. An inner middleware may have read it already."""
    return response._body or b"".join(getattr(response.content, "_buffer", ()))


def body_of(request: Any) -> object:
    """The bytes of a body that is in memory. Any other body gives some other object."""
    return getattr(request.body, "_value", None)


def limit_silence(response: Any, seconds: float) -> None:
    """Shortens `sock_read` for the rest of this response. aiohttp sets it anew for each request."""
    protocol = response.connection.protocol
    protocol.read_timeout = min(protocol.read_timeout or seconds, seconds)
    protocol.start_timeout()


def bytes_taken(response: Any) -> int:
    """How much of the body its reader has had."""
    return int(response.content.total_bytes - response.content._size)


def is_being_read(response: Any) -> bool:
    return response.content._waiter is not None
