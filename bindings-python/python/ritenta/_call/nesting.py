"""Nested runs add, they do not multiply.

A layer is a policy and an operation. When a run retries a failure that inner layers gave up on, it marks
them for its later attempts. There a run of a marked layer gets one attempt, until one succeeds.
"""

from __future__ import annotations

from contextvars import ContextVar, Token

_enclosing: ContextVar[tuple[Marks, ...]] = ContextVar("ritenta.marks", default=())


class _Active(list[None]):
    def __reduce__(self) -> str:
        """A decorated function that is pickled by value must find the list of the process that loads it."""
        return "active"


active = _Active()
"""One item for each marked attempt under way in the process. While it is empty, no run reads the context."""


class Marks:
    """The layers that one run has marked. Each of its attempts runs inside `with`."""

    __slots__ = ("_token", "layers")

    def __init__(self) -> None:
        self.layers: set[int] = set()

    def __enter__(self) -> None:
        self._token: Token[tuple[Marks, ...]] = _enclosing.set((*_enclosing.get(), self))
        active.append(None)

    def __exit__(self, *_: object) -> None:
        active.pop()
        try:
            _enclosing.reset(self._token)
        except ValueError:
            return  # An abandoned coroutine is closed in another context, which has nothing to undo.


def is_inside_marks() -> bool:
    return bool(_enclosing.get())


def is_marked(layer: int) -> bool:
    return any(layer in marks.layers for marks in _enclosing.get())


def unmark(layer: int) -> None:
    for marks in _enclosing.get():
        marks.layers.discard(layer)
