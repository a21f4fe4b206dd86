"""Carrying the core's questions to a fleet's store, within a timeout that holds whatever the client does."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeout
from contextlib import suppress
from typing import Any, NoReturn

from ritenta import _core, _event_loop
from ritenta._errors import refuse
from ritenta._limits.errands import ThreadErrands, start_task_errand
from ritenta._policy_options import Duration
from ritenta._telemetry import log


class Fleet:
    """A subclass runs the script: `_run` with a sync client, and `_run_async` with an asyncio one."""

    def __init__(self, name: str, timeout: Duration, *, is_async: bool) -> None:
        if not isinstance(name, str):
            raise refuse("name", "must be text of 1 to 256 bytes", name)
        self._link = _core.Link(name)
        self._name = name
        self._timeout = _core.duration("timeout", timeout)
        if self._timeout == 0:
            raise refuse("timeout", "must be above zero", timeout)
        self._is_async = is_async
        self._threads = ThreadErrands(self._timeout)

    def _run(self, question: str) -> object:
        raise NotImplementedError

    async def _run_async(self, question: str) -> object:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a fleet holds a connection and cannot be pickled: make one of the same name in each process")

    def _ask(self, question: str) -> _core.Answer | None:
        if self._is_async:
            raise TypeError("this fleet has an async client, and the call is sync: give it a sync client")
        if not self._link.may_send(time.monotonic()):
            return None
        errand = self._threads.start(self._run, question)
        with suppress(FutureTimeout):
            errand.exception(self._timeout)
        return self._read(errand)

    async def _ask_async(self, question: str, take: Callable[[_core.Answer | None], None]) -> None:
        if self._is_async and _event_loop.library().__name__ != "asyncio":
            raise TypeError("this fleet has an asyncio client, and the call runs on trio: give it a sync client")
        if not self._link.may_send(time.monotonic()):
            take(None)
            return
        errand, due = self._start(question), time.monotonic() + self._timeout
        try:
            await _event_loop.wait_until_done(errand, self._timeout)
        except _event_loop.cancellation():
            # The answer may bring a place among `concurrency`, which the call can give back only if it knows of it.
            with _event_loop.shield():
                await _event_loop.wait_until_done(errand, max(0, due - time.monotonic()))
            take(self._read(errand))
            raise
        take(self._read(errand))

    def _tell(self, question: str) -> None:
        """Nobody waits for the answer, so it is the next question that finds out whether the store is away."""
        can_send = not self._is_async or getattr(_event_loop.running(), "__name__", None) == "asyncio"
        if can_send and self._link.may_send(time.monotonic()):
            self._start(question)

    def _start(self, question: str) -> Future[Any]:
        if self._is_async:
            return start_task_errand(self._run_async, question, self._timeout)
        return self._threads.start(self._run, question)

    def _read(self, errand: Future[Any]) -> _core.Answer | None:
        answer = None
        errand.cancel()
        if not errand.done() or errand.cancelled():
            cause = "timeout"
        elif (error := errand.exception()) is not None:
            cause = type(error).__name__
        else:
            reply, cause = errand.result(), "unreadable"
            answer = _core.Answer.parse(reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply))
        if (change := self._link.record(answer is not None, time.monotonic())) is not None:
            log.fleet_change(change, self._name, cause if answer is None else None)
        return answer


def checked_fleet(fleet: Fleet | None) -> Fleet | None:
    if not isinstance(fleet, Fleet | None):
        raise refuse("fleet", "must be a ritenta.redis.RedisFleet", fleet)
    return fleet
