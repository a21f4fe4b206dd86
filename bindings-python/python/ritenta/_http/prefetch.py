"""Reading the start of an error body, within the core's limits, without taking it from the caller.

A read that is interrupted loses its connection. So the reading is done by a thread or a task, and only the wait
for it is cut short. Iterating gives the whole body: what was read ahead, then the rest.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from ritenta import _core, _event_loop


class _Ahead:
    def __init__(self) -> None:
        self._chunks: deque[bytes] = deque()
        self._size = 0
        self._error: Exception | None = None
        self._is_complete = False
        self._is_late = False

    def _keep(self, chunk: bytes) -> bool:
        """Says whether to read on."""
        self._chunks.append(chunk)
        self._size += len(chunk)
        return self._size <= _core.BODY_LIMIT and not self._is_late

    def _stop_waiting(self) -> bytes | None:
        self._is_late = True
        return b"".join(self._chunks) if self._is_complete else None

    def _drain(self) -> Iterator[bytes]:
        while self._chunks:
            yield self._chunks.popleft()


class Prefetch(_Ahead):
    def __init__(self, source: Iterator[bytes]) -> None:
        super().__init__()
        self._source = source
        self._reader = threading.Thread(target=self._read, name="ritenta-prefetch", daemon=True)

    def fetch(self) -> bytes | None:
        """The body as it was sent, if all of it came within the limits."""
        self._reader.start()
        self._reader.join(_core.BODY_TIMEOUT)
        return self._stop_waiting()

    def is_reading(self) -> bool:
        return self._reader.is_alive()

    def wait(self) -> None:
        """Gives the reader time to notice that its socket was shut down."""
        self._reader.join(_core.BODY_TIMEOUT)

    def _read(self) -> None:
        try:
            self._is_complete = all(map(self._keep, self._source))
        except Exception as error:
            self._error = error

    def __iter__(self) -> Iterator[bytes]:
        yield from self._drain()
        self._reader.join()
        yield from self._drain()
        if self._error is not None:
            raise self._error
        yield from self._source


class AsyncPrefetch(_Ahead):
    def __init__(self, source: AsyncIterator[bytes]) -> None:
        super().__init__()
        self._source = source
        self._stopped = _event_loop.library().Event()
        self._has_begun = False
        self._reader = _event_loop.spawn(self._read)

    async def fetch(self) -> bytes | None:
        with suppress(TimeoutError), _event_loop.Timeout(_core.BODY_TIMEOUT):
            await self._stopped.wait()
        return self._stop_waiting()

    async def stop(self) -> None:
        self._reader.cancel()
        if self._has_begun and not self._stopped.is_set():
            await self._stopped.wait()

    async def _read(self) -> None:
        self._has_begun = True
        try:
            async for chunk in self._source:
                if not self._keep(chunk):
                    return
            self._is_complete = True
        except Exception as error:
            self._error = error
        finally:
            self._stopped.set()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._drain():
            yield chunk
        await self._stopped.wait()
        for chunk in self._drain():
            yield chunk
        if self._error is not None:
            raise self._error
        async for chunk in self._source:
            yield chunk
