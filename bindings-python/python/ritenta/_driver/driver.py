"""One run of a plan: everything that a loop does between calling and sleeping.

A loop puts an attempt's `error` or `result` here, calls `ask`, then `fail` or `record`. What the caller's functions
leave to be awaited is handed back to the loop, so this file serves sync and async code alike.

An error's traceback reaches the loop's frame, and so this object. `close` breaks that cycle.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Coroutine
from typing import Any, NoReturn

from ritenta import _core
from ritenta._classify import notes
from ritenta._classify.errors import Findings
from ritenta._driver import nesting
from ritenta._driver.options import Hook
from ritenta._driver.plan import Plan
from ritenta._errors import RetryError
from ritenta._event_loop import Timeout
from ritenta._records import Failure, Report, RetryEvent
from ritenta._telemetry import log

BY_DIAGNOSIS = object()
"""The verdict that leaves a failure to the core."""

_INFO, _WARNING, _ERROR = 20, 30, 40
_PLAIN_TYPES = frozenset((type(None), bool, int, float, str, bytes, tuple, list, dict))
_NOT_YET = _core.Finding.not_yet()
_TIMED_OUT = _core.Finding.timed_out()


class Driver:
    __slots__ = (
        "error",
        "is_async",
        "layers",
        "marks",
        "operation",
        "pending",
        "plan",
        "result",
        "run",
        "run_id",
        "status",
        "timer",
    )

    def __init__(self, plan: Plan, operation: object, run: _core.Run | None = None) -> None:
        self.plan = plan
        self.operation = operation
        self.run = run or _core.Run(plan.policy, plan.protection, plan.seed, plan.idempotent is not False)
        self.run_id: str | None = None
        self.is_async = False
        self.error: Exception | None = None
        self.result: Any = None
        self.status: int | None = None
        self.timer: Timeout | None = None
        # The inner layers that gave up on the last failure, and those that this run has marked.
        self.layers: tuple[int, ...] = ()
        self.marks: nesting.Marks | None = None
        # What an async loop awaits before it goes on.
        self.pending: tuple[Awaitable[object], ...] = ()
        if nesting.active and plan.nests and nesting.is_marked(self.layer()):
            self.run.set_nested()

    def layer(self) -> int:
        return layer_of(self.plan, self.operation)

    def timeout(self) -> float | None:
        """How long the attempt under way may take."""
        return self.run.step()[2]

    def limit(self) -> Timeout:
        """Holds a block of async code to the attempt's timeout."""
        self.timer = Timeout(self.timeout())
        return self.timer

    def ask(self) -> object:
        """The caller's verdict on the attempt, which may have to be awaited."""
        plan, error = self.plan, self.error
        if error is None:
            return plan.until is None or plan.until(self.result)
        if plan.excluded and isinstance(error, plan.excluded):
            return False
        if isinstance(error, plan.retried) or (self.timer is not None and self.timer.expired):
            return True
        if plan.predicate is not None:
            return plan.predicate(error)
        return BY_DIAGNOSIS if plan.by_diagnosis else False

    def record(self, verdict: object) -> float | None:
        """Records an attempt that returned. Gives the wait before the next one, or `None` if the run is over."""
        if not verdict:
            return self.fail(Findings(_NOT_YET, self.result_status(), layers_on(self.result)), True)
        if nesting.active:
            nesting.unmark(self.layer())
        return self.run.succeed(self.plan.clock.now())

    def fail(self, findings: Findings, verdict: object) -> float | None:
        """Records an attempt that failed, and gives the same."""
        plan = self.plan
        now = plan.clock.now
        diagnosis, self.status, self.layers = findings
        if self.timer is not None and self.timer.expired:
            diagnosis = _TIMED_OUT
        if verdict is True:
            delay = self.run.fail(diagnosis, True, now())
        elif isinstance(verdict, Failure):
            delay = self.run.fail_as(diagnosis, verdict.kind, verdict.retry_after, verdict.class_, now())
        else:
            delay = self.run.fail(diagnosis, None if verdict is BY_DIAGNOSIS else bool(verdict), now())
        if delay is not None:
            if self.layers and plan.nests:
                self.marks = self.marks or nesting.Marks()
                self.marks.layers.update(self.layers)
            if plan.on_retry is not None or (plan.logger or plan.load_logger()).isEnabledFor(_WARNING):
                self._emit("retry", _WARNING, "on_retry", plan.on_retry)
        return delay

    def end(self) -> bool:
        """Announces how the run ended, and says whether it succeeded."""
        plan, report = self.plan, self.run.report()
        reason, _, attempts, _, retry_after = report
        if reason is not None:
            own = (self.layer(),) if plan.nests and self.run.gave_up_retrying() else ()
            self.layers = tuple({*self.layers, *own})
            self._emit("give-up", _ERROR, "on_give_up", plan.on_give_up)
            if self.error is None:
                self.error = RetryError(reason, self.result, retry_after)
            notes.leave(self.error, report, self.layers)
        elif attempts > 1:
            if plan.on_success is not None or (plan.logger or plan.load_logger()).isEnabledFor(_INFO):
                self._emit("recovery", _INFO, "on_success", plan.on_success)
        elif plan.name is not None or plan.on_success is not None:
            self._emit("success", None if plan.name is None else _INFO, "on_success", plan.on_success)
        return reason is None

    def give_up(self) -> Any:
        """After a stop, gives the fallback's result or raises the last error."""
        assert self.error is not None
        if self.plan.fallback is None:
            self.reraise()
        return self.plan.fallback(self.error, Report(*self.run.report()))

    def reraise(self) -> NoReturn:
        assert self.error is not None
        context = self.error.__context__
        try:
            raise self.error
        finally:
            # Inside a caller's `except`, raising replaces the error's own context.
            object.__setattr__(self.error, "__context__", context)
            del context

    def close(self) -> None:
        """Ends the run, as cancelled if it is not over."""
        self.error = self.result = None
        if self.marks is not None:
            self.marks.layers.clear()
        if self.plan.protection is not None:
            self.run.cancel(self.plan.clock.now())

    def _emit(self, what: str, level: int | None, option: str, hook: Hook | None) -> None:
        logger = self.plan.logger or self.plan.load_logger()
        if level is not None and not logger.isEnabledFor(level):
            level = None
        if level is None and hook is None:
            return
        event = self._event()
        if level is not None:
            log.log(logger, level, what, event)
        if hook is None:
            return
        if not self.is_async:
            log.call_sync_hook(logger, option, hook, event)
        elif (rest := log.call_hook(logger, option, hook, event)) is not None:
            self.pending += (rest,)

    def _event(self) -> RetryEvent:
        reason, kind, attempts, elapsed, retry_after = self.run.report()
        action, _, wait, source = self.run.step()
        self.run_id = self.run_id or os.urandom(8).hex()
        failure = (kind, None if self.error is None else type(self.error).__name__, self.status, self.error)
        return RetryEvent(
            name_of(self.plan, self.operation),
            self.run_id,
            attempts,
            elapsed,
            *((None, None, self.result_status(), None) if action == "done" else failure),
            *((wait, source) if action == "wait" else (None, None)),
            reason,
            retry_after,
        )

    def result_status(self) -> int | None:
        return None


