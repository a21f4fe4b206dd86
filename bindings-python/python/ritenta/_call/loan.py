"""What a call borrows from the attempts around it: a place at a pacer, and the probe of a breaker.

Calls that run side by side take turns at the place. The others use free places, or wait for either.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ritenta._call.nesting import Holdings, Scope, held_outside
from ritenta._call.waiting import Waiter

if TYPE_CHECKING:
    from ritenta._limits.objects import Objects


class Loan:
    def __init__(self, outer: Scope, objects: Objects) -> None:
        self.waiter = Waiter()
        self.in_flight: set[int] = set()
        self._outer, self._objects = outer, objects
        self._borrowed: set[Holdings] = set()
        self._wanted: set[Holdings] = set()

    def shares(self) -> tuple[int, int]:
        """One bit for each target at which the call has a place, and one for each at which it is part of a probe."""
        places = probes = 0
        for target, members in enumerate(self._objects.of_target):
            # A hedge needs a place of its own.
            holds = None if self.in_flight else held_outside(self._outer, members.pacer)
            places |= (holds is not None and self._borrow(holds)) << target
            probes |= (held_outside(self._outer, members.breaker) is not None) << target
        return places, probes

    def _borrow(self, holds: Holdings) -> bool:
        if holds not in self._borrowed:
            has_waited = holds in self._wanted
            # It is listed first, since another thread may return the place at any moment.
            holds.waiting[self.waiter] = None
            self._wanted.add(holds)
            if not holds.place.acquire(blocking=False):
                return False
            self._borrowed.add(holds)
            if has_waited:
                self.waiter.wake()
        return True

    def follow(self, action: tuple[Any, ...]) -> None:
        """A place is kept only for an attempt that is in flight, or about to start."""
        match action:
            case ("start", number, *_):
                self.in_flight.add(number)
                self._stop_waiting()
            case ("abort", number):
                self.in_flight.discard(number)
            case ("sleep", _, _, "pacer") | ("ask" | "wake" | "tell", *_):
                pass
            case _ if not self.in_flight:
                self.give_back()

    def _stop_waiting(self) -> None:
        """The next in line is woken for a place that is free, since this call may have been woken in its stead."""
        while self._wanted:
            holds = self._wanted.pop()
            holds.waiting.pop(self.waiter, None)
            if not holds.place.locked():
                for first in list(holds.waiting)[:1]:
                    first.wake()

    def give_back(self) -> None:
        self._wanted |= self._borrowed
        while self._borrowed:
            self._borrowed.pop().place.release()
        self._stop_waiting()
