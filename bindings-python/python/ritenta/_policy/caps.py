"""The caps that `ritenta.testing.capped` has put on every call in the process."""

from __future__ import annotations

from ritenta import _core

in_force: list[tuple[int | None, float | None]] = []
"""The most attempts and the longest wait of each block that is open."""


def apply(policy: _core.Policy) -> _core.Policy:
    for max_attempts, max_wait in tuple(in_force):
        policy = policy.capped(max_attempts, max_wait)
    return policy
