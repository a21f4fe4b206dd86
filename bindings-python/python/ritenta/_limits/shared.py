"""What a `Pacer`, a `Breaker`, a `Budget` and `Targets` have in common. Each is safe across threads, tasks and fork."""

from __future__ import annotations

import os
import threading
import weakref
from collections import OrderedDict
from typing import TYPE_CHECKING, Any, NoReturn

from ritenta import _core
from ritenta._errors import PolicyError, refuse
from ritenta._limits.fleet import Fleet, RoundTrip, checked_fleet
from ritenta._limits.member import Member

if TYPE_CHECKING:
    from typing_extensions import Self

_BUSY_PER_SWEEP, _MOST_PER_SWEEP = 2, 1000
"""Each use of `of` looks at the oldest copies, until it has met this many that are in use, or this many in all."""

_copies_lock = threading.RLock()


class Shared:
    __slots__ = ("__weakref__", "_copies", "_members", "_options")
    _role: str

    def __init__(self, options: dict[str, Any], fleet: Fleet | None) -> None:
        self._options = options
        self._begin(checked_fleet(fleet), fleet._key if fleet else "")

    def _begin(self, fleet: Fleet | None, fleet_key: str) -> None:
        self._copies: OrderedDict[str, Self] | None = None
        self._members = tuple(Member(core, fleet, fleet_key) for core in self._new_cores())

    def _new_cores(self) -> list[_core.Shared]:
        return [_core.Shared(self._role, self._options)]

    def _copy(self, key: str) -> Self:
        copy, first = object.__new__(type(self)), self._members[0]
        copy._options = self._options
        copy._begin(first.fleet, _core.Link.key_of(first.key, key) if first.fleet else "")
        for member, original in zip(copy._members, self._members, strict=True):
            member.original = original.original or original
        return copy

    def _view(self) -> dict[str, Any]:
        raise NotImplementedError

    def of(self, key: str) -> Self:
        """An object with the same settings and its own state, also in the fleet. The key may be a secret."""
        if not isinstance(key, str):
            raise refuse("key", "must be text", type(key))
        with _copies_lock:
            copies = self._copies = self._copies or OrderedDict()
            if (copy := copies.get(key)) is None:
                copy = copies[key] = self._copy(key)
            self._sweep()
            return copy

    def _sweep(self) -> None:
        """Forgets the copies that nobody holds, and that a new one would stand in for."""
        copies, busy = self._copies or OrderedDict(), 0
        for _ in range(min(len(copies), _MOST_PER_SWEEP)):
            key, oldest = copies.popitem(last=False)
            survivor, kept = weakref.ref(oldest), None if oldest._is_idle() else oldest
            del oldest
            if (kept := kept or survivor()) is not None:
                copies[key] = kept
                if (busy := busy + 1) == _BUSY_PER_SWEEP:
                    return

    def _is_idle(self) -> bool:
        self._sweep()
        return not self._copies and all(member.core.is_idle(member.now()) for member in self._members)

    def snapshot(self) -> dict[str, Any]:
        """Its state as plain data, as its fleet has it now. While that is away, it is this process's view."""
        return self._shown(self._exchange(reset=False))

    async def snapshot_async(self) -> dict[str, Any]:
        """As `snapshot`, without blocking the event loop."""
        return self._shown(await self._exchange_async(reset=False))

    def reset(self) -> None:
        """Clears all that it has counted or learned, also in its fleet. Attempts in flight keep their places."""
        self._cleared(self._exchange(reset=True))

    async def reset_async(self) -> None:
        """As `reset`, without blocking the event loop."""
        self._cleared(await self._exchange_async(reset=True))

    def _shown(self, is_connected: bool | None) -> dict[str, Any]:
        return self._view() | ({} if is_connected is None else {"fleet": "connected" if is_connected else "away"})

    def _cleared(self, is_connected: bool | None) -> None:
        for member in self._members:
            if (first := member.core.first_waiter()) is not None:
                first.wake()
        if is_connected is False:
            raise ConnectionError("the fleet did not answer, so only this process's state was reset")

    def _exchange(self, *, reset: bool) -> bool | None:
        trips = self._send(reset=reset, is_async=False)
        for _, _, trip in trips:
            if trip is not None:
                trip.wait()
        return _absorb(trips)

    async def _exchange_async(self, *, reset: bool) -> bool | None:
        trips = self._send(reset=reset, is_async=True)
        for _, _, trip in trips:
            if trip is not None:
                await trip.wait_async()
        return _absorb(trips)

    def _send(self, *, reset: bool, is_async: bool) -> list[tuple[Member, float, RoundTrip | None]]:
        for member in self._members:
            if member.fleet is not None:
                member.fleet._check_caller(is_async=is_async)
            if reset:
                before = member.core.state()
                member.core.reset()
                member.announce_change(before)
        return [(member, member.now(), member.send(reset=reset)) for member in self._members if member.fleet]

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} is shared within one process and cannot be copied or pickled: "
            "make one in each process, and give them a fleet if they must act as one"
        )


def _absorb(trips: list[tuple[Member, float, RoundTrip | None]]) -> bool | None:
    """Says whether the fleet answered, or nothing for an object that has none."""
    replies = [(member, sent, trip.reply) for member, sent, trip in trips if trip and trip.reply]
    for member, sent, reply in replies:
        member.absorb(sent, reply)
    return len(replies) == len(trips) if trips else None


_EXAMPLES = {
    "pacer": ', as in ritenta.Pacer(limits={"requests": "15/m"})',
    "targets": ', as in ritenta.Targets(["first", "second"])',
}


def check_role(role: str, given: object) -> None:
    """Refuses what is not the shared object that the option of this name takes."""
    if given is None or (getattr(given, "_role", None) == role and not isinstance(given, type)):
        return
    name = f"ritenta.{role.title()}"
    if isinstance(given, type):
        raise PolicyError(f"{role} must be an object and not a class: make one with {name}(), and keep it", role)
    if role == "pacer" and isinstance(given, list | tuple):
        raise refuse(role, f"must be one {name}; for each further limit, call that pacer's take before the call", given)
    raise refuse(role, f"must be a {name}, which you make once and keep{_EXAMPLES.get(role, '')}", given)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_copies_lock.acquire, after_in_parent=_copies_lock.release, after_in_child=_copies_lock.release
    )
