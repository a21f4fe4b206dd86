"""What a call shows of itself: its events, its report, and the error that it ends with."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from ritenta import _core
from ritenta._call import nesting
from ritenta._call.flight import Flight
from ritenta._call.nested import NestedCall
from ritenta._call.operations import name_of
from ritenta._classify import notes
from ritenta._errors import RetryError, advise
from ritenta._policy_options import WaitSource
from ritenta._records import Report, RetryEvent, TargetFailure


class _Failed(NamedTuple):
    """The last failure of one target."""

    summary: TargetFailure
    error: Exception | None
    notes: Sequence[notes.Note]


class ReportingCall(NestedCall):
    index: int | None = None
    """Its item's position, if it is in a batch."""
    last: Flight | None = None
    """The attempt that ended last."""
    earlier: Exception | None = None
    """The last error that was not a timeout."""
    _run_id: str | None = None
    _failures: dict[int, _Failed] | None = None

    def name(self) -> str:
        return name_of(self.operation) if self.plan.name is None else self.plan.name

    def _event(self, succeeded: bool, wait: float | None, source: WaitSource | None) -> RetryEvent:
        status, last = self.call.status(), self.last
        self._run_id = self._run_id or os.urandom(8).hex()
        error = last.error if last else None
        return RetryEvent(
            name=self.name(),
            run_id=self._run_id,
            attempt=status.attempts,
            elapsed=status.elapsed,
            kind=None if succeeded else status.kind,
            error_type=_type_of(error),
            status=None if last is None else last.status,
            error=error,
            wait=wait,
            wait_source=source,
            reason=status.reason,
            retry_after=status.retry_after,
            target=self._name_of(status.target),
            limit=status.limit,
            code=status.code,
            span=status.span,
            index=self.index,
        )

    def report(self) -> Report:
        status = self.call.status()
        own_failures = tuple(failed.summary for failed in (self._failures or {}).values())
        failures = own_failures if status.attempts else self._benched_by()
        return Report(
            reason=status.reason,
            kind=status.kind,
            attempts=status.attempts,
            elapsed=status.elapsed,
            retry_after=status.retry_after,
            target=self._name_of(status.target),
            limit=status.limit,
            failures=failures,
            may_have_taken_effect=status.may_have_taken_effect,
            code=failures[0].code if failures and not status.attempts else status.code,
            span=status.span,
        )

    def _name_of(self, target: int | None) -> str | None:
        return self.plan.targets[target].name if self.plan.targets and target is not None else None

    def _note_target_failure(self, flight: Flight) -> None:
        assert self.plan.objects is not None
        status, name = self.call.status(), self.plan.targets[flight.target].name
        summary = TargetFailure(name, status.kind, flight.status, _type_of(flight.error), status.code)
        self._failures = {**(self._failures or {}), flight.target: _Failed(summary, flight.error, flight.notes)}
        if (bench := self.plan.objects.of_target[flight.target].bench) is not None:
            bench.failure = summary

    def _preferred_failure(self) -> Flight | None:
        """A call that a backup could not serve ends with the error of a more preferred target, which this gives."""
        target = self.call.status().target
        if self._failures is None or self.last is None or target is None or target == self.last.target:
            return None
        if (failed := self._failures.get(target)) is None or failed.error is None:
            return None
        flight = Flight(self.last.number, target, None, self.run)
        flight.error, flight.status, flight.notes = failed.error, failed.summary.status, failed.notes
        return flight

    def _forget_errors(self) -> None:
        """An error's traceback reaches this object, so keeping one would make a cycle."""
        self.earlier = None
        if self._failures is not None:
            self._failures = {target: failed._replace(error=None) for target, failed in self._failures.items()}

    def _benched_by(self) -> tuple[TargetFailure, ...]:
        """The failures, of other calls, for which the targets are benched."""
        benches = [members.bench for members in self.plan.objects.of_target] if self.plan.objects else []
        return tuple(each.failure for each in benches if each and each.failure and each.core.retry_after(each.now()))

    def _inner_layers(self) -> set[int]:
        """The inner runs that gave up on the last failure."""
        return {layer for note in self.last.notes for layer in note["layers"]} if self.last else set()

    def mark_inner_layers(self) -> None:
        if self.plan.nests and (layers := self._inner_layers()):
            nesting.mark(self.run, layers)

    def leave_note(self, holder: object) -> None:
        """Puts the report on the error or the response that the call ends with."""
        hazard = self._hazard(is_key_recorded=False) or ("key" if nesting.would_lose_key(self.run) else None)
        notes.leave(holder, self.report(), self._given_up_layers(), hazard, was_seen=self.outer_scope is not None)

    def _given_up_layers(self) -> tuple[int, ...]:
        own = (self.layer(),) if self.plan.nests and self.call.status().gave_up_retrying else ()
        return tuple({*self._inner_layers(), *own})

    def final_error(self) -> Exception:
        """The error of a call that has stopped, with its report left on it."""
        last = self.last = self.last or Flight(0, 0, None, self.run)
        if last.error is None:
            last.error = self.own_error(last.result)
        elif last.timed_out and self.earlier is not None:
            # The timeout says only that time ran out. The error before it says why the call needed that long.
            object.__setattr__(last.error, "__cause__", self.earlier)
        if self.call.status().reason == "unsafe" and nesting.inside(self.run).hazard == "key":
            advise(last.error, _core.Call.SEND_A_KEY)
        self.leave_note(last.error)
        return last.error

    def own_error(self, result: object) -> RetryError:
        """The error of a call that has stopped with none of the caller's."""
        status = self.call.status()
        is_turned_down = self.last is not None and self.last.number > 0 and self.last.finding is None
        opening = "until turned down the last result, and " if is_turned_down else ""
        if self.last is not None and self.last.status is not None and not is_turned_down:
            opening = f"the last reply had the status {self.last.status}, and "
        error = RetryError(status.reason or "cancelled", result, status.retry_after, opening + status.explanation())
        error.__cause__ = self.earlier
        return error


def _type_of(error: Exception | None) -> str | None:
    return None if error is None else type(error).__name__
