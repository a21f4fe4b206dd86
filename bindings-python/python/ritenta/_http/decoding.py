"""Decoding a body in small pieces.

The clients' own decoders give all that their input holds, and 300 bytes of brotli can hold hundreds of megabytes.
They also let a body end anywhere. A library is used here only if the client has imported it, since otherwise it has
not asked for that encoding.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Any

from ritenta import _core
from ritenta._errors import StreamError
from ritenta._stream.gates import Gate

_PIECE = 64 * 1024


class _Deflate:
    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        self._is_first = True

    def feed(self, data: bytes) -> Iterator[bytes]:
        while True:
            # A gzip body may have several members, and clients ignore anything else after the first.
            if self._inflater.eof:
                if not data.startswith(b"\x1f\x8b"):
                    return
                self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
            is_first, self._is_first = self._is_first, False
            try:
                piece = self._inflater.decompress(data, _PIECE)
            except zlib.error:
                if not is_first:
                    raise
                self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)  # Some servers send deflate with no header.
                continue
            yield piece
            data = self._inflater.unused_data or self._inflater.unconsumed_tail
            if not data and len(piece) < _PIECE:
                return

    def is_whole(self) -> bool:
        return self._inflater.eof


class _Brotli:
    def __init__(self, library: Any) -> None:
        self._decompressor = library.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while piece := self._decompressor.process(data, output_buffer_limit=_PIECE):
            yield piece
            data = b""

    def is_whole(self) -> bool:
        return bool(self._decompressor.is_finished())


class _Zstd:
    def __init__(self, library: Any) -> None:
        self._new = library.ZstdDecompressor
        self._decompressor = self._new()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or not (self._decompressor.needs_input or self._decompressor.eof):
            if self._decompressor.eof:
                self._decompressor = self._new()
            yield self._decompressor.decompress(data, _PIECE)
            data = self._decompressor.unused_data

    def is_whole(self) -> bool:
        return bool(self._decompressor.eof)


class _Zstandard:
    """The library `zstandard` takes no limit. It is fed a few bytes at a time, which cannot hold more than 2 MiB."""

    def __init__(self, library: Any) -> None:
        self._decompressor = library.ZstdDecompressor().decompressobj(read_across_frames=True)

    def feed(self, data: bytes) -> Iterator[bytes]:
        return (self._decompressor.decompress(data[start : start + 64]) for start in range(0, len(data), 64))

    def is_whole(self) -> bool:
        return True


_Stage = _Deflate | _Brotli | _Zstd | _Zstandard
_LIBRARIES: dict[str, list[tuple[str, Callable[[Any], _Stage]]]] = {
    "br": [("brotli", _Brotli), ("brotlicffi", _Brotli)],
    "zstd": [("compression.zstd", _Zstd), ("backports.zstd", _Zstd), ("zstandard", _Zstandard)],
}


class Decoder:
    """Undoes each `Content-Encoding` that the client would. It leaves any other alone, as the clients do."""

    def __init__(self, content_encoding: str) -> None:
        self._stages: list[_Stage] = []
        self._has_input = False
        for name in map(str.strip, reversed(content_encoding.lower().split(","))):
            if name in ("gzip", "x-gzip", "deflate"):
                self._stages.append(_Deflate())
            imported = [(make, sys.modules[each]) for each, make in _LIBRARIES.get(name, ()) if each in sys.modules]
            self._stages += [make(library) for make, library in imported[:1]]

    def feed(self, data: bytes) -> Iterable[bytes]:
        self._has_input |= bool(data)
        pieces: Iterable[bytes] = (data,)
        for stage in self._stages:
            pieces = _through(stage, pieces)
        return pieces

    def is_whole(self) -> bool:
        return not self._has_input or all(stage.is_whole() for stage in self._stages)


def _through(stage: _Stage, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in filter(None, pieces):
        yield from filter(None, stage.feed(piece))


def decoded(sent: bytes | None, content_encoding: str) -> bytes | None:
    """An error's body without its encodings, unless that fails or passes the core's limit."""
    body = b""
    try:
        for piece in Decoder(content_encoding).feed(sent or b""):
            if len(body := body + piece) > _core.BODY_LIMIT:
                return None
    except Exception:  # Each library has errors of its own, and an old one may have no way to set a limit.
        return None
    return None if sent is None else body


class Decoding:
    """Decodes a body on its way into a gate. `fail` makes the error by which the client reports a bad encoding."""

    def __init__(self, headers: Any, gate: Gate, fail: Callable[[str], Exception]) -> None:
        """It takes over the content encoding, which the headers then no longer claim."""
        if "content-encoding" in headers:
            headers.pop("content-length", None)
        self._decoder, self._gate, self._fail = Decoder(headers.pop("content-encoding", "")), gate, fail

    def chunks(self, sent: Iterable[bytes]) -> Iterator[bytes]:
        for data in sent:
            yield from self._feed(data)
        self._finish()

    async def async_chunks(self, sent: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        async for data in sent:
            for piece in self._feed(data):
                yield piece
        self._finish()

    def _feed(self, data: bytes) -> Iterator[bytes]:
        try:
            yield from self._decoder.feed(data)
        except Exception as error:
            raise self._fail(str(error)) from error

    def _finish(self) -> None:
        # A stream's own events show whether it is whole, and many a server never closes the encoding of one.
        if not self._decoder.is_whole() and self._gate.handover() == "body":
            raise StreamError("the compressed body was cut short")
