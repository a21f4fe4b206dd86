"""Running a store's blocking calls from async code.

Each call gets a thread of its own. In a pool, the calls that wait for a lock could take every thread, and leave
none for the call that would free it.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import TypeVar

from ritenta import _event_loop

T = TypeVar("T")


def start(action: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="ritenta-store").start()
    return future


async def in_thread(action: Callable[[], T]) -> T:
    """The action runs to its end even if the task is cancelled."""
    library = _event_loop.library()
    future = start(action)
    if library.__name__ == "asyncio":
        await library.wrap_future(future)
    else:
        done, token = library.Event(), library.lowlevel.current_trio_token()
        future.add_done_callback(lambda _: token.run_sync_soon(done.set))
        await done.wait()
    return future.result()
