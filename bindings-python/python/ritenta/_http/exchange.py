"""What the HTTP adapters share: one request's call, in which a reply can be a failure."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from ritenta import _core
from ritenta._call import ledger, nesting, scopes
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.operations import Place
from ritenta._call.options import Fallback, On, Until
from ritenta._call.plan import Plan, checked_priority
from ritenta._classify.errors import transient
from ritenta._classify.fields import encoded, read_head
from ritenta._classify.notes import Hazard
from ritenta._errors import refuse
from ritenta._http.sdk import SdkTry, Stopped
from ritenta._limits.objects import Objects
from ritenta._policy.checks import new_key
from ritenta._stream.gates import BytesGate, Gate, OpenGate, checked_check_end

KEY_HEADER = "Idempotency-Key"
_BY_REQUEST = ("pacer", "breaker", "budget", "priority")


class Keying(NamedTuple):
    """Which idempotency key a request goes under."""

    own: str | None = None
    """The key that it came with."""
    generated: str | None = None
    """The key to add to it."""
    entry: ledger.KeyedRequest | None = None
    """Its entry in the ledgers of the runs around it."""
    is_withheld: bool = False


def digest_of(method: str, url: object, headers: Iterable[tuple[Any, Any]], body: Iterable[Any]) -> int:
    """A number that is the same for equal requests. `body` gives its pieces, as text or bytes."""
    pairs = [(encoded(name), encoded(value)) for name, value in headers]
    return _core.request_digest(method, str(url), pairs, map(encoded, body))


def pieces_of(file: Any) -> Iterable[Any]:
    """The rest of a file, which is then put back where it was."""
    position = file.tell()
    while piece := file.read(64 * 1024):
        yield piece
    file.seek(position)


class HttpPlan(Plan):
    def __init__(
        self,
        on: On | None,
        until: Until | None,
        fallback: Fallback | None,
        idempotency_key: bool,
        options: Mapping[str, Any],
        wait_for: str = "headers",
        check_end: bool = True,
    ) -> None:
        self.cost_of: Callable[[Any], object] | None = options["cost"] if callable(options.get("cost")) else None
        self._choosers = {name: given for name in _BY_REQUEST if callable(given := options.get(name))}
        options = {**options, **dict.fromkeys(self._choosers)}
        if self.cost_of is not None:
            options["cost"] = None
        self._shared = {name: options.get(name) for name in ("pacer", "breaker", "budget", "hedger")}
        super().__init__(transient if on is None else on, options, until, fallback)
        self.refuse_targets("a request, which has its address already")
        if not isinstance(idempotency_key, bool | None):
            # One key for all of a client's requests would make the server answer them all with the first reply.
            fix = f"must be True or False; to choose a request's key, give it the header {KEY_HEADER}"
            raise refuse("idempotency_key", fix, type(idempotency_key))
        if wait_for not in ("headers", "content"):
            raise refuse("wait_for", 'must be "headers" or "content"', wait_for)
        self.sends_key = idempotency_key
        self.waits_for_content = wait_for == "content"
        self.check_end = checked_check_end(check_end)
        self.has_time_limit = math.inf > min(_core.Scanner.read_limits(self.policy, "body", 0)[:2])
        self.stopped: dict[int, Stopped] = {}
        self.has_pacer = options.get("pacer") is not None

    def for_request(self, request: object) -> HttpPlan:
        """The plan with what the options that are functions choose for this request."""
        if not self._choosers:
            return self
        plan, chosen = self.copy(), {name: choose(request) for name, choose in self._choosers.items()}
        if "priority" in chosen:
            priority = chosen.pop("priority")
            plan.priority, plan.has_priority = checked_priority(priority), priority is not None
        if chosen:
            shared = self._shared | chosen
            plan.objects = Objects(**shared) if any(each is not None for each in shared.values()) else None
            plan.has_pacer = shared["pacer"] is not None
        return plan

    def records(self, method: str, own_key: str | None) -> bool:
        """Whether a request goes in the ledger of a run around it."""
        has_key = self.sends_key or own_key is not None
        return has_key and scopes.current.get() is not None and not _core.is_idempotent(method, False)

    def keying(self, method: str, own_key: str | None, digest: Callable[[], Hashable | None]) -> Keying:
        """`digest` gives `None` for a body that can be read only once."""
        if (scope := scopes.current.get()) is None or not self.records(method, own_key):
            needs_key = self.sends_key and not _core.is_idempotent(method, own_key is not None)
            return Keying(own_key, new_key() if needs_key else None)
        request = ledger.KeyedRequest(own_key, digest())
        entry = nesting.record(scope, request)
        return Keying(own_key, (entry or request).key if own_key is None else None, entry, is_withheld=entry is None)


class Exchange(Driver):
    """An adapter's attempt sets its flight's `release` as soon as it has a response, and then calls `read_head`."""

    plan: HttpPlan
    times_attempts = may_hold_runs = False
    method = ""
    """That of the caller's request, whatever a redirect has made of it."""
    returns_own = False
    """Whether the call's result is one of its own responses, and not a fallback's."""

    def __init__(
        self, plan: HttpPlan, place: Place, request: Any, body: object, keying: Keying, *, replayable: bool
    ) -> None:
        plan = plan.for_request(request)
        self._sdk_try = SdkTry.of(plan.stopped, request.method, str(request.url), request.headers, body, keying.own)
        self._keying, self.method = keying, self.method or request.method or ""
        self.has_own_key, self.keyed, self.is_withheld = keying.own is not None, keying.entry, keying.is_withheld
        self.only_reads = plan.idempotent is not False and _core.is_safe(self.method)
        replayable = replayable and not (self._sdk_try and self._sdk_try.is_again)
        cost = None if plan.cost_of is None else _core.Cost("cost", plan.cost_of(request))
        super().__init__(plan, place, policy=plan.policy if replayable else plan.policy.one_attempt(), cost=cost)

    def describe(self) -> None:
        self.call.set_request(self.plan.idempotent, self.method, self.has_own_key or self._keying.generated is not None)

    def close(self) -> None:
        if self.outer_scope is None and not self.run.is_over:
            self._note_unseen_effect()
        super().close()

    def _note_unseen_effect(self) -> None:
        if self.ending in ("succeeded", "deliver"):
            hazard: Hazard | None = None if self._keying.generated is None else "key"
        else:
            hazard = self._hazard(is_key_recorded=False)
        if hazard is not None:
            nesting.note_unseen_effect(hazard)

    def turns_into_get(self, method: str | None) -> bool:
        """Whether a redirect has led to a request with this method, which alone is sent from now on."""
        is_follow_up = method == "GET" and not _core.is_safe(self.method)
        if is_follow_up:
            self.call.note_accepted()
        return is_follow_up

    def read_head(self, flight: Flight, status: int, headers: Any) -> _core.Reply | None:
        """Notes what a reply's head shows. Gives the reply if it is a failure whose body should be read ahead.

        One that may be retried is read too. That keeps its connection, and keeps it readable should the call stop
        after the wait.
        """
        flight.status, flight.outlives_release = status, False
        if not (self.plan.has_pacer or _may_fail(status)):
            return None
        reply = read_head(status, headers)
        if self.plan.has_pacer:
            self.call.reported(flight.number, reply, self.plan.clock.now())
        if not _may_fail(status) or (finding := reply.finding()) is None:
            return None
        flight.reply = finding
        return reply if reply.wants_body() or finding.is_transient() or self.plan.rules.has_predicate else None

    def read_body(self, flight: Flight, reply: _core.Reply, body: bytes | None) -> None:
        """`body` is `None` unless all of it is in memory."""
        if body is not None:
            reply.body(body)
            flight.reply, flight.outlives_release = reply.finding(), True

    def gate_for(self, flight: Flight, method: str | None, headers: Any, *, asks_for_stream: bool) -> Gate | None:
        """What the body of a reply must pass through, if anything."""
        plan = self.plan
        awaits_content = plan.waits_for_content and _core.Scanner.has_answer(flight.status or 0)
        if method == "HEAD" or flight.status in (101, 204, 304) or flight.outlives_release:
            return None
        if not (awaits_content or plan.has_time_limit or plan.has_pacer):
            return None
        head = headers.get("content-type", ""), "content-length" in headers
        if awaits_content:
            return BytesGate(_core.Scanner(*head, "content-encoding" in headers, plan.check_end))
        handover = _core.Scanner.handover_at_headers(*head, asks_for_stream)
        # A reply that failed or is read whole is part of its attempt, whatever its type.
        if handover == "stream" and (flight.reply is not None or not asks_for_stream):
            handover = "doubtful"
        is_timed = math.inf > min(_core.Scanner.read_limits(plan.policy, handover, 0)[:2])
        return OpenGate(handover) if is_timed or self.follows(handover) else None

    def follows(self, handover: str) -> bool:
        if handover == "stream":
            return self.plan.has_pacer and self.plan.until is None
        return handover in ("content", "preamble")

    def read_gate(self, flight: Flight, gate: Gate) -> None:
        """Notes a body that holds nothing but an error, under a good status."""
        if isinstance(gate, BytesGate) and gate.only_error is not None:
            flight.reply, flight.outlives_release = gate.only_error, True

    def add_headers(self, response: Any, headers: dict[str, str]) -> None:
        response.headers.update(headers)

    def _tell_sdk(self, sdk_try: SdkTry) -> None:
        last = self.last
        has_asked = self.plan.idempotent is False or self._keying.generated is not None
        status = self.call.status()
        is_guarded = has_asked and status.repeat != "safe"
        headers = sdk_try.note(status.reason, self._error_for_later_try, is_guarded=is_guarded)
        if headers and last is not None and last.result is not None:
            self.add_headers(last.result, headers)

    def _error_for_later_try(self) -> Exception:
        if self.ending == "gave-up" and (self.last is None or self.last.result is None):
            return self.final_error()
        error = self.own_error(None)
        self.leave_note(error)
        return error

    def abandon(self, error: BaseException | None = None) -> None:
        """An SDK's own timeout may cancel a try, which it then makes again."""
        was_under_way = self.ending is None
        super().abandon(error)
        if was_under_way and self._sdk_try is not None:
            self._tell_sdk(self._sdk_try)

    def conclude(self) -> Any:
        last = self.last
        if self._sdk_try is not None:
            self._tell_sdk(self._sdk_try)
        if last is None or last.result is None:
            return super().conclude()
        self.leave_note(last.result)
        if last.error is None and self.plan.fallback is None:
            return last.result
        return super().conclude()

    def hand_over(self, result: Any) -> Any:
        self.returns_own = result is not None and self.last is not None and result is self.last.result
        return super().hand_over(result)


@cache
def _may_fail(status: int) -> bool:
    """Spares a success the reading of its headers."""
    return _core.Reply(status).finding() is not None
