"""The keyed requests that the attempts of one run have sent.

A key is sent again only with proof that the request is the same, and a request is not sent if it could be a doubtful
one under another key.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable
from typing import TypeAlias

from ritenta._policy.checks import new_key

lock = threading.RLock()
"""The threads of one attempt share its ledgers."""


class KeyedRequest:
    """One request, however many attempts send it."""

    has_succeeded = False
    may_have_taken_effect = False
    """What the last call that sent it reported."""
    calls = 0
    """How many calls are sending it now."""

    def __init__(self, own_key: str | None, digest: Hashable | None) -> None:
        """`digest` is the same for equal requests, and absent for a body that can be read only once."""
        self.key = new_key() if own_key is None else own_key
        self.is_generated = own_key is None
        self.digest = digest
        # The caller's own key says which request this is. Without one, only its content can.
        self.identity = digest if self.is_generated and digest is not None else self.key

    @property
    def is_in_doubt(self) -> bool:
        return not self.has_succeeded and (self.may_have_taken_effect or self.calls > 0)

    def could_be(self, earlier: KeyedRequest) -> bool:
        """Whether this could be that request, either with a changed body or under a key that was made anew."""
        if self.is_generated != earlier.is_generated:
            return False
        return self.is_generated or (self.digest is not None and self.digest == earlier.digest)

    def begin_call(self) -> None:
        with lock:
            self.calls += 1

    def end_call(self, *, has_succeeded: bool, may_have_taken_effect: bool) -> None:
        with lock:
            self.has_succeeded |= has_succeeded
            self.may_have_taken_effect = may_have_taken_effect
            self.calls -= 1


Sent: TypeAlias = dict[Hashable, list[KeyedRequest]]
"""The keyed requests that one attempt has sent, by their identity."""


class Ledger:
    def __init__(self) -> None:
        self._by_identity: dict[Hashable, list[KeyedRequest]] = {}
        """Equal requests are listed in the order that they were first sent."""
        self._unfinished: list[KeyedRequest] = []

    def find(self, request: KeyedRequest, sent: Sent) -> KeyedRequest | None:
        """The earlier request that this one repeats. Two equal requests of one attempt are two, or share a key."""
        equals = self._by_identity.get(request.identity, [])
        index = len(sent.get(request.identity, [])) if request.is_generated else 0
        return equals[index] if index < len(equals) else None

    def add(self, request: KeyedRequest) -> None:
        self._by_identity.setdefault(request.identity, []).append(request)
        self._unfinished.append(request)

    def could_repeat(self, request: KeyedRequest, sent: Sent) -> bool:
        """Whether this request could be one that another attempt left in doubt, and that this one has not sent."""
        return any(request.could_be(each) and each not in sent.get(each.identity, []) for each in self.in_doubt())

    def in_doubt(self) -> list[KeyedRequest]:
        return [request for request in self._unsuccessful() if request.is_in_doubt]

    def has_used_generated_key(self) -> bool:
        with lock:
            requests = [request for equals in self._by_identity.values() for request in equals]
        return any(each.is_generated and (each.has_succeeded or each.is_in_doubt) for each in requests)

    def is_ambiguous(self) -> bool:
        """Whether a request has failed beside an equal one, so that nobody could tell which a later attempt sends."""
        groups = (self._by_identity[request.identity] for request in self._unsuccessful())
        return any(
            len(equals) > 1 and any(each.has_succeeded or each.is_in_doubt for each in equals) for equals in groups
        )

    def _unsuccessful(self) -> list[KeyedRequest]:
        with lock:
            self._unfinished = [request for request in self._unfinished if not request.has_succeeded]
            return self._unfinished.copy()


if hasattr(os, "register_at_fork"):
    # No other thread may hold it at a fork, since that thread does not live on in the child.
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
