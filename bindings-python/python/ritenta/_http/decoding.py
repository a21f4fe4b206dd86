"""Decoding an error body without ever holding more of it than the core's limit.

The clients' own decoders give all that their input holds, and 300 bytes of brotli can hold hundreds of megabytes.
A library is used here only if the client has imported it, since otherwise it has not asked for that encoding.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable

from ritenta import _core

_ENOUGH = _core.BODY_LIMIT + 1


def decoded(sent: bytes | None, content_encoding: str) -> bytes | None:
    """The body without its encodings, unless that fails or passes the limit."""
    for encoding in reversed(content_encoding.lower().split(",")):
        if sent is None or (decode := _DECODERS.get(encoding.strip())) is None:
            return None
        try:
            sent = decode(sent)
        except Exception:  # Each library has errors of its own, and an old one may have no way to set a limit.
            return None
        if len(sent) >= _ENOUGH:
            return None
    return sent


def _inflate(sent: bytes) -> bytes:
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(sent, _ENOUGH)
    except zlib.error:  # Some servers send deflate with no header.
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(sent, _ENOUGH)


def _brotli(sent: bytes) -> bytes:
    library = sys.modules.get("brotli") or sys.modules["brotlicffi"]
    return bytes(library.Decompressor().process(sent, output_buffer_limit=_ENOUGH))


def _zstd(sent: bytes) -> bytes:
    if (library := sys.modules.get("compression.zstd") or sys.modules.get("backports.zstd")) is not None:
        return bytes(library.ZstdDecompressor().decompress(sent, _ENOUGH))
    return bytes(sys.modules["zstandard"].ZstdDecompressor().stream_reader(sent).read(_ENOUGH))


_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "identity": bytes,
    "gzip": _inflate,
    "x-gzip": _inflate,
    "deflate": _inflate,
    "br": _brotli,
    "zstd": _zstd,
}
