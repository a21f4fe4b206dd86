"""All that the requests adapter knows of urllib3's private attributes."""

from __future__ import annotations

import socket
from typing import Any


def socket_of(raw: Any) -> socket.socket | None:
    """The socket that a response's body comes from. A mock has none, and nor has a body that has ended."""
    try:
        return raw._fp.fp.raw._sock  # type: ignore[no-any-return]
    except AttributeError:
        return None


def original_of(raw: Any) -> Any:
    """The response of `http.client`, from which requests reads cookies."""
    return raw._original_response
