"""One item of a batch: its call, and its record in the checkpoint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ritenta._batch.driver import ItemDriver, Scheduler
from ritenta._batch.result import Result
from ritenta._call.attempt import Attempt
from ritenta._call.loops import Work, loop, loop_async
from ritenta._call.verdicts import is_coroutine
from ritenta._errors import RetryError
from ritenta._records import Report

_NO_CALL = Report(None, None, 0, 0.0, None)


class WrongKindOfLoop(BaseException):
    """Passes through a call's retry rules, to stop the batch with its cause."""


class BatchItem:
    number = 0
    original: BatchItem | None = None
    """An earlier item with the same key, whose result this one shares."""
    result: Result[Any, Any] | None = None
    failed_before = False
    last_error: Exception | None = None
    """What its call failed with, even if a fallback then gave a value."""
    _driver: ItemDriver | None = None
    _fault: BaseException | None = None
    """What stops the whole batch, once this item has ended."""
    _is_cancelled = False

    def __init__(self, schedule: Scheduler, item: object) -> None:
        self._schedule, self._job, self._item = schedule, schedule.job, item
        self.key = None if self._job.checkpoint is None else self._job.checkpoint._key_of(item)

    @property
    def needs_recall(self) -> bool:
        return self.key is not None and self.original is None

    def recall(self) -> None:
        if self._job.checkpoint is None or self.key is None:
            return
        state, value, target = self._job.checkpoint._recall(self.key)
        self.failed_before = state == "failed"
        if state == "finished":
            self.result = self._typed(Result(self._item, True, value, None, replace(_NO_CALL, target=target)))

    def _typed(self, result: Result[Any, Any]) -> Result[Any, Any]:
        """A value that the checkpoint's `parse` refuses fails its own item, and no other."""
        assert self._job.checkpoint is not None
        try:
            return replace(result, value=self._job.checkpoint._typed(str(self.key), result.value))
        except Exception as error:
            return replace(result, ok=False, value=None, error=error)

    def final_result(self) -> Result[Any, Any]:
        if self.original is not None and (shared := self.original.result) is not None:
            report = replace(_NO_CALL, target=shared.report.target) if shared.ok else shared.report
            return replace(shared, item=self._item, report=report)
        if self.result is not None:
            return self.result
        error = RetryError("cancelled", None, None, "the batch stopped before it tried this item")
        return Result(self._item, False, None, error, replace(_NO_CALL, reason="cancelled"))

    def tell(self, verdict: int) -> None:
        if self._driver is not None:
            self._driver.tell(verdict)

    def announcement(self, wait: float) -> Callable[[], Any]:
        assert self._driver is not None
        return self._driver.announcement(wait)

    def cancel(self) -> None:
        self._is_cancelled = True
        if (driver := self._driver) is not None:
            driver.cancel()

    def run(self) -> None:
        """Makes the call in this thread, and sets the result."""
        result = None
        try:
            try:
                result = self._ended(loop(*self._begin(_refuse_coroutine)), None)
            except Exception as error:
                result = self._ended(None, error)
            self._record(result)
            if self._falls_back(result):
                try:
                    self._fell_back(result, self._fall_back(result))
                except Exception as error:
                    self.result = replace(result, error=error)
        except BaseException as error:
            self._break_batch(error)
        finally:
            self._finish(result)

    async def run_async(self) -> None:
        result = None
        try:
            try:
                result = self._ended(await loop_async(*self._begin(_demand_awaitable)), None)
            except Exception as error:
                result = self._ended(None, error)
            if self._job.checkpoint is not None:
                await self._job.checkpoint._in_thread(partial(self._record, result))
            if self._falls_back(result):
                try:
                    value = self._fall_back(result)
                    self._fell_back(result, await value if is_coroutine(value) else value)
                except Exception as error:
                    self.result = replace(result, error=error)
        except BaseException as error:
            self._break_batch(error)
        finally:
            self._finish(result)

    def _begin(self, check: Callable[[Any], Any]) -> tuple[ItemDriver, Work]:
        job = self._job
        driver = self._driver = ItemDriver(self._schedule, self.number, job.cost_of(self._item))
        if self._is_cancelled:
            driver.cancel()
        return driver, lambda flight: check(job.function(self._item, Attempt(driver, flight)))

    def _ended(self, value: object, error: Exception | None) -> Result[Any, Any]:
        driver = self._driver
        report = _NO_CALL if driver is None else driver.report()
        is_ok = error is None and driver is not None and driver.ending == "succeeded"
        if not is_ok:
            self.last_error = error or (driver.own_error(value) if driver else RetryError("cancelled"))
        result = self.result = Result(self._item, is_ok, value, self.last_error, report)
        return result

    def _record(self, result: Result[Any, Any]) -> None:
        checkpoint = self._job.checkpoint
        if checkpoint is None or self.key is None:
            return
        try:
            if result.ok:
                value, record = checkpoint._prepare(self.key, result.value, result.report.target)
                self.result = self._typed(replace(result, value=value))
                if self.result.ok:
                    checkpoint._store._operate(record)
            elif not self._is_cancelled:
                checkpoint._record_failure(self.key)
        except Exception as error:
            # Any further item would be paid for and not kept.
            self._fault = error

    def _falls_back(self, result: Result[Any, Any]) -> bool:
        has_stopped = result.report.reason not in (None, "cancelled")
        return self._job.fallback is not None and has_stopped and not self._is_cancelled

    def _fall_back(self, result: Result[Any, Any]) -> Any:
        assert self._job.fallback is not None
        assert result.error is not None
        return self._job.fallback(result.error, result.report)

    def _fell_back(self, result: Result[Any, Any], value: object) -> None:
        self.result = replace(result, ok=True, value=value, error=None)

    def _break_batch(self, error: BaseException) -> None:
        """What is no failure of an item, such as `SystemExit`, is raised to the consumer."""
        self._fault = error.__cause__ if isinstance(error, WrongKindOfLoop) else error
        cause = self._fault if isinstance(self._fault, Exception) else RetryError("cancelled")
        self.result = self.result or Result(self._item, False, None, cause, _NO_CALL)

    def _finish(self, result: Result[Any, Any] | None) -> None:
        if self._fault is not None:
            self._schedule.halt(self._fault)
        with self._schedule.event() as machine:
            if self.result is None or not self.result.ok:
                machine.finish(self.number, "failed")
            else:
                machine.finish(self.number, "succeeded" if result is not None and result.ok else "fell-back")
            self._driver = None


def _refuse_coroutine(result: Any) -> Any:
    if is_coroutine(result):
        result.close()
        raise WrongKindOfLoop from TypeError("the batch's function returned a coroutine; use `async for`")
    return result


def _demand_awaitable(result: Any) -> Any:
    if not hasattr(result, "__await__"):
        raise WrongKindOfLoop from TypeError(
            "`async for` needs an async function; use `for` to run this one in threads"
        )
    return result
