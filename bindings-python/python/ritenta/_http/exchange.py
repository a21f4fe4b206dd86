"""What the HTTP adapters share: one request's run, in which a reply can be a failure."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from ritenta import _core
from ritenta._classify import notes
from ritenta._classify.errors import Findings, transient
from ritenta._driver.driver import BY_DIAGNOSIS, Driver
from ritenta._driver.options import Fallback, On, Until
from ritenta._driver.plan import Plan
from ritenta._errors import RetryError, refuse
from ritenta._policy.policy import new_key

KEY_HEADER = "Idempotency-Key"


class HttpPlan(Plan):
    __slots__ = ("sends_key",)

    def __init__(
        self,
        on: On | None,
        until: Until | None,
        fallback: Fallback | None,
        idempotency_key: bool,
        options: Mapping[str, Any],
    ) -> None:
        super().__init__(transient if on is None else on, options, until, fallback)
        if not isinstance(idempotency_key, bool | None):
            # One key for all of a client's requests would make the server answer them all with the first reply.
            fix = f"must be True or False; to choose a request's key, give it the header {KEY_HEADER}"
            raise refuse("idempotency_key", fix, type(idempotency_key))
        self.sends_key = idempotency_key

    def can_start_without_run(self) -> bool:
        """Whether a first attempt needs no key, and nobody is told of its success."""
        watchers = (self.protection, self.until, self.on_success, self.name)
        return not self.sends_key and all(each is None for each in watchers)

    def key_for(self, method: str, has_key: bool) -> str | None:
        """The key to add to a request, if it needs one."""
        return new_key() if self.sends_key and not _core.is_idempotent(method, has_key) else None


class Exchange(Driver):
    """An adapter's attempt sets `response` as soon as it has one, and `reply` if that is a failure."""

    response: Any = None
    """The last response, until it is discarded. The adapter closes it unless the run returns it."""
    reply: _core.Finding | None = None
    is_whole = False
    """Whether the last response's body is all in memory, and so outlives its connection."""
    redirected = False

    def __init__(self, plan: HttpPlan, client: str, *, idempotent: bool, replayable: bool) -> None:
        self.idempotent = idempotent if plan.idempotent is None else plan.idempotent
        policy = plan.policy if replayable else plan.policy.one_attempt()
        super().__init__(plan, client, _core.Run(policy, plan.protection, plan.seed, self.idempotent))

    def host(self) -> object:
        raise NotImplementedError

    def discard(self) -> None:
        """Frees the last response's connection before a wait."""
        raise NotImplementedError

    def is_last_response(self, result: object) -> bool:
        """Whether the run's result is its own response, and not a fallback's."""
        return result is not None and result is self.response

    def begin(self) -> None:
        self.reply = self.status = None
        self.is_whole = False

    def is_worth_reading(self, reply: _core.Reply) -> bool:
        """Notes the failure that a reply's head shows, and says whether to read the start of its body.

        A reply that may be retried is read too. That keeps its connection, and keeps it readable should the run
        stop after the wait.
        """
        self.reply = reply.finding()
        if self.reply is None:
            return False
        return reply.wants_body() or self.reply.is_transient() or self.plan.predicate is not None

    def read_body(self, reply: _core.Reply, body: bytes | None) -> None:
        if body is not None:
            self.is_whole = True
            reply.body(body)
            self.reply = reply.finding()

    def layer(self) -> int:
        return hash((super().layer(), self.host()))

    def result_status(self) -> int | None:
        return self.status

    def ask(self) -> object:
        if self.error is not None or self.reply is None:
            return super().ask()
        return BY_DIAGNOSIS if self.plan.predicate is None else self.plan.predicate(self.result)

    def record(self, verdict: object) -> float | None:
        if self.reply is None:
            return super().record(verdict)
        return self.fail(Findings(self.reply, self.status, ()), verdict)

    def fail(self, findings: Findings, verdict: object) -> float | None:
        diagnosis, status, layers = findings
        if self.redirected and (self.error is not None or self.reply is not None):
            diagnosis = diagnosis.with_doubt()
        delay = super().fail(Findings(diagnosis, status, layers), verdict)
        if delay is not None and self.response is not None:
            self.discard()
            self.response = None
        if self.error is not None or (delay is not None and not self.is_whole):
            self.result = None
        return delay

    def end(self) -> bool:
        succeeded = super().end()
        if self.result is not None:
            self.note(self.run.report(), () if succeeded else self.layers)
        return succeeded

    def note(self, report: notes.Fields, layers: tuple[int, ...]) -> None:
        notes.leave(self.result, report, layers)

    def give_up(self) -> Any:
        if self.plan.fallback is None and self.result is not None and isinstance(self.error, RetryError):
            return self.result
        return super().give_up()


@cache
def may_fail(status: int) -> bool:
    """Spares a success the reading of its headers."""
    return _core.Reply(status).finding() is not None
