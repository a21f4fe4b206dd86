"""A function that returns a future. Its call gives a future of the same kind, which ends when the call does."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from ritenta._classify.fields import once_per_type

if TYPE_CHECKING:
    from concurrent.futures import Future


@once_per_type
def is_future(kind: type) -> bool:
    modules = filter(None, map(sys.modules.get, ("concurrent.futures", "asyncio")))
    return any(issubclass(kind, module.Future) for module in modules)


def after(first: Future[Any], call: Callable[[], object]) -> Future[Any]:
    """Goes on with a call when its first future is done, on a thread, since a worker of the pool must not wait."""
    from concurrent.futures import Future, InvalidStateError

    outcome: Future[Any] = Future()
    context = copy_context()

    def finish() -> None:
        with suppress(InvalidStateError):  # The caller has cancelled.
            try:
                result = context.run(call)
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    def go_on(_: object) -> None:
        if first.cancelled():
            outcome.cancel()
        threading.Thread(target=finish, name="ritenta-future").start()

    first.add_done_callback(go_on)
    outcome.add_done_callback(lambda _: first.cancel())
    return outcome
