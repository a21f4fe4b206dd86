"""A call as the runs around it and inside it see it. The rules are in nesting.py."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ritenta import _core
from ritenta._call import nesting, scopes
from ritenta._call.operations import identity_of
from ritenta._call.plan import Plan
from ritenta._classify import notes
from ritenta._policy.checks import new_key

if TYPE_CHECKING:
    from ritenta._call.ledger import KeyedRequest


class NestedCall:
    plan: Plan
    operation: object
    call: _core.Call
    run: scopes.Run
    outer_scope: scopes.Scope | None = None
    """The attempt of the nearest run around it that was not over when it began."""
    may_hold_runs = True
    """Whether an attempt is the caller's code, which may start runs of its own."""
    key: str | None = None
    has_own_key = False
    """Whether the caller gave the key, so that the same call would have it again."""
    keyed: KeyedRequest | None = None
    """Its entry in the ledgers of the runs around it, if it is a keyed request."""
    is_withheld = False
    """Whether those ledgers have forbidden it."""
    only_reads = False
    """Whether it is a request that changes nothing, such as a GET."""

    def _join(self, outer: scopes.Scope) -> None:
        """Shows the call to the runs around it, and stops it if it could repeat what another of their attempts does."""
        if self.is_withheld or (self.keyed is not None and self.keyed.is_in_doubt):
            self.call.inherit_doubt()
        if self.keyed is not None:
            self.keyed.begin_call()
        if not self.only_reads:
            nesting.join(outer, self)
        if self.is_withheld or (nesting.is_superseded(outer) and self.call.status().repeat == "unsafe"):
            self.call.withhold(self.plan.clock.now())
        if self.plan.nests and nesting.has_marks(outer) and nesting.is_marked(outer, self.layer()):
            self.call.set_nested()

    def _leave(self, *, has_succeeded: bool) -> None:
        in_doubt = self.call.status().may_have_taken_effect
        # The ledger follows a keyed request's doubt, which a later attempt may settle.
        has_effect = has_succeeded or (in_doubt and self.keyed is None)
        if self.keyed is not None:
            self.keyed.end_call(has_succeeded=has_succeeded, may_have_taken_effect=in_doubt)
        nesting.leave(self.outer_scope, self, nesting.Inside(has_effect, None if has_succeeded else self.hazard()))

    def hazard(self) -> notes.Hazard | None:
        """Why the runs around this call must not make it again. They keep the keys of what they can compare."""
        return self._hazard(is_key_recorded=self.keyed is not None and self.keyed.digest is not None)

    def _hazard(self, *, is_key_recorded: bool) -> notes.Hazard | None:
        if self.is_withheld:
            return "key"
        repeat = self.call.status().repeat
        if repeat == "safe" or (repeat == "needs-key" and (self.has_own_key or is_key_recorded)):
            return None
        lacks_only_key = repeat == "needs-key" and not self.may_hold_runs
        return "key" if lacks_only_key else nesting.inside(self.run).hazard or "doubt"

    def _look_inside(self) -> bool:
        """Tells the core what the calls inside have done, and says whether one of them forbids a repeat."""
        run = self.run
        if run.under_way is None and not run.has_effect and run.hazard is None:
            return False
        has_effect, hazard, has_doubtful_key = nesting.inside(run)
        self.call.set_inside(has_effect, hazard is not None, has_doubtful_key, self.plan.idempotent)
        return hazard is not None

    def give_key(self, key: str | None) -> None:
        if key is not None:
            self.key, self.has_own_key = key, True
            self.use_key()

    def use_key(self) -> str:
        self.key = self.key or new_key()
        self.call.use_key(self.plan.idempotent)
        return self.key

    def layer(self) -> int:
        return hash((self.plan.policy.fingerprint(), self.plan.name, identity_of(self.operation)))
