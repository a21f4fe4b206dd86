"""Attempts side by side, each in a task of its own, for a call that hedges. No task outlives the call."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from contextvars import copy_context
from typing import Any

from ritenta import _event_loop
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight


class Race:
    def __init__(self, driver: Driver, attempt: Callable[[Flight], Awaitable[None]]) -> None:
        self._driver = driver
        self._attempt = attempt
        self._library = _event_loop.library()
        self._is_trio = self._library.__name__ == "trio"
        self._cancellers: dict[Flight, Callable[[], object]] = {}
        self._aborted: set[Flight] = set()
        self._ended: deque[Flight] = deque()
        self._escaped: BaseException | None = None
        self._news = self._library.Event()

    def start(self, flight: Flight) -> None:
        if self._is_trio:
            scope = self._library.CancelScope()
            self._library.lowlevel.spawn_system_task(self._run_in_trio, flight, scope, context=copy_context())
            self._cancellers[flight] = scope.cancel
        else:
            task = self._library.ensure_future(self._run(flight))
            # A task that is cancelled before its first step runs none of its own code.
            task.add_done_callback(lambda _: self._note_end(flight))
            self._cancellers[flight] = task.cancel

    def abort(self, number: int) -> None:
        for flight, cancel in self._cancellers.items():
            if flight.number == number:
                self._aborted.add(flight)
                cancel()

    async def next_ended(self, timer: float | None) -> Flight | None:
        """The next attempt to end, or `None` if the timer runs out first."""
        with suppress(TimeoutError), _event_loop.Timeout(timer):
            while not self._ended:
                await self._wait()
        if self._escaped is not None:
            escaped, self._escaped = self._escaped, None
            raise escaped
        return self._ended.popleft() if self._ended else None

    async def finish(self) -> None:
        """Waits for the aborted attempts to wind up, and closes what they and any other loser came back with."""
        with self._library.CancelScope(shield=True) if self._is_trio else nullcontext():
            while self._cancellers:
                await self._wait()
        kept = self._driver.last.result if self._driver.last else None
        for flight in (*self._aborted, *self._ended):
            if flight.release is None and flight.result is not kept:
                flight.release = getattr(flight.result, "aclose", None) or getattr(flight.result, "close", None)
            self._driver.drop(flight)
        self._aborted.clear()
        self._ended.clear()

    async def _wait(self) -> None:
        self._news = self._library.Event()
        await self._news.wait()

    async def _run_in_trio(self, flight: Flight, scope: Any) -> None:
        try:
            with scope:
                await self._run(flight)
        finally:
            self._note_end(flight)

    async def _run(self, flight: Flight) -> None:
        try:
            await self._attempt(flight)
        except BaseException as error:
            if flight in self._aborted:
                raise
            # Control flow such as `SystemExit` belongs to the caller's task, and ends the call there.
            self._escaped = error

    def _note_end(self, flight: Flight) -> None:
        del self._cancellers[flight]
        if flight not in self._aborted:
            self._ended.append(flight)
        self._news.set()
