"""An SDK that retries above an adapter. The rules are in core/src/classify/sdk.rs."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import NamedTuple

from ritenta import _core

_MAX_REMEMBERED = 64


class Stopped(NamedTuple):
    """A request that was given up on."""

    until: float
    final: Exception | None
    """Its error, if the SDK's later tries must not be sent."""


class SdkTry:
    """One request of an SDK. `stopped` is the adapter's memory, which threads share."""

    def __init__(self, stopped: dict[int, Stopped], sender: str, identity: int) -> None:
        self._stopped, self._identity = stopped, identity
        found = None if sender == "first" else stopped.get(identity)
        self._earlier = found if found is not None and found.until > time.monotonic() else None
        self.is_again = sender == "again" or self._earlier is not None
        if sender == "again" and self._earlier is not None and self._earlier.final is not None:
            raise self._earlier.final

    @classmethod
    def of(
        cls, stopped: dict[int, Stopped], method: str, url: str, headers: Mapping[str, str], body: object
    ) -> SdkTry | None:
        sender = _core.Reply.sender_of(headers.get("x-stainless-retry-count", ""), str(headers.get("user-agent")), url)
        if sender == "plain":
            return None
        return cls(stopped, sender, hash((method, url, body if isinstance(body, str | bytes) else None)))

    def note(self, reason: str | None, error: Exception | None) -> dict[str, str]:
        """Notes how the call ended, and gives the headers to add to its last response."""
        if reason is None and self._earlier is not None:
            self._stopped.pop(self._identity, None)
        if reason is None or reason in ("cancelled", "permanent") or self._earlier is not None:
            return {}
        is_final = _core.Reply.is_final_for_sdk(reason)
        for oldest in list(self._stopped)[:-_MAX_REMEMBERED]:
            self._stopped.pop(oldest, None)
        self._stopped[self._identity] = Stopped(time.monotonic() + _core.Reply.SDK_MEMORY, error if is_final else None)
        # The second header tells an outer run of ours that the first is not the server's.
        return {"x-should-retry": "false", "ritenta-stopped": reason} if is_final else {}
