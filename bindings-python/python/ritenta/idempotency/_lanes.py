"""The threads that run a store's blocking calls for async code. A program that ends waits for them to record.

The calls go into lanes. In one pool, the calls that wait for a lock could take every thread, and leave none for the
call that would free it.
"""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Literal, TypeAlias, TypeVar

from ritenta import _event_loop
from ritenta._threads import start_with_each_fork

T = TypeVar("T")

Lane: TypeAlias = Literal["claiming", "waiting", "holding"]
"""For calls that take a key, that wait for a connection on behalf of begun work, and that already hold one."""


class Lanes:
    def __init__(self, size: int) -> None:
        self._size = size
        start_with_each_fork(self)

    def start_over(self) -> None:
        # The connections already bound the calls that hold one. Work that hangs keeps its thread after it has lost
        # its connection, so a bound on that lane would let such work stop all other.
        sizes: dict[Lane, int] = {"claiming": self._size, "waiting": self._size, "holding": sys.maxsize}
        self._lanes = {lane: ThreadPoolExecutor(size, f"ritenta-{lane}") for lane, size in sizes.items()}

    def start(self, lane: Lane, action: Callable[[], T]) -> Future[T]:
        """The future cannot be cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(action())
            except BaseException as error:
                future.set_exception(error)

        self._lanes[lane].submit(copy_context().run, run)
        return future

    async def run(self, lane: Lane, action: Callable[[], T]) -> T:
        """The action runs to its end even if the task is cancelled."""
        return await result_of(self.start(lane, action))


async def result_of(future: Future[T]) -> T:
    library = _event_loop.library()
    if library.__name__ == "asyncio":
        await library.wrap_future(future)
    else:
        done, token = library.Event(), library.lowlevel.current_trio_token()

        def wake(_: object) -> None:
            with suppress(library.RunFinishedError):
                token.run_sync_soon(done.set)

        future.add_done_callback(wake)
        await done.wait()
    return future.result()
