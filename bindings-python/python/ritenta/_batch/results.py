"""What `each` returns, and its two ways to run: in threads, and as tasks."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, TypeVar

from ritenta import _event_loop
from ritenta._batch.item import BatchItem
from ritenta._batch.job import Job
from ritenta._batch.result import ItemResult
from ritenta._batch.schedule import Schedule
from ritenta._batch.tasks import Tasks
from ritenta._call.waiting import Waiter
from ritenta._clock import sleeps_for_real
from ritenta._threads import Workers

Item = TypeVar("Item")
R = TypeVar("R")

_END: Any = object()


class Batch(Generic[Item, R]):
    """The results of `each`. Nothing runs until a loop asks for them, and leaving the loop ends the batch."""

    __module__ = "ritenta"

    def __init__(self, job: Job) -> None:
        self._job = job
        self._has_begun = False

    def __len__(self) -> int:
        """The number of items, if their source knows it. A progress bar takes its total from this."""
        return len(self._job.items)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Generator[ItemResult[Item, R], None, None]:
        if self._job.is_async or not isinstance(self._job.items, Iterable):
            raise TypeError("a batch with an async function or async items needs `async for`")
        self._job.plan.refuse_hedger("give it an async function")
        return self._in_threads()

    def __aiter__(self) -> AsyncGenerator[ItemResult[Item, R], None]:
        return self._as_tasks()

    def _begin(self) -> None:
        if self._has_begun:
            raise RuntimeError("this batch has run already; keep its results in a list, or call each again")
        self._has_begun = True

    def _in_threads(self) -> Generator[ItemResult[Item, R], None, None]:
        """The source is read in the consumer's thread, since a cursor may belong to that."""
        self._begin()
        source, reads, clock = iter(self._job.items), [], self._job.plan.clock
        threads, context = Workers("ritenta-batch"), copy_context()
        schedule = Schedule(
            self._job, lambda item: threads.start(partial(context.copy().run, item.run)), lambda: reads.append(True)
        )
        try:
            while True:
                match schedule.step():
                    case ("give", result):
                        yield result
                    case ("announce", announce):
                        announce()
                    case ("done",):
                        return
                    case _ if reads:
                        reads.clear()
                        _read(schedule, source)
                    case ("wait", None):
                        schedule.consumer.wait()
                    # A test's clock would jump ahead while the threads are at work.
                    case ("wait", _) if not sleeps_for_real(clock) and schedule.machine.is_busy():
                        schedule.consumer.wait()
                    case ("wait", until):
                        if not schedule.consumer.sleep(clock, max(until - clock.now(), 0)):
                            schedule.machine.slept(until, clock.now())
        finally:
            schedule.close()
            threads.close()

    async def _as_tasks(self) -> AsyncGenerator[ItemResult[Item, R], None]:
        self._begin()
        _event_loop.library()
        items, tasks, clock = self._job.items, Tasks(), self._job.plan.clock
        source = aiter(items) if isinstance(items, AsyncIterable) else iter(items)
        reader = _Reader(source)
        schedule = Schedule(self._job, lambda item: tasks.start(item.run_async), reader.ask)
        tasks.start(partial(reader.run, schedule))
        try:
            while True:
                match schedule.step():
                    case ("give", result):
                        yield result
                    case ("announce", announce):
                        if (rest := announce()) is not None:
                            await rest
                    case ("done",):
                        return
                    case ("wait", None):
                        await schedule.consumer.wait_async()
                    case ("wait", until):
                        if not await schedule.consumer.sleep_async(clock, max(until - clock.now(), 0)):
                            schedule.machine.slept(until, clock.now())
        finally:
            schedule.close()
            await tasks.close()


def _read(schedule: Schedule, source: Any) -> None:
    try:
        if (value := next(source, _END)) is _END:
            return schedule.end_source()
        if (item := schedule.new_item(value)).needs_recall:
            item.recall()
    except Exception as error:
        return schedule.end_source(error)
    return schedule.add(item)


class _Reader:
    """One task makes every read, since an async generator may hold a cancel scope from one item to the next."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._asked = Waiter()

    def ask(self) -> None:
        self._asked.wake()

    async def run(self, schedule: Schedule) -> None:
        try:
            while (item := await self._next(schedule)) is not None:
                schedule.add(item)
        except Exception as error:
            schedule.end_source(error)
        else:
            schedule.end_source()

    async def _next(self, schedule: Schedule) -> BatchItem | None:
        await self._asked.wait_async()
        source, checkpoint = self._source, schedule.job.checkpoint
        value = await anext(source, _END) if hasattr(source, "__anext__") else next(source, _END)
        if value is _END:
            return None
        if (item := schedule.new_item(value)).needs_recall and checkpoint is not None:
            await checkpoint._in_thread(item.recall)
        return item