def after_first_success(plan: Plan, operation: object, start: float) -> None:
    """What is owed for a call that succeeded without a run, when it is named or an outer run has marks."""
    if nesting.active and nesting.is_inside_marks():
        nesting.unmark(layer_of(plan, operation))
    if plan.name is not None and (plan.logger or plan.load_logger()).isEnabledFor(_INFO):
        driver = Driver(plan, operation)
        driver.run.next(start)
        driver.record(True)
        driver.end()


def name_of(plan: Plan, operation: object) -> str:
    if plan.name is not None:
        return plan.name
    if isinstance(operation, str):
        return operation
    # Never its repr, which for a partial or a callable object can show arguments.
    named = getattr(operation, "func", operation)
    if not isinstance(getattr(named, "__qualname__", None), str):
        named = type(named)
    return f"{getattr(named, '__module__', None) or 'builtins'}.{named.__qualname__}"  # type: ignore[attr-defined]


def layer_of(plan: Plan, operation: object) -> int:
    return hash((plan.policy.fingerprint(), name_of(plan, operation)))


def layers_on(result: object) -> tuple[int, ...]:
    return tuple(layer for _, layers in notes.found_on(result) for layer in layers)


def is_coroutine(value: object) -> bool:
    # Asking the abstract class is slow, and few values get that far.
    return type(value) not in _PLAIN_TYPES and issubclass(type(value), Coroutine)


def settled(value: Any) -> Any:
    """A value from one of the caller's functions, in a run that cannot await it."""
    if is_coroutine(value):
        value.close()
        raise TypeError("on, until and fallback may be async only in an async run, and this run is sync")
    return value
