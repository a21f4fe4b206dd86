"""Carrying messages to a fleet's store, within a timeout that holds whatever the client does."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from ritenta import _core, _event_loop
from ritenta._errors import refuse
from ritenta._limits.background import Expired, Sender, start_task
from ritenta._limits.backlog import Backlog
from ritenta._policy_options import Duration
from ritenta._telemetry import log
from ritenta._threads import timers


class Link:
    """What is known of one server, or of one shard of a cluster."""

    def __init__(self) -> None:
        self.core = _core.Link()
        self.sender = Sender()
        self.backlog = Backlog()


class ClientState:
    """What all the fleets of one client share."""

    def __init__(self) -> None:
        self.links: dict[str | None, Link] = {}
        self.has_script = False
        self.event_loop: Any = None
        """Where an asyncio client was last used."""


_clients: WeakKeyDictionary[object, ClientState] = WeakKeyDictionary()


class Fleet:
    """A subclass runs the script: `_run` with a sync client, and `_run_async` with an asyncio one."""

    def __init__(self, client: object, name: str, timeout: Duration, *, is_async: bool) -> None:
        if not isinstance(name, str):
            raise refuse("name", "must be text of 1 to 256 bytes", name)
        self._key, self._timeout = _core.Link.settings(name, timeout)
        self._client_state = _clients.setdefault(client, ClientState())
        self._name = name
        self._is_async = is_async

    def _run(self, key: str, message: str) -> object:
        raise NotImplementedError

    async def _run_async(self, key: str, message: str) -> object:
        raise NotImplementedError

    def _shard_of(self, key: str) -> str | None:
        return None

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
        elif self._client_state.event_loop is not None:
            with suppress(RuntimeError):
                self._client_state.event_loop.call_soon_threadsafe(action)

    def _send(self, key: str, message: Callable[[], str]) -> RoundTrip | None:
        """Gives nothing if the store is away, and then does not ask for the message."""
        trip = RoundTrip(self, key, message)
        return trip if trip.send() else None

    def _ask(self, key: str, question: Callable[[], str | None]) -> RoundTrip:
        """A call's question waits until few enough others are on their way."""
        trip = RoundTrip(self, key, question)
        trip.join_backlog()
        return trip


class RoundTrip:
    """One message. `wait` says whether it is over, with a `reply` or none, before the caller must go on."""

    reply: _core.FleetReply | None = None
    _sent = _timeout = 0.0
    _future: Future[Any]

    def __init__(self, fleet: Fleet, key: str, message: Callable[[], str | None]) -> None:
        links, shard = fleet._client_state.links, fleet._shard_of(key)
        self._link = links.get(shard) or links.setdefault(shard, Link())
        self._fleet, self._key, self._message = fleet, key, message
        self._was_sent: Future[bool] = Future()
        """It is cancelled if the caller leaves before the message has had its turn."""

    def join_backlog(self) -> None:
        self._link.backlog.add(self._send_question)

    def _send_question(self) -> bool:
        if was_sent := self.send():
            self._future.add_done_callback(lambda _: self._link.backlog.land(self._send_question))
        return was_sent

    def send(self) -> bool:
        if not self._was_sent.set_running_or_notify_cancel():
            return False
        try:
            self._was_sent.set_result(was_sent := self._start())
        except Exception as error:
            self._was_sent.set_exception(error)
            return False
        return was_sent

    def _start(self) -> bool:
        fleet, self._sent = self._fleet, time.monotonic()
        timeout = self._link.core.may_send(fleet._timeout, self._sent)
        if timeout is None or (message := self._message()) is None:
            return False
        self._timeout = timeout
        if fleet._is_async:
            fleet._client_state.event_loop = _event_loop.library().get_running_loop()
            self._future = start_task(partial(fleet._run_async, self._key, message), timeout)
        else:
            self._future = self._link.sender.start(partial(fleet._run, self._key, message), timeout)
        return True

    def wait(self, within: float | None = None) -> bool:
        ends = math.inf if within is None else time.monotonic() + within
        waited = 0.0
        try:
            wait([self._was_sent], within)
            if self._was_sent.done() and self._was_sent.result():
                waited = min(max(ends - time.monotonic(), 0), self._timeout)
                self._wait_for_thread(waited, ends)
        except BaseException:
            self._stop_waiting(0)
            raise
        return self._stop_waiting(waited)

    def _wait_for_thread(self, longest: float, ends: float) -> None:
        for count in itertools.count(1):
            if wait([self._future], longest / _event_loop.SLICES).done:
                return
            now = time.monotonic()
            is_worth_more = now < ends and self._link.core.is_worth_waiting(self._sent, self._timeout, now)
            if count >= _event_loop.SLICES and not is_worth_more:
                return

    async def wait_async(self, within: float | None = None) -> bool:
        ends = math.inf if within is None else time.monotonic() + within
        waited = 0.0
        try:
            if not self._was_sent.done():
                await _event_loop.wait_until_done(self._was_sent, within)
            if self._was_sent.done() and self._was_sent.result():
                waited = min(max(ends - time.monotonic(), 0), self._timeout)
                await _event_loop.wait_until_done(self._future, waited)
        except BaseException:
            self._stop_waiting(0)
            raise
        return self._stop_waiting(waited)

    def in_background(self, take: Callable[[_core.FleetReply], object]) -> None:
        """It may fail only because the program has closed its client, so that is no sign of trouble."""

        def arrive(_: object) -> None:
            if isinstance(reply := self._outcome(), _core.FleetReply):
                self._record()
                take(reply)

        self._future.add_done_callback(arrive)

    def _stop_waiting(self, waited: float) -> bool:
        if self._was_sent.cancel():
            return False
        if self._was_sent.exception() is not None or not self._was_sent.result():
            return True
        if is_over := self._future.done() or waited >= self._timeout:
            self._record()
        else:
            # Even if every caller leaves early, the link must find out that the store is away.
            timers.call_later(self._sent + self._timeout - time.monotonic(), self._record)
        return is_over

    def _record(self) -> None:
        outcome = self._outcome()
        self.reply, cause = (None, outcome) if isinstance(outcome, str) else (outcome, None)
        if (change := self._link.core.record(cause is None, self._sent, time.monotonic())) is not None:
            log.fleet_change(change, self._fleet._name, cause)
        if cause is not None and not self._fleet._is_async:
            # A thread may be stuck for ever, so the next question does not wait for it.
            self._future.cancel()
            self._link.backlog.land(self._send_question)

    def _outcome(self) -> _core.FleetReply | str:
        """The reply, or why there is none. An error's message may hold a password, so its type stands for it."""
        if not self._future.done() or self._future.cancelled():
            return "timeout"
        if (error := self._future.exception()) is not None:
            return "timeout" if isinstance(error, Expired) else type(error).__name__
        reply = self._future.result()
        text = reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)
        return _core.FleetReply.parse(text) or "unreadable"


def checked_fleet(fleet: Fleet | None) -> Fleet | None:
    if not isinstance(fleet, Fleet | None):
        raise refuse("fleet", "must be a ritenta.redis.RedisFleet", fleet)
    return fleet
