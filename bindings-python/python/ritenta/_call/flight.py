"""One attempt of a call, as its driver sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ritenta import _core
from ritenta._call.scopes import Scope
from ritenta._classify.notes import Note
from ritenta._event_loop import Timeout


class Timer(Protocol):
    expired: bool


class Flight:
    """The work fills in what it finds out, and the loop its `result` or its `error`.

    An error's traceback reaches the loop's frame, and so this object. `Driver.drop` breaks that cycle.
    """

    result: Any = None
    error: Exception | None = None
    timer: Timer | None = None
    reply: _core.Finding | None = None
    """What the result shows, if it is an HTTP reply that failed."""
    status: int | None = None
    doubt = False
    """Whether an earlier request of the attempt may have been accepted."""
    is_streaming = False
    """Whether the result is a stream that has given its first content and has more to come."""
    has_failed_stream = False
    """Whether the result is a stream whose event is the error. The caller gets it if the call stops here."""
    release: Callable[[], object] | None = None
    """Closes what the attempt holds open, unless the caller has taken it. In async code it may be awaitable."""
    outlives_release = True
    """Whether the result is still of use once that has been closed."""
    finding: _core.Finding | None = None
    """What its failure shows, once the driver has looked."""
    notes: Sequence[Note] = ()
    """What inner runs have left on its error or its result."""

    def __init__(self, number: int, target: int, timeout: float | None, scope: Scope) -> None:
        self.scope = scope
        self.number = number
        self.target = target
        self.timeout = timeout

    @property
    def timed_out(self) -> bool:
        return self.timer is not None and self.timer.expired

    def limit(self) -> Timeout:
        """Holds a block of async code to the attempt's timeout."""
        timer = self.timer = Timeout(self.timeout)
        return timer
