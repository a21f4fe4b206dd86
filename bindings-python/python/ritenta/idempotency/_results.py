"""Results and replies, as they are stored."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ritenta import _core


class Stored(NamedTuple):
    """What completed work left. `result` is `None` if it could not be kept."""

    head: str | None = None
    result: bytes | None = None


class Reply(NamedTuple):
    """An HTTP reply, as `store.resolve` takes one."""

    status: int
    headers: Sequence[tuple[str, str]] = ()
    body: bytes = b""


def stored_result(result: object) -> Stored:
    """Raises if the result is not JSON. A lone surrogate becomes its JSON escape."""
    text = json.dumps(result, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Stored(None, text.encode(errors="backslashreplace"))


def stored_reply(status: int, headers: Iterable[tuple[str, str]], body: bytes | None) -> Stored:
    """`body` is `None` if it broke."""
    kept = [(name.lower(), value) for name, value in headers if _core.is_replayed_header(name)]
    return Stored(json.dumps({"status": status, "headers": kept}, separators=(",", ":")), body)
