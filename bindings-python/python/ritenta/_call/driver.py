"""One call: turning what happened into the call machine's events, and doing the actions that need no waiting.

The loops do the rest, which is sleeping and making attempts. What has to be awaited is left in `hooks` and
`closings` for them, so this file serves sync and async code alike.
"""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Callable, Container, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol

from ritenta import _core, _event_loop
from ritenta._call import nesting, scopes
from ritenta._call.flight import Flight
from ritenta._call.operations import identity_of, name_of
from ritenta._call.plan import Plan
from ritenta._call.verdicts import Pending, is_coroutine, refuse_coroutine
from ritenta._call.waiting import BlockedEventLoop, LoopCall, Waiter, loop_call_at, would_deadlock
from ritenta._classify import notes
from ritenta._classify.errors import examine
from ritenta._classify.responses import examine_response
from ritenta._errors import PolicyError, RetryError, advise
from ritenta._policy import caps
from ritenta._policy.checks import new_key
from ritenta._policy_options import WaitSource
from ritenta._records import Failure, Report, RetryEvent, TargetFailure
from ritenta._telemetry import log

if TYPE_CHECKING:
    from ritenta._call.ledger import KeyedRequest
    from ritenta._call.options import Until
    from ritenta._limits.fleet import RoundTrip
    from ritenta._limits.member import Member

_MOMENTS = {
    "retry": (logging.WARNING, "on_retry"),
    "wait": (logging.INFO, "on_wait"),
    "give-up": (logging.ERROR, "on_give_up"),
    "recovery": (logging.INFO, "on_success"),
    "success": (logging.INFO, "on_success"),
}
_QUICK_HOOK = 0.01
"""A hook that returns within this many seconds leaves the sleep exactly as long as its event said."""


class Runner(Protocol):
    """Runs attempts side by side, for a call that hedges."""

    def start(self, flight: Flight) -> None: ...

    def abort(self, number: int) -> None: ...


