"""Letting async work go on after its caller is cancelled.

Cancelling a task stops neither its threads nor the requests that it has sent. So the work's effect may still
happen, and only work that runs to its end can be recorded.
"""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, TypeAlias, TypeVar

from ritenta import _event_loop

T = TypeVar("T")
HasLeft: TypeAlias = Callable[[], bool]
"""Says whether the caller has been cancelled."""
TimeLeft: TypeAlias = Callable[[], float | None]
"""Gives how many seconds the work may still take, or `None` if there is no bound."""

_tasks: set[object] = set()
"""asyncio keeps only weak references to its tasks."""


async def outlasting(work: Callable[[HasLeft], Awaitable[T]], time_left: TimeLeft) -> T:
    """Awaits the work in a task of its own. If the caller is cancelled, the work has `time_left()` seconds more."""
    outcome: Future[T] = Future()
    context = copy_context()

    async def capture(has_left: HasLeft) -> None:
        nonlocal context
        try:
            outcome.set_result(await work(has_left))
        except BaseException as error:
            outcome.set_exception(error)
        context = copy_context()

    library = _event_loop.library()
    await (_under_asyncio if library.__name__ == "asyncio" else _under_trio)(library, capture, time_left)
    # The caller sees the context variables that the work set, as it would if it had awaited the work itself.
    for variable, value in context.items():
        variable.set(value)
    return outcome.result()


async def _under_asyncio(asyncio: Any, work: Callable[[HasLeft], Awaitable[None]], time_left: TimeLeft) -> None:
    task = asyncio.ensure_future(work(lambda: bool(waiter.cancelled())))
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    waiter = asyncio.shield(task)
    try:
        await waiter
    except asyncio.CancelledError:
        if (seconds := time_left()) is not None:
            timer = task.get_loop().call_later(seconds, task.cancel)
            task.add_done_callback(lambda _: timer.cancel())
        raise


async def _under_trio(trio: Any, work: Callable[[HasLeft], Awaitable[None]], time_left: TimeLeft) -> None:
    scope, done, left = trio.CancelScope(), trio.Event(), trio.Event()

    async def run() -> None:
        with scope:
            await work(left.is_set)
        done.set()

    trio.lowlevel.spawn_system_task(run, context=copy_context())
    try:
        await done.wait()
    except BaseException:
        left.set()
        if (seconds := time_left()) is not None:
            scope.deadline = trio.current_time() + seconds
        raise
