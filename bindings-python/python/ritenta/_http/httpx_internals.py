"""All that the adapter knows of httpx's private attributes."""

from __future__ import annotations

from typing import Any


def sources_of(stream: Any) -> list[Any]:
    """What a request's body is made of: the files of a multipart form, or the one object that was given."""
    if hasattr(stream, "fields"):
        return [field.file for field in stream.fields if hasattr(field, "file")]
    return [getattr(stream, "_stream", None)]


def request_of(error: Exception) -> Any:
    """The request that failed, or `None`. The public property raises where none was set."""
    return vars(error).get("_request")
