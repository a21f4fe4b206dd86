"""An SDK that retries above an adapter. The rules are in core/src/classify/sdk.rs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import NamedTuple

from ritenta import _core


class Stopped(NamedTuple):
    """A request that was given up on."""

    until: float
    later_tries: str
    """The name of the core's `LaterTries`."""
    error: Exception | None
    """What a later try that is not sent raises."""


class SdkTry:
    """One request of an SDK. `stopped` is the adapter's memory, oldest first, which threads share."""

    def __init__(self, stopped: dict[int, Stopped], sender: str, identity: int) -> None:
        self._stopped, self._identity = stopped, identity
        found = None if sender == "first" else stopped.get(identity)
        self._earlier = found if found is not None and found.until > time.monotonic() else None
        self.is_again = sender == "again" or self._earlier is not None
        if self._earlier and self._earlier.error and _core.stops_try(self._earlier.later_tries, sender):
            raise self._earlier.error

    @classmethod
    def of(
        cls,
        stopped: dict[int, Stopped],
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: object,
        key: str | None,
    ) -> SdkTry | None:
        """`key` is the idempotency key that the request came with."""
        sender = _core.sender_of(headers.get("x-stainless-retry-count", ""), str(headers.get("user-agent")), url)
        if sender == "plain":
            return None
        return cls(stopped, sender, hash((method, url, key, body if isinstance(body, str | bytes) else None)))

    def note(self, reason: str | None, error_of: Callable[[], Exception], *, is_guarded: bool) -> dict[str, str]:
        """Notes how the call ended, and gives the headers to add to its last response."""
        if reason is None and self._earlier is not None:
            self._stopped.pop(self._identity, None)
        later_tries = None if reason is None else _core.later_tries(reason, is_guarded)
        if reason is None or later_tries is None or (self._earlier is not None and not is_guarded):
            return {}
        now, is_final = time.monotonic(), _core.stops_try(later_tries, "again")
        for identity, _ in takewhile(lambda entry: entry[1].until <= now, list(self._stopped.items())):
            self._stopped.pop(identity, None)
        self._stopped.pop(self._identity, None)
        self._stopped[self._identity] = Stopped(now + _core.SDK_MEMORY, later_tries, error_of() if is_final else None)
        # The second header tells an outer run of ours that the first is not the server's.
        return {"x-should-retry": "false", "ritenta-stopped": reason} if is_final else {}
