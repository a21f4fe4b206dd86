"""Results and replies, as they are stored."""

import dataclasses
import datetime
import json
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple
from uuid import UUID

from ritenta import _core


class Stored(NamedTuple):
    """What completed work left. `result` is `None` if it could not be kept."""

    head: str | None = None
    result: bytes | None = None


class Reply(NamedTuple):
    """An HTTP reply, as `store.resolve` takes one."""

    status: int
    headers: Mapping[str, str] | Sequence[tuple[str, str]] = ()
    body: bytes = b""

    @property
    def header_pairs(self) -> list[tuple[str, str]]:
        return list(self.headers.items() if isinstance(self.headers, Mapping) else self.headers)


def stored_result(result: object) -> Stored:
    """Raises if the result cannot be made JSON. A lone surrogate becomes its JSON escape."""
    text = json.dumps(result, default=_plain, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Stored(None, text.encode(errors="backslashreplace"))


def _plain(value: Any) -> object:
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json", by_alias=True, round_trip=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, UUID):
        return str(value)
    raise TypeError(f"it holds a value of the type {type(value).__name__}")


def stored_reply(status: int, headers: Iterable[tuple[str, str]], body: bytes | None) -> Stored:
    """`body` is `None` if it broke."""
    kept = [(name.lower(), value) for name, value in headers if _core.is_replayed_header(name)]
    return Stored(json.dumps({"status": status, "headers": kept}, separators=(",", ":")), body)
