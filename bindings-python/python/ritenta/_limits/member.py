"""The state behind a budget, a breaker, a pacer, a hedger or one target's bench, and its news for a fleet."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from ritenta import _core
from ritenta._clock import ambient
from ritenta._limits.fleet import Fleet, RoundTrip
from ritenta._policy_options import BreakerState
from ritenta._records import TargetFailure
from ritenta._threads import timers

_members: WeakSet[Member] = WeakSet()


class Member:
    __slots__ = (
        "__weakref__",
        "_timer_due",
        "core",
        "failure",
        "fleet",
        "key",
        "loop_calls",
        "on_change",
        "original",
        "read_clock",
    )

    def __init__(self, core: _core.Shared, fleet: Fleet | None, key: str) -> None:
        self.core, self.fleet, self.key = core, fleet, key
        self.on_change: Callable[[BreakerState, BreakerState], None] | None = None
        self.read_clock: Callable[[], float] | None = None
        """The clock of the last call that used it, on which its state is shown."""
        self.loop_calls: WeakSet[Any] | None = None
        """For a pacer, the calls on event loops that wait for it or hold a place."""
        self.failure: TargetFailure | None = None
        """For a bench, the last failure of its target, which explains the bench to the calls that it refuses."""
        self.original: Member | None = None
        """For a copy, the object that it was first copied from."""
        self._timer_due: float | None = None
        if fleet is not None:
            core.join_fleet(id(fleet._client_state), key)
        _members.add(self)

    def now(self) -> float:
        return (self.read_clock or ambient.now)()

    def use_clock(self, read_clock: Callable[[], float]) -> None:
        """What it noted on a virtual clock means nothing on another."""
        if getattr(getattr(self.read_clock, "__self__", None), "_is_virtual", False):
            self.core.reset()
        self.read_clock = read_clock

    def share_peers(self) -> None:
        """Gives a pacer's copy what its original knows of the fleet's size, which that then keeps up to date."""
        if (original := self.original) is not None and original.fleet is not None:
            original.read_clock = self.read_clock
            self.core.set_peers(original.core.count_peers(original.now()))
            original.tell()

    def send(self, *, reset: bool = False) -> RoundTrip | None:
        assert self.fleet is not None
        now = self.now()
        if (trip := self.fleet._send(self.key, lambda: self.core.message(reset, now))) is None:
            self.core.postpone_message(now)
        return trip

    def absorb(self, sent: float, reply: _core.FleetReply) -> None:
        now, before = self.now(), self.core.state()
        self.core.absorb(reply, max(now - sent, 0), now)
        self.announce_change(before)
        self.tell()

    def announce_change(self, before: BreakerState | None) -> None:
        if self.on_change is not None and before is not None and (state := self.core.state()) not in (None, before):
            self.on_change(state, before)

    def tell(self) -> None:
        """Sends its news if the core says that is due, and sets a timer for what is not."""
        if self.fleet is not None:
            self.fleet._where_it_can_send(self._tell)

    def _tell(self) -> None:
        now = self.now()
        if self.core.next_message(now) == 0 and (trip := self.send()) is not None:
            trip.in_background(partial(self.absorb, now))
        delay = self.core.next_message(now)
        if delay is not None and (self._timer_due is None or now + delay < self._timer_due):
            self._timer_due = now + delay
            timers.call_later(delay, partial(self._ring, now + delay))

    def _ring(self, due: float) -> None:
        if due == self._timer_due:
            self._timer_due = None
            self.tell()


def _forget_the_parents_calls() -> None:
    for member in _members:
        member.core.forget_calls()
        member.loop_calls = member._timer_due = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_calls)
