"""The call of an item, which its batch holds when it would back off or give up."""

from __future__ import annotations

import logging
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol

from ritenta import _core
from ritenta._batch.job import Job
from ritenta._call.driver import Driver
from ritenta._call.waiting import Waiter
from ritenta._telemetry import log


class Scheduler(Protocol):
    """What an item needs of its batch."""

    job: Job
    machine: _core.Batch

    def event(self) -> AbstractContextManager[_core.Batch]: ...

    def halt(self, error: BaseException) -> None: ...


class ItemDriver(Driver):
    """Its waits can be cut short, since nothing else stops a thread when the consumer leaves."""

    waiter: Waiter
    index: int
    _verdict: int | None = None
    _is_cancelled = False

    def __init__(self, schedule: Scheduler, index: int, cost: _core.Cost | None) -> None:
        super().__init__(schedule.job.plan, schedule.job.function, cost=cost)
        self.call.join_batch(schedule.machine)
        self._schedule, self.index = schedule, index
        self.waiter, self._told = Waiter(), Waiter()

    def tell(self, verdict: int) -> None:
        self._verdict = verdict
        self._told.wake()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.waiter.wake()

    def announcement(self, wait: float) -> Callable[[], Coroutine[Any, Any, None] | None]:
        """Gives what tells the hooks that this call's failure pauses the batch."""
        return partial(self._announce, self._event(False, wait, "batch"))

    def _announce(self, event: Any) -> Coroutine[Any, Any, None] | None:
        plan = self.plan
        log.log(plan.logger, logging.WARNING, "wait", event)
        if plan.on_wait is not None and self.is_async:
            return log.call_hook(plan.logger, "on_wait", plan.on_wait, event)
        if plan.on_wait is not None:
            log.call_sync_hook(plan.logger, "on_wait", plan.on_wait, event)
        return None

    def _start(self, number: int, target: int, timeout: float | None, is_new_work: bool) -> None:
        self._schedule.machine.begin(self.index)
        super()._start(number, target, timeout, is_new_work)

    def hedge(self) -> None:
        self.call.released(self._schedule.machine.hedge(self.index), self.plan.clock.now())

    def advance(self) -> tuple[Any, ...]:
        if self._is_cancelled and self.ending is None:
            self.call.cancelled(False, self.plan.clock.now())
        if (action := super().advance()) != ("hold",):
            return action
        # The time that `on_retry` took is part of the wait.
        since, self.hook_began, self.loop_call = self.hook_began, None, None
        with self._schedule.event() as machine:
            machine.hold(self.index, self.call, self.plan.clock.now() if since is None else since)
        return "batch", self._hold, self._hold_async

    def _hold(self) -> None:
        while self._verdict is None:
            self._told.wait()
        self._release(self._verdict)

    async def _hold_async(self) -> None:
        while self._verdict is None:
            await self._told.wait_async()
        self._release(self._verdict)

    def _release(self, verdict: int) -> None:
        self._verdict = None
        if not self._is_cancelled:
            self.mark_inner_layers()
            self.call.released(verdict, self.plan.clock.now())
