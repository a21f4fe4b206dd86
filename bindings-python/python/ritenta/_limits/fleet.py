"""Carrying messages to a fleet's store, within a timeout that holds whatever the client does."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from ritenta import _core, _event_loop
from ritenta._errors import refuse
from ritenta._limits.background import Sender, start_task
from ritenta._policy_options import Duration
from ritenta._telemetry import log
from ritenta._threads import timers


class Link:
    """What is known of the store behind one client, which all of its fleets share."""

    def __init__(self) -> None:
        self.id = int.from_bytes(os.urandom(8), "little")
        self.core = _core.Link()
        self.sender = Sender()
        self.has_script = False
        self.event_loop: Any = None
        """Where an asyncio client was last used."""


_links: WeakKeyDictionary[object, Link] = WeakKeyDictionary()


class Fleet:
    """A subclass runs the script: `_run` with a sync client, and `_run_async` with an asyncio one."""

    def __init__(self, client: object, name: str, timeout: Duration, *, is_async: bool) -> None:
        if not isinstance(name, str):
            raise refuse("name", "must be text of 1 to 256 bytes", name)
        self._key, self._timeout = _core.Link.settings(name, timeout)
        self._link = _links.get(client) or _links.setdefault(client, Link())
        self._name = name
        self._is_async = is_async

    def _run(self, key: str, message: str) -> object:
        raise NotImplementedError

    async def _run_async(self, key: str, message: str) -> object:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a fleet holds a connection and cannot be pickled: make one of the same name in each process")

    def _check_caller(self, *, is_async: bool) -> None:
        if self._is_async and not is_async:
            raise TypeError("this fleet has an async client, and the call is sync: give it a sync client")
        if self._is_async and _event_loop.library().__name__ != "asyncio":
            raise TypeError("this fleet has an asyncio client, and the call runs on trio: give it a sync client")

    def _where_it_can_send(self, action: Callable[[], object]) -> None:
        """An asyncio client works only on its event loop. Once that has ended, nothing can be sent."""
        if not self._is_async or getattr(_event_loop.running(), "__name__", None) == "asyncio":
            action()
        elif self._link.event_loop is not None:
            with suppress(RuntimeError):
                self._link.event_loop.call_soon_threadsafe(action)

    def _send(self, key: str, message: Callable[[], str]) -> RoundTrip | None:
        """Gives nothing if the store is away, and then does not ask for the message."""
        link, sent = self._link, time.monotonic()
        if (timeout := link.core.may_send(self._timeout, sent)) is None:
            return None
        if self._is_async:
            link.event_loop = _event_loop.library().get_running_loop()
            future = start_task(partial(self._run_async, key, message()), timeout)
        else:
            future = link.sender.start(partial(self._run, key, message()), timeout)
        return RoundTrip(self, future, sent, timeout)


class RoundTrip:
    """One message on its way. `wait` says whether it is over, with a `reply` or none, before the caller must go on."""

    reply: _core.FleetReply | None = None

    def __init__(self, fleet: Fleet, future: Future[Any], sent: float, timeout: float) -> None:
        self._fleet, self._future, self._sent, self._timeout = fleet, future, sent, timeout

    def wait(self, within: float | None = None) -> bool:
        longest = self._timeout if within is None else min(within, self._timeout)
        for _ in range(_event_loop.SLICES):
            if wait([self._future], longest / _event_loop.SLICES).done:
                break
        return self._stop_waiting(longest)

    async def wait_async(self, within: float | None = None) -> bool:
        longest = self._timeout if within is None else min(within, self._timeout)
        try:
            await _event_loop.wait_until_done(self._future, longest)
        except BaseException:
            self._stop_waiting(0)
            raise
        return self._stop_waiting(longest)

    def in_background(self, take: Callable[[_core.FleetReply], object]) -> None:
        """It may fail only because the program has closed its client, so that is no sign of trouble."""

        def arrive(_: object) -> None:
            if isinstance(reply := self._outcome(), _core.FleetReply):
                self._record()
                take(reply)

        self._future.add_done_callback(arrive)

    def _stop_waiting(self, waited: float) -> bool:
        if is_over := self._future.done() or waited >= self._timeout:
            self._record()
        else:
            # Even if every caller leaves early, the link must find out that the store is away.
            timers.call_later(self._sent + self._timeout - time.monotonic(), self._record)
        return is_over

    def _record(self) -> None:
        self._future.cancel()
        outcome = self._outcome()
        self.reply, cause = (None, outcome) if isinstance(outcome, str) else (outcome, None)
        if (change := self._fleet._link.core.record(cause is None, self._sent, time.monotonic())) is not None:
            log.fleet_change(change, self._fleet._name, cause)

    def _outcome(self) -> _core.FleetReply | str:
        """The reply, or why there is none. An error's message may hold a password, so its type stands for it."""
        if not self._future.done() or self._future.cancelled():
            return "timeout"
        if (error := self._future.exception()) is not None:
            return type(error).__name__
        reply = self._future.result()
        text = reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)
        return _core.FleetReply.parse(text) or "unreadable"


def checked_fleet(fleet: Fleet | None) -> Fleet | None:
    if not isinstance(fleet, Fleet | None):
        raise refuse("fleet", "must be a ritenta.redis.RedisFleet", fleet)
    return fleet
