"""The call of an item, which asks its batch before it goes on after a backoff, and before it gives up."""

from __future__ import annotations

import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from ritenta import _core
from ritenta._call.driver import Driver
from ritenta._call.waiting import Waiter
from ritenta._policy_options import WaitSource
from ritenta._telemetry import log

if TYPE_CHECKING:
    from ritenta._batch.schedule import Schedule


class ItemDriver(Driver):
    """Each of its sleeps can be cut short, since nothing else stops a thread when the consumer leaves."""

    waiter: Waiter
    _verdict: str | None = None
    _would_give_up = False
    _is_cancelled = False

    def __init__(self, schedule: Schedule, number: int, cost: _core.Cost | None) -> None:
        super().__init__(schedule.job.plan, schedule.job.function, cost=cost)
        self.call.start_at_turn()
        self._schedule, self._number = schedule, number
        self.waiter, self._told = Waiter(), Waiter()

    def tell(self, verdict: str) -> None:
        self._verdict = verdict
        self._told.wake()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.waiter.wake()
        self._told.wake()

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

    def _notify(self, moment: str, wait: float | None, source: WaitSource | None) -> None:
        if moment == "give-up":
            self._would_give_up = True
        else:
            super()._notify(moment, wait, source)

    def advance(self) -> tuple[Any, ...]:
        if self._is_cancelled and self.ending is None:
            self.call.cancelled(False, self.plan.clock.now())
        match action := super().advance():
            case ("finish", _) if self._would_give_up:
                self._would_give_up = False
                with self._schedule.event() as machine:
                    machine.hold(self._number, self.call, self.plan.clock.now())
                return "batch", self._hold, self._hold_async
            case ("sleep", delay, None, source):
                if rests := _core.Batch.rests_for(source):
                    with self._schedule.event() as machine:
                        machine.rest(self._number, self.call, self.plan.clock.now())
                return "batch", partial(self._sleep, delay, rests), partial(self._sleep_async, delay, rests)
        return action

    def _hold(self) -> None:
        while self._verdict is None:
            self._told.wait()
        self._after_hold()

    async def _hold_async(self) -> None:
        while self._verdict is None:
            await self._told.wait_async()
        self._after_hold()

    def _after_hold(self) -> None:
        verdict, self._verdict = self._verdict, None
        if verdict != "give-up":
            self._start_over()
        elif not self._is_cancelled:
            super()._notify("give-up", None, None)

    def _sleep(self, delay: float, rests: bool) -> None:
        self._told.clear()
        if self._verdict is None and not self._is_cancelled:
            self._told.sleep(self.plan.clock, self.left_of(delay))
        self._wake(rests)
        while rests and self._verdict is None:
            self._told.wait()
        self._after_sleep()

    async def _sleep_async(self, delay: float, rests: bool) -> None:
        self._told.clear()
        if self._verdict is None:
            await self._told.sleep_async(self.plan.clock, self.left_of(delay))
        self._wake(rests)
        while rests and self._verdict is None:
            await self._told.wait_async()
        self._after_sleep()

    def _wake(self, rests: bool) -> None:
        if rests:
            with self._schedule.event() as machine:
                machine.wake(self._number)

    def _after_sleep(self) -> None:
        verdict, self._verdict, now = self._verdict, None, self.plan.clock.now()
        if verdict == "give-up" or self._is_cancelled:
            self.call.cancelled(False, now)
            return
        self.call.slept(False, now)
        if verdict == "start-over":
            self._start_over()

    def _start_over(self) -> None:
        self.mark_inner_layers()
        self.ending = None
        self.call.start_over(self.plan.clock.now())