class Driver:
    is_async = False
    times_attempts = True
    """Whether an async loop holds the work to its timeout. An HTTP adapter sees to that itself."""
    may_hedge = True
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
    index: int | None = None
    """Its item's position, if it is in a batch."""
    run_id: str | None = None
    waiter: Waiter | None = None
    has_blocked = False
    """Whether the call has slept in sync code."""
    failures: dict[str, TargetFailure] | None = None
    """The last failure of each target."""
    _errors: dict[int, Flight] | None = None
    """A copy of the attempt that each of those came from."""

    def __init__(
        self,
        plan: Plan,
        operation: object,
        start: float | None = None,
        policy: _core.Policy | None = None,
        cost: _core.Cost | None = None,
        first: scopes.Run | None = None,
    ) -> None:
        """`start` and `first` are the time and the scope of a first attempt that was made without a driver."""
        self.plan = plan
        self.operation = operation
        policy, objects = policy or plan.policy, plan.objects
        self._began = plan.clock.now() if start is None else start
        self.call = _core.Call(
            caps.apply(policy) if caps.in_force else policy,
            objects.core if objects else None,
            cost or plan.cost,
            plan.seed,
            plan.idempotent,
            plan.priority,
            self._began,
        )
        self.runner: Runner | None = None
        self.starting: Flight | None = None
        """The attempt that began last, or that the loop must make next."""
        self.last: Flight | None = None
        """The attempt that ended last."""
        self.earlier: Exception | None = None
        """The last error that was not a timeout."""
        self.ending: Literal["succeeded", "gave-up", "raise", "deliver"] | None = None
        self.loop_call: LoopCall | None = None
        self.hook_began: float | None = None
        self.hooks: tuple[Coroutine[Any, Any, None], ...] = ()
        self.closings: tuple[Callable[[], Any], ...] = ()
        self._follows_hook = False

        origin = None if first else scopes.current.get()
        outer = self.outer_scope = origin and scopes.live(origin)
        self.run = first or scopes.Run()
        self.run.outer, self.run.is_declared_idempotent = origin, plan.idempotent is True
        self.describe()
        if objects is not None:
            objects.use_clock(plan.clock.now)
            if outer is not None and (inherited := nesting.take_over(outer, objects.members)) is not None:
                self.call.inherit(inherited.call, inherited.is_first, plan.has_priority)
            if objects.has_pacer and (refusal := self.call.unpriced()) is not None:
                raise PolicyError(refusal, "cost")
        if origin is not None:
            self._join(origin)

    def describe(self) -> None:
        """Tells the core what an adapter knows of the call before its first attempt."""

    def _join(self, outer: scopes.Scope) -> None:
        """Shows the call to the runs around it, and stops it if it could repeat what another of their attempts does."""
        if self.is_withheld or (self.keyed is not None and self.keyed.is_in_doubt):
            self.call.inherit_doubt()
        if self.keyed is not None:
            self.keyed.begin_call()
        if not self.only_reads:
            nesting.join(outer, self)
        if self.is_withheld or (nesting.is_superseded(outer) and self.call.forbids_repeat(True)):
            self.call.withhold(self.plan.clock.now())
        if self.plan.nests and nesting.has_marks(outer) and nesting.is_marked(outer, self.layer()):
            self.call.set_nested()

    def _leave(self) -> None:
        has_succeeded, in_doubt = self.ending in ("succeeded", "deliver"), self.call.report()[5]
        # The ledger follows a keyed request's doubt, which a later attempt may settle.
        has_effect = has_succeeded or (in_doubt and self.keyed is None)
        if self.keyed is not None:
            self.keyed.end_call(has_succeeded=has_succeeded, may_have_taken_effect=in_doubt)
        nesting.leave(self.outer_scope, self, nesting.Inside(has_effect, None if has_succeeded else self.hazard()))

    def _hand_back(self, number: int, target: int, used: Container[object]) -> scopes.Inheritance | None:
        """A call inside this attempt would otherwise wait for its own caller."""
        assert self.plan.objects is not None
        members, inheritance = self.plan.objects.of_target[target], None
        for role, member in enumerate(members):
            if member is not None and member in used:
                was_held = self.call.hand_back(number, role, self.plan.clock.now())
                if member is members.pacer:
                    inheritance, self.loop_call = scopes.Inheritance(self.call, was_held), None
        self._pass_on_pending()
        return inheritance

    def hazard(self) -> notes.Hazard | None:
        """Why the runs around this call must not make it again. They keep the keys of what they can compare."""
        return self._hazard(is_key_recorded=self.keyed is not None and self.keyed.digest is not None)

    def _hazard(self, *, is_key_recorded: bool) -> notes.Hazard | None:
        if self.is_withheld:
            return "key"
        if not self.call.forbids_repeat(self.has_own_key or is_key_recorded):
            return None
        lacks_only_key = not self.may_hold_runs and not self.call.forbids_repeat(True)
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

    def name(self) -> str:
        return name_of(self.operation) if self.plan.name is None else self.plan.name

    def layer(self) -> int:
        return layer_of(self.plan, self.operation)

    def use_key(self) -> str:
        self.key = self.key or new_key()
        self.call.use_key(self.plan.idempotent)
        return self.key

    def advance(self) -> tuple[Any, ...]:
        """Carries out actions until one says to wait, to ask a fleet, to deliver or to finish, and gives that one."""
        while True:
            # Work that a failed attempt left running may come into doubt at any moment.
            self._look_inside()
            action = self.call.poll(self.plan.clock.now() if self._follows_hook else None)
            self._follows_hook = False
            match action[0]:
                case "start":
                    self._start(*action[1:])
                case "await" | "ask" | "hold":
                    return action
                case "notify":
                    _, moment, wait, source = action
                    self._notify(moment, wait, source)
                    # No sleep follows on the way to another target, so the hook's time must be counted here.
                    self._follows_hook = moment == "retry" and not wait and self.plan.on_retry is not None
                    if self._follows_hook and self.hooks:
                        return ("hooks",)
                case "finish":
                    self.ending, self.loop_call = action[1], None
                    return action
                case "sleep":
                    self.loop_call = None
                    if (queue := action[2]) is None or not self._joins_first(queue):
                        return action
                    self.call.slept(True, self.plan.clock.now())
                case "deliver":
                    self.ending = "deliver"
                    return action
                case _:
                    self._pass_on(action)

    def _start(self, number: int, target: int, timeout: float | None, is_new_work: bool) -> None:
        if is_new_work:
            self.run = self.run.new_work()
        scope = self.run if is_new_work or self.starting is None else self.run.next_scope()
        # A thread of an earlier attempt sees from now on that it is superseded, but may have begun since the last look.
        if scope.number > 1 and self._look_inside() and not self.run.is_declared_idempotent:
            self.call.withhold(self.plan.clock.now())
            return
        flight = self.starting = Flight(number, target, timeout, scope)
        if (objects := self.plan.objects) is not None:
            pacer = objects.of_target[target].pacer
            self.loop_call = loop_call_at(pacer, is_waiting=False) if pacer else None
            if self.may_hold_runs:
                scope.hand_back = partial(self._hand_back, number, target)
        if self.runner is not None:
            self.runner.start(flight)

    def hedge(self) -> None:
        """The attempt in flight has taken long enough for a hedge."""
        self.call.slept(False, self.plan.clock.now())

    def _joins_first(self, target: int) -> bool:
        """Joins the queue of a target's pacer, and says whether that has put the call at its head."""
        self.waiter, pacer = self.waiter or Waiter(), self._pacer_of(target)
        self.loop_call = loop_call_at(pacer, is_waiting=True) if pacer else None
        return self.call.join(target, self.waiter)

    def _pacer_of(self, target: int) -> Member | None:
        return self.plan.objects.of_target[target].pacer if self.plan.objects else None

    def _pass_on(self, action: tuple[Any, ...]) -> None:
        match action:
            case ("abort", number) if self.runner is not None:
                self.runner.abort(number)
            case ("wake", Waiter() as first):
                first.wake()
            case ("tell", target) if self.plan.objects is not None:
                self.plan.objects.tell(target)

    def settle(self, number: int, cost: _core.Cost) -> None:
        self.call.settled(number, cost, self.plan.clock.now())
        self._pass_on_pending()

    def _pass_on_pending(self) -> None:
        while (action := self.call.pending_action()) is not None:
            self._pass_on(action)

    def send_question(self, target: int, role: int) -> RoundTrip | None:
        member: Any = self.plan.objects and self.plan.objects.of_target[target][role]
        member.fleet._check_caller(is_async=self.is_async)
        trip: RoundTrip | None = member.fleet._send(member.key, self.call.question)
        return trip

    def take_reply(self, trip: RoundTrip | None, *, is_over: bool) -> None:
        if is_over:
            self.call.replied(trip.reply if trip else None, self.plan.clock.now())
        else:
            self.call.slept(False, self.plan.clock.now())

    def refuse_deadlock(self, target: int) -> None:
        """For a sync call that is about to sleep in a pacer's queue."""
        pacer, needs_place = self._pacer_of(target), self.call.limit() == "concurrency"
        if pacer and self.loop_call and would_deadlock(pacer, self.loop_call, needs_place=needs_place):
            raise BlockedEventLoop

    def left_of(self, delay: float) -> float:
        """The time that `on_retry` takes is part of the wait."""
        began, self.hook_began = self.hook_began, None
        spent = 0 if began is None else self.plan.clock.now() - began
        return delay if spent < _QUICK_HOOK else max(delay - spent, 0)

    def ask(self, flight: Flight, outer: BaseException | None) -> Any:
        """The caller's verdict on an attempt. `outer` is the error that was being handled when it began."""
        last, self.last = self.last, flight
        if last is not None and last is not flight:
            if last.error is not None and not last.timed_out:
                self.earlier = last.error
            self.drop(last)
        plan, error = self.plan, flight.error
        if error is not None:
            finding, flight.status, flight.notes = examine(error, outer)
            if flight.notes and (inner := notes.report_of(error)) is not None:
                # The cause of an inner call's timeout is an earlier attempt's error, which proves nothing of the last.
                flight.doubt |= inner.kind == "unknown"
            flight.finding = finding
            return plan.rules.of_error(error, finding, timed_out=flight.timed_out)
        if flight.reply is not None:
            flight.finding = flight.reply
            return plan.rules.of_reply(flight.result, flight.reply)
        if plan.until is not None:
            flight.notes = notes.found_on(flight.result)
            return self.passes(flight.result, plan.until)
        if flight.status is None and (failed := examine_response(flight.result, is_in_batch=self.index is not None)):
            flight.finding, flight.status, is_unsafe, flight.release = failed
            flight.notes = notes.found_on(flight.result)
            # An inner run that ended with this response knows its request, and has said whether that may be repeated.
            if is_unsafe and not flight.notes:
                nesting.note_effect(flight.scope)
            return plan.rules.of_returned(flight.result, failed.finding)
        return True

    def follows(self, handover: str) -> bool:
        """Whether the call lasts for as long as a body of this kind does."""
        return True

    def passes(self, result: Any, until: Until) -> Any:
        answer: Any = until(result)
        return Pending(answer, _passed) if is_coroutine(answer) else _passed(answer)

    def examine_broken_stream(self, flight: Flight) -> str:
        """The verdict on a stream that failed after its first content. Nobody is asked, since nothing is retried."""
        assert flight.error is not None
        flight.finding, flight.status, flight.notes = examine(flight.error)
        return "retry" if flight.timed_out else "transient"

    def record(self, flight: Flight, verdict: Any) -> None:
        """Tells the core how an attempt ended. An async loop has awaited the verdict, and a sync one cannot."""
        call, number, now = self.call, flight.number, self.plan.clock.now()
        goes_on = flight.is_streaming and self.ending is None
        if not goes_on:
            flight.scope.hand_back = None
        if (finding := flight.finding) is None and verdict is True:
            if self.outer_scope is not None and self.ending is None:
                nesting.note_success(self.outer_scope, self.layer())
            return call.content(number, now) if goes_on else call.succeeded(number, now)
        if isinstance(verdict, Pending):
            refuse_coroutine(verdict.answer)
        if flight.notes:
            nesting.read_notes(self.run, flight.notes, now - self._began)
        self._look_inside()
        if finding is None:
            call.not_yet(number, verdict or None, now)
        elif flight.timed_out and verdict == "retry":
            call.timed_out(number, now)
        else:
            call.failed(number, finding.with_doubt() if flight.doubt else finding, verdict, now)
        return self._note_target_failure(flight) if self.plan.targets else None

    def drop(self, flight: Flight) -> None:
        """Lets go of an attempt, and of its error and its result."""
        if flight.release is not None:
            self.release(flight)
        flight.error = flight.result = None

    def release(self, flight: Flight) -> None:
        """Closes what an attempt holds open."""
        release, flight.release = flight.release, None
        if release is None:
            return
        if not flight.outlives_release:
            flight.result = None
        if self.is_async:
            self.closings += (release,)
        else:
            release()

    def _inner_layers(self) -> set[int]:
        """The inner runs that gave up on the last failure."""
        return {layer for note in self.last.notes for layer in note["layers"]} if self.last else set()

    def mark_inner_layers(self) -> None:
        if self.plan.nests and (layers := self._inner_layers()):
            nesting.mark(self.run, layers)

    def _notify(self, moment: str, wait: float | None, source: WaitSource | None) -> None:
        if moment == "give-up":
            self._recall_error()
        plan, last = self.plan, self.last
        if moment == "retry" and last is not None:
            if last.notes:
                self.mark_inner_layers()
            self.release(last)
        level, option = _MOMENTS[moment]
        hook = getattr(plan, option)
        is_logged = (moment != "success" or plan.name is not None) and plan.logger.isEnabledFor(level)
        if hook is None and not is_logged:
            return
        event = self._event(option == "on_success", wait, source)
        if is_logged:
            log.log(plan.logger, level, moment, event)
        if hook is None:
            return
        self.hook_began = plan.clock.now() if wait else None
        if not self.is_async:
            log.call_sync_hook(plan.logger, option, hook, event)
        elif (rest := log.call_hook(plan.logger, option, hook, event)) is not None:
            self.hooks += (rest,)

    def _note_target_failure(self, last: Flight) -> None:
        assert self.plan.objects is not None
        event, bench = self._event(False, None, None), self.plan.objects.of_target[last.target].bench
        if event.target is not None and bench is not None:
            bench.failure = TargetFailure(event.target, event.kind, event.status, event.error_type, event.code)
            self.failures = {**(self.failures or {}), event.target: bench.failure}
        kept = copy.copy(last)
        kept.result = kept.release = None
        self._errors = {**(self._errors or {}), last.target: kept}

    def _recall_error(self) -> None:
        """A call that a backup could not serve ends with the error of a more preferred target."""
        if self._errors is None or self.last is None or (target := self.call.target()) in (None, self.last.target):
            return
        if (kept := self._errors.get(target or 0)) is not None and kept.error is not None:
            self.drop(self.last)
            self.last = kept

    def _event(self, succeeded: bool, wait: float | None, source: WaitSource | None) -> RetryEvent:
        reason, kind, attempts, elapsed, retry_after, _ = self.call.report()
        self.run_id = self.run_id or os.urandom(8).hex()
        last = self.last
        error = last.error if last else None
        return RetryEvent(
            name=self.name(),
            run_id=self.run_id,
            attempt=attempts,
            elapsed=elapsed,
            kind=None if succeeded else kind,
            error_type=None if error is None else type(error).__name__,
            status=None if last is None else last.status,
            error=error,
            wait=wait,
            wait_source=source,
            reason=reason,
            retry_after=retry_after,
            target=self._target_name(),
            limit=self.call.limit(),
            code=self._code(),
            span=self.call.span(),
            index=self.index,
        )

    def report(self) -> Report:
        reason, kind, attempts, elapsed, retry_after, may_have_taken_effect = self.call.report()
        failures = tuple((self.failures or {}).values()) if attempts else self._benched_by()
        return Report(
            reason=reason,
            kind=kind,
            attempts=attempts,
            elapsed=elapsed,
            retry_after=retry_after,
            target=self._target_name(),
            limit=self.call.limit(),
            failures=failures,
            may_have_taken_effect=may_have_taken_effect,
            code=failures[0].code if failures and not attempts else self._code(),
            span=self.call.span(),
        )

    def _target_name(self) -> str | None:
        index = self.call.target() if self.plan.targets else None
        return None if index is None else self.plan.targets[index].name

    def _code(self) -> str | None:
        return self.last.finding.code() if self.last and self.last.finding else None

    def _benched_by(self) -> tuple[TargetFailure, ...]:
        """The failures, of other calls, for which the targets are benched."""
        benches = [members.bench for members in self.plan.objects.of_target] if self.plan.objects else []
        return tuple(each.failure for each in benches if each and each.failure and each.core.retry_after(each.now()))

    def leave_note(self, holder: object) -> None:
        """Puts the report on the error or the response that the call ends with."""
        hazard = self._hazard(is_key_recorded=False) or ("key" if nesting.would_lose_key(self.run) else None)
        notes.leave(holder, self.report(), self._given_up_layers(), hazard, was_seen=self.outer_scope is not None)

    def _given_up_layers(self) -> tuple[int, ...]:
        own = (self.layer(),) if self.plan.nests and self.call.gave_up_retrying() else ()
        return tuple({*self._inner_layers(), *own})

    def conclude(self) -> Any:
        """Gives the call's result or its fallback's, or raises its error."""
        if self.last is not None and self.ending in ("succeeded", "deliver"):
            return self.last.result
        if self.ending == "gave-up" and self.plan.fallback is not None:
            return self.plan.fallback(self.final_error(), self.report())
        if self.last is not None and self.last.has_failed_stream and self.last.result is not None:
            self.final_error()
            return self.last.result
        if self.last is not None and self.last.error is None and self.last.finding is not None:
            self.leave_note(self.last.result)
            return self.last.result  # The last response that the function returned.
        return _reraise(self.final_error())

    def final_error(self) -> Exception:
        """The error of a call that has stopped, with its report left on it."""
        last = self.last = self.last or Flight(0, 0, None, self.run)
        reason = self.call.report()[0]
        if last.error is None:
            last.error = self.own_error(last.result)
        elif last.timed_out and self.earlier is not None:
            # The timeout says only that time ran out. The error before it says why the call needed that long.
            object.__setattr__(last.error, "__cause__", self.earlier)
        if reason == "unsafe" and nesting.inside(self.run).hazard == "key":
            advise(last.error, _core.Call.SEND_A_KEY)
        self.leave_note(last.error)
        return last.error

    def own_error(self, result: object) -> RetryError:
        """The error of a call that has stopped with none of the caller's."""
        reason, _, _, _, retry_after, _ = self.call.report()
        is_turned_down = self.last is not None and self.last.number > 0 and self.last.finding is None
        opening = "until turned down the last result, and " if is_turned_down else ""
        if self.last is not None and self.last.status is not None and not is_turned_down:
            opening = f"the last reply had the status {self.last.status}, and "
        error = RetryError(reason or "cancelled", result, retry_after, opening + self.call.explanation())
        error.__cause__ = self.earlier
        return error

    def hand_over(self, result: Any) -> Any:
        """The caller takes this result, so the call must not close it. A stream stays the call's until it ends."""
        if self.last is not None and result is self.last.result and self.ending != "deliver":
            self.last.release = None
        return result

    def abandon(self, error: BaseException | None = None) -> None:
        """Ends the call as cancelled, unless it is over. `error` is what is passing through its loop."""
        own = self.last.error if self.last else None
        if isinstance(error, Exception) and error is not own and error.__context__ is None:
            # A predicate or a fallback has raised. The traceback should still show the attempt's error.
            object.__setattr__(error, "__context__", own)
        if self.ending in (None, "deliver"):
            self._look_inside()
            self.call.cancelled(_event_loop.is_deadline(error), self.plan.clock.now())
            self.advance()

    def close(self) -> None:
        """Lets go of every attempt of a call that is over."""
        if self.last is not None:
            self.drop(self.last)
        if self.starting is not None and self.starting is not self.last:
            self.drop(self.starting)
        self.earlier = self.loop_call = self._errors = None
        was_over, self.run.hand_back = self.run.is_over, None
        self.run.end()
        if self.starting is not None:
            self.starting.scope.hand_back = None
        if not was_over and (self.outer_scope is not None or self.keyed is not None):
            self._leave()


def _passed(answer: object) -> Failure | bool:
    return answer if isinstance(answer, Failure) else bool(answer)


def _reraise(error: Exception) -> NoReturn:
    context = error.__context__
    try:
        raise error
    finally:
        # Inside a caller's `except`, raising replaces the error's own context.
        object.__setattr__(error, "__context__", context)
        del error, context


def layer_of(plan: Plan, operation: object) -> int:
    return hash((plan.policy.fingerprint(), plan.name, identity_of(operation)))
