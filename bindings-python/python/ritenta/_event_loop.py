"""What differs between asyncio and trio. Neither is imported unless the program has done so."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from types import TracebackType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future

SLICES = 5
"""A wait for a store passes in slices. A blocked event loop then uses up only one, and is not taken for silence."""


def running() -> Any:
    """The module, `trio` or `asyncio`, that runs the current task, or `None` in sync code."""
    # Trio comes first, since it can run as a guest inside an asyncio loop.
    if (trio := sys.modules.get("trio")) is not None:
        try:
            trio.lowlevel.current_task()
        except RuntimeError:
            pass
        else:
            return trio
    asyncio = sys.modules.get("asyncio")
    return asyncio if asyncio is not None and asyncio._get_running_loop() is not None else None


def library() -> Any:
    """`running`, for code that cannot do without it."""
    if (module := running()) is None:
        raise RuntimeError("an async run needs asyncio or trio; under another event loop, give it a clock")
    return module


def sleep(seconds: float) -> Awaitable[None]:
    awaitable: Awaitable[None] = library().sleep(seconds)
    return awaitable


def spawn(work: Callable[[], Awaitable[None]]) -> Any:
    """Starts a task that outlives its caller and must not raise. Keep what this returns: it has `cancel`."""
    module = library()
    if module.__name__ == "asyncio":
        return module.ensure_future(work())
    scope = module.CancelScope()

    async def scoped() -> None:
        with scope:
            await work()

    module.lowlevel.spawn_system_task(scoped, context=copy_context())
    return scope


async def wait_until_done(future: Future[Any], seconds: float | None) -> None:
    """Waits for a future that any thread may finish, for this long at most."""
    module = library()
    done = module.Event()
    is_trio = module.__name__ == "trio"
    soon = (
        module.lowlevel.current_trio_token().run_sync_soon
        if is_trio
        else module.get_running_loop().call_soon_threadsafe
    )

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # The event loop has ended.
            soon(done.set)

    future.add_done_callback(wake)
    for _ in range(SLICES):
        with suppress(TimeoutError), Timeout(seconds and seconds / SLICES):
            await done.wait()
            return


def is_deadline(error: BaseException | None) -> bool:
    """Whether a cancellation came from the caller's own timeout. Trio says so, and asyncio has no way to."""
    return not isinstance(error, Exception) and getattr(error, "source", None) == "deadline"


class Timeout:
    """Cancels the block after a time, and raises `TimeoutError` from it. `asyncio.timeout` needs Python 3.11."""

    __slots__ = ("_cancels_before", "_handle", "_scope", "_seconds", "_task", "expired")

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._scope: Any = None
        self._handle: Any = None
        self.expired = False

    def __enter__(self) -> None:
        if self._seconds is None:
            return
        module = library()
        if module.__name__ == "trio":
            self._scope = module.move_on_after(self._seconds)
            self._scope.__enter__()
            return
        loop = module.get_running_loop()
        self._task: Any = module.current_task(loop)
        self._cancels_before = self._task.cancelling() if sys.version_info >= (3, 11) else 0
        self._handle = loop.call_later(self._seconds, self._expire)

    def _expire(self) -> None:
        self.expired = True
        self._task.cancel()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._scope is not None:
            swallowed = self._scope.__exit__(kind, error, traceback)
            ours = self.expired = swallowed and self._scope.cancelled_caught
        elif self._handle is not None:
            self._handle.cancel()
            ours = self.expired and kind is library().CancelledError
            # If the caller cancelled too, that wins.
            if self.expired and sys.version_info >= (3, 11) and self._task.uncancel() > self._cancels_before:
                ours = False
            del self._task
        else:
            return
        if ours:
            raise TimeoutError(f"the attempt took more than {self._seconds:g} s") from error
