"""All that the adapter knows of httpx beyond its documented names."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable
from typing import Any


def is_form(stream: Any) -> bool:
    return hasattr(stream, "fields")


def sources_of(stream: Any) -> list[Any]:
    """What a request's body is made of: the files of a multipart form, or the one object that was given.

    That object is found by its type, whatever name httpx keeps it under. A body of any other make gives `[None]`.
    """
    if is_form(stream):
        return [field.file for field in stream.fields if hasattr(field, "file")]
    if not type(stream).__module__.startswith("httpx"):
        return [None]
    held = [value for value in vars(stream).values() if isinstance(value, Iterable | AsyncIterable)]
    return held if len(held) == 1 else [None]
