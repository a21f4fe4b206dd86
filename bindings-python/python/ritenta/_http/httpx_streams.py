"""The bodies of httpx's requests and responses: sending one again, and putting back one that was read ahead."""

from __future__ import annotations

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from ritenta import _core
from ritenta._http.prefetch import AsyncPrefetch, Prefetch

_PIECE = 1024


def file_positions(library: Any, stream: Any) -> list[tuple[Any, int]] | None:
    """Where to seek before this request body is sent again, or `None` if it can be sent only once."""
    if isinstance(stream, library.ByteStream):
        return []
    # httpx has no public way to what a body is made of: a multipart form has `fields`, and others a `_stream`.
    if hasattr(stream, "fields"):
        sources = [field.file for field in stream.fields if hasattr(field, "file")]
    else:
        sources = [getattr(stream, "_stream", None)]
    files = [source for source in sources if not isinstance(source, str | bytes | list | tuple)]
    try:
        positions = [(file, file.tell()) for file in files if file.seekable() is True]
    except (AttributeError, OSError):
        return None
    return positions if len(positions) == len(files) else None


def decoded(library: Any, response: Any, sent: bytes | None) -> bytes | None:
    """A body without its content encoding, unless that fails or passes the limit."""
    if sent is None or "content-encoding" not in response.headers:
        return sent
    # Small pieces keep what a compressed body can grow to in one step small.
    pieces = (sent[start : start + _PIECE] for start in range(0, len(sent), _PIECE))
    headers = {"content-encoding": response.headers["content-encoding"]}
    body = b""
    with suppress(library.DecodingError):
        for chunk in library.Response(200, headers=headers, content=pieces).iter_bytes():
            body += chunk
            if len(body) > _core.BODY_LIMIT:
                return None
        return body
    return None


class PutBack:
    def __init__(self, response: Any) -> None:
        self._stream = response.stream
        self._extensions = response.extensions
        self.ahead = Prefetch(iter(self._stream))

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.ahead)

    def close(self) -> None:
        # Closing a socket does not wake a thread that reads it. Under HTTP/2 other requests share the socket.
        network = self._extensions.get("network_stream")
        if self.ahead.is_reading() and network and self._extensions.get("http_version") != b"HTTP/2":
            with suppress(OSError):
                socket.socket.shutdown(network.get_extra_info("socket"), socket.SHUT_RDWR)
            self.ahead.wait()
        self._stream.close()


class AsyncPutBack:
    def __init__(self, response: Any) -> None:
        self._stream = response.stream
        self.ahead = AsyncPrefetch(aiter(self._stream))

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self.ahead)

    async def aclose(self) -> None:
        try:
            await self.ahead.stop()
        finally:
            await self._stream.aclose()


@cache
def as_stream(methods: type, base: type) -> Any:
    """httpx checks a stream against its own base class, and each fork of it has another."""
    return type(methods.__name__, (methods, base), {})
