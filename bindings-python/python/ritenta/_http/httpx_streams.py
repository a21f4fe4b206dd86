"""The bodies of httpx's requests and responses: sending one again, and standing in for one that was read ahead."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from ritenta._http import httpx_internals
from ritenta._http.prefetch import AsyncPrefetch, Prefetch
from ritenta._stream.sources import AsyncSource, Source
from ritenta._stream.watchdog import severing


def file_positions(library: Any, stream: Any) -> list[tuple[Any, int]] | None:
    """Where to seek before this request body is sent again, or `None` if it can be sent only once."""
    if isinstance(stream, library.ByteStream):
        return []
    files = [
        source for source in httpx_internals.sources_of(stream) if not isinstance(source, str | bytes | list | tuple)
    ]
    try:
        positions = [(file, file.tell()) for file in files if file.seekable() is True]
    except (AttributeError, OSError):
        return None
    return positions if len(positions) == len(files) else None


class Delivered:
    def __init__(self, source: Source) -> None:
        self._source = source

    def __iter__(self) -> Iterator[bytes]:
        return self._source.deliver()

    def close(self) -> None:
        self._source.close()


class AsyncDelivered:
    def __init__(self, source: AsyncSource) -> None:
        self._source = source

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._source.deliver()

    async def aclose(self) -> None:
        await self._source.aclose()


class PutBack:
    def __init__(self, response: Any) -> None:
        self._stream = response.stream
        self._sever = severing(response)
        self.ahead = Prefetch(iter(self._stream))

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.ahead)

    def close(self) -> None:
        # Closing a socket does not wake a thread that reads it.
        if self.ahead.is_reading() and self._sever is not None:
            with suppress(OSError):
                self._sever()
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
