"""One call: turning what happened into the call machine's events, and doing the actions that need no waiting.

The loops do the rest, which is sleeping and making attempts. What has to be awaited is left in `hooks` and
`closings` for them, so this file serves sync and async code alike.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Container, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol

from ritenta import _core, _event_loop
from ritenta._call import nesting, scopes
from ritenta._call.flight import Flight
from ritenta._call.plan import Plan
from ritenta._call.reporting import ReportingCall
from ritenta._call.verdicts import Pending, is_coroutine, refuse_coroutine
from ritenta._call.waiting import BlockedEventLoop, LoopCall, Waiter, loop_call_at, would_deadlock
from ritenta._classify import notes
from ritenta._classify.errors import examine
from ritenta._classify.responses import examine_response
from ritenta._errors import PolicyError
from ritenta._policy import caps
from ritenta._policy_options import WaitSource
from ritenta._records import Failure
from ritenta._telemetry import log

if TYPE_CHECKING:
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


class Driver(ReportingCall):
    is_async = False
    times_attempts = True
    """Whether an async loop holds the work to its timeout. An HTTP adapter sees to that itself."""
    may_hedge = True
    waiter: Waiter | None = None
    has_blocked = False
    """Whether the call has slept in sync code."""
    runner: Runner | None = None
    starting: Flight | None = None
    """The attempt that began last, or that the loop must make next."""
    ending: Literal["succeeded", "gave-up", "raise", "deliver"] | None = None
    loop_call: LoopCall | None = None
    hook_began: float | None = None
    hooks: tuple[Coroutine[Any, Any, None], ...] = ()
    closings: tuple[Callable[[], Any], ...] = ()
    _follows_hook = False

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

    def send_question(self, target: int, role: int) -> RoundTrip:
        member: Any = self.plan.objects and self.plan.objects.of_target[target][role]
        member.fleet._check_caller(is_async=self.is_async)
        if (pacer := self._pacer_of(target)) is not None:
            pacer.share_peers()
        call, clock = self.call, self.plan.clock
        trip: RoundTrip = member.fleet._ask(member.key, lambda: call.question(clock.now()))
        return trip

    def take_reply(self, trip: RoundTrip, *, is_over: bool) -> None:
        if is_over:
            self.call.replied(trip.reply, self.plan.clock.now())
        else:
            self.call.slept(False, self.plan.clock.now())

    def refuse_deadlock(self, target: int) -> None:
        """For a sync call that is about to sleep in a pacer's queue."""
        pacer, needs_place = self._pacer_of(target), self.call.status().limit == "concurrency"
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

    def _notify(self, moment: str, wait: float | None, source: WaitSource | None) -> None:
        if moment == "give-up" and self.last is not None and (preferred := self._preferred_failure()) is not None:
            self.drop(self.last)
            self.last = preferred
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
        self._forget_errors()
        self.loop_call = None
        was_over, self.run.hand_back = self.run.is_over, None
        self.run.end()
        if self.starting is not None:
            self.starting.scope.hand_back = None
        if not was_over and (self.outer_scope is not None or self.keyed is not None):
            self._leave(has_succeeded=self.ending in ("succeeded", "deliver"))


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
